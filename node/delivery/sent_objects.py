"""Says which DICOM objects a destination was sent. It reads only the database, which outlasts a result's files."""

from collections.abc import Iterable

from pydicom import DataElement, Dataset
from pydicom.config import IGNORE
from pydicom.datadict import dictionary_VR
from pydicom.uid import ComprehensiveSRStorage
from sqlalchemy.orm import Session

from pleura.node.results.rejection_note import Reference, Retraction
from pleura.node.series.header_values import STUDY_KEYWORDS
from pleura.node.storage.tables import Delivery, Job


def objects_of(deliveries: Iterable[Delivery]) -> list[Reference]:
    return [each for delivery in deliveries for each in _objects(delivery)]


def retraction_for(session: Session, delivery: Delivery) -> Retraction:
    """Name only objects that the job's own result lists, and that this destination has or may have."""
    job, study = delivery.job, Dataset()
    sent = [each for each in job.deliveries if each.destination == delivery.destination and each.may_have_arrived]
    values = {keyword: getattr(job.series.study, column) for column, keyword in STUDY_KEYWORDS.items()}
    for keyword, value in (values | {"StudyTime": (job.result or {}).get("study_time") or ""}).items():
        study.add(DataElement(keyword, dictionary_VR(keyword), value, validation_mode=IGNORE))
    at = job.withdrawn_at or session.get_one(Job, job.replaced_by_id).published_at or job.created_at
    return Retraction(objects_of(sent), study, at, is_withdrawn=bool(job.withdrawn_at))


def _objects(delivery: Delivery) -> list[Reference]:
    if not (written := (delivery.job.result or {})["objects"].get(delivery.item)):
        return []
    sop_class = ComprehensiveSRStorage if delivery.as_plain_sr else written["sop_class_uid"]
    uids = written.get("sop_instance_uids") or [written["sop_instance_uid"]]
    return [Reference(written["series_uid"], sop_class, uid, is_image=delivery.item != "sr") for uid in uids]
