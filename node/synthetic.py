"""A volume as the CT series that a scanner would send, for the demo and for tests."""

from collections.abc import Iterable, Iterator
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np
from pydicom import Dataset, FileMetaDataset
from pydicom.uid import CTImageStorage, ExplicitVRLittleEndian, generate_uid

from pleura.nets.volume import Volume


def write_series(volume: Volume, folder: Path, **attributes: Any) -> list[Path]:
    """Write one file per slice, in the volume's order. `attributes`, by DICOM keyword, go into every file.

    Each call makes a new study and series, unless `attributes` gives their UIDs.
    """
    return save_images(ct_images(volume, **attributes), folder)


def save_images(images: Iterable[Dataset], folder: Path) -> list[Path]:
    folder.mkdir(parents=True, exist_ok=True)
    paths = []
    for number, image in enumerate(images, 1):
        paths.append(folder / f"{number:04}.dcm")
        image.save_as(paths[-1], enforce_file_format=True)
    return paths


def ct_images(volume: Volume, **attributes: Any) -> Iterator[Dataset]:
    """The images of `write_series`, in memory."""
    shared = _identity() | _geometry(volume) | attributes
    for index, hu in enumerate(volume.hu):
        image = Dataset()
        image.file_meta = FileMetaDataset()
        image.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
        image.set_pixel_data(np.ascontiguousarray(hu), "MONOCHROME2", 16)
        image.InstanceNumber = index + 1
        image.ImagePositionPatient = _decimals(volume.grid.origins_mm[index])
        image.update(shared)  # type: ignore[arg-type]
        yield image


def _identity() -> dict[str, Any]:
    now = datetime.now()
    return {
        "SpecificCharacterSet": "ISO_IR 192",
        "SOPClassUID": CTImageStorage,
        "PatientName": "Phantom^Chest",
        "PatientID": "PHANTOM",
        "PatientBirthDate": "",
        "PatientSex": "O",
        "StudyInstanceUID": generate_uid(),
        "StudyDate": f"{now:%Y%m%d}",
        "StudyTime": f"{now:%H%M%S}",
        "StudyID": "1",
        "StudyDescription": "Generated chest phantom",
        "AccessionNumber": "",
        "ReferringPhysicianName": "",
        "SeriesInstanceUID": generate_uid(),
        "SeriesNumber": 1,
        "SeriesDescription": "Chest",
        "Modality": "CT",
        "Manufacturer": "Synthetic",
        "BodyPartExamined": "CHEST",
        "PatientPosition": "HFS",
        "FrameOfReferenceUID": generate_uid(),
        "PositionReferenceIndicator": "",
        "ImageType": ["ORIGINAL", "PRIMARY", "AXIAL"],
        "AcquisitionNumber": 1,
        "KVP": "",
        "RescaleSlope": 1,
        "RescaleIntercept": 0,
    }


def _geometry(volume: Volume) -> dict[str, Any]:
    grid = volume.grid
    row_mm, column_mm = grid.pixel_mm
    return {
        "ImageOrientationPatient": _decimals([*grid.column_step_mm / column_mm, *grid.row_step_mm / row_mm]),
        "PixelSpacing": _decimals(grid.pixel_mm),
        "SliceThickness": f"{np.median(grid.extents_mm):.3f}",
    }


def _decimals(values: Iterable[float]) -> list[str]:
    return [f"{value:.8f}" for value in values]
