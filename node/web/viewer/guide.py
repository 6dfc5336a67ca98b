"""What the viewer is told about a result before it asks for slices. These types are also the API's documentation."""

import numpy as np
from typing_extensions import TypedDict

from pleura.nets.labels import Label
from pleura.node.export.summaries import documented
from pleura.node.findings import Findings
from pleura.node.findings.descriptions import SEGMENTS
from pleura.node.findings.geometry import indices_at
from pleura.node.findings.possible_effusion import PLACE_RADIUS_MM
from pleura.node.findings.record import Point
from pleura.node.results.orientation import DisplayOrientation
from pleura.node.web.viewer.parts import Part, Parts


@documented
class SegmentGuide(TypedDict):
    """One structure of the overlay."""

    label: int
    name: str
    rgb: tuple[int, int, int]
    slice_ml: list[float] | None
    """For an abnormal finding, its volume in each slice."""


@documented
class PartGuide(TypedDict):
    """One separate part of a segment's outline."""

    number: int
    label: int
    volume_ml: float
    at_mm: Point
    """A patient position deep inside it."""
    removable: bool
    """False for the main part of a lung."""


@documented
class DoubtGuide(TypedDict):
    """A place that may hold fluid, on which the networks disagree. The viewer rings it."""

    name: str
    at_mm: Point
    slice: int
    row: int
    column: int
    radius_mm: float
    distances_mm: list[float]
    """Each slice's distance from the place."""


@documented
class Layout(TypedDict):
    """The number and the size of a stack's slices, which are turned to the usual radiological view."""

    count: int
    rows: int
    columns: int
    pixel_mm: tuple[float, float]
    """The distance between rows, and between columns."""
    markers: dict[str, str]
    """The patient's direction (R, L, A, P, H, F) at the `left`, `right`, `top` and `bottom` of a slice, and at the
    `first` and `last` of them."""


@documented
class PlaneGuide(Layout):
    """The slices of one plane, and where they lie in DICOM's patient coordinates."""

    origins_mm: list[Point]
    """The centre of each slice's first pixel."""
    down_mm: Point
    """The step from one row to the next."""
    right_mm: Point
    """The step from one column to the next."""


@documented
class SliceGuide(Layout):
    """How the slices of a result are sent. All but `planes` and `parts` speaks of the series' own slices."""

    plane: str
    """`axial`, `coronal` or `sagittal`, whichever is nearest."""
    image_numbers: list[int]
    """Each slice's Instance Number, or its frame number."""
    segments: list[SegmentGuide]
    doubts: list[DoubtGuide]
    planes: dict[str, PlaneGuide]
    """The series' own slices under the name of `plane`, and the two other planes, which the node reformats."""
    parts: list[PartGuide]


def describe(
    own: DisplayOrientation, planes: list[DisplayOrientation], numbers: list[int], parts: Parts, findings: Findings
) -> SliceGuide:
    """`numbers` are the images' numbers, in the order of the series' grid."""
    return {
        **_layout(own),
        "plane": own.plane,
        "image_numbers": [numbers[index] for index in own.order],
        "segments": [_segment(own, label, parts) for label in findings.reported_labels],
        "doubts": [
            _doubt(own, f"Doubtful, {side} side", found.possible_effusion_at_mm)
            for side, found in findings.sides.items()
            if found.possible_effusion_at_mm
        ],
        "planes": {each.plane: _plane(each) for each in planes},
        "parts": [_part(each) for each in parts.by_number.values()],
    }


def _layout(shown: DisplayOrientation) -> Layout:
    rows, columns = shown.shape
    return Layout(count=len(shown.order), rows=rows, columns=columns, pixel_mm=shown.pixel_mm, markers=shown.markers)


def _plane(shown: DisplayOrientation) -> PlaneGuide:
    row, column = shown.pixel_shown(0, 0)
    origins_mm = shown.grid.origins_mm[shown.order] - row * shown.down_mm - column * shown.right_mm
    return {
        **_layout(shown),
        "origins_mm": [tuple(each) for each in origins_mm.round(3).tolist()],
        "down_mm": tuple(shown.down_mm.tolist()),
        "right_mm": tuple(shown.right_mm.tolist()),
    }


def _segment(own: DisplayOrientation, label: Label, parts: Parts) -> SegmentGuide:
    segment = SEGMENTS[label]
    slice_ml = parts.slice_ml(label)[own.order].round(3).tolist() if segment.finding.is_abnormal else None
    return SegmentGuide(label=label.value, name=segment.name, rgb=segment.rgb, slice_ml=slice_ml)


def _part(part: Part) -> PartGuide:
    return PartGuide(
        number=part.number,
        label=part.label.value,
        volume_ml=round(part.volume_ml, 3),
        at_mm=part.at_mm,
        removable=part.is_removable,
    )


def _doubt(own: DisplayOrientation, name: str, at_mm: Point) -> DoubtGuide:
    index, row, column = np.rint(indices_at(own.grid, *at_mm)).astype(int).tolist()
    row, column = own.pixel_shown(row, column)
    return DoubtGuide(
        name=name,
        at_mm=at_mm,
        slice=own.order.index(index),
        row=row,
        column=column,
        radius_mm=PLACE_RADIUS_MM,
        distances_mm=np.abs(own.grid.depths_mm[own.order] - own.grid.depths_mm[index]).round(1).tolist(),
    )
