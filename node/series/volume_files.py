"""Reads NIfTI and NRRD files. The voxel (i, j, k) becomes (slice, row, column) = (k, j, i), without resampling."""

import bz2
import gzip
import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from math import prod
from pathlib import Path
from typing import Any

import nibabel
import nrrd
import numpy as np
from numpy.typing import NDArray

from pleura.nets.volume import Floats, Grid, Volume
from pleura.node.refusal import Refusal
from pleura.node.series import limits, steps
from pleura.node.series.hounsfield import check_hounsfield, to_hu

_NIFTI = (".nii", ".nii.gz")
_NRRD = (".nrrd", ".nhdr")
_TO_LPS = {"LPS": (1, 1, 1), "RAS": (-1, -1, 1), "LAS": (1, -1, 1)}
_NRRD_UNIT_MM = {"": 1, "mm": 1, "millimeters": 1, "cm": 10, "m": 1000, "um": 0.001, "micron": 0.001, "microns": 0.001}
_NRRD_STREAMS: dict[str, Any] = {"gzip": gzip.open, "gz": gzip.open, "bzip2": bz2.open, "bz2": bz2.open}
_MOST_BYTES_A_VOXEL = 9
"""The widest voxel type takes 8 bytes. The ninth leaves room for padding in the file."""
_MOST_LABELS = 127
"""A CT that was saved in 8 bits reaches higher."""
_NO_ORIENTATION = (
    "The file doesn't say how it lies in the patient, so left can't be told from right; convert it again from DICOM."
)


def is_volume_file(path: Path) -> bool:
    return path.name.lower().endswith(_NIFTI + _NRRD) and not path.is_dir()


def files_of_volume(path: Path) -> list[Path]:
    """Return the file, and for a detached NRRD header also the file that holds its voxels."""
    if path.suffix.lower() == ".nhdr":
        with suppress(Refusal), _refusing_damage():
            header = nrrd.read_header(str(path))
            return [path, path.parent / (header.get("data file") or header["datafile"])]
    return [path]


def read_volume(path: Path) -> Volume:
    """Read a CT volume. It is checked as a DICOM series is, and Refusal is raised for the same causes."""
    with _refusing_damage():
        values, grid, slope, intercept = _read(path)
    limits.check_enough(len(values))
    _check_has_geometry(grid)
    steps.check_step(max(*grid.pixel_mm, *np.diff(grid.depths_mm)))  # Any of the axes can be the thick one.
    hu = np.empty(grid.shape, np.int16)
    for plane, stored in zip(hu, values, strict=True):
        to_hu(stored, slope, intercept, out=plane)
    _check_is_no_label_map(values, hu)
    check_hounsfield(hu)
    return Volume(hu, grid)


def read_grid_file(path: Path) -> tuple[NDArray[Any], Grid]:
    """Read any image or mask, and return its values as (slice, row, column) with their grid."""
    with _refusing_damage():
        values, grid, slope, intercept = _read(path)
    return (values if (slope, intercept) == (1, 0) else values * slope + intercept), grid


def _check_is_no_label_map(values: NDArray[Any], hu: NDArray[np.int16]) -> None:
    """Label maps often lie beside their images, and the advice for a CT that is not in HU would only puzzle."""
    if hu.min() == 0 and 0 < hu.max() <= _MOST_LABELS and np.array_equal(values, hu):
        raise Refusal(f"It holds only whole numbers from 0 to {hu.max()}, so it is a label map and not a CT in HU.")


def _check_has_geometry(grid: Grid) -> None:
    """Refuse an identity affine. A bare array is saved with one, and it would give false volumes and sides."""
    axes_mm = [grid.column_step_mm, grid.row_step_mm, *grid.origins_mm[[1, 0]]]
    if np.array_equal(np.abs(axes_mm), np.eye(4, 3)):
        raise Refusal(
            "The file has 1 mm voxels and an origin of 0, as a bare array is saved, so its size and sides can't be "
            "trusted; save it with the scan's own spacing, directions and origin."
        )


@contextmanager
def _refusing_damage() -> Iterator[None]:
    libraries = (nibabel.filebasedimages.ImageFileError, nibabel.spatialimages.HeaderDataError, nrrd.NRRDError)
    try:
        with limits.refusing_lack_of_memory():
            yield
    except (*libraries, OSError, EOFError, LookupError, StopIteration, ValueError, zlib.error) as error:
        if isinstance(error, OSError) and error.strerror:
            raise Refusal(f"The file can't be read: {error.strerror}.") from error
        raise Refusal("The file is truncated or damaged, or is not NIfTI or NRRD; copy or convert it again.") from error


