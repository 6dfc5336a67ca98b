import json
from itertools import permutations

import nibabel
import nrrd
import numpy as np
import pytest
from PIL import Image

from pleura.nets.patient_keys import patient_key
from pleura.train.dataset import Dataset
from tests.cli.versions import pleura
from tests.train.importing.sources import (
    GRID,
    HU_WITH_GAS,
    LABELS,
    LUNGS,
    MASKS,
    VOLUME,
    WITH_GAS,
    imported,
    nifti,
    save,
)

BY_EXPERT = {"lung": "expert", "effusion": "expert"}


@pytest.fixture
def source(tmp_path):
    return tmp_path / "source"


@pytest.fixture
def run(source, tmp_path):
    return lambda *options: imported(source, tmp_path / "set", *options)


def pair(source, name, mask=LABELS, image=VOLUME.hu):
    save(source / "images" / f"{name}.nii", image)
    save(source / "labels" / f"{name}.nii.gz", mask)


def test_masks_are_placed_by_position_whatever_their_axes_extent_and_spacing(source, run):
    random = np.random.default_rng(0)
    for number, order in enumerate(permutations(range(3))):
        turned = nifti(LABELS).as_reoriented(np.column_stack([order, random.choice([-1, 1], 3)]))
        pair(source, f"turned{number}", turned)
    pair(source, "cropped", nifti(LABELS).slicer[5:-5, 4:-4])
    halved = nifti(LABELS).affine @ nibabel.affines.from_matvec(np.eye(3) / 2, [-0.25] * 3)
    pair(source, "finer", nibabel.Nifti1Image(np.kron(LABELS.T, np.ones((2, 2, 2), np.uint8)), halved))
    _, cases = run("--label", "pleura")
    assert len(cases) == 8
    assert [name for name, (_, labels) in cases.items() if not np.array_equal(labels, LABELS)] == []


@pytest.mark.parametrize(
    ("mask", "cause"),
    [
        (nifti(LABELS, (0, 0, 150)), "lies outside the scan"),
        (nibabel.Nifti1Image(LABELS.T, np.eye(4)), "lost its geometry"),
        (np.uint8([0, 3, 4, 1, 2])[LABELS], "which is no lung"),
        (np.uint8([0, 2, 1, 3, 4])[LABELS], "the patient's other side"),
        (LABELS * (np.arange(len(LABELS)) % 2)[:, None, None], "only some of the slices"),
        (LABELS + 5 * (LABELS == 4), "the value 9"),
        (LABELS + 2 * (LABELS == 4), "which is no pneumothorax"),
        (VOLUME.hu, "not labels"),
        (np.zeros_like(LABELS), "labels neither"),
    ],
)
def test_a_wrong_mask_is_refused_by_name_and_the_other_cases_go_on(source, run, mask, cause):
    pair(source, "bad", mask)
    pair(source, "good")
    result, cases = run("--label", "pleura")
    assert (result.exit_code, list(cases)) == (0, ["good"])
    assert "bad.nii" in result.stderr
    assert cause in result.stderr


def test_values_are_never_guessed(source, run):
    pair(source, "a", LABELS > 2)
    result, cases = run()
    assert (result.exit_code, cases, "--label 1=effusion" in result.stderr) == (3, {}, True)
    case, labels = run("--label", "1=effusion")[1]["a"]
    assert case.labelled == {"effusion": "expert"}
    assert np.array_equal(labels, LABELS - LUNGS)


def test_undrawn_fluid_is_unlabelled_until_the_user_says_that_there_is_none(source, run):
    pair(source, "a", LUNGS)
    assert run("--label", "pleura")[1]["a"][0].labelled == {"lung": "expert"}
    result, cases = run("--label", "pleura", "--effusion-labels", "model")
    assert cases["a"][0].labelled == {"lung": "expert", "effusion": "model"}
    assert "replaced" in result.stdout


@pytest.mark.parametrize("form", ["label map", "one mask for both sides"])
def test_pleural_gas_is_imported_and_wins_over_a_lung_that_includes_it(source, run, tmp_path, form):
    if form == "label map":
        pair(source, "a", WITH_GAS, HU_WITH_GAS)
    else:
        save(source / "a/ct.nii", HU_WITH_GAS)
        for name, mask in (MASKS | {"Pneumothorax": WITH_GAS > 4}).items():
            save(source / f"a/{name}.nii", mask)
    case, labels = run("--label", "pleura")[1]["a"]
    assert (case.labelled, np.array_equal(labels, WITH_GAS)) == (BY_EXPERT | {"pneumothorax": "expert"}, True)
    assert "Effusion,Pneumothorax," in pleura("data", "list", tmp_path / "set", "--csv").stdout


