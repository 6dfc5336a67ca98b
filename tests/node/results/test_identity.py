"""Headers as archives hold them, through a real file, into all three objects."""

import pydicom
import pytest
from pydicom import Dataset
from pydicom.config import disable_value_validation
from pydicom.dataelem import RawDataElement
from pydicom.tag import Tag

from pleura.node.series import read_stack
from pleura.node.synthetic import ct_images, save_images
from tests.node.results.sources import speckle, validator_errors, written

TYPE_2 = "PatientName PatientID PatientBirthDate PatientSex AccessionNumber StudyID StudyDate StudyTime"


def through_results(folder, missing="", **attributes):
    """The source's first file and the three results, as paths."""
    with disable_value_validation():
        images = list(ct_images(speckle()[0], **attributes))
        for image in images:
            for keyword in missing.split():
                image.pop(keyword)
        paths = save_images(images, folder / "source")
    return paths[0], [each.path for each in written(folder, stack=read_stack(paths)).objects]


@pytest.mark.parametrize(
    ("character_set", "name"),
    [
        ("", "ANONYMOUS"),
        ("", "Prüfung^Zoë"),
        ("ISO_IR 6", "Plain^Name"),
        ("ISO_IR 100", "Prüfung^Zoë"),
        ("ISO_IR 144", "Проба^Иван"),
        ("ISO_IR 192", "Thử^Nghiệm"),
        ("GB18030", "Ce^Shi=测^试"),
        (["", "ISO 2022 IR 87"], "Shiken^Kanja=試験^患者"),
        (["ISO 2022 IR 13", "ISO 2022 IR 87"], "ｼｹﾝ^ｶﾝｼﾞｬ=試験^患者"),
        (["", "ISO 2022 IR 149"], "Si^Heom=시^험"),
    ],
)
def test_names_keep_their_bytes_in_every_character_set(character_set, name, tmp_path):
    source, results = through_results(tmp_path, SpecificCharacterSet=character_set, PatientName=name)
    for path in results:
        result = pydicom.dcmread(path)
        assert result.get_item("PatientName").value == pydicom.dcmread(source).get_item("PatientName").value
        assert result.PatientName == name
    assert validator_errors(*results) <= validator_errors(source)


@pytest.mark.filterwarnings("ignore:Incorrect value for Specific Character Set")
def test_a_misspelt_character_set_is_replaced_by_one_that_holds_the_name(tmp_path):
    _, results = through_results(tmp_path, SpecificCharacterSet="ISO IR 144", PatientName="Проба^Иван")
    assert {str(pydicom.dcmread(path).PatientName) for path in results} == {"Проба^Иван"}
    assert not validator_errors(*results)


def test_missing_attributes_come_out_empty(tmp_path):
    _, results = through_results(tmp_path, f"{TYPE_2} ReferringPhysicianName SeriesNumber SliceThickness Manufacturer")
    for result in map(pydicom.dcmread, results):
        assert all(result[keyword].is_empty for keyword in TYPE_2.split())
    assert not validator_errors(*results)


@pytest.mark.parametrize(
    "changes",
    [
        {"PatientSex": ("U", ""), "PatientBirthDate": ("00000000", ""), "PatientAge": ("63", None)},
        {"StudyDate": ("1999.12.31", "19991231"), "StudyTime": ("13:10:49", "131049"), "PatientSex": ("f", "F")},
        {"StudyDate": ("20230231", ""), "StudyTime": ("noon", ""), "PatientAge": ("063Y", "063Y")},
        {
            "PatientIdentityRemoved": ("YES", None),
            "StudyDescription": ("CT\\chest " + "x" * 70, "CT chest " + "x" * 55),
        },
    ],
)
def test_the_sources_faults_are_mended_or_left_behind(changes, tmp_path):
    source, results = through_results(tmp_path, **{keyword: given for keyword, (given, _) in changes.items()})
    for result in map(pydicom.dcmread, results):
        assert {keyword: result.get(keyword) for keyword in changes} == {
            k: wanted for k, (_, wanted) in changes.items()
        }
    assert validator_errors(source)
    assert not validator_errors(*results)


def test_a_lossy_source_makes_a_seg_that_says_so(tmp_path):
    _, results = through_results(tmp_path, LossyImageCompression="01")
    assert pydicom.dcmread(tmp_path / "seg.dcm").LossyImageCompression == "01"
    assert not validator_errors(*results)


@pytest.mark.filterwarnings("ignore::UserWarning:pydicom")
def test_what_a_pacs_matches_on_is_kept_even_if_it_breaks_the_standard(tmp_path):
    issuer = Dataset()
    issuer.LocalNamespaceEntityID = "RIS"
    identity = {
        "PatientID": "A" * 70,
        "IssuerOfPatientID": "HOSPITAL",
        "AccessionNumber": "12345678901234567890",
        "IssuerOfAccessionNumberSequence": [issuer],
        "StudyInstanceUID": "1.2.03." + "4" * 70,
    }
    _, results = through_results(tmp_path, SeriesInstanceUID="1.2.007", FrameOfReferenceUID="1.02", **identity)
    for result in map(pydicom.dcmread, results):
        assert {keyword: result.get(keyword) for keyword in identity} == identity


def test_an_issuer_sequence_that_was_overwritten_with_text_is_left_out(tmp_path):
    stack, tag = read_stack(save_images(ct_images(speckle()[0]), tmp_path / "source")), Tag(0x00080051)
    stack.header[tag] = RawDataElement(tag, None, 4, b"ANON", 0, True, True)
    assert all(tag not in pydicom.dcmread(each.path) for each in written(tmp_path, stack=stack).objects)


def test_a_series_number_that_is_no_number_is_left_unsaid(tmp_path):
    paths = save_images(ct_images(speckle()[0]), tmp_path / "source")
    stack = read_stack(paths)
    stack.header["SeriesNumber"] = RawDataElement(Tag("SeriesNumber"), "IS", 2, b"1a", 0, False, True)
    written(tmp_path, stack=stack)
    assert pydicom.dcmread(tmp_path / "seg.dcm").SeriesDescription == "pleura SEG, research"


@pytest.mark.filterwarnings("ignore::UserWarning:pydicom")
@pytest.mark.parametrize(
    "character_set", ["ISO_IR 192", "ISO_IR 13", "ISO_IR 127", "ISO_IR 203", ["", "ISO 2022 IR 87"]]
)
def test_bytes_that_the_declared_character_set_lacks_are_kept(character_set, tmp_path):
    keywords = ("PatientName", "PatientID", "IssuerOfPatientID", "AccessionNumber", "StudyID")
    odd = b"M\xfc\x8e\x8e-1"
    _, results = through_results(tmp_path, SpecificCharacterSet=character_set, **dict.fromkeys(keywords, odd))
    for result in map(pydicom.dcmread, results):
        assert {result.get_item(keyword).value for keyword in keywords} == {odd}
        assert result.SpecificCharacterSet == character_set
