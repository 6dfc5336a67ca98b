"""Groups any mix of files into the volumes that could be analysed, and gives a reason for each image left out."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np

from pleura.node.grouping import grouped
from pleura.node.refusal import Refusal
from pleura.node.series import eligibility, limits, steps
from pleura.node.series.attributes import Attributes
from pleura.node.series.candidate import Candidate
from pleura.node.series.dicom_file import UNREADABLE, is_dicom, parse
from pleura.node.series.geometry import directions, grid_of
from pleura.node.series.identity import SeriesIdentity, is_uid
from pleura.node.series.passes import PassSplitter, by_plane
from pleura.node.series.slices import DamagedImage, Image, Slice
from pleura.node.series.stack import Stack

NO_DICOM = "No DICOM images were found; give a folder or zip of them, or one NIfTI or NRRD file."


@dataclass(frozen=True)
class PassedOver:
    """Images that were not analysed, and why."""

    series: SeriesIdentity | None
    """The series of the images, or None if the files are too damaged to tell."""
    reason: str
    paths: tuple[Path, ...]
    refused: bool = True
    """False if nothing is wrong with the images, and another series was simply better."""
    faulted: bool = False
    """True if the cause is an unexpected error in pleura or the machine, and not a problem with the images."""

    @classmethod
    def after(cls, error: Exception, series: SeriesIdentity | None, paths: Iterable[Path]) -> Self:
        return cls(
            series,
            f"Its analysis failed with an unexpected error: {type(error).__name__}: {error}",
            tuple(paths),
            faulted=True,
        )


@dataclass(frozen=True)
class Discovery:
    """What `discover` found in a set of files."""

    candidates: tuple[Candidate, ...]
    """The volumes, best first. A series with several phases or planes gives several candidates."""
    passed_over: tuple[PassedOver, ...]
    """The images that were left out, grouped by series and reason. The group with the most files comes first."""


@dataclass(frozen=True)
class _Unusable:
    """A file or a frame that can't be used as a slice."""

    series: SeriesIdentity | None
    path: Path
    reason: str
    lost_uid: str | None = None
    """The SOP Instance UID, if this should have been a slice and is damaged."""


def discover(
    paths: Iterable[Path], *, allow_children: bool = False, keep_going: bool = False, raise_io_errors: bool = False
) -> Discovery:
    """Find the volumes among `paths` from their headers. Pixels are decoded only where two slices share a position.

    With `keep_going`, a series that raises an unexpected error is passed over as `faulted`, and the others go on.
    With `raise_io_errors`, a file that can't be opened raises OSError instead of being passed over.
    """
    found = [each for path in paths for each in _read(path, raise_io_errors)]
    slices = grouped((each for each in found if isinstance(each, Slice)), lambda each: each.image.series)
    unusable = grouped((each for each in found if isinstance(each, _Unusable)), lambda each: each.series)
    outcomes: list[Candidate | PassedOver] = []
    for series in dict.fromkeys([*slices, *unusable]):
        own = slices[series] if series else []
        try:
            outcomes += list(_discover_series(series, own, unusable[series], allow_children))
        except Exception as error:
            if not keep_going:
                raise
            outcomes.append(PassedOver.after(error, series, (each.image.pixels.path for each in own)))
    refusals = grouped((each for each in outcomes if isinstance(each, PassedOver)), lambda e: (e.series, e.reason))
    merged = [
        replace(same[0], paths=tuple(dict.fromkeys(path for each in same for path in each.paths)))
        for same in refusals.values()
    ]
    return Discovery(
        tuple(sorted((each for each in outcomes if isinstance(each, Candidate)), key=lambda each: each.rank)),
        tuple(sorted(merged, key=lambda each: -len(each.paths))),
    )


def read_stack(paths: Iterable[Path], *, allow_children: bool = False) -> Stack:
    """Load the volume that ranks first by its headers. Raises Refusal if there is none."""
    found = discover(paths, allow_children=allow_children)
    if not found.candidates:
        raise Refusal(found.passed_over[0].reason if found.passed_over else NO_DICOM)
    return found.candidates[0].load()


def read_slices(path: Path) -> list[Slice]:
    """Return the usable slices of one file. A file that can't be opened raises OSError."""
    return [each for each in _read(path, own_file=True) if isinstance(each, Slice)]


def study_key(path: Path) -> tuple[str, ...] | None:
    """Return what the files of one study share, or None for a file that `discover` ignores.

    Files that are too damaged to tell their study share their folder.
    """
    if not (found := next(_read(path, own_file=False), None)):
        return None
    series = found.image.series if isinstance(found, Slice) else found.series
    return series.study if series else (str(path.parent),)


