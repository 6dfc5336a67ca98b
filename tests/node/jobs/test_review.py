"""A reader accepts or corrects a result, from the dashboard's engine or with a SEG from any viewer."""

import re
import subprocess
from io import BytesIO

import numpy as np
import pydicom
import pytest
from pydicom.uid import ImplicitVRLittleEndian, RLELossless, generate_uid
from pynetdicom import AE
from sqlalchemy import select, update

from pleura.nets.labels import Label
from pleura.node.backup import back_up, restore
from pleura.node.findings.outlines import Outlines
from pleura.node.jobs import actions, fetching, review
from pleura.node.storage.tables import OPEN, Correction, Instance, Job, Series
from tests.node.harness import SteppedNode, chest, encoded, listening, make_settings, same_study, small_phantom
from tests.node.reviewing import correct, expire
from tests.node.segs import drawn_seg
from tests.programs import Orthanc, program

VOLUME, TRUTH = small_phantom()
FLUID, RIGHT_LUNG = TRUTH == Label.LEFT_EFFUSION, TRUTH == Label.RIGHT_LUNG
EFFUSION = "Left pleural effusion"


def without_top(mask, slices=2):
    smaller = mask.copy()
    smaller[np.flatnonzero(mask.any((1, 2)))[-slices:]] = False
    return smaller


LESS_FLUID, LESS_LUNG = without_top(FLUID), without_top(RIGHT_LUNG)


def ml(mask):
    return pytest.approx(VOLUME.grid.volume_ml(mask), abs=0.06)


@pytest.fixture
def node(tmp_path):
    """Its images expire even when they are reviewed."""
    return SteppedNode(tmp_path, spool={"keep_reviewed_gb": 0})


@pytest.fixture
def images(node):
    """The images of a series that has its result, in job 1."""
    node.run(images := chest(**same_study()))
    return images


def settle(node, objects=()):
    """Send the objects, and run the node until every job has ended. Return all jobs."""
    node.send(objects)
    for _ in range(8):
        jobs = node.run(quiet_s=61)
        if not any(each["state"] in OPEN for each in jobs):
            return jobs
    raise AssertionError([(each["state"], each["reason"]) for each in jobs])


def keeping(fluid):
    return np.where(FLUID & ~fluid, 0, TRUTH).astype(np.uint8)


def file_of(node, job_id, name):
    with node.database.read() as session:
        job = actions.get_job(session, job_id)
        return node.spool.results(job.series.identity, job.folder) / name


def run_again(node, job_id, **options):
    with node.database.write() as session:
        actions.run_again(session, actions.get_job(session, job_id), "tester", **options)
    return settle(node)


def who_corrected(job):
    return [(each["author"], each["segment"]) for each in job["result"]["corrections"]]


@pytest.mark.parametrize("seed", range(5))
def test_stored_outlines_are_exact_and_a_checksum_depends_on_its_own_label_alone(seed):
    random = np.random.default_rng(seed)
    labels = random.integers(0, 11, random.integers(4, 9, 3), np.uint8)
    assert np.array_equal(Outlines.from_bytes(Outlines.of(labels).to_bytes()).labels(), labels)
    alone, moved = np.where(labels == 4, labels, 0), np.roll(labels, 1)
    same, also, other = (Outlines.of(each).checksums([Label.LEFT_EFFUSION]) for each in (labels, alone, moved))
    assert same == also != other


