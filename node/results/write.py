"""Writing a result into a folder. result.json comes last, so a folder that has one is complete."""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from io import BytesIO
from pathlib import Path
from typing import Any

import pydicom
from PIL import Image
from pydicom import Dataset
from pydicom.charset import convert_encodings
from pydicom.config import disable_value_validation

from pleura.nets.files import replacing
from pleura.nets.labels import LabelMap
from pleura.nets.volume import Volume
from pleura.node.findings import Findings, StudyTime, Visit, with_change
from pleura.node.findings.impression import impression
from pleura.node.results.authors import name_authors, verify
from pleura.node.results.capture import build_summary
from pleura.node.results.identity import identity_of, patient_key, study_time_of
from pleura.node.results.label_file import write_label_file
from pleura.node.results.outlines import build_outlines
from pleura.node.results.provenance import VERSION, Kind, Provenance, derived_uid
from pleura.node.results.seg import build_seg
from pleura.node.results.sr import build_sr
from pleura.node.results.summary import draw_summary
from pleura.node.results.summary_course import Course
from pleura.node.results.thumbnails import SideBySide, is_worth_comparing
from pleura.node.series.stack import Stack

FORMAT = 1
Document = Mapping[str, Any]


@dataclass(frozen=True)
class ResultObject:
    kind: Kind
    path: Path
    """The object's file, or the folder of a series of several."""
    sop_class_uid: str
    sop_instance_uid: str
    series_uid: str
    series_number: int
    sop_instance_uids: tuple[str, ...] = ()
    """All the instances of a series of several. `sop_instance_uid` is the first of them."""

    def as_json(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if value and name not in ("kind", "path")}


@dataclass(frozen=True)
class Results:
    document: dict[str, Any]
    """The content of result.json."""
    objects: tuple[ResultObject, ...] = ()

    @property
    def summary_png(self) -> bytes | None:
        summary = next((written for written in self.objects if written.kind == "summary"), None)
        if not summary:
            return None
        png = BytesIO()
        Image.fromarray(pydicom.dcmread(summary.path).pixel_array).save(png, "PNG", compress_level=1)
        return png.getvalue()


def write_results(
    stack: Stack,
    labels: LabelMap,
    findings: Findings,
    folder: Path,
    *,
    models: Mapping[str, str],
    key: str = VERSION,
    priors: Sequence[Visit] = (),
    replaces: Document | None = None,
    outlines: bool = False,
    slices_beside: Callable[[int], SideBySide | None] = lambda _: None,
    verified_by: str | None = None,
) -> Results:
    """Write seg.dcm, sr.dcm, summary.dcm and result.json, or a NIfTI label map when no SEG can refer to the stack.

    The same `key`, instances and models give the same UIDs, so a retry can't put a second result in the PACS.
    `priors` are the same patient's other studies, oldest first; the result's `prior_job` is the `job_id` of the one
    that it is compared with. `replaces` is the result.json of the result whose place this one takes. With
    `outlines`, the slices with the outlines burnt in are written too, into the folder outlines. `slices_beside` gives
    the summary's pictures of the prior and of this study, for the prior's `job_id`.
    `verified_by` is a signed-in reader who has accepted these outlines.
    """
    source = {"series_uid": stack.series_uid, "study_uid": stack.study_uid, **study_time_of(stack.header)}
    when = StudyTime.of(source)
    findings = with_change(findings, priors, when=when, models=models).with_warnings(stack.warnings)
    if stack.unreferable:
        return write_volume_results(stack.volume, labels, findings, folder, models=models, source=source)

    instances = sorted((frame.sop_instance_uid, frame.number or 0) for frame in stack.frames)
    whole_key = derived_uid(key, stack.study_uid, stack.series_uid, instances, dict(models))
    patient = patient_key(stack.header) or (stack.study_uid,)
    provenance = Provenance(
        whole_key, models, series_number_of(stack.header), findings.ends_in_lungs, replaces, patient
    )
    findings = replace(findings, warnings=(*provenance.warnings(), *findings.warnings))
    course = None
    if when and findings.prior_job and is_worth_comparing(findings):
        earlier = [each for each in priors if when.follows(each.when)]
        course = Course([*earlier, Visit(0, when, findings, models)], slices_beside(findings.prior_job))

    with disable_value_validation():  # the source's UIDs must be quoted as they are, leading zeros and all
        built: dict[Kind, Dataset] = {
            "seg": build_seg(stack, labels, findings.reported_labels, provenance),
            "sr": build_sr(stack, findings, provenance),
            "summary": build_summary(stack, labels, findings, provenance, course),
        }
        name_authors(built["seg"], built["sr"], findings.corrections)
        if verified_by:
            verify(built["sr"], verified_by, stack.header)
        identity = identity_of(stack.header)
        objects = [save(kind, dataset, identity, folder / f"{kind}.dcm") for kind, dataset in built.items()]
        for stale in folder.glob("outlines/[0-9][0-9][0-9].dcm"):  # An earlier run of `pleura segment` wrote it.
            stale.unlink()
        if outlines:
            objects.append(
                _save_series("outlines", build_outlines(stack, labels, findings, provenance), identity, folder)
            )
    marks = {
        "edition": provenance.edition,
        "objects": {each.kind: each.as_json() for each in objects},
    }
    return Results(write_document(_said(findings) | source | marks, folder, models), tuple(objects))


