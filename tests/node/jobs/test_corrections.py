"""Images that come again under their UIDs: which of them are corrections, and what becomes of the result."""

import shutil
from copy import deepcopy

import numpy as np
import pydicom
import pytest
from pydicom import uid

from pleura.node.jobs import actions
from pleura.node.jobs.recovery import recover_images
from pleura.node.jobs.retention import delete_expired
from pleura.node.web.viewer import SliceCache
from pleura.node.web.viewer.slices import HU_BITS
from tests.node.harness import HALF, SLICES, SteppedNode, chest, encoded, small_phantom
from tests.node.series.scans import store
from tests.node.series.test_decoding import enhanced

MORE_FLUID = 130.0


def corrected(images, correct):
    copies = deepcopy(images)
    for index, image in enumerate(copies):
        correct(image, index)
    return copies


def more_fluid(image, index):
    image.PixelData = small_phantom(MORE_FLUID)[0].hu[index].tobytes()


def wider_pixels(image, _):
    image.PixelSpacing = [6, 6]


def closer_slices(image, _):
    image.ImagePositionPatient[2] = f"{image.ImagePositionPatient[2] * 0.9:.3f}"


def closer_and_renumbered(image, index):
    closer_slices(image, index)
    image.InstanceNumber = 100 + index


def tilted(image, _):
    image.ImageOrientationPatient = [1, 0, 0, 0, 0.96, 0.28]


def compressed(image, _):
    image.compress(uid.JPEGLSLossless, generate_instance_uid=False)


def deflated(image, _):
    image.file_meta.TransferSyntaxUID = uid.DeflatedExplicitVRLittleEndian


def reworded(image, index):
    image.ImagePositionPatient = [f"{value:.4f}" for value in image.ImagePositionPatient]
    image.InstanceNumber, image.StudyDescription = 100 + index, "Thorax"


def left_ml(job):
    return job["result"]["left"]["effusion_ml"]


def shown_hu(node, job):
    slices = SliceCache(node.database, node.spool).slices(job["id"])
    packed = [slices.pixels("axial", index)[0] for index in reversed(range(SLICES))]
    return np.array(packed, int) % 2**HU_BITS - 1024


@pytest.fixture
def hasty(tmp_path):
    return SteppedNode(tmp_path, spool={"keep_images_hours": 0})


def delete_images(node):
    delete_expired(node.database, node.spool, node.settings)
    assert not list(node.spool.root.glob("series/*/images/*"))


def test_other_pixels_replace_the_result_and_each_page_shows_the_pixels_that_its_job_analysed(node):
    images = chest()
    node.run(images)
    node.run(corrected(images, more_fluid))
    first, second, third = node.run(images)
    assert [(job["state"], job["images"], job["replaces"]) for job in (second, third)] == [
        ("done", SLICES, n) for n in (1, 2)
    ]
    assert left_ml(second) > left_ml(first) == left_ml(third)
    assert second["timeline"][0]["detail"] == "corrected images"
    assert len({pydicom.dcmread(path).SOPInstanceUID for path in node.delivered()}) == 3
    for job, phantom in ((first, small_phantom()), (second, small_phantom(MORE_FLUID)), (third, small_phantom())):
        np.testing.assert_array_equal(shown_hu(node, job), phantom[0].hu)


@pytest.mark.parametrize(
    ("correct", "ratio"), [(wider_pixels, (6 / 5.5) ** 2), (closer_slices, 0.9), (closer_and_renumbered, 0.9)]
)
def test_other_geometry_replaces_the_result(node, correct, ratio):
    images = chest()
    node.run(images)
    old, new = node.run(corrected(images, correct))
    assert (new["images"], new["replaces"], left_ml(new)) == (
        SLICES,
        old["id"],
        pytest.approx(ratio * left_ml(old), 1e-3),
    )
    np.testing.assert_array_equal(shown_hu(node, old), small_phantom()[0].hu)


@pytest.mark.parametrize("is_deleted", [False, True])
def test_the_same_images_in_another_form_open_no_job_and_a_correction_still_does(hasty, is_deleted):
    images = chest()
    hasty.run(images)
    rescaled = store(deepcopy(images), small_phantom()[0], bits=16)
    for again in (*(corrected(images, form) for form in (compressed, deflated, reworded)), rescaled):
        if is_deleted:
            delete_images(hasty)
        assert len(hasty.run(again)) == hasty.segmenter.calls == 1
    if is_deleted:
        delete_images(hasty)
    old, new = hasty.run(corrected(images, more_fluid))
    assert (new["replaces"], left_ml(new) > left_ml(old)) == (old["id"], True)