@pytest.mark.parametrize(
    ("author", "flag"),
    [("jane", "VERIFIED"), (None, "UNVERIFIED")],
)
def test_a_correction_replaces_the_result_and_names_its_author(node, images, author, flag):
    correct(node, 1, keeping(LESS_FLUID), author, accepted=True)
    old, new = settle(node)
    assert (old["replaced_by"], new["state"], node.segmenter.calls) == (2, "done", 1)
    assert new["result"]["left"]["effusion_ml"] == ml(LESS_FLUID) != old["result"]["left"]["effusion_ml"]
    assert new["result"]["right"] == old["result"]["right"]
    assert who_corrected(new) == [(author, EFFUSION)]
    assert f"Corrected by {author or 'a reader'}: left pleural effusion." in new["result"]["warnings"]
    seg, sr = (pydicom.dcmread(file_of(node, 2, name)) for name in ("seg.dcm", "sr.dcm"))
    assert [each.SegmentLabel for each in seg.SegmentSequence if each.SegmentAlgorithmType != "AUTOMATIC"] == [EFFUSION]
    assert (seg.get("ContentCreatorName"), sr.VerificationFlag) == (author and f"{author}^", flag)
    if flag == "VERIFIED":
        assert (
            sr.VerifyingObserverSequence[0].VerifyingObserverName == sr.AuthorObserverSequence[0].PersonName == "jane^"
        )
        for name in ("seg.dcm", "sr.dcm"):
            checked = subprocess.run([program("dciodvfy"), file_of(node, 2, name)], capture_output=True, text=True)
            assert "Error" not in checked.stderr


def test_a_readers_word_stands_against_the_networks_doubts_and_their_smallest_volume(node):
    doubtful = np.where(FLUID, Label.LEFT_POSSIBLE_EFFUSION, TRUTH).astype(np.uint8)
    node.segmenter = type(node.segmenter)([(VOLUME, doubtful)])
    assert node.run(chest())[0]["result"]["left"]["effusion_status"] == "not_assessed"

    correct(node, 1, keeping(~FLUID), reasons={Label.LEFT_EFFUSION: "It is\natelectasis"})
    rejected = settle(node)[-1]["result"]
    assert (rejected["left"]["effusion_status"], rejected["left"]["possible_effusion_ml"]) == ("none_detected", None)
    assert rejected["corrections"][0]["reason"] == "It is atelectasis"
    assert "Corrected by jane: left pleural effusion (rejected: It is atelectasis)." in rejected["warnings"]

    trace = FLUID & (FLUID.cumsum().reshape(FLUID.shape) <= 12)
    correct(node, 2, keeping(trace), "john")
    drawn = settle(node)[-1]
    assert drawn["result"]["left"]["effusion_ml"] == ml(trace)
    assert "about 4 mL" in drawn["result"]["impression"]
    assert node.database.column(select(Correction.original_id)) == [1, 1]


def test_gas_that_a_reader_drew_is_not_suspected_and_the_networks_gas_still_is(node):
    front = np.indices(TRUTH.shape)[1] < 20
    labels = np.where(RIGHT_LUNG & front, Label.RIGHT_PNEUMOTHORAX, TRUTH).astype(np.uint8)
    node.segmenter = type(node.segmenter)([(VOLUME, labels)])
    node.segmenter.versions["anatomy"] = "anatomy-1"
    node.run(images := chest(**same_study()))
    job = settle(node, [drawn_seg(images, {"PTX left": (TRUTH == Label.LEFT_LUNG) & front})])[-1]
    right, left, *_ = job["result"]["impression"].split(". ")
    assert re.fullmatch(r"Suspected right pneumothorax, about \d+ mL; confirm on the images", right)
    assert re.fullmatch(r"Left pneumothorax, about \d+ mL", left)
    sr = pydicom.dcmread(file_of(node, job["id"], "sr.dcm"))
    reported = [each.value for each in sr.iterall() if each.keyword == "TextValue"]
    for texts in (reported, [each["text"] for each in job["alerts"]]):
        assert {each[0]: "simulation" in each for each in texts if "pneumothorax: " in each} == {"R": True, "L": False}


@pytest.mark.parametrize("encoding", ["latin-1", "utf-8"])
def test_an_authors_name_is_spelt_out_in_ascii_even_if_dcmqi_has_mislabelled_it(node, images, encoding):
    seg = drawn_seg(images, {EFFUSION: LESS_FLUID})
    seg.SpecificCharacterSet, seg.ContentCreatorName = "ISO_IR 100", "Müßig^Søren".encode(encoding)
    assert who_corrected(settle(node, [seg])[-1]) == [("Müßig Søren", EFFUSION)]
    assert pydicom.dcmread(file_of(node, 3, "sr.dcm")).AuthorObserverSequence[0].PersonName == "Mussig Soren^"


