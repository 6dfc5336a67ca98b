"""The report is a Comprehensive 3D SR. It has no 3D coordinates, so it is as valid under the older class."""

from io import BytesIO

import pydicom
from pydicom.config import disable_value_validation
from pydicom.uid import Comprehensive3DSRStorage, ComprehensiveSRStorage


def as_comprehensive_sr(report: bytes) -> bytes:
    """Change the class of a report and of its predecessor. The UIDs stay, so no PACS can come to hold it twice."""
    with disable_value_validation():
        dataset = pydicom.dcmread(BytesIO(report))
        dataset.SOPClassUID = dataset.file_meta.MediaStorageSOPClassUID = ComprehensiveSRStorage
        for study in dataset.get("PredecessorDocumentsSequence", ()):
            predecessor = study.ReferencedSeriesSequence[0].ReferencedSOPSequence[0]
            if predecessor.ReferencedSOPClassUID == Comprehensive3DSRStorage:
                predecessor.ReferencedSOPClassUID = ComprehensiveSRStorage
        dataset.save_as(plain := BytesIO())
    return plain.getvalue()
