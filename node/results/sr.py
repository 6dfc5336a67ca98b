"""The structured report: TID 1500, with a group for each segment and one for each absent or unassessed finding."""

from collections.abc import Iterator
from typing import Any

import highdicom as hd
from pydicom import Dataset
from pydicom.dataelem import RawDataElement
from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code
from pydicom.uid import SegmentationStorage

from pleura.node.findings import Findings, SideFindings, Size, Status, wording
from pleura.node.findings.descriptions import ABNORMAL, EFFUSION, ML, OWN_SCHEME, SEGMENTS, Finding, Segment
from pleura.node.findings.impression import impression
from pleura.node.results import sr_comparison
from pleura.node.results.elements import raw_sequence, reference, sequence, text
from pleura.node.results.identity import blank_identity, stand_in
from pleura.node.results.provenance import MAKER, Provenance, ascii_text
from pleura.node.results.seg_frames import instance_references
from pleura.node.series.stack import Stack

RANGE_ENDS = (
    Code("RANGELOW", OWN_SCHEME, "Lower end of the 90% range of the volume"),
    Code("RANGEHIGH", OWN_SCHEME, "Upper end of the 90% range of the volume"),
)
SIZE = Code("246115007", "SCT", "Size")
EVALUATIONS = Code("C0034375", "UMLS", "Qualitative Evaluations")
SIZES = {Size.SMALL: codes.SCT.Small, Size.MODERATE: codes.SCT.Moderate, Size.LARGE: codes.SCT.Large}
LEAST_SIZES = {
    Size.SMALL: Code("ATLEASTSMALL", OWN_SCHEME, "Small or larger"),
    Size.MODERATE: Code("ATLEASTMODERATE", OWN_SCHEME, "Moderate or larger"),
    Size.LARGE: codes.SCT.Large,
}
"""The sizes of a volume that is a lower bound."""
PRESENCE = {
    Status.MEASURED: codes.SCT.Present,
    Status.AT_LEAST: codes.SCT.Present,
    Status.NONE_DETECTED: codes.SCT.Absent,
    Status.NOT_ASSESSED: codes.SCT.Undetermined,
}
CONTAINS = hd.sr.RelationshipTypeValues.CONTAINS


def build_sr(stack: Stack, findings: Findings, provenance: Provenance) -> Dataset:
    seg = stand_in(stack.study_uid, provenance.uid("seg series"), SegmentationStorage, provenance.uid("seg"))
    seg.update(blank_identity())
    report = hd.sr.MeasurementReport(
        _observer(provenance),
        codes.LN.CTUnspecifiedBodyRegion,
        list(_groups(findings, seg, stack.series_uid, provenance)),
        # Under the default title, OHIF looks for measurements that it can draw and shows none of the text.
        title=codes.LN.DiagnosticImagingReport,
    )
    report[0].ContentSequence.append(_conclusions(findings))
    _keep_items_apart(report[0])

    # highdicom copies and searches the tree five times, so it gets the first item, and the others join it after.
    items = report[0].ContentSequence
    report[0].ContentSequence = hd.sr.ContentSequence([items[0]])
    old = provenance.replaced("sr")
    sr = hd.sr.Comprehensive3DSR(
        evidence=[seg],
        content=report[0],
        is_complete=not provenance.partial,
        previous_versions=[stand_in(stack.study_uid, old["series_uid"], old["sop_class_uid"], old["sop_instance_uid"])]
        if old
        else None,
        coding_schemes=[hd.coding_schemes.CodingSchemeIdentificationItem(OWN_SCHEME, name=MAKER)],
        **provenance.attributes("sr"),
    )
    sr.ContentSequence, evidence = items, _evidence(stack, seg)
    sr[evidence.tag] = evidence
    return sr


def _evidence(stack: Stack, seg: Dataset) -> RawDataElement:
    """List every image and the SEG. highdicom would take longer over this list than over the rest of the report."""
    references = {
        stack.series_uid: instance_references(stack.frames),
        seg.SeriesInstanceUID: [reference(seg.SOPClassUID, seg.SOPInstanceUID)],
    }
    series = [
        sequence("ReferencedSOPSequence", *instances) + text("SeriesInstanceUID", uid)
        for uid, instances in references.items()
    ]
    study = sequence("ReferencedSeriesSequence", *series) + text("StudyInstanceUID", stack.study_uid)
    return raw_sequence("CurrentRequestedProcedureEvidenceSequence", [study])


def _keep_items_apart(item: Dataset) -> None:
    """highdicom calls containers continuous, so viewers run their values together as prose, without the names."""
    if item.ValueType == "CONTAINER":
        item.ContinuityOfContent = "SEPARATE"
        for child in item.ContentSequence:
            _keep_items_apart(child)


