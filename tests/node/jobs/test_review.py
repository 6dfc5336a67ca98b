"""Which series gets the result, when it is published, and when it is replaced."""

import pydicom
import pytest

from pleura.node.jobs import desk
from tests.node.bench import HALF, SLICES, Bench, chest, encoded, same_study

SHARP = {"ConvolutionKernel": "BONE", "SeriesNumber": 2}


def test_a_result_is_computed_early_and_held_until_the_study_is_quiet(bench):
    (held,) = bench.run(chest(), quiet_s=2.9)
    assert (held["state"], held["result"], bench.segmenter.calls, bench.delivered()) == ("waiting", None, 1, [])
    (done,) = bench.run(quiet_s=3)
    assert (done["state"], bench.segmenter.calls, len(bench.delivered())) == ("done", 1, 1)


def test_time_during_which_the_node_was_down_is_no_quiet(bench):
    bench.send(chest()[:HALF])
    bench.analyse()
    bench.publish(quiet_s=3600, up_s=59)
    assert bench.states() == ["waiting"]


def test_a_sender_that_stalls_in_mid_chest_gets_a_partial_result_only_after_the_long_wait(bench):
    assert bench.run(chest()[:HALF], quiet_s=59)[0]["state"] == "waiting"
    (job,) = bench.run(quiet_s=60)
    assert job["result"]["partial"]
    assert "PARTIAL" in pydicom.dcmread(bench.delivered()[0]).SeriesDescription


def test_the_rest_that_comes_within_the_long_wait_gives_one_whole_result(bench):
    images = chest()
    bench.run(images[:HALF], quiet_s=30)
    (job,) = bench.run(images[HALF:])
    assert (job["state"], job["images"], job["result"]["partial"]) == ("done", SLICES, False)
    assert len(bench.delivered()) == len(list(bench.spool.root.glob("series/*/results/*"))) == 1


def test_a_hole_waits_for_its_slices_and_is_then_refused(bench):
    images = chest()
    assert bench.run(images[:12] + images[15:], quiet_s=59)[0]["state"] == "waiting"
    (job,) = bench.run(quiet_s=60)
    assert (job["state"], bench.delivered()) == ("refused", [])
    assert "Slices are missing" in job["reason"]
    assert [job["state"] for job in bench.run(images[12:15])] == ["done"]


def test_late_images_give_a_new_result_that_names_the_old(bench):
    images = chest()
    bench.run(images[:HALF], quiet_s=60)
    old, new = bench.run(images[HALF:])
    assert (old["replaced_by"], new["replaces"], new["result"]["partial"]) == (new["id"], old["id"], False)
    first, second = map(pydicom.dcmread, bench.delivered())
    assert f"replaces {first.SeriesNumber}" in second.SeriesDescription
    assert first.SOPInstanceUID != second.SOPInstanceUID


def test_a_resend_of_the_same_or_fewer_images_gives_no_new_result(bench):
    images = chest()
    bench.run(images)
    bench.run(images[:HALF], quiet_s=60)
    for image in images:
        image.file_meta.TransferSyntaxUID = pydicom.uid.ImplicitVRLittleEndian
    assert len(bench.run(images, quiet_s=60)) == len(bench.delivered()) == bench.segmenter.calls == 1


def test_a_resend_under_a_tidied_name_gives_no_new_result(bench):
    images = chest(PatientName="Doe^John")
    bench.run(images)
    for image in images:
        image.PatientName = "DOE^JOHN^^"
    assert len(bench.run(images)) == 1


def test_a_spool_file_that_cant_be_opened_is_the_workers_fault_and_no_verdict(bench):
    bench.send(chest())
    next(bench.spool.root.glob("series/*/images/*")).unlink()
    with pytest.raises(FileNotFoundError):
        bench.analyse()
    assert bench.states() == ["analysing"]


def test_a_refusal_is_not_worked_out_again_for_each_series_that_follows(bench):
    study = same_study()
    for _ in range(3):
        bench.run(chest(RescaleIntercept=3, **study), quiet_s=1)
    assert [(job["state"], "lung" in job["reason"]) for job in bench.run()] == [("refused", True)] * 3
    assert bench.segmenter.calls == 3


def test_a_request_for_a_series_that_is_refused_costs_the_study_nothing(bench):
    study = same_study()
    bench.run(chest(RescaleIntercept=3, **study))
    bench.ask(desk.run_again, 1)
    assert [job["state"] for job in bench.run(chest(**study))] == ["refused", "done"]


def test_a_late_scout_under_the_same_uid_replaces_nothing(bench):
    images = chest()
    bench.run(images)
    shared = {name: images[0][name].value for name in ("StudyInstanceUID", "SeriesInstanceUID", "FrameOfReferenceUID")}
    _, late = bench.run(chest(ImageType=["ORIGINAL", "PRIMARY", "LOCALIZER"], **shared)[:1])
    assert (late["state"], len(bench.delivered())) == ("passed_over", 1)
    assert "add nothing" in late["reason"]


def test_a_resend_mends_a_damaged_image(bench):
    images = chest()
    (job,) = bench.run([*images[:HALF], encoded(images[HALF])[:-1000], *images[HALF + 1 :]], quiet_s=60)
    assert job["state"] == "refused"
    assert [job["state"] for job in bench.run([images[HALF]])] == ["done"]


