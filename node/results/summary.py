"""The summary image, which every viewer can show: the numbers by side, any warnings, and outlines to check."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from PIL import Image

from pleura.nets.labels import LabelMap
from pleura.nets.volume import Grid, Volume
from pleura.node.findings import Findings, PriorMethod, SideFindings, Status, wording
from pleura.node.findings.descriptions import READING_ORDER, Colour, Finding, Segment
from pleura.node.results.page import (
    BLACK,
    CARD,
    COLUMNS,
    GREY,
    HALF,
    MARGIN,
    RULE,
    WHITE,
    WIDTH,
    YELLOW,
    Band,
    wrapped,
)
from pleura.node.results.provenance import MAKER, VERSION
from pleura.node.results.summary_course import Course, course_band
from pleura.node.results.summary_views import SummaryViews
from pleura.node.series.stack import Frame

WARNING_GROUND = (50, 41, 10)
PADDING = 22
HEADLINE_HEIGHT, NOTE_HEIGHT, LINE_HEIGHT = 148, 30, 54
Phrase = tuple[str, int, Colour]
"""Words with their size and colour."""


def draw_summary(
    volume: Volume,
    labels: LabelMap,
    findings: Findings,
    models: Mapping[str, str],
    *,
    series_number: int | None = None,
    frames: Sequence[Frame] = (),
    course: Course | None = None,
) -> Image.Image:
    """The image has a fixed width, and grows with what it has to show. A volume file has no series or frames."""
    views = SummaryViews(volume, labels, findings, frames)
    return stacked(
        heading("Pleural effusion and lung volumes"),
        _cards(findings),
        *([warning_box(findings.warnings)] if findings.warnings else []),
        *views.close_ups(),
        *([course_band(course, findings)] if course else []),
        views.overview(),
        footer(models, _source(volume.grid, series_number), is_corrected=bool(findings.corrections)),
    )


def stacked(*bands: Band) -> Image.Image:
    return Image.fromarray(np.concatenate([np.asarray(band.image) for band in bands]))


def heading(title: str) -> Band:
    """The heading is centred, as the footer is, because viewers write their own text over an image's corners."""
    band = Band(100)
    band.text(WIDTH / 2, 48, title, 30, WHITE, "m")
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
    if findings.prior_study_date and finding.has("change_ml"):
        caveat = [("  (the methods differ)", 19, YELLOW)] if findings.prior_method is PriorMethod.DIFFERENT else []
        before = wording.prior_volume(found) or ""
        yield [(f"On {wording.prior_time(findings)}  ", 19, GREY), (before, 22, WHITE), *caveat]
        yield [("Since then  ", 19, GREY), (wording.change(finding, found), 22, WHITE)]


def _phrases(band: Band, x: float, baseline: float, phrases: list[Phrase]) -> None:
    for phrase in phrases:
        x += band.text(x, baseline, *phrase)


def warning_box(warnings: Sequence[str]) -> Band:
    size, leading, indent = 21, 30, MARGIN + PADDING + 34
    paragraphs = [list(wrapped(warning, size, WIDTH - MARGIN - PADDING - indent)) for warning in warnings]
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


def _source(grid: Grid, series_number: int | None) -> str:
    slices = f"{grid.shape[0]} slices, {np.median(grid.extents_mm):.3g} mm apart"
    return slices if series_number is None else f"Series {series_number}: {slices}"


def footer(models: Mapping[str, str], source: str, *, is_corrected: bool = False) -> Band:
    weights = ", ".join(f"{task} model {version}" for task, version in models.items())
    origin = "Automatic result with corrections" if is_corrected else "Automatic result"
    caution = f"{origin}, not a medical device. Check the outlines against the images."
    band = Band(76)
    for row, line in enumerate((caution, source, f"{MAKER} {VERSION}, {weights}")):
        band.text(WIDTH / 2, 17 + 26 * row, line, 18, GREY, "m")
    return band
