"""`pleura segment` and `segment_cohort` on many inputs."""

import gc
import json
import os
import weakref
from pathlib import Path
from threading import Barrier, Event

import nibabel
import nrrd
import numpy as np
import pytest
from pydicom.uid import generate_uid

from pleura.node import PassedOver, Segmentation, segment_all, segment_cohort
from pleura.node.cohort import ct, search
from pleura.node.cohort.journal import JOURNAL
from pleura.node.export.csv_rows import FROM_HEADERS
from pleura.node.findings.columns import RESULT_COLUMNS
from pleura.node.results.label_file import to_nifti
from tests.cli.versions import pleura, rows
from tests.node.cohort.studies import CHEST, LABELS, add_study, add_volume, zipped

IN, OUT, TABLE = Path("in"), Path("out"), Path("out/results.csv")
WAIT_S = 120


@pytest.fixture
def quick(networks, monkeypatch):
    """Leaves out the pictures, which take most of a tiny case's time."""
    from PIL import Image

    for drawing in ("write.draw_summary", "capture.draw_summary", "preview_row.draw_preview_row"):
        monkeypatch.setattr(f"pleura.node.results.{drawing}", lambda *_, **__: Image.new("RGB", (4, 2)))
    return networks


def states():
    return [(row["source"], row["state"]) for row in rows(TABLE)]


def test_every_kind_of_input_gets_a_row_and_each_result_a_folder(networks):
    add_study(IN / "p10", PatientID="007", AccessionNumber="=A1", PatientName="Müller^Jö")
    add_study(IN / "p2", Modality="MR", PatientID="B")
    add_study(IN / "p3")
    zipped(IN / "p3")
    for name in ("a", "b"):
        add_volume(IN / f"two/{name}/ct.nii")
    zipped(IN / "two")
    add_volume(IN / "p10/ct.nii.gz")
    (IN / "cut.zip").write_bytes((IN / "p3.zip").read_bytes()[:999])
    (IN / "cut.nii").write_text("no volume")
    for ignored in ("notes.txt", "logo.png", "._ct.nii"):
        (IN / ignored).write_text("text")
    Path("empty").mkdir()

    done = pleura("segment", IN, "empty", IN / "p10", "--out", OUT)

    assert done.exit_code == 0
    assert states() == [
        ("empty", "refused"),
        ("in/cut.nii", "refused"),
        ("in/cut.zip", "refused"),
        ("in/p2", "refused"),
        ("in/p3.zip", "done"),
        ("in/p10", "done"),
        ("in/p10/ct.nii.gz", "done"),
        ("in/two.zip/a/ct.nii", "done"),
        ("in/two.zip/b/ct.nii", "done"),
    ]
    assert "5 done, 4 refused" in done.stdout
    assert len(done.stderr.splitlines()) == 4
    table = {row["source"]: row for row in rows(TABLE)}
    assert (table["in/p2"]["patient_id"], table["in/p2"]["left_lung_ml"]) == ("B", "")
    assert "not a CT" in table["in/p2"]["reason"]
    assert {*FROM_HEADERS, *RESULT_COLUMNS} < set(row := table["in/p10"])
    assert (row["patient_id"], row["accession"], row["patient_name"]) == ("'007", "'=A1", "Müller^Jö")
    assert float(row["left_effusion_ml"]) == pytest.approx(CHEST.grid.volume_ml(LABELS == 4), abs=0.1)
    assert {path.parent.name for path in OUT.glob("*/summary.png")} == {row["folder"] for row in table.values()} - {""}
    assert len(list(OUT.glob("*/result.json"))) == networks.runs == 5

    from_python = segment_cohort([IN, "empty"], OUT)
    assert [list(row) for row in from_python] == [list(row) for row in table.values()]
    assert (from_python[5]["patient_id"], from_python[5]["left_lung_ml"]) == ("007", float(row["left_lung_ml"]))
    assert networks.runs == 5


def test_a_file_that_may_hold_a_scan_is_never_passed_over_in_silence(quick):
    add_volume(IN / "ct.nii")
    nibabel.save(to_nifti(LABELS, CHEST.grid), IN / "ct_seg.nii")
    for name in ("a.tar.gz", "b.MHA"):
        (IN / name).write_text("a scan")
    (IN / "study").mkdir()
    for name in ("c.nii.gz", "d.nrrd", "e.zip", "study/1", "study/2"):
        (IN / name).symlink_to("not-downloaded")
    os.mkfifo(IN / "pipe")
    reasons = {row["source"].removeprefix("in/"): row["reason"] for row in segment_cohort(IN, OUT)}
    expected = {"ct.nii": "", "ct_seg.nii": "a label map"} | dict.fromkeys(("a.tar.gz", "b.MHA"), "this format")
    expected |= dict.fromkeys(("c.nii.gz", "d.nrrd", "e.zip", "study"), "No such file")
    assert reasons.keys() == expected.keys()
    assert {name: reason for name, reason in reasons.items() if expected[name] not in reason} == {}


