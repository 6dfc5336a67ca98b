from dataclasses import replace
from datetime import date

import highdicom as hd
import pydicom
from pydicom.sr.codedict import codes

from pleura.node.findings import Findings, Status, StudyTime, Visit
from pleura.node.synthetic import ct_images
from tests.node.results.sources import DRY, GAS, MODELS, UNSEEN, WET, run, speckle, stack_of, validator_errors, written


def report(folder):
    return hd.sr.srread(folder / "sr.dcm").content


def numbers(group):
    return {each.name.meaning: (each.value, each.unit.value) for each in group.get_measurements()}


def evaluation(group, name):
    return next(each.value.meaning for each in group.get_qualitative_evaluations() if each.name.meaning == name)


def text(folder):
    return "\n".join(run("dsrdump", "+Pl", folder / "sr.dcm"))


def test_each_segment_has_a_group_that_refers_to_it(tmp_path):
    written(tmp_path, DRY, WET)
    seg = pydicom.dcmread(tmp_path / "seg.dcm")
    groups = report(tmp_path).get_volumetric_roi_measurement_groups()
    for group, segment in zip(groups, seg.SegmentSequence, strict=True):
        assert (group.tracking_identifier, group.tracking_uid) == (segment.SegmentLabel, segment.TrackingUID)
        assert group.referenced_segment.referenced_sop_instance_uid == seg.SOPInstanceUID
        assert group.referenced_segment.referenced_segment_numbers == [segment.SegmentNumber]
        assert group.finding_sites[0].laterality.meaning == segment.SegmentLabel.split()[0]
    assert [numbers(group)["Volume"] for group in groups] == [(2000, "cm3"), (1500, "cm3"), (412, "cm3")]
    assert numbers(groups[2]) == {
        "Volume": (412, "cm3"),
        "Share of hemithorax": (21.5, "%"),
        "Attenuation Coefficient": (9.2, "[hnsf'U]"),
        "Depth": (38, "mm"),
    }
    assert (evaluation(groups[2], "Pleural effusion"), evaluation(groups[2], "Size")) == ("Present", "Moderate")


def test_a_dry_side_is_absent_and_an_unassessed_one_undetermined(tmp_path):
    written(tmp_path, DRY, UNSEEN)
    right, left = report(tmp_path).get_image_measurement_groups()
    assert evaluation(right, "Pleural effusion") == "Absent"
    assert evaluation(left, "Pleural effusion") == "Undetermined"
    assert numbers(right) == numbers(left) == {}
    groups = report(tmp_path)[0].ContentSequence[-2].ContentSequence
    found = [item.value for group in groups for item in group.ContentSequence if item.name == codes.DCM.Finding]
    assert found == [codes.SCT.Lung], "a program that counts findings must count no effusion here"
    assert "Right pleural effusion: none detected (under " in text(tmp_path)
    assert "Left pleural effusion: not assessed (no aerated lung was found)." in text(tmp_path)


def test_a_cut_volume_reads_at_least(tmp_path):
    written(tmp_path, WET, replace(WET, effusion_status=Status.AT_LEAST, lung_status=Status.AT_LEAST))
    groups = report(tmp_path).get_volumetric_roi_measurement_groups()
    derivations = [group.get_measurements(name=codes.SCT.Volume)[0].derivation for group in groups]
    assert [derivation and derivation.meaning for derivation in derivations] == [None, "Minimum", None, "Minimum"]
    assert [evaluation(group, "Size") for group in groups[2:]] == ["Moderate", "Moderate or larger"]
    assert groups[3].get_qualitative_evaluations()[1].value != codes.SCT.Moderate
    assert "Left pleural effusion: at least 412 mL, moderate or larger." in text(tmp_path)
    assert "Left lung: at least 1500 mL." in text(tmp_path)


def test_the_change_and_the_warnings_are_in_the_report(tmp_path):
    prior = Visit(7, StudyTime(date(2001, 2, 3)), Findings(DRY, WET), {}, is_reviewed=True)
    stack = stack_of(speckle()[0], notes=("A 512 × 512 image was lossy.",))
    results = written(tmp_path, WET, DRY, stack, priors=[prior])
    assert "412 mL, moderate. Since the study of 2001-02-03 (none detected, " in text(tmp_path)
    assert "days earlier): decreased by 412 mL" in text(tmp_path)
    assert "A 512 x 512 image was lossy." in text(tmp_path)
    assert "Research use only" in text(tmp_path)
    assert results.document["left"]["effusion_change_ml"] == -412
    assert not validator_errors(*(each.path for each in results.objects))


