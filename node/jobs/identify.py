"""Reads a received file's header to identify its study, series and instance."""

import hashlib
from dataclasses import dataclass
from datetime import date

from pydicom import Dataset

from pleura.node.intake.spool import Arrival
from pleura.node.results.unchanged import is_unchanged_result
from pleura.node.series import read_header
from pleura.node.series.attributes import Attributes, printable_text
from pleura.node.series.header_values import scanner_name, series_values, study_values
from pleura.node.series.identity import SeriesIdentity, is_uid

POSITION_KEYWORDS = ("ImagePositionPatient", "ImageOrientationPatient", "AcquisitionNumber", "InstanceNumber")


@dataclass(frozen=True)
class ReceivedImage:
    """A file in the inbox, with the column values for its study, its series and its instance."""

    arrival: Arrival
    study: dict[str, str]
    series: dict[str, str]
    instance: dict[str, str]
    own_result: bool
    is_multi_frame: bool
    is_deidentified: bool


def digest(*parts: object) -> str:
    """Hash the parts to 32 hex digits. Stored identities are made with this function, so it must never change."""
    return hashlib.sha256("\0".join(map(str, parts)).encode()).hexdigest()[:32]


def identify(arrival: Arrival) -> ReceivedImage:
    """Identify even a damaged file: it has been acknowledged, so it must end in a job that says what is wrong."""
    with arrival.path.open("rb") as file:
        content = hashlib.file_digest(file, "sha256").hexdigest()
    try:
        header = read_header(arrival.path)
        own_result = is_unchanged_result(arrival.path, header)
    except Exception:  # A refusal, or a value that pydicom can't parse.
        header, own_result = Dataset(), False

    study, series = study_values(header), series_values(header)
    series["scanner"] = scanner_name(header)
    # Files that can't be read have nothing to group them by but their sender and the day.
    key = SeriesIdentity.of(header, Attributes.of(header), "" if header else f"{arrival.sender} {date.today()}")
    study["identity"] = digest(*key.study)
    series["identity"] = digest(study["identity"], key.uid, *key.fallback or ())

    uid = printable_text(header, "SOPInstanceUID")
    identity = (
        digest(uid, *(printable_text(header, keyword) for keyword in POSITION_KEYWORDS))
        if is_uid(uid)
        else digest(content)
    )
    instance = {"identity": identity, "uid": uid, "number": printable_text(header, "InstanceNumber"), "digest": content}
    is_multi_frame = "PerFrameFunctionalGroupsSequence" in header
    is_deidentified = printable_text(header, "PatientIdentityRemoved") == "YES"
    return ReceivedImage(arrival, study, series, instance, own_result, is_multi_frame, is_deidentified)