def accept_on_page(node, job_id, reader="john"):
    with node.database.write() as session:
        return review.accept_and_verify(session, actions.get_job(session, job_id), reader, "tester").id


def test_a_correction_that_is_accepted_later_gets_a_verified_report_and_only_that_is_released(tmp_path):
    signed = {"kind": "folder", "path": tmp_path / "signed", "create": True, "wait_for_acceptance": True}
    node = SteppedNode(tmp_path / "node", destinations={"signed": signed})
    node.run(images := chest(**same_study()))
    settle(node, [drawn_seg(images, {EFFUSION: LESS_FLUID})])
    assert accept_on_page(node, 3) == 4
    with pytest.raises(review.Outdated):
        accept_on_page(node, 3, "jane")
    *_, saved, verified = settle(node)
    assert (saved["replaced_by"], verified["accepted_by"], accept_on_page(node, 4, "jane")) == (4, "john", 4)
    assert (verified["result"]["left"], who_corrected(verified)) == (saved["result"]["left"], who_corrected(saved))
    (sr,) = map(pydicom.dcmread, (tmp_path / "signed").rglob("sr.dcm"))
    assert (sr.VerificationFlag, sr.VerifyingObserverSequence[0].VerifyingObserverName) == ("VERIFIED", "john^")


@pytest.mark.parametrize("obstacle", ["no correction", "no users", "expired", "damaged"])
def test_a_result_that_gets_no_verified_report_is_accepted_as_it_is(node, images, obstacle):
    job_id = 1 if obstacle == "no correction" else correct(node, 1, keeping(LESS_FLUID))
    settle(node)
    if obstacle == "expired":
        expire(node)
    if obstacle == "damaged":
        with node.database.read() as session:
            image = session.scalars(select(Instance)).first()
            node.spool.image(session.get(Series, image.series_id).identity, image.digest).write_bytes(b"damaged")
        accept_on_page(node, job_id)
        assert settle(node)[-1]["state"] == "failed"
    assert accept_on_page(node, job_id, None if obstacle == "no users" else "john") == job_id
    assert node.jobs()[job_id - 1]["review"] == "accepted"


def test_a_second_reader_is_told_that_the_result_has_changed(node, images):
    with pytest.raises(actions.Declined, match="accept its result instead"):
        correct(node, 1, keeping(FLUID))
    correct(node, 1, keeping(LESS_FLUID))
    for words in ("measuring a correction of it", "was replaced by that of job 2"):
        with pytest.raises(review.Outdated, match=words):
            correct(node, 1, keeping(~FLUID), "john")
        with pytest.raises(review.Outdated, match=words), node.database.write() as session:
            review.accept(session, actions.get_job(session, 1), "john", "tester")
        settle(node)


def test_only_an_explicit_request_overrides_a_correction(node):
    study = same_study()
    first = chest(**study)
    node.run(first[:-1])
    correct(node, 1, keeping(LESS_FLUID)[:-1])
    settle(node)
    node.segmenter.versions = node.segmenter.versions | {"effusion": "effusion-9"}

    *_, grown, other = settle(node, [first[-1], *chest(**study)])
    assert {grown["state"], other["state"]} == {"passed_over"}
    assert "a reader has corrected the study's result, in job 2" in grown["reason"]
    assert run_again(node, other["id"])[-1]["state"] == "passed_over"

    again = run_again(node, 2)[2]
    assert again["result"]["left"]["effusion_ml"] == ml(LESS_FLUID)
    assert (again["result"]["models"]["effusion"], who_corrected(again)) == ("effusion-1", [("jane", EFFUSION)])
    assert any("gained images" in each for each in again["result"]["warnings"])
    assert node.segmenter.calls == 1

    fresh = run_again(node, again["id"], discard_correction=True)[-1]["result"]
    assert (fresh["left"]["effusion_ml"], fresh["corrections"]) == (ml(FLUID), [])


