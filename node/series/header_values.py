"""Reads the text by which a study and a series are listed, in the node's database and in a cohort's table."""

import re

from pydicom import Dataset

from pleura.node.series.attributes import printable_text

STUDY_KEYWORDS = {
    "uid": "StudyInstanceUID",
    "accession": "AccessionNumber",
    "date": "StudyDate",
    "description": "StudyDescription",
    "patient_id": "PatientID",
    "patient_issuer": "IssuerOfPatientID",
    "patient_name": "PatientName",
    "patient_birth_date": "PatientBirthDate",
    "patient_sex": "PatientSex",
}
SERIES_KEYWORDS = {
    "uid": "SeriesInstanceUID",
    "number": "SeriesNumber",
    "description": "SeriesDescription",
    "modality": "Modality",
}


def study_values(header: Dataset) -> dict[str, str]:
    study = {column: printable_text(header, keyword) for column, keyword in STUDY_KEYWORDS.items()}
    for column in ("date", "patient_birth_date"):
        study[column] = re.sub(r"\D", "", study[column]) if study[column].strip("0") else ""
    study["patient_name"] = study["patient_name"].rstrip("^= ")
    return study


def series_values(header: Dataset) -> dict[str, str]:
    return {column: printable_text(header, keyword) for column, keyword in SERIES_KEYWORDS.items()}


def scanner_name(header: Dataset) -> str:
    """Such as "SIEMENS SOMATOM Force (CT2)". It is empty if the header names no scanner."""
    maker, model, station = (
        printable_text(header, each) for each in ("Manufacturer", "ManufacturerModelName", "StationName")
    )
    return " ".join(filter(None, [maker, model, station and f"({station})"]))
