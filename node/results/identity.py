"""The one cleaned copy of a source's patient and study.

highdicom raises on many headers that archives hold, and copies their faults into what it writes. So it never sees
one: it builds each object on blank stand-ins, and the identity is added afterwards.
"""

import re

from pydicom import DataElement, Dataset
from pydicom.charset import python_encoding
from pydicom.config import IGNORE
from pydicom.datadict import dictionary_VR
from pydicom.multival import MultiValue

from pleura.node.series.attributes import iso_study_time, parse_date, printable_text
from pleura.node.series.identity import is_placeholder, normalise_name

UNCHANGED = ("PatientName", "PatientID", "AccessionNumber", "StudyID", "ReferringPhysicianName")
"""A PACS matches on these, so even a value that breaks the standard is kept."""
MENDED = ("PatientBirthDate", "PatientSex", "StudyDate", "StudyTime")
ISSUERS = ("IssuerOfPatientIDQualifiersSequence", "IssuerOfAccessionNumberSequence")
CHARACTER_SETS = {*python_encoding, "ISO_IR 203", "ISO 2022 IR 203"}
"""pydicom lacks Latin-9. It reads and writes it as Latin-1, which keeps every byte."""


def identity_of(header: Dataset) -> Dataset:
    character_set = _legal_character_set(header)
    # Decoding would replace any byte that the character set lacks, and the PACS would then see another patient.
    copy = _undecoded if character_set else _copied
    issuer = {keyword: value for keyword, value in copy(header, ("IssuerOfPatientID",)).items() if value}
    cleaned = _dataset(copy(header, UNCHANGED) | issuer | _mended(header))
    for keyword in ISSUERS:
        try:
            issuers = [_dataset(_issuer(item)) for item in header.get(keyword) or () if isinstance(item, Dataset)]
        except Exception:  # An anonymiser wrote text over the sequence, and pydicom has no one exception for that.
            continue
        if issuers and issuers[0]:
            setattr(cleaned, keyword, issuers[:1])
    cleaned.SpecificCharacterSet = character_set or _character_set_for(cleaned)
    return cleaned


def patient_key(header: Dataset) -> tuple[str, ...] | None:
    """Return what all of a patient's studies share, or None if the ID and the name may be those of others too."""
    patient_id, issuer, name = (
        printable_text(header, key) for key in ("PatientID", "IssuerOfPatientID", "PatientName")
    )
    confirmation = iso_date(header.get("PatientBirthDate")) if is_placeholder(name) else normalise_name(name)
    return (patient_id, issuer, confirmation) if confirmation and not is_placeholder(patient_id) else None


def stand_in(study_uid: str, series_uid: str, sop_class_uid: str, sop_instance_uid: str) -> Dataset:
    """An instance with its UIDs and no identity."""
    instance = Dataset()
    instance.StudyInstanceUID, instance.SeriesInstanceUID = study_uid, series_uid
    instance.SOPClassUID, instance.SOPInstanceUID = sop_class_uid, sop_instance_uid
    return instance


def blank_identity() -> Dataset:
    return _dataset(dict.fromkeys((*UNCHANGED, *MENDED)))


def iso_date(value: object) -> str | None:
    day = parse_date(value)
    return day.isoformat() if day else None


def study_time_of(header: Dataset) -> dict[str, str | None]:
    """Return `study_date` and `study_time` as result.json has them."""
    return iso_study_time(_text(header, "StudyDate"), _text(header, "StudyTime"))


def _mended(header: Dataset) -> dict[str, object]:
    """A value in an old form is rewritten, and one that means nothing is left empty."""
    sex = _text(header, "PatientSex").upper()
    time, age = _text(header, "StudyTime").replace(":", ""), _text(header, "PatientAge")
    mended: dict[str, object] = {
        "PatientSex": sex[0] if sex in ("M", "F", "O", "MALE", "FEMALE") else "",
        "StudyTime": time if re.fullmatch(r"([01]\d|2[0-3])([0-5]\d([0-5]\d(\.\d{1,6})?)?)?", time) else "",
    }
    for keyword in ("PatientBirthDate", "StudyDate"):
        mended[keyword] = (iso_date(header.get(keyword)) or "").replace("-", "")
    if re.fullmatch(r"\d{3}[DWMY]", age):
        mended["PatientAge"] = age
    if description := _text(header, "StudyDescription"):
        mended["StudyDescription"] = description[:64]
    return mended


def _text(header: Dataset, keyword: str) -> str:
    value = header.get(keyword) or ""
    text = " ".join(map(str, value)) if isinstance(value, MultiValue) else str(value)
    return re.sub(r"[\x00-\x1f\\]", " ", text).strip()


def _issuer(item: Dataset) -> dict[str, object]:
    universal = _present(item, "UniversalEntityID", "UniversalEntityIDType")
    return _present(item, "LocalNamespaceEntityID") | (universal if len(universal) == 2 else {})


def _copied(header: Dataset, keywords: tuple[str, ...]) -> dict[str, object]:
    return {keyword: header.get(keyword) for keyword in keywords}


def _undecoded(header: Dataset, keywords: tuple[str, ...]) -> dict[str, object]:
    values = {keyword: getattr(header.get_item(keyword), "value", None) for keyword in keywords}
    return {keyword: value.rstrip(b"\0 ") if isinstance(value, bytes) else value for keyword, value in values.items()}


def _present(header: Dataset, *keywords: str) -> dict[str, object]:
    return {keyword: value for keyword, value in _copied(header, keywords).items() if value}


def _dataset(values: dict[str, object]) -> Dataset:
    dataset = Dataset()
    for keyword, value in values.items():
        dataset.add(DataElement(keyword, dictionary_VR(keyword), value, validation_mode=IGNORE))
    return dataset


def _legal_character_set(header: Dataset) -> str | list[str] | None:
    """Return the source's character set if it is legal: the PACS is known to read it, and names keep their bytes."""
    declared = header.get("SpecificCharacterSet") or ""
    if isinstance(declared, str):
        if declared in CHARACTER_SETS and declared not in ("", "ISO_IR 6") and not declared.startswith("ISO 2022"):
            return declared
    elif all(term in CHARACTER_SETS and (not term or term.startswith("ISO 2022")) for term in declared):
        return list(declared)
    return None


def _character_set_for(identity: Dataset) -> str:
    text = "".join(str(element.value) for element in identity.iterall() if element.VR != "SQ")
    return "ISO_IR 100" if max(text, default="") <= "\xff" else "ISO_IR 192"
