"""The results of analysing files, as the Python API gives them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Self

import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset

from pleura.nets.files import replacing
from pleura.nets.labels import LabelMap
from pleura.nets.volume import Volume
from pleura.node.analysis import Analysis
from pleura.node.findings import Findings
from pleura.node.findings.pictures import PictureFindings
from pleura.node.series import SeriesIdentity, Stack
from pleura.node.series.header_values import study_values
from pleura.node.series.pictures import Picture

if TYPE_CHECKING:
    from pleura.node.results import Results


class _OfPatient:
    @property
    def header(self) -> Dataset | None:
        """The header of a source image, or None if the input is not DICOM."""
        raise NotImplementedError

    @property
    def patient_id(self) -> str:
        """This and `accession` are empty if the input doesn't state them."""
        return study_values(self.header or Dataset())["patient_id"]

    @property
    def accession(self) -> str:
        return study_values(self.header or Dataset())["accession"]


@dataclass(frozen=True, eq=False)
class Segmentation(_OfPatient):
    """The result of analysing one series or volume. Its warnings and labels are the same that `save` writes."""

    findings: Findings
    models: Mapping[str, str]
    volume: Volume = field(repr=False)
    labels: LabelMap = field(repr=False)
    """The label of each voxel, on the grid of `volume`."""
    paths: tuple[Path, ...] = field(repr=False)
    series: SeriesIdentity | None = field(default=None, repr=False)
    """The DICOM series that was analysed. This and `stack` are None for a NIfTI or NRRD file."""
    stack: Stack | None = field(default=None, repr=False)

    @classmethod
    def of(cls, analysis: Analysis, models: Mapping[str, str]) -> Self:
        candidate, stack = analysis.candidate, analysis.stack
        findings = analysis.findings.with_warnings(stack.warnings)
        labels = findings.keep_reported(analysis.labels)
        return cls(findings, models, stack.volume, labels, candidate.paths, candidate.series, stack)

    @property
    def header(self) -> Dataset | None:
        return self.stack.header if self.stack else None

    def save(self, folder: str | PathLike[str], *, outlines: bool = False) -> Results:
        """Write into `folder` what `pleura segment` writes for one series or volume, with or without `--outlines`."""
        from pleura.node.results import write_results, write_volume_results

        if not self.stack:
            return write_volume_results(self.volume, self.labels, self.findings, Path(folder), models=self.models)
        results = write_results(
            self.stack, self.labels, self.findings, Path(folder), models=self.models, outlines=outlines
        )
        if png := results.summary_png:  # Whoever analyses files may have no DICOM viewer to check the outlines in.
            with replacing(Path(folder, "summary.png")) as file:
                file.write(png)
        return results


@dataclass(frozen=True, eq=False)
class PictureSegmentation(_OfPatient):
    """The result of analysing one 2D picture or DICOM X-ray."""

    findings: PictureFindings
    models: Mapping[str, str]
    picture: Picture = field(repr=False)
    labels: NDArray[np.bool_] = field(repr=False)
    """True for each of the picture's pixels that is lung."""
    paths: tuple[Path, ...] = field(repr=False)

    @property
    def header(self) -> Dataset | None:
        return self.picture.header

    @property
    def series(self) -> SeriesIdentity | None:
        return self.picture.image.series if self.picture.image else None

    def save(self, folder: str | PathLike[str]) -> Results:
        """Write into `folder` what `pleura segment` writes for one picture."""
        from pleura.node.results.pictures import write_picture_results

        return write_picture_results(self.picture, self.labels, self.findings, Path(folder), models=self.models)