def write_volume_results(
    volume: Volume,
    labels: LabelMap,
    findings: Findings,
    folder: Path,
    *,
    models: Mapping[str, str],
    source: Document | None = None,
) -> Results:
    """Write labels.nii.gz, summary.png and result.json."""
    folder.mkdir(parents=True, exist_ok=True)
    notes = write_label_file(volume.grid, findings.keep_reported(labels.copy()), folder / "labels.nii.gz")
    findings = findings.with_warnings(notes)
    save_png(draw_summary(volume, labels, findings, models), folder / "summary.png")
    return Results(write_document({**_said(findings), **(source or {})}, folder, models))


def series_number_of(header: Dataset) -> int | None:
    """Parse the raw element, since pydicom raises on reading a malformed one."""
    element = header.get_item("SeriesNumber")
    value = element.value if element is not None else None
    text = (value.decode("latin-1") if isinstance(value, bytes) else str(value)).strip(" \0")
    return int(text) if text.isdecimal() and len(text) <= 10 else None


def _save_series(kind: Kind, images: Iterable[Dataset], identity: Dataset, folder: Path) -> ResultObject:
    saved = [save(kind, image, identity, folder / kind / f"{image.InstanceNumber:03}.dcm") for image in images]
    return replace(saved[0], path=folder / kind, sop_instance_uids=tuple(each.sop_instance_uid for each in saved))


def save(kind: Kind, dataset: Dataset, identity: Dataset, path: Path) -> ResultObject:
    dataset.update(identity)
    dataset.SeriesDate, dataset.SeriesTime = dataset.InstanceCreationDate, dataset.InstanceCreationTime
    # This lets pydicom write the SEG's ready-made elements as they are, without parsing them first.
    dataset.set_original_encoding(False, True, convert_encodings(identity.SpecificCharacterSet))
    with replacing(path) as file:
        dataset.save_as(file, enforce_file_format=True)
    uids = (str(dataset[keyword].value) for keyword in ("SOPClassUID", "SOPInstanceUID", "SeriesInstanceUID"))
    return ResultObject(kind, path, next(uids), next(uids), next(uids), int(dataset.SeriesNumber))


def save_png(picture: Image.Image, path: Path) -> None:
    with replacing(path) as file:
        picture.save(file, "PNG", compress_level=1)


def _said(findings: Findings) -> dict[str, Any]:
    return {"impression": impression(findings), **findings.as_json(), "edition": 1, "partial": findings.ends_in_lungs}


def write_document(content: Document, folder: Path, models: Mapping[str, str]) -> dict[str, Any]:
    """Write result.json, with the keys that every result has after those of `content`, and return what it holds."""
    made_by = {"models": dict(models), "software": VERSION, "research_use_only": True}
    unknown: Document = {**dict.fromkeys(("series_uid", "study_uid", "study_date", "study_time")), "objects": {}}
    text = json.dumps({"format": FORMAT, **content, **made_by, **unknown} | dict(content), indent=2)
    with replacing(folder / "result.json") as file:
        file.write(f"{text}\n".encode())
    return json.loads(text)