def _read(path: Path, own_file: bool) -> Iterator[Slice | _Unusable]:
    series = None
    try:
        if not is_dicom(path):
            if path.suffix.lower() == ".zip":
                raise Refusal("This zip is inside another input, and is not opened; give it as an input.")
            if path.suffix.lower() == ".dcm" and not path.name.startswith("._"):
                raise Refusal(UNREADABLE)
            return
        header, pixels = parse(path)
        attributes = Attributes.of(header)
        if "DirectoryRecordSequence" in header:
            return
        if not pixels and "SeriesInstanceUID" not in header:
            raise Refusal(UNREADABLE)
        series = SeriesIdentity.of(header, attributes, str(path.parent))
        eligibility.check_ct(attributes)
        if not pixels:
            eligibility.check_slice(attributes)  # A damaged scout is no lost slice, so it must not refuse its series.
        image = Image.of(attributes, series, pixels, "PerFrameFunctionalGroupsSequence" in header)
        limits.check_shape(image.frames, 0, 0)
        frames = list(attributes.frames(header))
        if len(frames) != image.frames:
            raise Refusal("It is a multi-frame image that lacks a position for each frame; send single-frame slices.")
        for index, frame in enumerate(frames):
            yield _slice(frame, image, index)
    except DamagedImage as damage:
        yield _Unusable(series, path, str(damage), attributes.text("SOPInstanceUID"))
    except Refusal as refusal:
        yield _Unusable(series, path, str(refusal))
    except Exception as error:  # pydicom parses sequences and text on first use, so damage can show late.
        cause = error.strerror if isinstance(error, OSError) else None
        if cause and own_file:
            raise
        yield _Unusable(series, path, f"A file can't be read: {cause}." if cause else UNREADABLE)


def _slice(frame: Attributes, image: Image, index: int) -> Slice | _Unusable:
    try:
        eligibility.check_slice(frame)
        found = Slice.of(frame, image, index)
        limits.check_shape(1, found.plane.rows, found.plane.columns)
        return found
    except Refusal as refusal:
        return _Unusable(image.series, image.pixels.path, str(refusal))


def _discover_series(
    series: SeriesIdentity | None, slices: list[Slice], unusable: list[_Unusable], allow_children: bool
) -> Iterator[Candidate | PassedOver]:
    yield from (PassedOver(series, each.reason, (each.path,)) for each in unusable)
    intact = {each.image.sop_instance_uid for each in slices if is_uid(each.image.sop_instance_uid)}
    if lost := [each for each in unusable if each.lost_uid is not None and each.lost_uid not in intact]:
        yield _refused(series, lost[0].reason, slices)
    elif not allow_children and any(each.image.child for each in slices):
        reason = f"The patient is a child (under {eligibility.ADULT_YEARS}), and {eligibility.ADULTS_ONLY}"
        yield _refused(series, reason, slices)
    else:
        for parallel in by_plane(slices):
            yield from _volumes(parallel)


def _volumes(parallel: list[Slice]) -> Iterator[Candidate | PassedOver]:
    series, plane = parallel[0].image.series, parallel[0].plane
    try:
        passes = PassSplitter(parallel, np.cross(*directions(plane)))
        parts = passes.split()
    except Refusal as refusal:
        yield _refused(series, str(refusal), parallel)
        return
    for part in parts:
        try:
            slices = passes.one_per_position(part)
            limits.check_enough(len(slices))
            limits.check_shape(len(slices), plane.rows, plane.columns)
            _check_rescale(slices)
            grid = grid_of(slices, plane)
            limits.check_length(grid)
            steps.check_step(np.diff(grid.depths_mm).min())
        except Refusal as refusal:
            yield _refused(series, str(refusal), part)
            continue
        notes = ("Some positions have two different slices; one of each was used.",) * (len(slices) < len(part))
        yield Candidate(slices[0].image.series, grid, tuple(slices), notes)


def _check_rescale(slices: list[Slice]) -> None:
    """Refuse a volume in which only some slices lack RescaleIntercept.

    If all of them lack it, `check_hounsfield` sees that in the values. It would not notice a few wrong slices.
    """
    if any(each.intercept for each in slices) and not all(each.has_intercept for each in slices):
        raise Refusal("Some slices lack the RescaleIntercept that turns their values into HU; export it again.")


def _refused(series: SeriesIdentity | None, reason: str, slices: list[Slice]) -> PassedOver:
    return PassedOver(series, reason, tuple(each.image.pixels.path for each in slices))