def _observer(provenance: Provenance) -> hd.sr.ObservationContext:
    device = hd.sr.DeviceObserverIdentifyingAttributes(provenance.device_uid, name=MAKER, manufacturer_name=MAKER)
    return hd.sr.ObservationContext(observer_device_context=hd.sr.ObserverContext(codes.DCM.Device, device))


def _groups(findings: Findings, seg: Dataset, series_uid: str, provenance: Provenance) -> Iterator[Any]:
    """Yield the groups of the SEG's segments in its order, and then those of findings that have no segment."""
    shown = [SEGMENTS[label] for label in findings.reported_labels]
    for segment in [*shown, *(each for each in _abnormal(findings) if each not in shown)]:
        finding, found = segment.finding, findings.sides[segment.side]
        measurements, evaluations = list(_measurements(finding, found)), list(_evaluations(finding, found))
        is_compared = finding is EFFUSION and findings.prior_study_date
        if is_compared:
            measurements += sr_comparison.measurements(findings, found)
            evaluations += sr_comparison.evaluations(found)
        content = _subject(segment, provenance)
        content |= {"measurements": measurements, "qualitative_evaluations": evaluations}
        if segment in shown:
            # Programs count findings by this item, so a side on which none was found must not have it.
            content |= {"finding_category": finding.category, "finding_type": finding.type}
            source = hd.sr.SourceSeriesForSegmentation(series_uid)
            region = hd.sr.ReferencedSegment(
                seg.SOPClassUID, seg.SOPInstanceUID, shown.index(segment) + 1, source_series=source
            )
            group: Any = hd.sr.VolumetricROIMeasurementsAndQualitativeEvaluations(referenced_segment=region, **content)
        else:
            group = hd.sr.MeasurementsAndQualitativeEvaluations(**content)
        if is_compared:
            group[0].ContentSequence.append(sr_comparison.prior_date(findings))
        comment = hd.sr.TextContentItem(codes.DCM.Comment, wording.sentence(segment, findings), CONTAINS)
        group[0].ContentSequence.append(comment)
        yield group


def _abnormal(findings: Findings) -> list[Segment]:
    """Each abnormal finding on each side for which the report says that it is present, absent or undetermined."""
    return [
        finding.on(side) for finding in ABNORMAL for side, found in findings.sides.items() if finding.is_stated(found)
    ]


def _subject(segment: Segment, provenance: Provenance) -> dict[str, Any]:
    finding = segment.finding
    return {
        "tracking_identifier": hd.sr.TrackingIdentifier(provenance.tracking_uid(segment.name), segment.name),
        "finding_sites": [hd.sr.FindingSite(finding.site, segment.laterality)],
        "algorithm_id": hd.sr.AlgorithmIdentification(f"{MAKER} {finding.task}", provenance.models[finding.task]),
    }


def _measurements(finding: Finding, found: SideFindings) -> Iterator[hd.sr.Measurement]:
    bound = _bound(finding.value(found, "status"))
    if volume_ml := finding.value(found, "ml"):
        yield hd.sr.Measurement(codes.SCT.Volume, volume_ml, ML.code, derivation=bound)
        for name, end_ml in zip(RANGE_ENDS, finding.value(found, "range_ml") or (), strict=False):
            yield hd.sr.Measurement(name, end_ml, ML.code, derivation=bound)
        for each in finding.measurements:
            if (value := finding.value(found, each.key)) is not None:
                derivation = bound if each.follows_volume else each.derivation
                yield hd.sr.Measurement(each.code, value, each.unit.code, derivation=derivation)


def _evaluations(finding: Finding, found: SideFindings) -> Iterator[hd.sr.QualitativeEvaluation]:
    if finding.is_abnormal:
        yield hd.sr.QualitativeEvaluation(finding.type, PRESENCE[finding.value(found, "status")])
    sizes = LEAST_SIZES if finding.value(found, "status") is Status.AT_LEAST else SIZES
    if size := sizes.get(finding.value(found, "size")):
        yield hd.sr.QualitativeEvaluation(SIZE, size)
    for each in finding.qualifiers:
        if finding.value(found, each.key):
            yield hd.sr.QualitativeEvaluation(each.code, codes.SCT.Present)


def _bound(status: Status) -> Code | None:
    """DICOM has no qualifier for "at least". A program finds it as this derivation, and a reader in the comment."""
    return codes.SCT.Minimum if status is Status.AT_LEAST else None


def _conclusions(findings: Findings) -> hd.sr.ContainerContentItem:
    comments = [(codes.DCM.Comment, words) for words in (*findings.warnings, wording.RESEARCH_ONLY)]
    texts = [(codes.DCM.Impression, impression(findings)), *comments]
    container = hd.sr.ContainerContentItem(EVALUATIONS, relationship_type=CONTAINS)
    container.ContentSequence = hd.sr.ContentSequence(
        [hd.sr.TextContentItem(name, ascii_text(words), CONTAINS) for name, words in texts]
    )
    return container
