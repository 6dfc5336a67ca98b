"""Series as a scanner would send them, of any length, made from real chests where there are some."""

import csv
import secrets
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

import nibabel
import numpy as np
from highdicom.legacy import LegacyConvertedEnhancedCTImage
from pydicom import Dataset, dcmread
from pydicom.uid import UID, JPEG2000Lossless
from scipy import ndimage

from pleura.nets.labels import LabelMap
from pleura.nets.phantom import chest_phantom
from pleura.nets.volume import AIR_HU, Grid, Volume
from pleura.node.results.label_file import to_nifti
from pleura.node.series.volume_files import read_grid_file, read_volume
from pleura.node.synthetic import ct_images, save_images

SIDE = 512
NOISE_HU = 15
"""Stored volumes are smoother than a scanner's images, and would be too quick to decode."""
_UID_DIGITS = 30
_NOT_BORROWED = ("SliceLocation", "SpacingBetweenSlices")


def write_chest(folder: Path, data: Path | None, case: int, slices: int, step_mm: float) -> list[Path]:
    return save_images(_images(_rescanned(*_chest(data, case), slices, step_mm)[0], data, case), folder)


def write_labelled(folder: Path, data: Path | None, count: int) -> None:
    for case in range(count):
        volume, labels = _rescanned(*_chest(data, case), 110, 3)
        for kind, values in (("images", volume.hu), ("labels", labels)):
            (folder / kind).mkdir(parents=True, exist_ok=True)
            nibabel.save(to_nifti(values, volume.grid), folder / kind / f"bench-{case}.nii.gz")


def as_jpeg_2000(paths: list[Path], folder: Path) -> list[Path]:
    images = [dcmread(path) for path in paths]
    for image in images:
        image.compress(JPEG2000Lossless, generate_instance_uid=False)
    return save_images(images, folder)


def as_multi_frame(paths: list[Path], folder: Path) -> list[Path]:
    images = [dcmread(path) for path in paths]
    return save_images([LegacyConvertedEnhancedCTImage(images, _new_uid(), 2, _new_uid(), 1)], folder)


def as_new_study(paths: list[Path], folder: Path) -> list[Path]:
    """Copies of a series from `write_chest`, under new UIDs."""
    old = dcmread(paths[0], stop_before_pixels=True).StudyInstanceUID.encode()
    new = _new_uid().encode()
    folder.mkdir(parents=True, exist_ok=True)
    for path in paths:
        (folder / path.name).write_bytes(path.read_bytes().replace(old, new))
    return [folder / path.name for path in paths]


def _chest(data: Path | None, case: int) -> tuple[Volume, LabelMap]:
    """Of the whole chests, by turns one with labelled fluid and one without any."""
    if not data:
        return chest_phantom(case, shape=(60, 128, 128))
    with (data / "chest-ct" / "cases.csv").open(newline="") as file:
        whole = [row for row in csv.DictReader(file) if row["coverage"] == "whole"]
    wet = [row["id"] for row in whole if row["effusion_labels"] == "expert"]
    dry = [row["id"] for row in whole if row["effusion"] == "none"]
    names = list(chain.from_iterable(zip(reversed(wet), reversed(dry), strict=False)))
    name = f"{names[case % len(names)]}.nii.gz"
    return read_volume(data / "chest-ct" / "images" / name), read_grid_file(data / "chest-ct" / "labels" / name)[0]


def _rescanned(volume: Volume, labels: LabelMap, slices: int, step_mm: float) -> tuple[Volume, LabelMap]:
    """Centred on the lungs, with the body filling the field of view, as in a chest protocol."""
    grid = volume.grid
    chest_mm = grid.depths_mm[labels.any(axis=(1, 2))][[0, -1]]
    depths_mm = chest_mm.mean() + (np.arange(slices) - (slices - 1) / 2) * step_mm
    size, old_pixel_mm = np.array(grid.shape[1:]), np.array(grid.pixel_mm)
    scale = (size * old_pixel_mm).max() / SIDE / old_pixel_mm
    corner = (size - 1) / 2 - scale * (SIDE - 1) / 2
    random = np.random.default_rng(0)
    places = np.interp(depths_mm, grid.depths_mm, np.arange(len(volume.hu)))
    hu = np.empty((slices, SIDE, SIDE), np.int16)
    for plane, place in zip(hu, places, strict=True):
        below, share = int(place), place % 1
        blend = (1 - share) * volume.hu[below] + share * volume.hu[min(below + 1, len(volume.hu) - 1)]
        smooth = ndimage.affine_transform(blend, scale, corner, plane.shape, order=1, cval=AIR_HU)
        plane[:] = (smooth + NOISE_HU * random.standard_normal(plane.shape, np.float32)).clip(AIR_HU)
    origins_mm = grid.positions_mm(0, *corner) + np.outer(depths_mm - grid.depths_mm[0], grid.normal)
    new_grid = Grid(origins_mm, grid.row_step_mm * scale[0], grid.column_step_mm * scale[1], SIDE, SIDE)
    rows, columns = (corner[:, None] + scale[:, None] * np.arange(SIDE)).round().clip(0, size[:, None] - 1).astype(int)
    return Volume(hu, new_grid), labels[places.round().astype(int)].take(rows, 1).take(columns, 2)


def _images(volume: Volume, data: Path | None, case: int) -> Iterator[Dataset]:
    """Every UID starts with the study's, so that one replacement renews them all."""
    uid = _new_uid()
    uids = {"StudyInstanceUID": uid, "SeriesInstanceUID": f"{uid}.1", "FrameOfReferenceUID": f"{uid}.2"}
    borrowed = _longest_header(data)
    for image in ct_images(volume, PatientID=f"BENCH{case}", **uids):
        image.SOPInstanceUID = image.file_meta.MediaStorageSOPInstanceUID = UID(f"{uid}.1.{image.InstanceNumber}")
        for element in borrowed:
            if element.tag not in image and element.keyword not in _NOT_BORROWED:
                image.add(element)
        yield image


def _longest_header(data: Path | None) -> Dataset:
    """A real scanner writes three times the attributes that a generated series has, and they take time to parse."""
    firsts = [min(folder.iterdir()) for folder in sorted(data.glob("dicom/*/"))] if data else []
    return max((dcmread(path, stop_before_pixels=True) for path in firsts), key=len, default=Dataset())


def _new_uid() -> str:
    return f"2.25.1{secrets.randbelow(10**_UID_DIGITS):0{_UID_DIGITS}}"
