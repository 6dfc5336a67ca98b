"""`pleura segment` on pictures and X-rays, with a version that is trained here on drawings of a chest."""

import json

import highdicom as hd
import numpy as np
import pytest
from PIL import Image
from pydicom import Dataset, FileMetaDataset, dcmread, uid

from pleura.nets.pictures import PictureSegmenter
from pleura.nets.registry import ModelError, Registry
from pleura.node import Refusal, segment, segment_cohort, segment_picture
from pleura.node.findings.pictures import measure_picture
from pleura.node.series.pictures import read_picture
from tests.cli.versions import pleura, rows
from tests.node.cohort.studies import add_study, add_volume
from tests.node.results.sources import validator_errors


def drawing(seed, shape=(90, 70)):
    """Two dark ellipses in a bright body, with every grey level from 0 to 255 in its range."""
    random = np.random.default_rng(seed)
    y, x = np.indices(shape) / np.reshape(shape, (2, 1, 1))
    centres = np.array([[0.45, 0.28], [0.5, 0.72]]) + random.uniform(-0.04, 0.04, (2, 2))
    lungs = np.any([np.hypot((y - row) / 0.3, (x - column) / 0.14) < 1 for row, column in centres], axis=0)
    return (np.where(lungs, 30, 225) + random.integers(-30, 31, shape)).astype(np.uint8), lungs


PIXELS, LUNGS = drawing(99)


def radiograph(path, stored, photometric="MONOCHROME2", syntax=None, **attributes):
    image = Dataset()
    image.file_meta = FileMetaDataset()
    image.set_pixel_data(stored.astype(np.uint16), photometric, 12)
    image.SOPClassUID, image.Modality = uid.DigitalXRayImageStorageForPresentation, "DX"
    image.StudyInstanceUID, image.SeriesInstanceUID = uid.generate_uid(), uid.generate_uid()
    image.update({"PatientID": "X1", "PatientName": "Ray^X", "StudyDate": "20200102", "SeriesNumber": 4} | attributes)
    if syntax:
        image.compress(syntax)
    path.parent.mkdir(exist_ok=True)
    image.save_as(path, enforce_file_format=True)
    return path


def dice(first, second):
    return 2 * (first & second).sum() / (first.sum() + second.sum())


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """The folder of drawings that the version `xray` learnt from, by the manual's commands."""
    folder = tmp_path_factory.mktemp("drawings")
    for kind in ("images", "masks"):
        (folder / kind).mkdir()
    for seed in range(5):
        pixels, lungs = drawing(seed)
        Image.fromarray(pixels).save(folder / f"images/{seed}.png")
        Image.fromarray(lungs).save(folder / f"masks/{seed}.png")
    smaller = ["preprocessing.picture_size=64", "schedule={steps=40, batch=2, fields=[[64, 64]]}"]
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PLEURA_MODELS_DIR", str(folder / "models"))
        patch.chdir(folder)
        pleura("data", "import", ".", "--out", "set", "--label", "mask=lung")
        pleura("train", "lung-xray", "--data", "set", "--version", "xray", *(f"--set={each}" for each in smaller))
        yield folder


def test_a_folder_of_pictures_gets_the_masks_that_training_scored(trained, tmp_path):
    assert pleura("segment", "images", "--lung", "xray", "--out", tmp_path).exit_code == 0
    table = {row["source"]: row for row in rows(tmp_path / "results.csv")}
    assert (len(table), (tmp_path / "results.html").read_text().count("<article")) == (5, 5)
    ((case, score),) = Registry().card("xray").metrics["held_out_dice"].items()
    row = table[f"images/{case}.png"]
    labels = np.asarray(Image.open(tmp_path / row["folder"] / "labels.png"))
    assert dice(labels == 255, drawing(int(case))[1]) == pytest.approx(score, abs=1e-4)
    assert score > 0.85
    assert (int(row["lung_pixels"]), row["lung_model"]) == (np.count_nonzero(labels), "xray")


def test_one_picture_gets_its_result_in_the_folder_itself_and_the_same_from_python(trained, tmp_path):
    Image.fromarray(PIXELS.astype(np.uint16) * 16).save(tmp_path / "chest.png")
    assert "The lungs cover" in pleura("segment", tmp_path / "chest.png", "--lung", "xray", "--out", tmp_path).stdout
    result = segment_picture(tmp_path / "chest.png", lung="xray")
    assert np.array_equal(np.asarray(Image.open(tmp_path / "labels.png")), 255 * result.labels)
    assert np.array_equal(result.labels, PictureSegmenter.load("xray")(PIXELS))
    assert json.loads((tmp_path / "result.json").read_text())["lung_percent"] == result.findings.lung_percent
    assert Image.open(tmp_path / "summary.png").width > 1000


def test_an_x_ray_gets_a_valid_seg_of_its_own_pixels_in_its_own_study(trained, tmp_path):
    source = dcmread(radiograph(tmp_path / "chest", 4095 - 16 * PIXELS.astype(int), "MONOCHROME1"))
    assert pleura("segment", tmp_path / "chest", "--lung", "xray", "--out", tmp_path / "out").exit_code == 0
    seg = hd.seg.segread(tmp_path / "out/seg.dcm")
    mask = seg.get_pixels_by_source_instance([source.SOPInstanceUID])[0, ..., 0] > 0
    assert np.array_equal(mask, np.asarray(Image.open(tmp_path / "out/labels.png")) > 0)
    assert dice(mask, LUNGS) > 0.85
    assert (seg.PatientID, seg.StudyInstanceUID) == ("X1", source.StudyInstanceUID)
    assert validator_errors(tmp_path / "out/seg.dcm") == set()


