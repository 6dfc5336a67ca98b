"""The summary image, which every viewer can show: the numbers by side, any warnings, and outlines to check."""

from collections.abc import Iterator, Mapping

import numpy as np
from PIL import Image

from pleura.nets.labels import LabelMap
from pleura.nets.volume import Volume
from pleura.node.findings import Findings, SideFindings, Status, wording
from pleura.node.findings.descriptions import READING_ORDER, Colour, Finding, Segment
from pleura.node.findings.possible_effusion import PLACE_RADIUS_MM
from pleura.node.results.key_slices import KeySlices
from pleura.node.results.page import BLACK, GAP, GREY, RULE, SHADE, WHITE, WIDTH, Band, wrapped
from pleura.node.results.provenance import MAKER, VERSION
from pleura.node.results.views import View

CARD, WARNING_GROUND, YELLOW = (24, 28, 35), (50, 41, 10), (255, 214, 90)
MARGIN, PADDING = 20, 22
INNER = WIDTH - 2 * MARGIN
HALF = (INNER - GAP) // 2
COLUMNS = (MARGIN, MARGIN + HALF + GAP)
KEY_SIZE = (HALF, 430)
STRIP_COUNT = 5
STRIP_SIZE = ((INNER - (STRIP_COUNT - 1) * GAP) // STRIP_COUNT, 166)
SCALE_BAR_MM = 50
HEADLINE_HEIGHT, NOTE_HEIGHT, LINE_HEIGHT = 148, 30, 54
Phrase = tuple[str, int, Colour]
"""Words with their size and colour."""


def draw_summary(
    volume: Volume, labels: LabelMap, findings: Findings, models: Mapping[str, str], source: str
) -> Image.Image:
    """`source` says in a few words what was analysed. The image has a fixed width, and grows with its warnings."""
    key = KeySlices.choose(findings, STRIP_COUNT)
    scan = (volume, labels, findings)
    bands = [
        _heading(),
        _cards(findings),
        *([_warnings(findings)] if findings.warnings else []),
        _key_views(*scan, key),
        *_doubts(*scan, key),
        _strip(*scan, key),
        _footer(models, source),
    ]
    return Image.fromarray(np.concatenate([np.asarray(band.image) for band in bands]))


def _heading() -> Band:
    """The heading is centred, as the footer is, because viewers write their own text over an image's corners."""
    band = Band(100)
    band.text(WIDTH / 2, 48, "Pleural effusion and lung volumes", 30, WHITE, "m")
    band.draw.rounded_rectangle((WIDTH / 2 - 125, 62, WIDTH / 2 + 125, 96), 8, RULE)
    band.text(WIDTH / 2, 86, "RESEARCH USE ONLY", 20, WHITE, "m")
    return band


def _cards(findings: Findings) -> Band:
    """A card for each side. The right side's is on the left, above the same side of the images.

    An abnormal finding of which every result speaks is a headline with its details. Each other finding takes one line.
    """
    heights = {finding: _height(finding, findings) for finding in READING_ORDER}
    band = Band(sum(heights.values()))
    for left, (side, found) in zip(COLUMNS, findings.sides.items(), strict=True):
        start, end, top = left + PADDING, left + HALF - PADDING, 0
        band.draw.rounded_rectangle((left, 0, left + HALF - 1, sum(heights.values()) - 1), 10, CARD)
        for finding, height in heights.items():
            if finding.is_stated(found):
                draw = _headline if _is_headline(finding) else _line
                draw(band, start, end, top, finding.on(side), findings)
            top += height
    return band


def _is_headline(finding: Finding) -> bool:
    return finding.is_abnormal and not finding.only_when_found


def _height(finding: Finding, findings: Findings) -> int:
    sides = findings.sides.values()
    if _is_headline(finding):
        return HEADLINE_HEIGHT + NOTE_HEIGHT * max(len(list(_notes(finding, found, findings))) for found in sides)
    return LINE_HEIGHT * any(finding.is_stated(found) for found in sides)


def _name(band: Band, x: float, baseline: float, segment: Segment) -> None:
    band.draw.rounded_rectangle((x, baseline - 17, x + 16, baseline - 1), 4, segment.rgb)
    band.text(x + 26, baseline, segment.name, 24, WHITE)


def _line(band: Band, start: float, end: float, top: float, segment: Segment, findings: Findings) -> None:
    band.draw.line((start, top, end, top), RULE)
    _name(band, start, top + 35, segment)
    words = wording.volume(segment.finding, findings.sides[segment.side]) or ""
    band.text(end, top + 35, words, 24, segment.rgb if segment.finding.is_abnormal else WHITE, "r")


def _headline(band: Band, start: float, end: float, top: float, segment: Segment, findings: Findings) -> None:
    finding, found, colour = segment.finding, findings.sides[segment.side], segment.rgb
    _name(band, start, top + 40, segment)
    if size := wording.size(finding, found):
        band.text(end, top + 40, size.capitalize(), 24, colour, "r")
    status = finding.value(found, "status")
    if volume_ml := finding.value(found, "ml"):
        bound = [("at least ", 24, colour)] if status is Status.AT_LEAST else []
        _phrases(band, start, top + 118, [*bound, (f"{volume_ml:.0f}", 62, colour), (" mL", 28, colour)])
    else:
        is_absent = status is Status.NONE_DETECTED
        words = (wording.volume(finding, found) or "").capitalize()
        remark = wording.limit(findings) if is_absent else "see the warning below"
        _phrases(band, start, top + 112, [(words, 42, WHITE if is_absent else YELLOW), (f"   {remark}", 19, GREY)])
    measured = [(name, value) for name, value in wording.measurements(finding, found).items() if value]
    for row, (name, value) in enumerate(measured):
        band.text(end - 275, top + 76 + 28 * row, name.replace("Share of h", "Of h"), 19, GREY)
        band.text(end, top + 76 + 28 * row, value, 22, WHITE, "r")
    for row, note in enumerate(_notes(finding, found, findings)):
        _phrases(band, start, top + HEADLINE_HEIGHT + 14 + NOTE_HEIGHT * row, note)


def _notes(finding: Finding, found: SideFindings, findings: Findings) -> Iterator[list[Phrase]]:
    """Yield the lines that stand under a headline's volume."""
    if volume_range := wording.volume_range(finding, found):
        yield [(f"{wording.RANGE}  ", 19, GREY), (volume_range, 22, WHITE)]
    if qualifiers := wording.qualifiers(finding, found):
        yield [(qualifiers.capitalize(), 22, YELLOW)]
    if (date := findings.prior_study_date) and finding.has("change_ml"):
        if finding.value(found, "change") == "not_comparable":
            yield [(wording.change(finding, found), 19, GREY), (f" with {date}", 19, GREY)]
        else:
            yield [(wording.change(finding, found), 24, WHITE), (f" since {date}", 19, GREY)]


def _phrases(band: Band, x: float, baseline: float, phrases: list[Phrase]) -> None:
    for phrase in phrases:
        x += band.text(x, baseline, *phrase)


def _warnings(findings: Findings) -> Band:
    size, leading, indent = 21, 30, MARGIN + PADDING + 34
    paragraphs = [list(wrapped(warning, size, WIDTH - MARGIN - PADDING - indent)) for warning in findings.warnings]
    height = leading * sum(map(len, paragraphs)) + 16
    band = Band(height)
    band.draw.rounded_rectangle((MARGIN, 0, WIDTH - MARGIN - 1, height - 1), 10, WARNING_GROUND)
    baseline, x = leading, MARGIN + PADDING + 10
    for lines in paragraphs:
        band.draw.polygon([(x, baseline - 19), (x + 11, baseline + 1), (x - 11, baseline + 1)], YELLOW)
        band.text(x, baseline - 1, "!", 16, BLACK, "m")
        for line in lines:
            band.text(indent, baseline, line, size, YELLOW)
            baseline += leading
    return band


def _key_views(volume: Volume, labels: LabelMap, findings: Findings, key: KeySlices) -> Band:
    axial, coronal = key.axial(KEY_SIZE, key.axial_z_mm), key.coronal(KEY_SIZE, key.coronal_y_mm)
    band = _axial_and_coronal(volume, labels, findings, axial, coronal)
    _caliper(band, axial, key)
    return band


def _doubts(volume: Volume, labels: LabelMap, findings: Findings, key: KeySlices) -> Iterator[Band]:
    """Yield two views of each doubtful place. It is ringed and not outlined, since it is no segment."""
    for side, found in findings.sides.items():
        if at_mm := found.possible_effusion_at_mm:
            caption = Band(26)
            words = f"Doubtful, not counted as effusion: {side} side, {found.possible_effusion_place}"
            caption.text(WIDTH / 2, 24, words, 22, YELLOW, "m")
            yield caption
            views = key.axial(KEY_SIZE, at_mm[2]), key.coronal(KEY_SIZE, at_mm[1])
            band = _axial_and_coronal(volume, labels, findings, *views)
            for left, view in zip(COLUMNS, views, strict=True):
                (x, y), radius = view.pixel_of(at_mm), PLACE_RADIUS_MM / view.pixel_mm
                for angle in range(0, 360, 20):
                    ring = (left + x - radius, y - radius, left + x + radius, y + radius)
                    band.draw.arc(ring, angle, angle + 12, YELLOW, 3)
            yield band


def _axial_and_coronal(volume: Volume, labels: LabelMap, findings: Findings, axial: View, coronal: View) -> Band:
    width, height = KEY_SIZE
    band = Band(height)
    for left, view, name in zip(COLUMNS, (axial, coronal), ("Axial", "Coronal"), strict=True):
        band.place(left, view.render(volume, labels, findings.reported_labels))
        band.mark(left + 46, 20, name, 19)
        band.mark(left + 26, height / 2, "R", 28)
        band.mark(left + width - 26, height / 2, "L", 28)
        end, start = left + width - 14, left + width - 14 - SCALE_BAR_MM / view.pixel_mm
        band.draw.rounded_rectangle((start - 6, height - 40, end + 6, height - 7), 4, SHADE)
        band.draw.line([(start, height - 19), (start, height - 13), (end, height - 13), (end, height - 19)], WHITE, 2)
        band.text((start + end) / 2, height - 21, f"{SCALE_BAR_MM // 10} cm", 17, WHITE, "m")
    _level(band, COLUMNS[0], axial.pixel_of(coronal.centre_mm)[1])
    _level(band, COLUMNS[1], coronal.pixel_of(axial.centre_mm)[1])
    return band


def _level(band: Band, left: int, y: float) -> None:
    """Draw pointers at both edges of a view, where the other view cuts it."""
    for edge, inward in ((left, 9), (left + HALF - 1, -9)):
        band.draw.polygon([(edge, y - 6), (edge + inward, y), (edge, y + 6)], WHITE)


def _caliper(band: Band, axial: View, key: KeySlices) -> None:
    """Draw the line on which the depth was measured."""
    if key.caliper and key.caliper.effusion_depth_from_mm and (depth_mm := key.caliper.effusion_depth_mm):
        x, top = axial.pixel_of(key.caliper.effusion_depth_from_mm)
        x, bottom = round(x) + COLUMNS[0], top + depth_mm / axial.pixel_mm
        for line in ((x, top, x, bottom), (x - 5, top, x + 6, top), (x - 5, bottom, x + 6, bottom)):
            band.draw.line(line, WHITE, 2)
        band.mark(x, bottom + 18, f"{depth_mm:.0f} mm", 19)


def _strip(volume: Volume, labels: LabelMap, findings: Findings, key: KeySlices) -> Band:
    width, height = STRIP_SIZE
    band = Band(height)
    for left, z_mm in zip(
        np.linspace(MARGIN, WIDTH - MARGIN - width, STRIP_COUNT).round(), key.strip_z_mm, strict=True
    ):
        band.place(int(left), key.axial(STRIP_SIZE, z_mm).render(volume, labels, findings.reported_labels))
        band.mark(left + 13, 16, "R", 17)
        band.mark(left + width - 13, 16, "L", 17)
    return band


def _footer(models: Mapping[str, str], source: str) -> Band:
    weights = ", ".join(f"{task} model {version}" for task, version in models.items())
    caution = "Automatic result, not a medical device. Check the outlines against the images."
    band = Band(76)
    for row, line in enumerate((caution, source, f"{MAKER} {VERSION}, {weights}")):
        band.text(WIDTH / 2, 17 + 26 * row, line, 18, GREY, "m")
    return band