def test_a_skipped_case_is_named_as_the_latest_command_names_it(quick, monkeypatch):
    add_study(IN / "p")
    for name in ("two/a.nii", "two/b.nii", "ct.nii"):
        add_volume(IN / name)
    zipped(IN / "two")
    segment_cohort(IN, OUT)
    monkeypatch.chdir(IN)
    for source in (Path(), Path.cwd()):
        listed = [row["source"] for row in segment_cohort(source, ".." / OUT)]
        assert listed == [str(source / name) for name in ("ct.nii", "p", "two.zip/a.nii", "two.zip/b.nii")]
    assert quick.runs == 4


def test_a_journal_in_an_earlier_form_only_costs_another_analysis(quick):
    add_volume(IN / "ct.nii")
    listed = segment_cohort(IN, OUT)
    record = json.loads((OUT / JOURNAL).read_text())
    del record["entries"][0]["absolute_source"]
    (OUT / JOURNAL).write_text(json.dumps(record) + "\n")
    assert (segment_cohort(IN, OUT), quick.runs) == (listed, 2)


@pytest.mark.parametrize("content", ['{"accuracy": 0.9}', "[]", "no JSON"])
def test_another_programs_result_json_is_not_overwritten(quick, content):
    Path("result.json").write_text(content)
    assert pleura("segment", add_volume(IN / "ct.nii"), "--out", ".").exit_code == 2
    assert Path("result.json").read_text() == content


def test_segment_all_names_each_result_as_the_user_knows_it(networks):
    add_study(IN / "p/ct", PatientID="A", AccessionNumber="17")
    zipped(IN / "p")
    add_volume(IN / "ct.nii")
    found = {(str(each.paths[0].parent), each.patient_id, each.accession) for each in segment_all([IN])}
    assert found == {("in/p.zip/ct", "A", "17"), ("in", "", "")}


def test_a_second_run_skips_only_what_has_the_same_input_weights_and_files(quick):
    paths = [add_volume(IN / f"{name}.nii") for name in "ab"]
    header = {"space": "LPS", "space directions": np.diag([6, 6, 9.5]), "encoding": "raw"}
    nrrd.write("in/c.nhdr", CHEST.hu.T, header)

    def analysed(**options):
        before, listed = quick.runs, segment_cohort(IN, IN / "out", **options)
        assert [row["state"] for row in listed] == ["done"] * 3
        return quick.runs - before

    assert [analysed(), analysed()] == [3, 0]
    for changed in (paths[0], IN / "c.raw"):
        os.utime(changed, (1, 1))
        assert analysed() == 1
    next(IN.glob("out/b-*/labels.nii.gz")).unlink()
    assert analysed() == 1
    assert [analysed(lung="lung-1"), analysed(lung="lung-1")] == [3, 0]
    assert {row["lung_model"] for row in rows(IN / TABLE)} == {"lung-1"}
    assert len((IN / OUT / JOURNAL).read_bytes().splitlines()) == 3


def test_a_volume_is_not_skipped_when_another_has_taken_its_place_in_the_folder(quick):
    first, second = add_volume(IN / "a.nii"), add_volume(IN / "b.nii")
    for path, labels in ((first, LABELS), (second, np.where(LABELS == 4, 2, LABELS)), (first, LABELS)):
        quick.labels = labels
        segment_cohort(path, OUT)
    assert json.loads((OUT / "result.json").read_text())["left"]["effusion_ml"]
    assert "Pleural effusion" in pleura("segment", first, "--out", OUT).stdout
    assert quick.runs == 3


@pytest.mark.parametrize("is_zip", [False, True], ids=["folder", "zip"])
def test_an_interrupted_run_leaves_a_valid_table_and_goes_on_from_there(quick, is_zip):
    for name in "abcd":
        add_volume(IN / f"{name}.nii")
    source = zipped(IN) if is_zip else IN

    def interrupt(run):
        if run == 3:
            raise KeyboardInterrupt

    quick.before = interrupt
    stopped = pleura("segment", source, "--out", OUT)
    assert (stopped.exit_code, [state for _, state in states()]) == (130, ["done"] * 2)
    assert "The run was stopped" in (OUT / "results.html").read_text()
    with (OUT / JOURNAL).open("ab") as journal:
        journal.write(b'{"case_id": "cut off by a power failure')

    assert "4 done. Skipped 2" in pleura("segment", source, "--out", OUT).stdout
    assert "Skipped 4" in pleura("segment", source, "--out", OUT).stdout
    assert quick.runs == 5