def test_a_case_is_free_of_gas_only_where_that_is_stated(source, run):
    pair(source, "a")
    (source / "cases.csv").write_text("id,lung_labels,effusion_labels\na,expert,expert")
    result, cases = run()
    unstated = cases["a"][0]
    assert (unstated.labelled, "pneumothorax" in result.stdout) == (BY_EXPERT, False)
    by_option = run("--pneumothorax-labels", "model")[1]["a"][0]
    assert (by_option.labelled, by_option.sha256) == (BY_EXPERT | {"pneumothorax": "model"}, unstated.sha256)
    (source / "cases.csv").write_text("id,lung_labels,effusion_labels,pneumothorax_labels\na,expert,expert,model")
    assert run()[1]["a"][0] == by_option


def test_one_lung_alone_does_not_label_the_lungs(source, run):
    pair(source, "a", LABELS * (LABELS != 2))
    case, labels = run("--label", "pleura")[1]["a"]
    assert (case.labelled, set(np.unique(labels))) == ({"effusion": "expert"}, {0, 3, 4})


def test_lungs_that_touch_are_split_and_a_slab_across_the_chest_is_refused(source, run):
    joined = LUNGS > 0
    joined[18, 12, 22:39] = True
    pair(source, "joined", joined)
    slab = LUNGS > 0
    slab[4:24, 10:32, 15:45] = True
    pair(source, "slab", slab)
    result, cases = run("--label", "1=lungs")
    assert np.array_equal(cases["joined"][1] * (LUNGS > 0), LUNGS)
    assert np.array_equal(cases["joined"][1] > 0, joined)
    assert "slab.nii: Its lung mask joins both sides" in result.stderr


@pytest.mark.parametrize("version", [1, 2])
def test_nnunet_names_its_values_and_labels_them_in_every_case(source, run, version):
    names = {"background": 0, "lung_left": 1, "lung_right": 2, "pleural effusion": 3, "heart": 4}
    for name, values in (("lung_001", [0, 2, 1, 3, 3]), ("lung_002", [0, 2, 1, 0, 4])):
        save(source / "imagesTr" / f"{name}_0000.nii.gz", VOLUME.hu)
        save(source / "labelsTr" / f"{name}.nii.gz", np.uint8(values)[LABELS])
    listed = names if version == 2 else {value: name for name, value in names.items()}
    (source / "dataset.json").write_text(json.dumps({"labels": listed}))
    result, cases = run()
    assert np.array_equal(cases["lung_001"][1], LABELS)
    assert np.array_equal(cases["lung_002"][1], LUNGS)
    assert cases["lung_002"][0].labelled == BY_EXPERT
    assert "left out: heart" in result.stdout


def test_masks_are_found_by_structure_in_folders_and_beside_their_images(source, run):
    for image, masks in (("images/a.nii", "labels/a"), ("b/ct.nii", "b/segmentations"), ("c/image.nii", "c")):
        save(source / image, VOLUME.hu)
        for name, mask in MASKS.items():
            save(source / masks / f"{name}.nii", mask)
    save(source / "d 1_ct.nii", VOLUME.hu)
    steps = np.array([GRID.column_step_mm, GRID.row_step_mm, GRID.origins_mm[1] - GRID.origins_mm[0]])
    header = {"space": "left-posterior-superior", "space directions": steps, "space origin": GRID.origins_mm[0]}
    for number, name in enumerate(MASKS):
        header |= {f"Segment{number}_Name": name, f"Segment{number}_LabelValue": str(10 * number + 10)}
    nrrd.write(str(source / "d 1.seg.nrrd"), 10 * LABELS.T, header)
    save(source / "labels/orphan.nii", LABELS)
    result, cases = run()
    assert {name: np.array_equal(labels, LABELS) for name, (_, labels) in cases.items()} == dict.fromkeys(
        ["a", "b", "c", "d_1"], True
    )
    assert "orphan.nii: No image" in result.stderr


def test_another_scan_never_takes_a_stored_case_s_place(source, run):
    pair(source, "a")
    run("--label", "pleura")
    pair(source, "a", LUNGS, VOLUME.hu + 1)
    result, cases = run("--label", "pleura")
    assert "has another scan as a" in result.stderr
    assert np.array_equal(cases["a"][1], LABELS)


