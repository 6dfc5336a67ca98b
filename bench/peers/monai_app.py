"""A MONAI Deploy app from the SDK's own operators, whose model is stubbed out. Arguments: CASE... FIGURES.

Each case is a folder with `images/` and `labels.npy`, and gets `monai/`. The first is also run once before, untimed.
"""

import json
import shutil
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np
from monai.deploy.conditions import CountCondition
from monai.deploy.core import Application, Image, Operator
from monai.deploy.operators import (
    DICOMDataLoaderOperator,
    DICOMSegmentationWriterOperator,
    DICOMSeriesSelectorOperator,
    DICOMSeriesToVolumeOperator,
    DICOMTextSRWriterOperator,
    ModelInfo,
)
from monai.deploy.operators.dicom_seg_writer_operator import SegmentDescription
from pydicom.sr.codedict import codes

SERIES = "study_selected_series_list"


class NoModel(Operator):
    labels: np.ndarray

    def setup(self, spec: Any) -> None:
        spec.input("image")
        spec.output("seg_image")
        spec.output("text")

    def compute(self, inputs: Any, outputs: Any, _: object) -> None:
        if inputs.receive("image").asnumpy().shape != self.labels.shape:
            raise RuntimeError("the app did not read the whole series")
        outputs.emit(Image(self.labels), "seg_image")
        outputs.emit("The volumes would be here.", "text")


class TimedSegWriter(DICOMSegmentationWriterOperator):
    def compute(self, *arguments: object) -> None:
        start = time.perf_counter()
        super().compute(*arguments)
        self.seconds = time.perf_counter() - start


class App(Application):
    case: Path
    labels: np.ndarray

    def compose(self) -> None:
        segments = [
            SegmentDescription(f"Part {number}", codes.SCT.Organ, codes.SCT.Lung, "stub", "1")
            for number in range(self.labels.max())
        ]
        loader = DICOMDataLoaderOperator(self, CountCondition(self, 1), input_folder=self.case / "images", name="load")
        selector, volume = (
            DICOMSeriesSelectorOperator(self, name="select"),
            DICOMSeriesToVolumeOperator(self, name="volume"),
        )
        model = NoModel(self, name="model")
        model.labels = self.labels
        self.seg = TimedSegWriter(self, segment_descriptions=segments, output_folder=self.case / "monai", name="seg")
        sr = DICOMTextSRWriterOperator(self, output_folder=self.case / "monai", model_info=ModelInfo(), name="sr")
        self.add_flow(loader, selector, {("dicom_study_list", "dicom_study_list")})
        for taker in (volume, self.seg, sr):
            self.add_flow(selector, taker, {(SERIES, SERIES)})
        self.add_flow(volume, model, {("image", "image")})
        self.add_flow(model, self.seg, {("seg_image", "seg_image")})
        self.add_flow(model, sr, {("text", "text")})


def timed(case: Path) -> dict[str, float]:
    shutil.rmtree(case / "monai", ignore_errors=True)
    app = App()
    app.case, app.labels = case, np.load(case / "labels.npy")
    start = time.perf_counter()
    app.run()
    return {"app_s": time.perf_counter() - start, "seg_s": app.seg.seconds}


if __name__ == "__main__":
    *cases, figures = map(Path, sys.argv[1:])
    figures.write_text(json.dumps([timed(case) for case in [cases[0], *cases]][1:]))
