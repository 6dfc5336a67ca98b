import os
import random
import shutil
import zipfile

import pytest
from pydicom.fileset import FileSet
from pydicom.uid import DeflatedExplicitVRLittleEndian

from pleura.node.refusal import Refusal
from pleura.node.series import discover, find_files, limits
from pleura.node.synthetic import save_images
from tests.node.series.scans import assert_holds, assert_refused, discovered, images, scan


def zipped(folder):
    return folder.parent / shutil.make_archive(str(folder), "zip", folder)


def test_series_are_found_at_any_depth_among_other_files_and_links(tmp_path):
    for path in save_images(images(), tmp_path / "in/a/b"):
        path.rename(path.with_suffix(""))
    save_images(images(scan(1)), tmp_path / "elsewhere")
    (tmp_path / "in/link").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "in/a/loop").symlink_to(tmp_path / "in")
    (tmp_path / "in/dangling").symlink_to(tmp_path / "nothing")
    (tmp_path / "in/README.TXT").write_text("Open viewer.exe")
    (tmp_path / "in/._0001.dcm").write_bytes(b"\0\5\26\7")
    os.mkfifo(tmp_path / "in/pipe")
    found = discovered(tmp_path / "in")
    assert_holds(found, scan(), scan(1))
    assert [each.paths for each in found.passed_over] == [(tmp_path / "in/dangling",)]


@pytest.mark.parametrize("name", ["", "DICOMDIR"])
def test_a_cd_is_read_from_its_folder_or_its_index(name, tmp_path):
    cd = FileSet()
    for image in images():
        cd.add(image)
    cd.write(tmp_path)
    found = discovered(tmp_path / name)
    assert_holds(found, scan())
    assert found.passed_over == ()


@pytest.mark.filterwarnings("ignore:Duplicate name")
def test_a_zip_is_read_whatever_its_members_are_called_and_leaves_nothing_behind(tmp_path):
    with zipfile.ZipFile(tmp_path / "export", "w") as archive:
        for path in save_images(images(), tmp_path / "in"):
            archive.writestr("../../image.dcm", path.read_bytes())
    with find_files(tmp_path / "export") as paths:
        assert_holds(discover(paths), scan())
        assert not any(".." in path.parts for path in paths)
    assert not any(path.exists() for path in paths)


def test_one_damaged_member_of_a_zip_spoils_only_its_own_series(tmp_path):
    with zipfile.ZipFile(tmp_path / "in.zip", "w") as archive:
        for path in save_images(images() + images(scan(1)), tmp_path / "in"):
            archive.write(path, path.name)
    content = (tmp_path / "in.zip").read_bytes()
    (tmp_path / "in.zip").write_bytes(content.replace(scan(1).hu[-1].tobytes(), scan(2).hu[-1].tobytes()))
    with find_files(tmp_path / "in.zip") as paths:
        found = discover(paths)
        assert scan().hu.tobytes() in [candidate.load().volume.hu.tobytes() for candidate in found.candidates]
    assert "damaged" in found.passed_over[0].reason


METHODS = [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA]


def zip_of(paths, archive_path, method):
    """The members have no extension, as on a CD. Returns the zip's bytes, and where each member starts."""
    with zipfile.ZipFile(archive_path, "w", method) as archive:
        for path in paths:
            archive.write(path, path.stem)
        starts = [member.header_offset for member in archive.infolist()]
    return bytearray(archive_path.read_bytes()), starts


@pytest.mark.parametrize("method", METHODS)
def test_a_damaged_member_is_reported_whatever_its_compression(method, tmp_path):
    content, starts = zip_of(save_images(images() + images(scan(1)), tmp_path / "in"), tmp_path / "in.zip", method)
    content[starts[-1] + 60 : starts[-1] + 90] = bytes(range(30))
    (tmp_path / "in.zip").write_bytes(content)
    with find_files(tmp_path / "in.zip") as paths:
        found = discover(paths)
        assert scan().hu.tobytes() in [candidate.load().volume.hu.tobytes() for candidate in found.candidates]
    assert "damaged" in found.passed_over[0].reason


@pytest.mark.parametrize("method", METHODS)
def test_no_damage_to_a_zip_raises_anything_but_a_refusal_or_changes_a_file_unnoticed(method, tmp_path):
    (tmp_path / "file").write_bytes(original := bytes(range(64)) * 3)
    content, _ = zip_of([tmp_path / "file"], tmp_path / "in.zip", method)
    choose, outcomes = random.Random(method), set()
    for position in range(len(content)):
        damaged = content.copy()
        damaged[position] ^= choose.randrange(1, 256)
        (tmp_path / "in.zip").write_bytes(damaged)
        try:
            with find_files(tmp_path / "in.zip") as paths:
                outcomes.update("reported" if path.suffix == ".dcm" else path.read_bytes() for path in paths)
        except Refusal:
            outcomes.add("refused")
    assert outcomes == {original, "reported", "refused"}


def test_a_zip_that_is_cut_short_is_refused(tmp_path):
    save_images(images(), tmp_path / "in")
    archive = zipped(tmp_path / "in")
    archive.write_bytes(archive.read_bytes()[:5000])
    with pytest.raises(Refusal, match="zip is damaged"):
        discovered(archive)


@pytest.mark.parametrize("limit", ["MAX_ZIP_BYTES", "MAX_ZIP_FILES"])
def test_a_zip_that_expands_past_the_limit_is_refused(limit, tmp_path, monkeypatch):
    save_images(images(), tmp_path / "in")
    monkeypatch.setattr(limits, limit, 11)
    with pytest.raises(Refusal, match="over the limit"):
        discovered(zipped(tmp_path / "in"))


@pytest.mark.parametrize("limit", ["MAX_DEFLATED_BYTES", "MAX_DECODED_BYTES", "MAX_SLICES"])
def test_a_series_past_a_limit_is_refused(limit, tmp_path, monkeypatch):
    series = images()
    for image in series:
        image.file_meta.TransferSyntaxUID = DeflatedExplicitVRLittleEndian
    monkeypatch.setattr(limits, limit, 11)
    assert_refused(series, tmp_path, "the limit")


def test_files_that_cannot_be_read_are_reported_beside_the_good_series(tmp_path):
    save_images(images(), tmp_path)
    (tmp_path / "empty.dcm").touch()
    (tmp_path / "junk").write_bytes(bytes(128) + b"DICM" + bytes(range(256)))
    found = discover([*tmp_path.iterdir(), tmp_path / "gone"])
    assert_holds(found, scan())
    assert [(each.reason[:17], len(each.paths)) for each in found.passed_over] == [
        ("A file is damaged", 2),
        ("A file can't be r", 1),
    ]


def test_a_zip_whose_names_are_not_in_the_encoding_that_it_states_is_refused(tmp_path):
    with zipfile.ZipFile(tmp_path / "in.zip", "w") as archive:
        archive.writestr("\xfc.dcm", b"")
    (tmp_path / "in.zip").write_bytes((tmp_path / "in.zip").read_bytes().replace(b"\xc3\xbc.dcm", b"\xfc\xfc.dcm"))
    with pytest.raises(Refusal, match="zip is damaged"):
        discovered(tmp_path / "in.zip")