def test_pictures_come_in_with_hard_or_soft_masks(source, run, tmp_path):
    mask, picture = np.zeros((32, 40), np.uint8), np.arange(32 * 40, dtype=np.uint16).reshape(32, 40)
    mask[8:24, 8:24] = 255
    (source / "images").mkdir(parents=True)
    (source / "masks").mkdir()
    for name, drawn in (("a.png", mask), ("b_mask.jpg", mask), ("c.png", mask[:30]), ("d.png", mask // 255)):
        Image.fromarray(picture).save(source / "images" / f"{name[0]}.png")
        Image.fromarray(drawn).save(source / "masks" / name)
    result, cases = run("--label", "mask=lung")
    assert {name: np.array_equal(labels[0], mask // 255) for name, (_, labels) in cases.items()} == dict.fromkeys(
        "abd", True
    )
    assert "40 × 30 pixels, and the image 40 × 32" in result.stderr
    assert Dataset(tmp_path / "set").load(cases["a"][0]).values.max() == 255


@pytest.mark.parametrize(
    "text",
    [
        "id,patient,collection,licence,lung_labels,effusion_labels,note\na,P7,Ours,CC0,model,missing,x\n",
        '\ufeffOur cases;;\r\n\r\nID;Patient ID; Collection;License;Lung labels;Effusion labels\r\nA ;p7;"Ours";CC0;Model;MISSING\r\n;;\r\n',  # noqa: E501
    ],
)
def test_a_manifest_says_who_labelled_what(source, run, tmp_path, text):
    pair(source, "a")
    pair(source, "unlisted")
    (source / "cases.csv").write_bytes(text.encode())
    result, cases = run()
    case, labels = cases.pop("a")
    assert (case.patient, case.collection, case.licence) == (patient_key("p7"), "Ours", "CC0")
    assert (case.labelled, np.array_equal(labels, LUNGS)) == ({"lung": "model"}, True)
    assert (cases, "has no row for it" in result.stderr) == ({}, True)
    assert pleura("data", "list", tmp_path / "set", "--csv").stdout.splitlines()[1].endswith("model,missing,,,Ours,CC0")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (b"id,lung_labels,efusion_labels\na,model,model", "name it effusion_labels"),
        (b"id,lung_labels,effusion_labels\na,model,", "Line 2 of cases.csv has '' as effusion_labels"),
        (b"id,lung_labels\na,model\na,expert", "Lines 2 and 3"),
        (b"name\na", "no column named id"),
        ("id\na".encode("utf-16"), "save it as CSV UTF-8"),
    ],
)
def test_an_unclear_manifest_is_refused_with_its_cause(source, run, text, cause):
    pair(source, "a")
    (source / "cases.csv").write_bytes(text)
    result, _ = run("--label", "pleura")
    assert (result.exit_code, cause in result.stderr) == (3, True)


def test_real_unsided_masks_are_split_as_their_makers_split_them(source, run, test_data):
    name = "lung1-024.nii.gz"
    mask = nibabel.load(test_data / "chest-ct/labels" / name)
    truth = np.asarray(mask.dataobj)
    save(source / "labels" / name, nibabel.Nifti1Image(np.uint8([0, 1, 1, 2, 2])[truth], mask.affine))
    (source / name).symlink_to(test_data / "chest-ct/images" / name)
    _, labels = run("--label", "1=lung", "--label", "2=effusion")[1]["lung1-024"]
    assert np.mean(labels.T[truth > 0] == truth[truth > 0]) > 0.995


def test_importing_again_keeps_the_patient_and_terms_that_it_does_not_state(source, run):
    pair(source, "a", LUNGS)
    (source / "cases.csv").write_text("id,patient,collection,licence\na,p7,Ours,CC BY-NC")
    run("--label", "pleura")
    (source / "cases.csv").unlink()
    pair(source, "a")
    case, labels = run("--label", "pleura")[1]["a"]
    assert np.array_equal(labels, LABELS)
    assert (case.patient, case.collection, case.licence) == (patient_key("p7"), "Ours", "CC BY-NC")
    (source / "cases.csv").write_text("id,patient\na,p8")
    result, cases = run("--label", "pleura")
    assert (cases["a"][0].patient, "count it as unseen" in result.stdout) == (patient_key("p8"), True)


def test_two_label_maps_of_one_image_are_not_joined(source, run):
    for name, values in (("a", VOLUME.hu), ("a_gt", LABELS), ("a_seg", np.roll(LABELS, 1, 0))):
        save(source / f"{name}.nii", values)
    result, cases = run("--label", "pleura")
    assert (cases, "a_gt.nii and a_seg.nii" in result.stderr) == ({}, True)


def test_a_mask_beside_its_image_counts_whatever_its_name(source, run):
    for name, values in (("ct", VOLUME.hu), ("effusion", LABELS == 4), ("loculated effusion", LABELS == 3)):
        save(source / "a" / f"{name}.nii", values)
    result, cases = run()
    assert (cases, "may be pleural fluid" in result.stderr) == ({}, True)
    assert np.array_equal(run("--label", "loculated*=effusion")[1]["a"][1], LABELS - LUNGS)
