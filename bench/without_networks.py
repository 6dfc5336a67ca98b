"""Reading 300 slices and writing the results, against MONAI Deploy; and the SEG alone, against every writer."""

import json
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import median

import highdicom as hd
import nibabel
import numpy as np
from pydicom import dcmread

from bench.peers import program, run_peer
from bench.rows import Row
from bench.session import Session, check, seconds
from bench.stages import warm_segmenter
from pleura.nets.labels import Label, LabelMap
from pleura.node.findings import measure
from pleura.node.results import write_results
from pleura.node.results.identity import identity_of
from pleura.node.results.label_file import to_nifti
from pleura.node.results.provenance import Provenance
from pleura.node.results.seg import build_seg, describe
from pleura.node.results.write import save
from pleura.node.series import read_stack

TARGET = 2
MODELS = {"lung": "bench", "effusion": "bench"}
PROVENANCE = Provenance("bench", MODELS, None, partial=False, replaces=None)


@dataclass(frozen=True)
class Case:
    """A series with what pleura's networks found in it, which is what every writer is given."""

    folder: Path
    paths: list[Path]
    labels: LabelMap
    segments: list[Label]

    @property
    def numbered(self) -> LabelMap:
        """Segments count from 1, with no gaps."""
        return np.load(self.folder / "labels.npy")

    def check_seg(self, path: Path) -> None:
        seg = dcmread(path)
        voxels = sum(np.count_nonzero(self.labels == label.value) for label in self.segments)
        check(np.bitwise_count(np.frombuffer(seg.PixelData, np.uint8)).sum() == voxels, f"{path.name} lacks voxels")
        check(len(seg.SegmentSequence) == len(self.segments), f"{path.name} lacks segments")


def run(session: Session) -> Iterator[Row]:
    with session.scratch() as folder:
        cases = [_case(session, number, folder / str(number)) for number in range(session.repeats)]
        whole_s, seg_s = median(map(_pleura, cases)), median(map(_pleura_seg, cases))
        app_s: float | None = None
        writers_s: dict[str, float] = {}
        if session.peers:
            app_s, monai_seg_s = _monai(session, cases)
            writers_s = {
                "highdicom": median(map(_highdicom, cases)),
                "dcmqi": median(_dcmqi(session, case) for case in cases),
                "MONAI Deploy": monai_seg_s,
            }
    note = "pleura also measures, draws the summary and syncs its files"
    yield Row("All but the networks, 300 slices", whole_s, "s", "MONAI Deploy", app_s, TARGET, note)
    fastest = min(writers_s, key=writers_s.__getitem__, default="the fastest writer")
    note = "; ".join(f"{name} {time_s:.2f} s" for name, time_s in writers_s.items())
    yield Row("Writing the SEG, 300 slices", seg_s, "s", fastest, writers_s.get(fastest), TARGET, note)


def _case(session: Session, number: int, folder: Path) -> Case:
    paths = session.series(300, 1, number)
    volume = read_stack(paths).volume
    labels = warm_segmenter()(volume)
    segments = measure(volume, labels).reported_labels
    numbers = np.zeros(max(Label) + 1, np.uint8)
    numbers[segments] = range(1, len(segments) + 1)
    folder.mkdir()
    (folder / "images").symlink_to(paths[0].parent)
    np.save(folder / "labels.npy", numbers[labels])
    nibabel.save(to_nifti(numbers[labels], volume.grid), folder / "labels.nii")
    return Case(folder, paths, labels, segments)


def _pleura(case: Case) -> float:
    def work() -> None:
        stack = read_stack(case.paths)
        write_results(stack, case.labels, measure(stack.volume, case.labels), case.folder / "pleura", models=MODELS)

    time_s = seconds(work)
    case.check_seg(case.folder / "pleura" / "seg.dcm")
    check(dcmread(case.folder / "pleura" / "sr.dcm").ContentSequence, "pleura's report is empty")
    return time_s


def _pleura_seg(case: Case) -> float:
    stack = read_stack(case.paths)
    build = partial(build_seg, stack, case.labels, case.segments, PROVENANCE)
    time_s = seconds(lambda: save("seg", build(), identity_of(stack.header), case.folder / "seg.dcm"))
    case.check_seg(case.folder / "seg.dcm")
    return time_s


def _highdicom(case: Case) -> float:
    """With the headers already read, and empty frames left out, as by default."""
    headers, numbered = [dcmread(path, stop_before_pixels=True) for path in case.paths], case.numbered
    segments = [describe(label, number, PROVENANCE) for number, label in enumerate(case.segments, 1)]
    build = partial(hd.seg.Segmentation, headers, numbered, "BINARY", segments, **PROVENANCE.attributes("seg"))
    time_s = seconds(lambda: build().save_as(case.folder / "highdicom.dcm"))
    case.check_seg(case.folder / "highdicom.dcm")
    return time_s


def _dcmqi(session: Session, case: Case) -> float:
    """It is a program, so its time includes reading the images and the uncompressed labels."""
    lung = {"CodeValue": "39607008", "CodingSchemeDesignator": "SCT", "CodeMeaning": "Lung"}
    common = {"SegmentAlgorithmType": "AUTOMATIC", "SegmentAlgorithmName": "bench"}
    common_codes = {"SegmentedPropertyCategoryCodeSequence": lung, "SegmentedPropertyTypeCodeSequence": lung}
    segments = [{"labelID": number + 1, **common, **common_codes} for number in range(len(case.segments))]
    (case.folder / "dcmqi.json").write_text(json.dumps({"SeriesNumber": "1", "segmentAttributes": [segments]}))
    files = {"inputImageList": "labels.nii", "inputDICOMDirectory": "images", "inputMetadata": "dcmqi.json"}
    options = [word for name, file in files.items() for word in (f"--{name}", file)]
    command = [program(session, "itkimage2segimage"), *options, "--outputDICOM", "dcmqi.dcm"]
    time_s = seconds(lambda: subprocess.run(command, cwd=case.folder, capture_output=True, check=True))
    case.check_seg(case.folder / "dcmqi.dcm")
    return time_s


def _monai(session: Session, cases: list[Case]) -> tuple[float, float]:
    """The whole app, warm, and its SEG writer alone."""
    runs = run_peer(session, "monai_app", *(case.folder for case in cases))
    for case in cases:
        written = {dcmread(path, stop_before_pixels=True).Modality: path for path in (case.folder / "monai").iterdir()}
        check(written.keys() == {"SEG", "SR"}, "MONAI Deploy did not write a SEG and a report")
        case.check_seg(written["SEG"])
    return median(each["app_s"] for each in runs), median(each["seg_s"] for each in runs)