def _read(path: Path) -> tuple[NDArray[Any], Grid, float, float]:
    values, grid, slope, intercept = _read_nrrd(path) if path.name.lower().endswith(_NRRD) else _read_nifti(path)
    if values.dtype.kind not in "buif":
        raise Refusal("The file holds colours or complex numbers, not Hounsfield units or labels; convert it again.")
    return values.T.reshape(grid.shape), grid, slope, intercept


def _read_nifti(path: Path) -> tuple[NDArray[Any], Grid, float, float]:
    path.stat()  # nibabel would hide why a file is out of reach.
    image: Any = nibabel.load(path, mmap=False)
    if not image.header["sform_code"] and not image.header["qform_code"]:
        raise Refusal(_NO_ORIENTATION)
    if image.header["qform_code"] and np.linalg.det(image.affine) * np.linalg.det(image.get_qform()) < 0:
        raise Refusal("The file's qform and sform are mirror images, so left can't be told from right; correct one.")
    unit_mm = {1: 1000, 3: 0.001}.get(int(image.header["xyzt_units"]) & 7, 1)
    grid = _grid(image.shape, image.affine[:3].T * _TO_LPS["RAS"] * unit_mm, image.dataobj.dtype.itemsize)
    stored = image.dataobj
    with nibabel.openers.ImageOpener(str(path)) as opened:
        stream: Any = opened
        values = nibabel.volumeutils.array_from_file(stored.shape, stored.dtype, stream, stored.offset, mmap=False)
        stream.read(1)  # gzip tests its checksum only at the end, which nibabel stops just short of.
    return values, grid, float(stored.slope), float(stored.inter)


def _read_nrrd(path: Path) -> tuple[NDArray[Any], Grid, float, float]:
    with path.open("rb") as file:
        header = nrrd.read_header(file)
        sizes, space = header["sizes"], header.get("space", "").upper()
        initials = "".join(word[0] for word in space.split("-")) if "-" in space else space
        if initials not in _TO_LPS or "space directions" not in header:
            raise Refusal(_NO_ORIENTATION)
        spatial = np.isfinite(header["space directions"]).all(axis=1)
        axes = np.vstack([header["space directions"][spatial], header.get("space origin", np.zeros(3))])
        shape = (*sizes[spatial].tolist(), *sizes[~spatial].tolist())
        grid = _grid(shape, axes * _TO_LPS[initials] * _nrrd_units_mm(header))
        _check_nrrd_length(header, path, file.tell(), _MOST_BYTES_A_VOXEL * prod(shape))
        return nrrd.read_data(header, file, str(path)), grid, 1, 0


def _nrrd_units_mm(header: dict[str, Any]) -> list[float]:
    try:
        return [_NRRD_UNIT_MM[unit.lower()] for unit in header.get("space units") or [""]]
    except KeyError:
        raise Refusal("The file's space units are not mm, cm, m or microns; save it in millimetres.") from None


def _check_nrrd_length(header: dict[str, Any], path: Path, header_bytes: int, most_bytes: int) -> None:
    """Refuse a file with more data than its header declares, which pynrrd would notice only after loading it all."""
    fields = {name.replace(" ", ""): value for name, value in header.items()}
    if fields["encoding"] not in ("raw", *_NRRD_STREAMS):
        return
    with (path.parent / fields.get("datafile", path.name)).open("rb") as file:
        file.seek(0 if "datafile" in fields else header_bytes)
        # Bytes after the end of a gzip stream do no harm, and pynrrd notices any other damage.
        with suppress(gzip.BadGzipFile), _NRRD_STREAMS.get(fields["encoding"], nullcontext)(file) as data:
            data.seek(most_bytes + max(fields.get("byteskip", 0), 0), os.SEEK_CUR)
            if data.read(1):
                raise Refusal("The file holds more data than its header's sizes declare; convert it again.")


def _grid(shape: tuple[int, ...], axes_mm: Floats, voxel_bytes: int = 2) -> Grid:
    """Build and check a file's grid. The rows of `axes_mm` are the steps along i, j and k, and then the origin."""
    if len(shape) < 3 or shape[2] < 2 or np.prod(shape[3:]) != 1:
        raise Refusal(f"The file has shape {' × '.join(map(str, shape))}, not that of one 3D volume; save it as one.")
    columns, rows, slices = shape[:3]
    limits.check_shape(slices, rows, columns, voxel_bytes)
    across, down, step, origin = axes_mm
    if not np.isfinite(axes_mm).all() or not np.cross(across, down) @ step:
        raise Refusal(_NO_ORIENTATION)
    if abs(across @ down) > 0.02 * np.linalg.norm(across) * np.linalg.norm(down):
        raise Refusal("The file's first two axes are not perpendicular; resample it to a grid on which they are.")
    grid = Grid(origin + np.arange(slices)[:, None] * step, down, across, rows, columns)
    limits.check_length(grid)
    return grid
