"""NIfTI and NRRD files. Their voxels (i, j, k) become (slice, row, column) = (k, j, i), with no other change."""

import zlib
from collections.abc import Iterator
from contextlib import contextmanager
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
_NO_ORIENTATION = (
    "The file doesn't say how it lies in the patient, so left can't be told from right; convert it again from DICOM."
)


def is_volume_file(path: Path) -> bool:
    return path.name.lower().endswith(_NIFTI + _NRRD) and not path.is_dir()


def read_volume(path: Path) -> Volume:
    """A CT. Raises Refusal for what a DICOM series would be refused for."""
    with _refusing_damage():
        values, grid, slope, intercept = _read(path)
    limits.check_enough(len(values))
    steps.check_step(max(*grid.pixel_mm, *np.diff(grid.depths_mm)))  # Any of the axes can be the thick one.
    hu = np.empty(grid.shape, np.int16)
    for plane, stored in zip(hu, values, strict=True):
        plane[:] = to_hu(stored, slope, intercept)
    check_hounsfield(hu)
    return Volume(hu, grid)


def read_grid_file(path: Path) -> tuple[NDArray[Any], Grid]:
    """The values of any image or mask, as (slice, row, column), and where they lie."""
    with _refusing_damage():
        values, grid, slope, intercept = _read(path)
    return (values if (slope, intercept) == (1, 0) else values * slope + intercept), grid


@contextmanager
def _refusing_damage() -> Iterator[None]:
    libraries = (nibabel.filebasedimages.ImageFileError, nibabel.spatialimages.HeaderDataError, nrrd.NRRDError)
    try:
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
    image: Any = nibabel.load(path, mmap=False)
    if not image.header["sform_code"] and not image.header["qform_code"]:
        raise Refusal(_NO_ORIENTATION)
    if image.header["qform_code"] and np.linalg.det(image.affine) * np.linalg.det(image.get_qform()) < 0:
        raise Refusal("The file's qform and sform are mirror images, so left can't be told from right; mend one.")
    unit_mm = {1: 1000, 3: 0.001}.get(int(image.header["xyzt_units"]) & 7, 1)
    grid = _grid(image.shape, image.affine[:3].T * _TO_LPS["RAS"] * unit_mm, image.dataobj.dtype.itemsize)
    return image.dataobj.get_unscaled(), grid, float(image.dataobj.slope), float(image.dataobj.inter)


def _read_nrrd(path: Path) -> tuple[NDArray[Any], Grid, float, float]:
    with path.open("rb") as file:
        header = nrrd.read_header(file)
        sizes, space = header["sizes"], header.get("space", "").upper()
        initials = "".join(word[0] for word in space.split("-")) if "-" in space else space
        if initials not in _TO_LPS or "space directions" not in header:
            raise Refusal(_NO_ORIENTATION)
        spatial = np.isfinite(header["space directions"]).all(axis=1)
        axes = np.vstack([header["space directions"][spatial], header.get("space origin", np.zeros(3))])
        grid = _grid((*sizes[spatial].tolist(), *sizes[~spatial].tolist()), axes * _TO_LPS[initials])
        return nrrd.read_data(header, file, str(path)), grid, 1, 0


def _grid(shape: tuple[int, ...], axes_mm: Floats, voxel_bytes: int = 2) -> Grid:
    """`axes_mm` holds the steps along i, j and k, then the origin."""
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
