"""The summary image, which every viewer can show: the numbers by side, any warnings, and outlines to check."""

from collections.abc import Iterator, Mapping
from functools import cache

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from pleura.nets.labels import LabelMap
from pleura.nets.volume import Volume
from pleura.node.findings import Findings, Side, Status, wording
from pleura.node.results.edition import MAKER, VERSION, ascii_text
from pleura.node.results.key_slices import KeySlices
from pleura.node.results.segments import SEGMENTS
from pleura.node.results.views import View

Colour = tuple[int, int, int]
BLACK, CARD, RULE = (0, 0, 0), (24, 28, 35), (52, 59, 70)
WHITE, GREY, YELLOW, WARNING_GROUND = (244, 246, 250), (165, 174, 188), (255, 214, 90), (50, 41, 10)

WIDTH, MARGIN, GAP, PADDING = 1280, 20, 12, 22
INNER = WIDTH - 2 * MARGIN
HALF = (INNER - GAP) // 2
COLUMNS = (MARGIN, MARGIN + HALF + GAP)
KEY_SIZE = (HALF, 430)
STRIP_COUNT = 5
STRIP_SIZE = ((INNER - (STRIP_COUNT - 1) * GAP) // STRIP_COUNT, 166)
SCALE_BAR_MM = 50


def draw_summary(
    volume: Volume, labels: LabelMap, findings: Findings, models: Mapping[str, str], source: str
) -> Image.Image:
    """`source` says in a few words what was analysed. The image has a fixed width, and grows with its warnings."""
    key = KeySlices.choose(volume, labels, findings, STRIP_COUNT)
    scan = (volume, labels, findings)
    bands = [
        _heading(),
        _cards(findings),
        *([_warnings(findings)] if findings.warnings else []),
        _key_views(*scan, key),
        _strip(*scan, key),
        _footer(models, source),
    ]
    return Image.fromarray(np.concatenate([np.asarray(band.image) for band in bands]))


@cache
def _font(size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(size)


class _Band:
    """A strip of the page's whole width."""

    def __init__(self, height: int) -> None:
        self.image = Image.new("RGB", (WIDTH, height + GAP), BLACK)
        self.draw = ImageDraw.Draw(self.image)

    def text(self, x: float, baseline: float, words: str, size: int, colour: Colour, align: str = "l") -> float:
        """Returns the width."""
        words = ascii_text(words)
        self.draw.text((x, baseline), words, colour, _font(size), anchor=f"{align}s")
        return _font(size).getlength(words)

    def mark(self, x: float, y: float, words: str, size: int, colour: Colour = WHITE, anchor: str = "mm") -> None:
        """Text that stays legible over an image."""
        self.draw.text((x, y), words, colour, _font(size), anchor=anchor, stroke_width=2, stroke_fill=BLACK)


def _heading() -> _Band:
    band = _Band(52)
    band.text(MARGIN, 44, "Pleural effusion and lung volumes", 30, WHITE)
    band.draw.rounded_rectangle((WIDTH - MARGIN - 250, 16, WIDTH - MARGIN - 1, 50), 17, outline=GREY)
    band.text(WIDTH - MARGIN - 125, 40, "RESEARCH USE ONLY", 20, WHITE, "m")
    return band


def _cards(findings: Findings) -> _Band:
    """The right side is on the left, above the same side of the images."""
    height = 226
    band = _Band(height)
    for left, side in zip(COLUMNS, Side, strict=True):
        found = findings.sides[side]
        start, end = left + PADDING, left + HALF - PADDING
        band.draw.rounded_rectangle((left, 0, left + HALF - 1, height - 1), 10, CARD)
        for baseline, label in ((40, side.effusion), (height - 19, side.lung)):
            band.draw.rounded_rectangle((start, baseline - 17, start + 16, baseline - 1), 4, SEGMENTS[label].rgb)
            band.text(start + 26, baseline, SEGMENTS[label].name, 24, WHITE)
        band.draw.line((start, height - 54, end, height - 54), RULE)
        band.text(end, height - 19, wording.lung(found), 24, WHITE, "r")
        _verdict(band, start, side, findings)
        details = [(name, value) for name, value in wording.details(found).items() if value and name != "Size"]
        for row, (name, value) in enumerate(details):
            band.text(end - 250, 84 + 32 * row, name.replace("Share of h", "Of h"), 19, GREY)
            band.text(end, 84 + 32 * row, value, 22, WHITE, "r")
        if size := wording.size(found):
            band.text(end, 40, size.capitalize(), 24, SEGMENTS[side.effusion].rgb, "r")
    return band


def _verdict(band: _Band, x: float, side: Side, findings: Findings) -> None:
    found = findings.sides[side]
    if found.effusion_ml:
        colour = SEGMENTS[side.effusion].rgb
        qualifier = band.text(x, 112, "at least ", 24, colour) if found.effusion_status is Status.AT_LEAST else 0
        width = band.text(x + qualifier, 112, f"{found.effusion_ml:.0f}", 62, colour)
        band.text(x + qualifier + width, 112, " mL", 28, colour)
    else:
        clear = found.effusion_status is Status.NONE_DETECTED
        width = band.text(x, 106, wording.effusion(found).capitalize(), 42, WHITE if clear else YELLOW)
        band.text(x + width + 16, 106, wording.limit(findings) if clear else "see the warning below", 19, GREY)
    if findings.prior_study_date:
        compared = found.effusion_change_ml is not None
        width = band.text(x, 150, wording.change(found), 24 if compared else 19, WHITE if compared else GREY)
        band.text(x + width, 150, f" {'since' if compared else 'with'} {findings.prior_study_date}", 19, GREY)


def _warnings(findings: Findings) -> _Band:
    size, leading, indent = 21, 30, MARGIN + PADDING + 34
    paragraphs = [list(_wrapped(warning, size, WIDTH - MARGIN - PADDING - indent)) for warning in findings.warnings]
    height = leading * sum(map(len, paragraphs)) + 16
    band = _Band(height)
    band.draw.rounded_rectangle((MARGIN, 0, WIDTH - MARGIN - 1, height - 1), 10, WARNING_GROUND)
    baseline, x = leading, MARGIN + PADDING + 10
    for lines in paragraphs:
        band.draw.polygon([(x, baseline - 19), (x + 11, baseline + 1), (x - 11, baseline + 1)], YELLOW)
        band.text(x, baseline - 1, "!", 16, BLACK, "m")
        for line in lines:
            band.text(indent, baseline, line, size, YELLOW)
            baseline += leading
    return band


def _wrapped(text: str, size: int, width: float) -> Iterator[str]:
    line: list[str] = []
    for word in text.split():
        if line and _font(size).getlength(" ".join([*line, word])) > width:
            yield " ".join(line)
            line = []
        line.append(word)
    yield " ".join(line)


def _key_views(volume: Volume, labels: LabelMap, findings: Findings, key: KeySlices) -> _Band:
    width, height = KEY_SIZE
    band = _Band(height)
    axial, coronal = key.axial(KEY_SIZE, key.axial_z_mm), key.coronal(KEY_SIZE)
    for left, view, name in zip(COLUMNS, (axial, coronal), ("Axial", "Coronal"), strict=True):
        _place(band, left, view.render(volume, labels, findings.reported_labels))
        band.mark(left + 12, 10, name, 19, anchor="la")
        band.mark(left + 22, height / 2, "R", 28)
        band.mark(left + width - 22, height / 2, "L", 28)
        end, start = left + width - 14, left + width - 14 - SCALE_BAR_MM / view.pixel_mm
        band.draw.line([(start, height - 19), (start, height - 13), (end, height - 13), (end, height - 19)], WHITE, 2)
        band.mark((start + end) / 2, height - 28, f"{SCALE_BAR_MM // 10} cm", 17)
    _caliper(band, axial, key)
    return band


def _caliper(band: _Band, axial: View, key: KeySlices) -> None:
    """Shows the reader where the depth was taken."""
    if key.caliper and key.caliper.effusion_depth_from_mm and (depth_mm := key.caliper.effusion_depth_mm):
        x, top = axial.pixel_of(key.caliper.effusion_depth_from_mm)
        x, bottom = round(x) + COLUMNS[0], top + depth_mm / axial.pixel_mm
        for line in ((x, top, x, bottom), (x - 5, top, x + 6, top), (x - 5, bottom, x + 6, bottom)):
            band.draw.line(line, WHITE, 2)
        band.mark(x, bottom + 18, f"{depth_mm:.0f} mm", 19)


def _strip(volume: Volume, labels: LabelMap, findings: Findings, key: KeySlices) -> _Band:
    width, height = STRIP_SIZE
    band = _Band(height)
    for left, z_mm in zip(
        np.linspace(MARGIN, WIDTH - MARGIN - width, STRIP_COUNT).round(), key.strip_z_mm, strict=True
    ):
        _place(band, int(left), key.axial(STRIP_SIZE, z_mm).render(volume, labels, findings.reported_labels))
        band.mark(left + 13, 16, "R", 17)
        band.mark(left + width - 13, 16, "L", 17)
    return band


def _place(band: _Band, left: int, picture: Image.Image) -> None:
    band.image.paste(picture, (left, 0))
    band.draw.rectangle((left, 0, left + picture.width - 1, picture.height - 1), outline=RULE)


def _footer(models: Mapping[str, str], source: str) -> _Band:
    weights = ", ".join(f"{structure} {version}" for structure, version in models.items())
    band = _Band(50)
    band.text(MARGIN, 17, "Automatic result, not a medical device. Check the outlines against the images.", 18, GREY)
    band.text(WIDTH - MARGIN, 17, source, 18, GREY, "r")
    band.text(MARGIN, 43, f"{MAKER} {VERSION}. Models: {weights}", 18, GREY)
    return band
