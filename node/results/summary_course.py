"""The band of the summary image that shows the prior's slice beside today's, and the curve of the patient's fluid."""

from collections.abc import Sequence
from dataclasses import dataclass
from io import BytesIO

import numpy as np
from PIL import Image, ImageDraw

from pleura.nets.volume import Floats
from pleura.node.findings import Findings, Side, Status, Visit, wording
from pleura.node.findings.descriptions import EFFUSION
from pleura.node.results.chart import Chart, Point
from pleura.node.results.page import CAPTION_HEIGHT, CARD, GAP, GREY, MARGIN, OVERSAMPLING, RULE, WHITE, WIDTH, Band
from pleura.node.results.thumbnails import SideBySide

PICTURE_SIZE = (380, 285)
NOTE_HEIGHT = 24
PLOT_INSETS = (84, 44, 18, 36)
"""The room for labels at the left, the top, the right and the bottom of the curve."""
MARK_RADIUS, DASH = 5, 7


@dataclass(frozen=True)
class Course:
    visits: Sequence[Visit]
    """The patient's studies, oldest first and ending with this one."""
    slices: SideBySide | None
    """None means that the node kept no picture of the prior."""


def course_band(course: Course, findings: Findings) -> Band:
    width, height = PICTURE_SIZE
    band = Band(CAPTION_HEIGHT + height + NOTE_HEIGHT)
    left, notes_baseline = MARGIN, CAPTION_HEIGHT + height + NOTE_HEIGHT - 2
    if slices := course.slices:
        for name, thumbnail in ((f"Prior, {wording.prior_time(findings)}", slices.prior), ("This study", slices.today)):
            band.text(left + 2, CAPTION_HEIGHT - 9, name, 20, WHITE)
            picture = Image.open(BytesIO(thumbnail.jpeg)).resize(PICTURE_SIZE, Image.Resampling.BICUBIC)
            band.place(left, CAPTION_HEIGHT, picture)
            band.mark(left + 18, CAPTION_HEIGHT + 18, "R", 18)
            band.mark(left + width - 18, CAPTION_HEIGHT + 18, "L", 18)
            left += width + GAP
    band.text(MARGIN + 2, notes_baseline, slices.caption if slices else "No picture of the prior was kept.", 17, GREY)
    chart = Chart.of(course.visits)
    band.text(left + 2, CAPTION_HEIGHT - 9, "Fluid over time", 20, WHITE)
    _curve(band, chart, (left, CAPTION_HEIGHT, WIDTH - MARGIN - 1, CAPTION_HEIGHT + height - 1))
    if chart.has_doubts:
        key = "Hollow: lower bound. Dashed: may not be a true change."
        band.text(WIDTH - MARGIN, notes_baseline, key, 17, GREY, "r")
    return band


def _curve(band: Band, chart: Chart, card: tuple[int, int, int, int]) -> None:
    band.draw.rounded_rectangle(card, 10, CARD)
    left, top, right, bottom = (np.add(card, np.multiply(PLOT_INSETS, (1, 1, -1, -1)))).tolist()
    for percent, volume_ml in chart.levels():
        y = top + (bottom - top) * percent / 100
        band.draw.line((left, y, right, y), RULE)
        band.text(left - 8, y + 6, wording.millilitres(volume_ml), 16, GREY, "r")
    for percent, day in chart.dates():
        align = "r" if percent > 90 else "l" if percent < 10 else "m"
        band.text(left + (right - left) * percent / 100, bottom + 25, str(day), 15, GREY, align)
    for index, side in enumerate(Side):
        colour = EFFUSION.on(side).rgb
        band.text(left + 70 * index, card[1] + 26, side.capitalize(), 18, colour)
        reach = 2 * MARK_RADIUS
        band.image.paste(colour, (left - reach, top - reach), _trend(chart, side, (right - left, bottom - top), reach))


def _trend(chart: Chart, side: Side, size: tuple[int, int], border: int) -> Image.Image:
    """Return a mask of one side's line and marks. It is drawn large and reduced, since Pillow smooths no line."""

    def pixel(point: Point) -> Floats:
        return (np.multiply((point.x, point.y), size) / 100 + border) * OVERSAMPLING

    mask = Image.new("L", ((size[0] + 2 * border) * OVERSAMPLING, (size[1] + 2 * border) * OVERSAMPLING))
    draw = ImageDraw.Draw(mask)
    for one, other, is_sure in chart.lines(side):
        dashes = 1 if is_sure else 1 + int(np.linalg.norm(pixel(other) - pixel(one)) / (2 * DASH * OVERSAMPLING))
        for dash in np.linspace(pixel(one), pixel(other), 2 * dashes).reshape(-1, 4):
            draw.line(dash.tolist(), 255, 2 * OVERSAMPLING)
    for point in chart.points(side):
        corners = [*pixel(point) - MARK_RADIUS * OVERSAMPLING, *pixel(point) + MARK_RADIUS * OVERSAMPLING]
        draw.ellipse(corners, 0 if point.found.effusion_status is Status.AT_LEAST else 255, 255, 2 * OVERSAMPLING)
    return mask.reduce(OVERSAMPLING)