def test_one_series_of_a_study_is_analysed_and_each_other_has_its_reason(bench):
    study = same_study()
    scout = chest(ImageType=["ORIGINAL", "PRIMARY", "LOCALIZER"], **study)[:1]
    refused, sharp, soft = bench.run(scout + chest(**SHARP, **study) + chest(SeriesNumber=3, **study))
    assert (bench.states(), bench.segmenter.calls) == (["refused", "passed_over", "done"], 1)
    assert "scout" in refused["reason"]
    assert sharp["reason"] == "Passed over for series 3: this one has a sharper, noisier kernel."
    assert soft["result"]["series_uid"] == soft["series_uid"]


def test_a_worse_series_that_comes_during_the_wait_costs_no_second_analysis(bench):
    study = same_study()
    bench.run(chest(**study), quiet_s=1)
    bench.run(chest(**SHARP, **study))
    assert (bench.states(), bench.segmenter.calls) == (["done", "passed_over"], 1)


@pytest.mark.parametrize(("attributes", "states"), [({}, ["passed_over", "done"]), (SHARP, ["done", "passed_over"])])
def test_a_better_series_wins_only_until_the_result_is_published(bench, attributes, states):
    study = same_study()
    bench.run(chest(**SHARP, **study), quiet_s=4 if attributes else 1)
    bench.run(chest(**study))
    assert (bench.states(), len(bench.delivered())) == (states, 1)


def test_a_partial_result_is_replaced_by_a_whole_series_but_not_by_another_part(bench):
    study = same_study()
    bench.run(chest(**study)[:HALF], quiet_s=60)
    bench.run(chest(**study)[: HALF + 4], quiet_s=60)
    part, other_part, whole = bench.run(chest(**SHARP, **study))
    assert (other_part["state"], whole["state"], whole["replaces"]) == ("passed_over", "done", part["id"])


def test_a_partial_result_is_replaced_by_a_whole_pass_under_the_same_series_uid(bench):
    series = same_study() | {"SeriesInstanceUID": pydicom.uid.generate_uid()}
    bench.run(chest(**series)[:HALF], quiet_s=60)
    part, whole = bench.run(chest(left_fluid_mm=130.0, AcquisitionNumber=2, **series))
    assert (whole["state"], whole["replaces"], whole["result"]["partial"]) == ("done", part["id"], False)


def test_all_series_gives_each_its_own_result(tmp_path):
    bench, study = Bench(tmp_path, analysis={"all_series": True}), same_study()
    bench.run(chest(**study) + chest(**SHARP, **study))
    jobs = bench.run(chest(**study))
    assert [(job["state"], job["replaces"]) for job in jobs] == [("done", None)] * 3


def test_run_again_gives_new_uids_and_can_choose_the_series(bench):
    study = same_study()
    bench.run(chest(**study) + chest(**SHARP, **study))
    bench.ask(desk.run_again, 1)
    bench.run(quiet_s=0)
    bench.ask(desk.run_again, 2)
    jobs = bench.run(quiet_s=0)
    assert [(job["state"], job["replaces"]) for job in jobs] == [("done", None), ("done", 3), ("done", 1)]
    assert len({pydicom.dcmread(path).SOPInstanceUID for path in bench.delivered()}) == 3


def test_an_early_analysis_is_dropped_when_more_images_come(bench):
    images = chest()
    bench.segmenter.meanwhile = lambda: bench.send(images[HALF:])
    assert bench.run(images[:HALF], quiet_s=600)[0]["result"] is None
    assert not list(bench.spool.root.glob("series/*/results/*"))
    assert bench.run()[0]["result"]["partial"] is False


@pytest.mark.parametrize(
    ("images", "cause"),
    [
        (lambda: chest(Modality="MR"), "not a CT"),
        (lambda: [b"\0" * 128 + b"DICM rubbish"], "damaged, or is not DICOM"),
        (lambda: chest(PatientAge="009Y"), "child"),
        (lambda: chest(left_fluid_mm=0.0, RescaleIntercept=3), "lung"),
        (lambda: chest(FrameOfReferenceUID=""), "Frame of Reference"),
    ],
)
def test_what_cant_be_analysed_is_refused_with_its_cause(bench, images, cause):
    (job,) = bench.run(images())
    assert (job["state"], bench.delivered()) == ("refused", [])
    assert cause in job["reason"]


@pytest.mark.parametrize(
    ("earlier", "later", "compared"),
    [
        ({}, {}, True),
        ({"PatientBirthDate": ""}, {"PatientBirthDate": "19500101"}, True),
        ({"PatientBirthDate": "19500102"}, {"PatientBirthDate": "19500101"}, False),
        ({"IssuerOfPatientID": "ELSEWHERE"}, {}, False),
        ({"PatientName": "Other^Person"}, {}, False),
        ({"PatientID": ""}, {"PatientID": ""}, False),
        ({"PatientName": "PHANTOM^CHEST"}, {}, True),
        ({"PatientSex": "F"}, {"PatientSex": "M"}, False),
        ({"PatientID": "ANONYMOUS"}, {"PatientID": "ANONYMOUS"}, False),
        ({"PatientName": "Anonymous"}, {"PatientName": "Anonymous"}, False),
    ],
)
def test_only_the_same_patients_earlier_study_is_compared(bench, earlier, later, compared):
    bench.run(chest(StudyDate="20200101", **earlier))
    _, job = bench.run(chest(StudyDate="20200301", **later))
    assert (job["result"]["left"]["effusion_change_ml"] == 0) is compared