def test_the_next_case_is_read_and_the_last_written_while_the_networks_run(quick, monkeypatch):
    for number in range(8):
        add_volume(IN / f"{number}.nii")
    volumes, third_is_read, second_has_begun, first_is_saved = [], Event(), Event(), Event()
    read_volume, save = ct.read_volume, Segmentation.save

    def reading(path):
        volumes.append(weakref.ref(volume := read_volume(path)))
        assert sum(each() is not None for each in volumes) <= 4
        if len(volumes) == 3:
            third_is_read.set()
        return volume

    def saving(result, folder, **options):
        assert second_has_begun.wait(WAIT_S)
        first_is_saved.set()
        return save(result, folder, **options)

    def segmenting(run):
        if run == 2:
            second_has_begun.set()
            assert third_is_read.wait(WAIT_S)
            assert first_is_saved.wait(WAIT_S)

    monkeypatch.setattr(ct, "read_volume", reading)
    monkeypatch.setattr(Segmentation, "save", saving)
    quick.before = segmenting
    gc.disable()  # The command collects rarely, so no volume may wait for that.
    try:
        assert [(row["state"], row["reason"]) for row in segment_cohort(IN, OUT)] == [("done", "")] * 8
    finally:
        gc.enable()


def test_a_series_is_decoded_while_torch_is_imported(quick, monkeypatch):
    add_study(IN)
    both_have_begun, decode = Barrier(2, timeout=WAIT_S), ct.decode
    places = []

    def decoding(*arguments, **options):
        places.append(both_have_begun.wait())
        return decode(*arguments, **options)

    monkeypatch.setattr(ct, "import_module", lambda _: places.append(both_have_begun.wait()))
    monkeypatch.setattr(ct, "decode", decoding)
    assert segment_cohort(IN, OUT)[0]["state"] == "done"
    assert sorted(places) == [0, 1]


def test_a_study_is_analysed_before_the_search_ends_and_again_if_a_better_series_turns_up(quick, monkeypatch):
    study = {"StudyInstanceUID": generate_uid(), "FrameOfReferenceUID": generate_uid()}
    series = [
        {"SeriesNumber": 1, "ConvolutionKernel": "LUNG", **study},
        {"SeriesNumber": 2},
        {"SeriesNumber": 3, **study},
    ]
    IN.mkdir()
    for number, path in enumerate(path for each in series for path in add_study(Path(generate_uid()), **each)):
        path.rename(IN / f"IM{number}")
    has_begun, identify = Event(), search.identify

    def identifying(path):
        assert path.name != "IM60" or has_begun.wait(WAIT_S)
        return identify(path)

    monkeypatch.setattr(search, "identify", identifying)
    monkeypatch.setattr(search, "LOOK_AHEAD", 10)
    quick.before = lambda _: has_begun.set()
    assert "analysed again" in pleura("segment", IN, "--out", OUT).stderr
    assert sorted(row["series_number"] for row in rows(TABLE)) == ["2", "3"]
    assert {path.name for path in OUT.glob("series-*")} == {row["folder"] for row in rows(TABLE)}

    runs = quick.runs
    segment_cohort(IN, OUT)
    assert quick.runs == runs
    final = [each.series.number for each in segment_all(IN) if not isinstance(each, PassedOver)]
    assert final == ["3", "2"]


def test_asking_for_outlines_analyses_again_and_they_are_no_input(quick):
    add_study(IN)
    for outlines in (False, True, True):
        assert len(segment_cohort(IN, IN, outlines=outlines)) == 1
    assert (quick.runs, any(IN.glob("series-*/outlines/*.dcm"))) == (2, True)
    assert pleura("segment", IN, "--out", OUT).stderr == ""


def test_all_series_gives_a_row_for_each(quick):
    study = {"StudyInstanceUID": generate_uid(), "FrameOfReferenceUID": ""}
    for number in (1, 2):
        add_study(IN / str(number), SeriesNumber=number, **study)
    assert len(segment_cohort(IN, OUT)) == 1
    assert sorted(row["series_number"] for row in segment_cohort(IN, OUT, all_series=True)) == ["1", "2"]


def test_the_page_leads_with_doubts_and_keeps_the_flags_that_are_set_by_key(networks, page):
    add_volume(IN / "a.nii")
    add_volume(IN / "b<img src=x>.nii")
    (IN / "c.nii").write_text("no volume")
    doubtful = LABELS.copy()
    doubtful.flat[np.flatnonzero(LABELS == 1)[:300]] = 9
    networks.before = lambda run: setattr(networks, "labels", doubtful if run == 2 else LABELS)
    listed = segment_cohort(IN, OUT)

    page.goto((OUT / "results.html").absolute().as_uri())
    assert page.locator("h2").all_inner_texts() == ["Doubtful", "No warning", "Not analysed"]
    assert page.locator("#doubtful h3").inner_text().startswith("b<img src=x>.nii")
    assert "truncated or damaged" in page.locator("#not_analysed").inner_text()
    assert page.evaluate("[...document.images].map((image) => image.naturalWidth > 1000)") == [True, True]
    for key in "jjx":
        page.keyboard.press(key)
    with page.expect_popup() as summary:
        page.keyboard.press("Enter")
    summary.value.wait_for_load_state()
    assert summary.value.url.endswith(f"/{listed[0]['folder']}/summary.png")
    page.reload()
    with page.expect_download() as download:
        page.get_by_role("button", name="Save the flagged (1)").click()
    assert rows(download.value.path()) == [{"folder": listed[0]["folder"]}]