def test_a_correction_outlasts_its_images_and_is_in_a_backup_of_the_database_alone(node, images, tmp_path_factory):
    correct(node, 1, keeping(LESS_FLUID))
    settle(node)
    expire(node)
    backup, folder = tmp_path_factory.mktemp("backup"), tmp_path_factory.mktemp("restored")
    back_up(node.settings, backup, "tester", database_only=True)
    restore(make_settings(folder), backup, "tester")
    restored = SteppedNode(folder)
    settle(restored, images)
    assert run_again(restored, 2)[-1]["result"]["left"]["effusion_ml"] == ml(LESS_FLUID)


@pytest.mark.parametrize(
    ("kind", "name", "options"),
    [
        ("BINARY", EFFUSION, {}),
        ("FRACTIONAL", "Effusion_L", {"transfer_syntax_uid": RLELossless}),
        ("LABELMAP", "pleural fluid", {"omit_empty_frames": False}),
    ],
)
def test_any_viewers_seg_corrects_the_segments_that_it_has(node, images, kind, name, options):
    seg = drawn_seg(images, {"Heart": (TRUTH == 0) & (VOLUME.hu > 0), name: LESS_FLUID}, kind, **options)
    sender = AE()
    sender.add_requested_context(seg.SOPClassUID, seg.file_meta.TransferSyntaxUID)
    with listening(node.settings, node.spool):
        association = sender.associate("127.0.0.1", node.settings.dicom.port, ae_title="PLEURA")
        assert association.send_c_store(seg).Status == 0
        association.release()
    old, sent, new = settle(node)
    assert sent["state"] == "passed_over"
    assert "correction of job 1; see job 3" in sent["reason"]
    assert "lacks these segments" in sent["reason"]
    assert new["result"]["left"]["effusion_ml"] == ml(LESS_FLUID)
    assert new["result"]["left"]["lung_ml"] == old["result"]["left"]["lung_ml"]
    assert who_corrected(new) == [("Roe Jane", EFFUSION)]
    assert pydicom.dcmread(file_of(node, 3, "sr.dcm")).VerificationFlag == "UNVERIFIED"


def test_pleuras_own_seg_is_ignored_until_it_is_edited(node, images):
    seg = pydicom.dcmread(file_of(node, 1, "seg.dcm"))
    seg.file_meta.TransferSyntaxUID = ImplicitVRLittleEndian
    assert len(settle(node, [seg])) == 1
    pixels = seg.pixel_array.reshape(len(seg.SegmentSequence), *TRUTH.shape).copy()
    pixels[[each.SegmentLabel for each in seg.SegmentSequence].index(EFFUSION)] = 0
    seg.PixelData = pydicom.pixels.pack_bits(pixels.ravel())
    new = settle(node, [seg])[-1]
    assert new["result"]["left"]["effusion_status"] == "none_detected"
    assert who_corrected(new) == [("SCANNER@10.0.0.1", EFFUSION)]
    assert len(settle(node, [path.read_bytes() for path in node.delivered("*.dcm")] + [seg])) == 3


def test_two_readers_who_began_from_the_same_result_both_keep_their_work(node):
    """Both SEGs even come before the images do, and the second is saved into the series of the first."""
    images, series = chest(**same_study()), {"series_instance_uid": generate_uid()}
    one = drawn_seg(images, {"Right lung": RIGHT_LUNG, EFFUSION: LESS_FLUID}, creator="Roe^", **series)
    other = drawn_seg(images, {"Right lung": LESS_LUNG, EFFUSION: FLUID}, creator="Doe^", **series)
    assert node.run([one, other])[0]["state"] == "waiting"
    sent, _, _, last = settle(node, images)
    assert (last["result"]["left"]["effusion_ml"], last["result"]["right"]["lung_ml"]) == (
        ml(LESS_FLUID),
        ml(LESS_LUNG),
    )
    assert who_corrected(last) == [("Roe", EFFUSION), ("Doe", "Right lung")]
    assert "whose outlines stay: left pleural effusion" in sent["reason"]


