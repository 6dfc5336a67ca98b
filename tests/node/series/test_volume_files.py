import gzip
import tracemalloc

import nibabel
import nrrd
import numpy as np
import pytest

from pleura.node.refusal import Refusal
from pleura.node.series import read_grid_file, read_volume
from tests.node.series.scans import assert_same, scan

SCAN = scan()
RAS = np.array([[-8.0, 0, 0, 150], [0, -7, 0, 100], [0, 0, 5, 0], [0, 0, 0, 1]])


def nifti(path, values=SCAN.hu.T, affine=RAS, edit=lambda image: None):
    image = nibabel.Nifti1Image(values, affine)
    edit(image)
    nibabel.save(image, path)
    return path


def nrrd_file(path, space="RAS", signs=(1, 1, 1), fields=()):
    axes = RAS[:3].T * signs
    header = {"space": space, "space directions": axes[:3], "space origin": axes[3], **dict(fields)}
    nrrd.write(str(path), SCAN.hu.T, header)
    return path


@pytest.mark.parametrize("values", [SCAN.hu.T, SCAN.hu.T.astype("f8"), SCAN.hu.T.astype(">i4")[..., None]])
@pytest.mark.parametrize("name", ["ct.nii", "ct.nii.gz"])
def test_nifti_lands_in_patient_coordinates(name, values, tmp_path):
    assert_same(read_volume(nifti(tmp_path / name, values)), SCAN)


def test_nifti_scaling_and_units_are_applied(tmp_path):
    def edit(image):
        image.header.set_slope_inter(0.5, -1024)
        image.header.set_xyzt_units("meter")

    path = nifti(tmp_path / "ct.nii", (SCAN.hu.T + 1024) * 2, np.diag([1e-3] * 3 + [1]) @ RAS, edit)
    assert_same(read_volume(path), SCAN)
    np.testing.assert_array_equal(read_grid_file(path)[0], SCAN.hu)


def test_voxels_that_are_not_a_number_are_air(tmp_path):
    values = SCAN.hu.T.astype("f4")
    values[0, 0, 0] = np.nan
    assert read_volume(nifti(tmp_path / "ct.nii", values)).hu[0, 0, 0] == -1024


@pytest.mark.parametrize(
    ("space", "signs"), [("RAS", (1, 1, 1)), ("left-posterior-superior", (-1, -1, 1)), ("LAS", (-1, 1, 1))]
)
@pytest.mark.parametrize("name", ["ct.nrrd", "ct.nhdr"])
def test_nrrd_lands_in_patient_coordinates(name, space, signs, tmp_path):
    assert_same(read_volume(nrrd_file(tmp_path / name, space, signs)), SCAN)


def test_a_mask_keeps_its_values(tmp_path):
    mask = (SCAN.hu > 0).astype(np.uint8)
    values, grid = read_grid_file(nifti(tmp_path / "mask.nii.gz", mask.T))
    assert (values.dtype, grid.shape) == (np.uint8, mask.shape)
    np.testing.assert_array_equal(values, mask)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"affine": None}, "left can't be told from right"),
        ({"edit": lambda image: image.header.set_qform(abs(RAS) * [-1, 1, 1, 1], 1)}, "mirror images"),
        ({"values": np.stack([SCAN.hu.T] * 2, -1)}, "40 × 32 × 12 × 2"),
        ({"values": SCAN.hu.T[..., 0]}, "40 × 32, not that of one 3D volume"),
        ({"values": SCAN.hu.T[..., :4]}, "too few slices"),
        ({"values": (SCAN.hu.T + 1000) / 1200}, "not Hounsfield units"),
        ({"affine": RAS * [2, 1, 1, 1]}, "16 mm apart"),
        ({"affine": np.eye(4)}, "bare array"),
        ({"affine": np.diag([-1.0, -1, 1, 1])}, "bare array"),
    ],
)
def test_a_volume_that_cannot_be_used_is_refused_by_name(options, cause, tmp_path):
    with pytest.raises(Refusal, match=cause):
        read_volume(nifti(tmp_path / "ct.nii", **options))


def test_nrrd_without_an_anatomical_space_is_refused(tmp_path):
    with pytest.raises(Refusal, match="left can't be told from right"):
        read_volume(nrrd_file(tmp_path / "ct.nrrd", "scanner-xyz"))


@pytest.mark.parametrize("kept_bytes", [0, 30, 3000])
@pytest.mark.parametrize(("name", "write"), [("ct.nii", nifti), ("ct.nii.gz", nifti), ("ct.nrrd", nrrd_file)])
def test_a_file_cut_short_is_refused(name, write, kept_bytes, tmp_path):
    path = write(tmp_path / name)
    path.write_bytes(path.read_bytes()[:kept_bytes])
    with pytest.raises(Refusal, match="truncated or damaged"):
        read_volume(path)


@pytest.mark.parametrize(("unit", "per_mm"), [("mm", 1), ("", 1), ("cm", 0.1), ("m", 0.001), ("microns", 1000)])
def test_nrrd_units_are_applied(unit, per_mm, tmp_path):
    assert_same(read_volume(nrrd_file(tmp_path / "ct.nrrd", signs=per_mm, fields={"space units": [unit] * 3})), SCAN)


def test_nrrd_in_an_unknown_unit_is_refused(tmp_path):
    with pytest.raises(Refusal, match="space units"):
        read_volume(nrrd_file(tmp_path / "ct.nrrd", fields={"space units": ["px"] * 3}))


@pytest.mark.parametrize("encoding", ["raw", "gzip", "bzip2", "ascii"])
def test_nrrd_is_read_in_every_encoding_and_with_a_last_newline(encoding, tmp_path):
    path = nrrd_file(tmp_path / "ct.nrrd", fields={"encoding": encoding})
    path.write_bytes(path.read_bytes() + b"\n")
    assert_same(read_volume(path), SCAN)


@pytest.mark.parametrize("name", ["ct.nrrd", "ct.nhdr"])
@pytest.mark.parametrize(("encoding", "encode"), [("raw", bytes), ("gzip", gzip.compress)])
def test_nrrd_with_far_more_data_than_it_declares_is_refused_without_loading_it(name, encoding, encode, tmp_path):
    path, data = nrrd_file(tmp_path / name, fields={"encoding": encoding}), encode(bytes(2**23))
    if name == "ct.nhdr":
        next(tmp_path.glob("ct.raw*")).write_bytes(data)
    else:
        path.write_bytes(path.read_bytes().partition(b"\n\n")[0] + b"\n\n" + data)
    tracemalloc.start()
    try:
        with pytest.raises(Refusal):
            read_volume(path)
        assert tracemalloc.get_traced_memory()[1] < 2**22
    finally:
        tracemalloc.stop()


def test_a_compressed_nifti_that_fails_its_checksum_is_refused(tmp_path):
    plain = nifti(tmp_path / "ct.nii").read_bytes()
    packed = bytearray(gzip.compress(plain, compresslevel=0))
    packed[len(packed) // 2] ^= 1
    (tmp_path / "ct.nii.gz").write_bytes(packed)
    with pytest.raises(Refusal, match="truncated or damaged"):
        read_volume(tmp_path / "ct.nii.gz")
