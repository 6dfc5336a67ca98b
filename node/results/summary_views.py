"""The CT pictures of the summary image: close-ups of each side's findings, and an overview of the chest."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import zip_longest

import numpy as np
from PIL import Image

from pleura.nets.labels import LabelMap
from pleura.nets.volume import Floats, Volume
from pleura.node.findings import Findings, Side
from pleura.node.findings.geometry import indices_at
from pleura.node.results.key_slices import CloseUp, Overview, close_ups
from pleura.node.results.orientation import AXIAL, CORONAL, SAGITTAL, letters
from pleura.node.results.page import CAPTION_HEIGHT, COLUMNS, GAP, GREY, HALF, INNER, MARGIN, SHADE, WHITE, Band
from pleura.node.results.painting import ring_doubt
from pleura.node.results.views import View
from pleura.node.series.stack import Frame

AXIAL_SIZE, SAGITTAL_SIZE = (330, 370), (HALF - 330 - 4, 370)
STRIP_ROWS, STRIP_COLUMNS, STRIP_SIZE = 2, 3, (256, 176)
CORONAL_SIZE = (INNER - STRIP_COLUMNS * (STRIP_SIZE[0] + GAP), STRIP_ROWS * (STRIP_SIZE[1] + GAP) - GAP)
SCALE_BAR_MM = 30
PARALLEL = 0.85
"""A view that is this parallel to the source's slices, as a cosine, is named after one. That allows for gantry tilt."""


@dataclass(frozen=True, eq=False)
class SummaryViews:
    volume: Volume
    labels: LabelMap
    findings: Findings
    frames: Sequence[Frame] = ()
    """The source image of each slice. A volume file has none."""

    def close_ups(self) -> Iterator[Band]:
        """Yield as many bands as the fuller side needs. Each side's pictures stand under its numbers."""
        for row in zip_longest(*(close_ups(self.findings, side) for side in Side)):
            band = Band(CAPTION_HEIGHT + AXIAL_SIZE[1])
            for left, close_up in zip(COLUMNS, row, strict=True):
                if close_up:
                    self._close_up(band, left, close_up)
            yield band

    def overview(self) -> Band:
        chosen = Overview.choose(self.findings, STRIP_ROWS * STRIP_COLUMNS)
        band = Band(CORONAL_SIZE[1])
        coronal = View.around(chosen.corners_mm, CORONAL, chosen.coronal_mm, CORONAL_SIZE)
        self._place(band, MARGIN, 0, coronal, self._render(coronal))
        _scale_bar(band, MARGIN, 0, coronal)
        for index, through_mm in enumerate(chosen.strip_mm):
            row, column = divmod(index, STRIP_COLUMNS)
            view = View.around(chosen.corners_mm, AXIAL, through_mm, STRIP_SIZE)
            left, top = MARGIN + CORONAL_SIZE[0] + GAP + column * (STRIP_SIZE[0] + GAP), row * (STRIP_SIZE[1] + GAP)
            self._place(band, left, top, view, self._render(view), size=15)
        return band

    def _close_up(self, band: Band, left: int, close_up: CloseUp) -> None:
        top = CAPTION_HEIGHT
        caption_width = band.text(left + 2, top - 9, close_up.caption, 20, close_up.colour)
        if close_up.finding_mm is not None and (images := self._images(close_up.finding_mm)):
            band.text(left + caption_width + 12, top - 9, f"on {images}", 19, GREY)
        axial = View.around(close_up.frame_mm, AXIAL, close_up.through_mm, AXIAL_SIZE).moved_within(close_up.side_mm)
        sagittal = View.around(close_up.side_mm, SAGITTAL, close_up.through_mm, SAGITTAL_SIZE)
        for start, view in ((left, axial), (left + HALF - SAGITTAL_SIZE[0], sagittal)):
            picture, (x, y) = self._render(view), view.pixel_of(close_up.through_mm)
            if close_up.is_doubt:
                ring_doubt(picture, x, y, view.pixel_mm)
            self._place(band, start, top, view, picture)
            _scale_bar(band, start, top, view)
            if view is sagittal:
                _level(band, start, top + y, view)
            elif close_up.depth_mm:
                _caliper(band, start + round(x), top + y, close_up.depth_mm, view)

    def _render(self, view: View) -> Image.Image:
        return view.render(self.volume, self.labels, self.findings.reported_labels)

    def _place(self, band: Band, left: int, top: int, view: View, picture: Image.Image, size: int = 18) -> None:
        """Draw a view with its name between the letters of the patient's directions, in text of the given size."""
        band.place(left, top, picture)
        is_a_source_image = abs(view.plane.onward @ self.volume.grid.normal) > PARALLEL
        name = (is_a_source_image and self._images(view.centre_mm[None])) or view.plane.name
        band.mark(left + size, top + size, letters(-view.plane.right), size)
        band.mark(left + picture.width / 2, top + size, name.capitalize(), size)
        band.mark(left + picture.width - size, top + size, letters(view.plane.right), size)

    def _images(self, points_mm: Floats) -> str | None:
        """Name the source's images that the points lie on, such as "images 12 to 80", if they have numbers."""
        if not self.frames:
            return None
        nearest = indices_at(self.volume.grid, *points_mm.T)[0].round().clip(0, len(self.frames) - 1).astype(np.intp)
        ends = [self.frames[index].shown_as for index in (nearest.min(), nearest.max())]
        if ends[0] is None or ends[1] is None:
            return None
        (noun, first), (_, last) = sorted([ends[0], ends[1]])
        return f"{noun} {first}" if first == last else f"{noun}s {first} to {last}"


def _scale_bar(band: Band, left: int, top: int, view: View) -> None:
    end, bottom = left + view.size[0] - 12, top + view.size[1]
    start = end - SCALE_BAR_MM / view.pixel_mm
    middle = (start + end) / 2
    band.draw.rounded_rectangle((min(start, middle - 17) - 5, bottom - 35, end + 7, bottom - 6), 4, SHADE)
    band.draw.line([(start, bottom - 15), (start, bottom - 11), (end, bottom - 11), (end, bottom - 15)], WHITE, 2)
    band.text(middle, bottom - 20, f"{SCALE_BAR_MM // 10} cm", 15, WHITE, "m")


def _level(band: Band, left: int, y: float, view: View) -> None:
    """Draw pointers at both edges of a view, where the axial view cuts it."""
    for edge, inward in ((left, 9), (left + view.size[0] - 1, -9)):
        band.draw.polygon([(edge, y - 6), (edge + inward, y), (edge, y + 6)], WHITE)


def _caliper(band: Band, x: int, top: float, depth_mm: float, view: View) -> None:
    """Draw the line on which the depth was measured."""
    bottom = top + depth_mm / view.pixel_mm
    for line in ((x, top, x, bottom), (x - 5, top, x + 6, top), (x - 5, bottom, x + 6, bottom)):
        band.draw.line(line, WHITE, 2)
    band.mark(x, bottom + 18, f"{depth_mm:.0f} mm", 18)
