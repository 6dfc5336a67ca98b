"""The summary image as a Secondary Capture."""

import highdicom as hd
import numpy as np
from PIL import Image
from pydicom import Dataset

from pleura.nets.labels import LabelMap
from pleura.node.findings import Findings
from pleura.node.results.provenance import Kind, Provenance, derived_uid
from pleura.node.results.summary import draw_summary
from pleura.node.results.summary_course import Course
from pleura.node.series.stack import Stack


def build_summary(
    stack: Stack, labels: LabelMap, findings: Findings, provenance: Provenance, course: Course | None
) -> Dataset:
    number = provenance.source_series_number
    page = draw_summary(
        stack.volume, labels, findings, provenance.models, series_number=number, frames=stack.frames, course=course
    )
    summary = secondary_capture(page, stack.study_uid, provenance, "summary")
    # The page is no single plane of the patient: a viewer must not put its own orientation marks on it.
    summary.PatientOrientation = []
    # It shows no name or ID, but whoever de-identifies a study must know of a date in the pixels.
    summary.BurnedInAnnotation = "YES" if findings.prior_study_date else "NO"
    return summary


def warm_up() -> None:
    """highdicom reads 22 MB of the standard's tables for its first object, which no job should wait for."""
    provenance = Provenance("", {"lung": "none"}, None, False, None)
    secondary_capture(Image.new("RGB", (2, 2)), derived_uid(), provenance, "summary")


def secondary_capture(picture: Image.Image, study_uid: str, provenance: Provenance, kind: Kind) -> Dataset:
    image = hd.sc.SCImage(
        np.asarray(picture),
        hd.PhotometricInterpretationValues.RGB,
        bits_allocated=8,
        coordinate_system=hd.CoordinateSystemNames.PATIENT,
        patient_orientation=("L", "P"),
        study_instance_uid=study_uid,
        **provenance.attributes(kind),
    )
    image["PixelData"].VR = "OB"
    image.ConversionType, image.BodyPartExamined = "WSD", "CHEST"
    return image
