import numpy as np
import pytest
from pydicom import uid
from pydicom.config import disable_value_validation

from pleura.nets.volume import Volume
from tests.node.series.scans import assert_refused, images, read, scan


@pytest.mark.parametrize(
    ("attributes", "cause"),
    [
        ({"Modality": "MR", "SOPClassUID": uid.MRImageStorage}, "not a CT: its modality is MR"),
        ({"SOPClassUID": uid.SecondaryCaptureImageStorage}, "not a CT image but Secondary Capture"),
        ({"ImageType": ["DERIVED", "SECONDARY", "AXIAL", "CSA MIP THIN"]}, "projection"),
        ({"ImageType": ["DERIVED", "SECONDARY", "MIN IP"]}, "projection"),
        ({"ImageType": ["DERIVED", "SECONDARY"], "SeriesDescription": "Lung_MIP 10/5"}, "projection"),
        ({"VolumeBasedCalculationTechnique": "MAX_IP"}, "projection"),
        ({"ImageType": ["DERIVED", "SECONDARY", "AXIAL", "EFF_ATOMIC_NUM"]}, "not Hounsfield units"),
        ({"RescaleType": "MGML"}, "MGML, not Hounsfield units"),
    ],
)
def test_what_is_no_ct_slice_is_refused_by_name(attributes, cause, tmp_path):
    assert_refused(images(**attributes), tmp_path, cause)


@pytest.mark.parametrize(
    "attributes",
    [
        {"ImageType": None, "Modality": None, "RescaleSlope": None, "RescaleIntercept": None},
        {"ImageType": ["DERIVED", "SECONDARY", "MPR"], "SeriesDescription": "Semiprone"},
        {"SeriesDescription": "Thin, for MIP"},
        {"RescaleType": "US"},
    ],
)
def test_plain_slices_are_read_however_they_are_labelled(attributes, tmp_path):
    np.testing.assert_array_equal(read(images(**attributes), tmp_path).volume.hu, scan().hu)


def lost_intercept_with_padding(hu):
    stored = hu + 1024
    stored[:, :2] = -2000
    return stored


@pytest.mark.parametrize(
    "export",
    [
        lambda hu: hu + 1024,
        lambda hu: hu - 1024,
        lambda hu: (hu + 1000) // 5,
        lambda hu: hu.clip(-160, 240),
        lambda hu: hu * 0,
        lost_intercept_with_padding,
    ],
)
def test_values_that_are_not_hounsfield_units_are_refused(export, tmp_path):
    assert_refused(images(Volume(export(scan().hu), scan().grid)), tmp_path, "not Hounsfield units")


@pytest.mark.parametrize(
    ("age", "born", "child"),
    [
        ("017Y", "", True),
        ("006M", "", True),
        ("000D", "", True),
        ("9", "", True),
        ("", "20020616", True),
        ("000Y", "2010.01.01", True),
        ("018Y", "", False),
        ("", "20020615", False),
        ("000Y", "20200615", False),
        ("n/a", "00000000", False),
    ],
)
def test_a_childs_scan_is_refused_unless_allowed_and_then_noted(age, born, child, tmp_path):
    with disable_value_validation():
        series = images(PatientAge=age, PatientBirthDate=born, StudyDate="20200615")
    if child:
        assert_refused(series, tmp_path, "child.*--allow-children")
    assert ["child" in note for note in read(series, tmp_path, allow_children=child).notes] == [True] * child