def test_an_x_ray_with_broken_uids_gets_all_but_the_seg(trained, tmp_path):
    result = segment_picture(radiograph(tmp_path / "chest", PIXELS, StudyInstanceUID="0"), lung="xray")
    assert "No valid SEG" in result.save(tmp_path / "out").document["warnings"][-1]
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == ["labels.png", "result.json", "summary.png"]


def test_each_x_ray_of_a_study_gets_a_row(trained, tmp_path):
    study = uid.generate_uid()
    for view in ("LL", "PA", "RL"):
        radiograph(tmp_path / "in" / view, PIXELS, ViewPosition=view, StudyInstanceUID=study)
    listed = segment_cohort(tmp_path / "in", tmp_path / "out", lung="xray")
    assert {row["source"][-2:]: row["state"] for row in listed} == {"LL": "refused", "PA": "done", "RL": "refused"}


def test_a_result_leaves_no_file_of_the_one_that_it_replaces_and_takes_no_other(trained, tmp_path):
    (tmp_path / "labels.nii.gz").write_text("the user's own")
    segment_cohort(radiograph(tmp_path / "chest", PIXELS), tmp_path, lung="xray")
    assert (tmp_path / "seg.dcm").exists()
    segment_cohort("images/0.png", tmp_path, lung="xray")
    assert not (tmp_path / "seg.dcm").exists()
    with pytest.raises(FileExistsError, match=r"labels\.nii\.gz"):
        segment_cohort(add_volume(tmp_path / "ct.nii"), tmp_path)


def test_a_picture_that_is_missing_or_holds_nan_is_refused_with_the_cause(tmp_path):
    Image.fromarray(np.where(LUNGS, np.nan, PIXELS).astype(np.float32)).save(tmp_path / "nan.tif")
    for name, cause in (("nan.tif", "not numbers"), ("gone.png", "No such file")):
        with pytest.raises(Refusal, match=cause):
            read_picture(tmp_path / name)


def square_root_lut():
    item = Dataset()
    item.add_new("LUTDescriptor", "US", [4096, 0, 16])
    item.add_new("LUTData", "OW", np.rint(65535 * np.sqrt(np.arange(4096) / 4095)).astype("<u2").tobytes())
    return [item]


WIDE = PIXELS.astype(int)
WINDOW = {"WindowCenter": [1128, 2000], "WindowWidth": [256, 4000]}
CLIPPED = np.where(PIXELS == 255, 4000, np.where(PIXELS == 0, 0, WIDE + 1000))


@pytest.mark.parametrize(
    ("stored", "options"),
    [
        (16 * WIDE, {"Modality": "CR", "syntax": uid.RLELossless}),
        (CLIPPED, WINDOW),
        (CLIPPED, {"RescaleSlope": None, "RescaleIntercept": None, **WINDOW}),
        (2255 - CLIPPED.clip(0, 2255), {"photometric": "MONOCHROME1", "PresentationLUTShape": "INVERSE", **WINDOW}),
        (CLIPPED + 50, {"RescaleSlope": 1, "RescaleIntercept": -50, **WINDOW}),
        (
            np.rint(4095 * (WIDE / 255) ** 2),
            {"VOILUTSequence": square_root_lut(), "RescaleSlope": 1, "RescaleIntercept": 0, **WINDOW},
        ),
    ],
    ids=["no transform", "window", "blank rescaling", "inverted", "rescaled", "LUT"],
)
def test_an_x_ray_is_read_as_a_viewer_shows_it(stored, options, tmp_path):
    difference = read_picture(radiograph(tmp_path / "chest", stored, **options)).pixels - WIDE
    assert np.abs(difference).max() <= 2


@pytest.mark.parametrize(
    ("attributes", "cause"),
    [
        ({"ViewPosition": "LL"}, "lateral"),
        ({"PresentationIntentType": "FOR PROCESSING"}, "raw values"),
        ({"WindowCenter": 5, "WindowWidth": 0}, "malformed"),
        ({"Rows": 91}, "truncated or damaged"),
        ({"Rows": 60000}, "from 1 to 8192"),
    ],
)
def test_an_x_ray_that_cannot_be_used_is_refused_with_the_cause(attributes, cause, tmp_path):
    with pytest.raises(Refusal, match=cause):
        read_picture(radiograph(tmp_path / "chest", PIXELS, **attributes))


def test_the_wrong_kind_of_version_is_refused_with_the_cause(trained, tmp_path):
    pictures = ["images/0.png", "masks", radiograph(tmp_path / "dx/chest", PIXELS)]
    scans = [add_volume(tmp_path / "ct.nii"), add_study(tmp_path / "ct")[0].parent]
    for sources, options, cause in ((pictures, [], "weights are for CT"), (scans, ["--lung=xray"], "on 2D pictures")):
        done = pleura("segment", *sources, *options, "--out", tmp_path / "out")
        assert (done.exit_code, done.stderr.count(cause)) == (3, len(sources))
    assert pleura("segment", "images", "--lung=xray", "--effusion=effusion-1", "--out", tmp_path).exit_code == 2
    for call in (segment, lambda path: segment_picture(path, lung="lung-1")):
        with pytest.raises(Refusal, match="weights are for CT"):
            call("images/0.png")
    with pytest.raises(ModelError, match="2D pictures"):
        PictureSegmenter.load("lung-1")


def test_a_mask_that_is_not_two_like_parts_gets_a_warning_and_an_empty_one_a_refusal():
    columns = np.arange(LUNGS.shape[1])
    assert measure_picture(LUNGS).warnings == ()
    assert "1 main part and" in measure_picture(LUNGS & (columns < 35)).warnings[0]
    assert "less than half" in measure_picture(LUNGS & (columns < 47)).warnings[0]
    with pytest.raises(Refusal, match="No lung"):
        measure_picture(LUNGS & False)