def test_a_seg_that_is_no_correction_or_does_not_fit_says_why_and_changes_nothing(node, images):
    def seg(**attributes):
        made = pydicom.dcmread(BytesIO(encoded(drawn_seg(images, {EFFUSION: LESS_FLUID}))))
        made.update(attributes)
        return made

    shifted, elsewhere = seg(), seg()
    for frame in shifted.PerFrameFunctionalGroupsSequence:
        frame.PlanePositionSequence[0].ImagePositionPatient[0] += 400
    elsewhere.ReferencedSeriesSequence[0].SeriesInstanceUID = generate_uid()
    cases = [
        (drawn_seg(images, {"Left lung nodule": LESS_FLUID}), "passed_over", "no segment of a lung"),
        (drawn_seg(images, {"Right lung": LESS_LUNG}, algorithm="AUTOMATIC"), "passed_over", "another algorithm"),
        (drawn_seg(images, {EFFUSION: FLUID}), "passed_over", "changes nothing in the result of job 1"),
        (shifted, "refused", "lies outside the scan"),
        (elsewhere, "refused", "another series"),
        (seg(FrameOfReferenceUID=generate_uid()), "refused", "another Frame of Reference"),
        (seg(PatientID="SOMEONE ELSE"), "refused", "no result for this study of this patient"),
        (encoded(seg())[:-600], "refused", "damaged"),
    ]
    result, *jobs = settle(node, [each for each, _, _ in cases])
    for job, (_, state, words) in zip(jobs, cases, strict=True):
        assert (job["state"], words in job["reason"]) == (state, True), job["reason"]

    swapped = drawn_seg(images, {"Left lung": RIGHT_LUNG, "Right lung": TRUTH == Label.LEFT_LUNG})
    result, *_, measuring = settle(node, [swapped])
    assert "job 1 keeps its result. A right one lies to the left" in measuring["reason"]
    assert result["replaced_by"] is None
    assert run_again(node, 1)[-2]["reason"] == measuring["reason"]


def test_a_result_of_an_earlier_release_is_compared_by_its_seg(node, images):
    file_of(node, 1, "labels.npz").unlink()
    with node.database.write() as session:
        session.execute(update(Job).values(outline_checksums=None))
    new = settle(node, [drawn_seg(images, {"Right lung": RIGHT_LUNG, EFFUSION: LESS_FLUID})])[-1]
    assert who_corrected(new) == [("Roe Jane", EFFUSION)]
    assert new["result"]["left"]["lung_ml"] == ml(TRUTH == Label.LEFT_LUNG)


def test_without_an_archive_a_late_seg_waits_for_the_series_to_be_sent_again(node, images):
    expire(node)
    refused = settle(node, [drawn_seg(images, {EFFUSION: LESS_FLUID})])[-1]
    assert (refused["state"], "no archive" in refused["reason"]) == ("refused", True)
    node.send(images)
    node.ask(actions.retry, 2)
    assert settle(node)[-1]["result"]["left"]["effusion_ml"] == ml(LESS_FLUID)


def test_expired_images_are_fetched_from_the_archive_that_has_them(tmp_path):
    with Orthanc(tmp_path / "orthanc") as orthanc:
        archives = {name: {"kind": "dicomweb", "url": f"{orthanc.url}/dicom-web"} for name in ("lacking", "full")}
        node = SteppedNode(tmp_path / "node", archives=archives)
        node.run(images := chest(**same_study()))
        expire(node)
        node.send([drawn_seg(images, {EFFUSION: LESS_FLUID})])
        for stored in ([], images):
            for image in stored:
                orthanc.request("POST", "/instances", data=encoded(image))
            node.run()
            assert "is fetching" in node.run()[1]["reason"]
            fetching.Fetcher(node.settings, node.database, node.spool).step()
            node.send([])
            fetching.close(node.database, fetching.retrieved(node.database))
            expire(node)
        assert settle(node)[-1]["result"]["left"]["effusion_ml"] == ml(LESS_FLUID)