def test_the_comparison_is_coded_with_its_bounds_and_the_impression_is_that_of_the_json(tmp_path):
    cut = replace(WET, effusion_status=Status.AT_LEAST, effusion_ml=900.0)
    prior = Visit(7, StudyTime(date(2001, 2, 3)), Findings(WET, cut), MODELS)
    volume = speckle()[0]
    stack = stack_of(volume, list(ct_images(volume, StudyDate="20010207")))
    results = written(tmp_path, cut, WET, stack, priors=[prior])
    expected = [("Increase in size", 412, None, 488, "Minimum"), ("Decrease in size", 900, "Minimum", -488, "Maximum")]
    groups = report(tmp_path).get_volumetric_roi_measurement_groups()[2:]
    for group, (direction, prior_ml, prior_bound, change_ml, bound) in zip(groups, expected, strict=True):
        assert evaluation(group, "Qualitative Difference") == direction
        coded = {
            each.name.value: (each.value, each.unit.value, each.derivation and each.derivation.meaning)
            for each in group.get_measurements()
        }
        assert [coded[name] for name in ("PRIORVOLUME", "INTERVAL", "CHANGE", "RATE")] == [
            (prior_ml, "cm3", prior_bound),
            (4, "d", None),
            (change_ml, "cm3", bound),
            (change_ml / 4, "cm3/d", bound),
        ]
    assert text(tmp_path).count('"Date of the prior study")="20010203"') == 2
    assert "increased from 410 mL on 3 February 2001" in results.document["impression"]
    assert f'"Impression")="{results.document["impression"]}"' in text(tmp_path)
    assert not validator_errors(tmp_path / "sr.dcm")


def test_a_findings_tracking_uid_follows_its_patient_and_no_placeholder(tmp_path):
    def tracking_uids(**patient):
        volume = speckle()[0]
        written(tmp_path, DRY, WET, stack_of(volume, list(ct_images(volume, **patient))))
        return {each.tracking_uid for each in report(tmp_path).get_volumetric_roi_measurement_groups()}

    first = tracking_uids(PatientID="7", PatientName="Doe^Jane")
    assert len(first) == 3
    assert tracking_uids(PatientID="7", PatientName="DOE^JANE^^") == first
    assert not tracking_uids(PatientID="7", PatientName="Doe^Jane", IssuerOfPatientID="elsewhere") & first
    assert not tracking_uids(PatientID="ANON") & tracking_uids(PatientID="ANON")


def test_the_evidence_is_every_image_and_the_seg(tmp_path):
    stack = stack_of(speckle()[0])
    written(tmp_path, stack=stack)
    seg = pydicom.dcmread(tmp_path / "seg.dcm")
    images = [(stack.study_uid, stack.series_uid, each.sop_instance_uid, each.sop_class_uid) for each in stack.frames]
    own = stack.study_uid, seg.SeriesInstanceUID, seg.SOPInstanceUID, seg.SOPClassUID
    assert hd.sr.srread(tmp_path / "sr.dcm").get_evidence(current_procedure_only=True) == [*images, own]


def test_the_range_and_the_fluids_appearance_are_coded_and_said(tmp_path):
    unsure = replace(WET, effusion_range_ml=(340.2, 483.8), effusion_loculated=True, effusion_mass_like=False)
    results = written(tmp_path, unsure, replace(unsure, effusion_status=Status.AT_LEAST, effusion_mass_like=True))
    right = report(tmp_path).get_volumetric_roi_measurement_groups()[2]
    ends = [numbers(right)[f"{end} end of the 90% range of the volume"] for end in ("Lower", "Upper")]
    assert ends == [(340.2, "cm3"), (483.8, "cm3")]
    assert [each.name.meaning for each in right.get_qualitative_evaluations()][-2:] == ["Size", "Loculated"]
    assert "Right pleural effusion: 412 mL (90% range 340 to 484 mL), moderate, loculated." in text(tmp_path)
    assert "484 mL for the part seen), moderate or larger, loculated, hard to tell from a mass." in text(tmp_path)
    assert not validator_errors(*(each.path for each in results.objects))


def test_gas_is_reported_with_its_own_model_and_caveat_and_is_never_called_absent(tmp_path):
    written(tmp_path, DRY, GAS)
    gas = report(tmp_path).get_volumetric_roi_measurement_groups()[2]
    assert (gas.finding_type, numbers(gas)) == (codes.SCT.Pneumothorax, {"Volume": (600, "cm3")})
    assert evaluation(gas, "Pneumothorax") == "Present"
    segment = pydicom.dcmread(tmp_path / "seg.dcm").SegmentSequence[2]
    assert segment.SegmentationAlgorithmIdentificationSequence[0].AlgorithmVersion == "anatomy-3"
    assert "Left pneumothorax: 600 mL (pleura learnt to find pleural gas from simulation only" in text(tmp_path)
    assert "right pneumothorax" not in text(tmp_path).lower()
