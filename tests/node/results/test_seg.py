import subprocess
import sys
from pathlib import Path

import highdicom as hd
import numpy as np
import pydicom
import pytest
from scipy.spatial.transform import Rotation

from pleura.nets.volume import Grid
from pleura.node.findings.descriptions import SEGMENTS
from pleura.node.results.identity import identity_of
from pleura.node.results.provenance import Provenance
from pleura.node.results.seg import build_seg, describe
from pleura.node.results.write import save
from pleura.node.series import read_grid_file, read_stack
from pleura.node.synthetic import ct_images, save_images
from tests.node.results.sources import DRY, GAS, MODELS, UNSEEN, WET, speckle, stack_of, validator_errors, written

PROVENANCE = Provenance("key", MODELS, 1, partial=False, replaces=None)


def random_grid(seed, *, regular):
    random = np.random.default_rng(seed)
    normal, down, across = Rotation.random(rng=random).as_matrix() * random.choice([-1, 1], (3, 1))
    count = random.integers(8, 14)
    steps_mm = np.full(count, random.uniform(0.5, 6)) if regular else random.uniform(1, 6, count)
    lean = 0 if regular else random.uniform(-0.4, 0.4) * down
    origins_mm = random.uniform(-1500, 1500, 3) + np.cumsum(steps_mm)[:, None] * (normal + lean)
    row_mm, column_mm = random.uniform(0.4, 3, 2)
    return Grid(origins_mm, down * row_mm, across * column_mm, *random.integers(9, 30, 2).tolist())


def seg_file(stack, labels, folder):
    return save(
        "seg", build_seg(stack, labels, list(SEGMENTS), PROVENANCE), identity_of(stack.header), folder / "seg.dcm"
    ).path


def assert_same_points(found_mm, grid, mask):
    wanted_mm = grid.positions_mm(*np.nonzero(mask))
    assert len(found_mm) == len(wanted_mm)
    assert np.linalg.norm(found_mm[:, None] - wanted_mm, axis=-1).min(axis=0).max() < 0.01


@pytest.mark.parametrize("seed", range(12))
def test_highdicom_finds_each_voxel_at_its_patient_position_and_in_its_source_image(seed, tmp_path):
    volume, labels = speckle(random_grid(seed, regular=seed % 2), seed)
    stack = stack_of(volume)
    seg = hd.seg.segread(seg_file(stack, labels, tmp_path))

    uids = [frame.sop_instance_uid for frame in stack.frames]
    assert np.array_equal(seg.get_pixels_by_source_instance(uids, combine_segments=True), labels)
    found = {label: [] for label in list(SEGMENTS)}
    for number, (pixels, frame) in enumerate(
        zip(seg.pixel_array, seg.PerFrameFunctionalGroupsSequence, strict=True), 1
    ):
        to_patient = hd.spatial.PixelToReferenceTransformer.for_image(seg, frame_number=number)
        found[frame.SegmentIdentificationSequence[0].ReferencedSegmentNumber].append(to_patient(np.argwhere(pixels.T)))
    for label, positions in found.items():
        assert_same_points(np.concatenate(positions), volume.grid, labels == label)


@pytest.mark.parametrize("seed", range(100, 106))
def test_dcmqi_finds_each_voxel_at_its_patient_position(seed, tmp_path):
    volume, labels = speckle(random_grid(seed, regular=True), seed)
    path = seg_file(stack_of(volume), labels, tmp_path)

    reader = Path(sys.executable).with_name("segimage2itkimage")
    command = [reader, "--inputDICOM", path, "--outputDirectory", tmp_path, "--outputType", "nrrd", "--mergeSegments"]
    subprocess.run(command, check=True, capture_output=True)
    (output,) = tmp_path.glob("*.nrrd")
    found, grid = read_grid_file(output)
    for label in list(SEGMENTS):
        assert_same_points(grid.positions_mm(*np.nonzero(found == label)), volume.grid, labels == label)


@pytest.mark.parametrize("multi_frame", [False, True])
def test_the_directly_encoded_parts_equal_highdicoms(multi_frame, tmp_path):
    volume, labels = speckle()
    sources = list(ct_images(volume))
    if multi_frame:
        sources = [hd.legacy.LegacyConvertedEnhancedCTImage(sources, hd.UID(), 9, hd.UID(), 1)]
    stack = read_stack(save_images(sources, tmp_path / "source"))
    assert np.array_equal(stack.volume.hu, volume.hu)
    source_labels = labels[np.argsort([frame.number for frame in stack.frames])] if multi_frame else labels

    ours = pydicom.dcmread(path := seg_file(stack, labels, tmp_path))
    descriptions = [describe(label, label.value, PROVENANCE) for label in list(SEGMENTS)]
    hd.seg.Segmentation(
        sources, source_labels, "BINARY", descriptions, omit_empty_frames=False, **PROVENANCE.attributes("seg")
    ).save_as(tmp_path / "theirs.dcm")
    theirs = pydicom.dcmread(tmp_path / "theirs.dcm")

    for keyword in (
        "PerFrameFunctionalGroupsSequence",
        "SharedFunctionalGroupsSequence",
        "ReferencedSeriesSequence",
        "SourceImageSequence",
        "SegmentSequence",
        "NumberOfFrames",
    ):
        assert ours[keyword].to_json_dict(None, 0) == theirs[keyword].to_json_dict(None, 0), keyword
    assert np.array_equal(ours.pixel_array, theirs.pixel_array)
    assert len(ours.PixelData) == len(theirs.PixelData)
    assert not validator_errors(path)


@pytest.mark.parametrize(
    ("right", "left", "segments"),
    [
        (DRY, WET, {"Right lung": 1, "Left lung": 2, "Left pleural effusion": 4}),
        (GAS, UNSEEN, {"Right lung": 1, "Right pneumothorax": 5}),
        (UNSEEN, DRY, {"Left lung": 2}),
    ],
)
def test_what_is_not_reported_has_no_segment(right, left, segments, tmp_path):
    results = written(tmp_path, right, left)
    seg = hd.seg.segread(tmp_path / "seg.dcm")
    assert [segment.SegmentLabel for segment in seg.SegmentSequence] == list(segments)
    uids = [source.ReferencedSOPInstanceUID for source in seg.SourceImageSequence]
    assert np.array_equal(seg.get_pixels_by_source_instance(uids), speckle()[1][..., None] == list(segments.values()))
    assert not validator_errors(*(each.path for each in results.objects))


def test_uneven_steps_state_no_spacing(tmp_path):
    volume, labels = speckle(random_grid(0, regular=False))
    path = seg_file(stack_of(volume), labels, tmp_path)
    assert (
        "SpacingBetweenSlices" not in pydicom.dcmread(path).SharedFunctionalGroupsSequence[0].PixelMeasuresSequence[0]
    )
    assert not validator_errors(path)
