"""The rejection note of IHE Imaging Object Change Management: a Key Object Selection that takes objects back."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from io import BytesIO

import highdicom as hd
from pydicom import Dataset
from pydicom.config import disable_value_validation
from pydicom.sr.codedict import codes
from pydicom.valuerep import DA, TM

from pleura.node.results.identity import blank_identity, identity_of, stand_in
from pleura.node.results.provenance import MAKER, VERSION, derived_uid

SERIES_NUMBER = 9000


@dataclass(frozen=True)
class Reference:
    """One DICOM object of a result."""

    series_uid: str
    sop_class_uid: str
    sop_instance_uid: str
    is_image: bool


@dataclass(frozen=True)
class Retraction:
    """The objects to take back, and what a rejection note says about them."""

    objects: Sequence[Reference]
    study: Dataset
    """The attributes of their study and its patient."""
    at: datetime
    is_withdrawn: bool
    """False if a new result has replaced them."""


def build_rejection_note(retraction: Retraction) -> bytes:
    """Return the note as a DICOM file. The same retraction always gives the same bytes.

    An archive must hide what is rejected for patient safety, and may go on offering what is rejected for quality.
    """
    objects, header, at, is_withdrawn = retraction.objects, retraction.study, retraction.at, retraction.is_withdrawn
    title = codes.DCM.RejectedForPatientSafetyReasons if is_withdrawn else codes.DCM.RejectedForQualityReasons
    fate = "withdrawn" if is_withdrawn else "replaced"
    key = fate, [each.sop_instance_uid for each in objects]
    with disable_value_validation():  # The study's UID must be quoted as it is.
        evidence = [_stand_in(header.StudyInstanceUID, each) for each in objects]
        note = hd.ko.KeyObjectSelectionDocument(
            evidence,
            hd.ko.KeyObjectSelection(title, evidence),
            series_instance_uid=derived_uid(key, "rejection note series"),
            series_number=SERIES_NUMBER,
            sop_instance_uid=derived_uid(key, "rejection note"),
            instance_number=1,
            manufacturer=MAKER,
            manufacturer_model_name=MAKER,
            software_versions=VERSION,
            series_description=f"{MAKER} result {fate}",
        )
        for reference in note.ContentSequence:
            del reference.ConceptNameCodeSequence  # TID 2010 allows no purpose of reference.
        note.update(identity_of(header))
        note.ContentDate = note.InstanceCreationDate = DA(f"{at.astimezone():%Y%m%d}")
        note.ContentTime = note.InstanceCreationTime = TM(f"{at.astimezone():%H%M%S}")
        note.save_as(file := BytesIO(), enforce_file_format=True)
    return file.getvalue()


def _stand_in(study_uid: str, reference: Reference) -> Dataset:
    instance = stand_in(study_uid, reference.series_uid, reference.sop_class_uid, reference.sop_instance_uid)
    instance.update(blank_identity())
    if reference.is_image:  # highdicom tells an image by these.
        instance.Rows = instance.Columns = 1
    return instance