@pytest.mark.parametrize("correct", [more_fluid, closer_slices, tilted])
def test_a_correction_during_the_analysis_gives_one_result_from_the_corrected_images_alone(node, correct):
    images = chest()
    right = corrected(images, correct)
    node.segmenter.meanwhile = lambda: node.segmenter.calls == 1 and node.send(right)
    assert node.run(images)[0]["result"] is None
    (job,) = node.run()
    assert (job["images"], node.segmenter.calls) == (SLICES, 2)
    for image in right:
        image.PatientID = "other"
    assert left_ml(node.run(right)[1]) == left_ml(job)


def test_a_correction_that_stalls_waits_for_the_rest_of_the_series(node):
    images = chest()
    node.run(images)
    right = corrected(images, more_fluid)
    waiting = node.run(right[:HALF], quiet_s=59)[1]
    assert (waiting["state"], "corrected" in waiting["reason"]) == ("waiting", True)
    assert [job["state"] for job in node.run(right[HALF:])] == ["done", "done"]


def test_a_correction_of_one_image_is_published_after_the_long_wait(node):
    images = chest()
    node.run(images)
    old, new = node.run([corrected(images, more_fluid)[HALF]], quiet_s=60)
    assert (new["replaces"], new["images"], left_ml(new) > left_ml(old)) == (old["id"], SLICES, True)


def test_a_correction_that_is_taken_back_in_time_replaces_nothing(node):
    images = chest()
    node.run(images)
    node.run(corrected(images, more_fluid), quiet_s=1)
    assert [job["state"] for job in node.run(images)] == ["done", "passed_over"]


def test_a_damaged_copy_does_not_displace_an_image_that_has_a_result(node):
    images = chest()
    node.run(images)
    (job,) = node.run([encoded(images[HALF])[:-1000]], quiet_s=60)
    assert "unusable" in job["timeline"][-1]["detail"]
    recover_images(node.database, node.spool)
    assert node.spool.arrivals() == []
    node.ask(actions.run_again, 1)
    assert left_ml(node.run()[1]) == left_ml(job)


def test_a_correction_is_recognised_though_the_disk_lost_the_earlier_files(node):
    images = chest()
    scout = corrected(images[:1], lambda image, _: image.update({"SOPInstanceUID": "2.25.1", "ImageType": "LOCALIZER"}))
    node.run(images + scout)
    shutil.rmtree(*node.spool.root.glob("series/*/images"))
    old, new = node.run(corrected(images + scout, wider_pixels))
    assert (new["replaces"], left_ml(new) > left_ml(old)) == (old["id"], True)


def test_a_correction_that_a_restored_database_does_not_know_is_recovered(tmp_path):
    images, node = chest(), SteppedNode(tmp_path / "data")
    node.run(images)
    node.database.close()
    shutil.copy(node.database.file, tmp_path / "backup.db")
    node.send(corrected(images, more_fluid))
    node.database.close()
    shutil.copy(tmp_path / "backup.db", node.database.file)
    recover_images(node.database, node.spool)
    old, new = node.run(quiet_s=60)
    assert (new["replaces"], left_ml(new) > left_ml(old)) == (old["id"], True)


def test_a_multi_frame_image_is_recognised_and_corrected_though_one_phase_was_analysed(hasty):
    phases = small_phantom()[0], small_phantom(MORE_FLUID)[0]
    image = enhanced(*phases)
    hasty.run([image])
    delete_images(hasty)
    assert len(hasty.run(corrected([image], deflated))) == 1
    image.PixelData, image.InstanceNumber = enhanced(small_phantom(MORE_FLUID - 20)[0], phases[1]).PixelData, 2
    old, new = hasty.run([image])
    assert (new["replaces"], new["images"], left_ml(new) > left_ml(old)) == (old["id"], 1, True)


@pytest.mark.parametrize("numbered", [True, False])
def test_slices_that_share_one_uid_do_not_correct_each_other_however_slowly_they_come(node, numbered):
    images = chest(SOPInstanceUID="1.2.3", **{} if numbered else {"InstanceNumber": 1})
    for image in images[:3]:
        node.run([image])
    (job,) = node.run(images[3:])
    assert (job["images"], "share a SOP Instance UID" in job["reason"]) == (SLICES, True)


def test_two_slices_of_one_transfer_that_share_a_uid_are_both_kept(node):
    images = chest()
    images[HALF].SOPInstanceUID = images[3].SOPInstanceUID
    (job,) = node.run(images)
    assert (job["images"], "share a SOP Instance UID" in job["reason"]) == (SLICES, True)
