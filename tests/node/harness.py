"""A node on a real spool and database, whose steps a test calls one by one: no threads, waiting or networks."""

from contextlib import contextmanager
from datetime import timedelta
from functools import cache
from io import BytesIO
from zipfile import ZIP_DEFLATED, ZipFile

import numpy as np
from pydicom.uid import generate_uid
from sqlalchemy import update

from pleura.nets.phantom import chest_phantom
from pleura.node.delivery.worker import DeliveryWorker
from pleura.node.export import summaries
from pleura.node.intake.listener import Listener
from pleura.node.intake.spool import Spool
from pleura.node.jobs import actions
from pleura.node.jobs.comparisons import update_comparisons
from pleura.node.jobs.deliveries import activate_destinations
from pleura.node.jobs.dispatch import queue_studies
from pleura.node.jobs.indexing import index_arrivals
from pleura.node.jobs.publishing import publish_outcomes
from pleura.node.jobs.waiting_segs import resume_waiting_segs
from pleura.node.search import queries
from pleura.node.settings import Settings
from pleura.node.storage.database import Database
from pleura.node.storage.tables import Delivery, now
from pleura.node.synthetic import ct_images
from pleura.node.worker.lease import StudyLease
from pleura.node.worker.study import StudyProcessor
from tests.programs import free_port

SLICES = 30
HALF = SLICES // 2


@cache
def small_phantom(left_fluid_mm=40.0):
    return chest_phantom(shape=(SLICES, 48, 64), spacing_mm=(9.6, 5.5, 5.5), left_fluid_mm=left_fluid_mm)


def chest(left_fluid_mm=40.0, **attributes):
    """The images of a new series."""
    return list(ct_images(small_phantom(left_fluid_mm)[0], **attributes))


def same_study():
    return {"StudyInstanceUID": generate_uid(), "FrameOfReferenceUID": generate_uid()}


def encoded(image):
    if isinstance(image, bytes):
        return image
    image.save_as(file := BytesIO(), enforce_file_format=True)
    return file.getvalue()


def zipped(files, method=ZIP_DEFLATED):
    with ZipFile(content := BytesIO(), "w", method) as archive:
        for name, file in files.items():
            archive.writestr(name, encoded(file))
    return content.getvalue()


def make_settings(folder, **given):
    usual = {"data_dir": folder, "spool": {"min_free_gb": 0}, "dicom": {"port": free_port()}}
    return Settings.model_validate(
        usual | given | {name: usual[name] | given.get(name, {}) for name in ("spool", "dicom")}
    )


@contextmanager
def listening(settings, spool, on_commitment=None):
    listener = Listener(settings.dicom, spool, on_commitment)
    listener.start()
    try:
        yield
    finally:
        listener.stop(deadline=0)


class PhantomLabels:
    """Stands in for the segmenter: it recognises the phantoms' slices, and returns their true labels."""

    def __init__(self, phantoms=None):
        self.versions = {"lung": "lung-1", "effusion": "effusion-1"}
        self.calls = 0
        self.meanwhile = lambda: None
        phantoms = phantoms or map(small_phantom, (40.0, 130.0))
        self._known = {
            hu.tobytes(): labels for volume, all in phantoms for hu, labels in zip(volume.hu, all, strict=True)
        }

    def __call__(self, volume, progress):
        self.calls += 1
        self.meanwhile()
        progress(0.5)
        return np.stack([self._known.get(hu.tobytes(), np.zeros(hu.shape, np.uint8)) for hu in volume.hu])


class SteppedNode:
    def __init__(self, folder, **settings):
        self.settings = make_settings(folder, **settings)
        self.spool = Spool.prepare(self.settings)
        self.database = Database(self.settings, create=True)
        activate_destinations(self.settings, self.database)
        self.segmenter = PhantomLabels()
        self.queued = []

    def send(self, images, sender="SCANNER@10.0.0.1"):
        for image in images:
            with self.spool.draft() as draft:
                draft.write(encoded(image))
                self.spool.accept(draft, sender)
        index_arrivals(self.spool, self.database)

    def put(self, token, study_id, priority):
        """Stand in for the queue."""
        self.queued.append((study_id, token, priority))

    def dispatch(self, queue=None, after_s=1):
        resume_waiting_segs(self.database, self.settings)
        queue_studies(self.database, queue or self, self.settings, now() + timedelta(seconds=after_s))

    def process(self, study_id, token):
        lease = StudyLease(self.database, self.spool, study_id, token)
        StudyProcessor(lease, self.segmenter, self.settings.analysis, lambda: None).run()

    def analyse(self):
        self.dispatch()
        while self.queued:
            self.process(*self.queued.pop(0)[:2])

    def publish(self, quiet_s, up_s=10_000):
        """As if `quiet_s` had passed since the latest image, and `up_s` since the node started."""
        with self.database.read() as session:
            latest = max(job.series.study.received_at for job in queries.find_jobs(session))
        moment = latest + timedelta(seconds=quiet_s)
        publish_outcomes(self.database, self.settings, moment, moment - timedelta(seconds=up_s))

    def compare(self, quiet_s=4):
        """Check the comparisons, as if no result had come or gone for `quiet_s`."""
        update_comparisons(self.database, self.settings, now() + timedelta(seconds=quiet_s))

    def deliver(self):
        for name in self.settings.effective_destinations:
            worker = DeliveryWorker(name, self.settings, self.database, self.spool)
            while worker.step() == 0:
                pass

    def make_due(self):
        """End the pause before each delivery's next attempt."""
        with self.database.write() as session:
            session.execute(update(Delivery).values(due_at=now()))

    def run(self, images=(), quiet_s=4):
        """Take the images from arrival to delivery. Return all jobs, oldest first."""
        self.send(images)
        self.analyse()
        self.publish(quiet_s)
        self.deliver()
        return self.jobs()

    def jobs(self):
        with self.database.read() as session:
            return [summaries.job_details(session, job) for job in reversed(queries.find_jobs(session))]

    def states(self):
        return [job["state"] for job in self.jobs()]

    def ask(self, request, job_id):
        with self.database.write() as session:
            request(session, actions.get_job(session, job_id), "tester")

    def delivered(self, name="seg.dcm"):
        return sorted((self.settings.data_dir / "results").glob(f"*/*/{name}"))
