"""A data set on disk: for each case, `ID.npz` with its voxels and `ID.json` with what is known about it."""

import hashlib
import json
import re
from collections.abc import Iterable
from dataclasses import asdict, dataclass, replace
from enum import StrEnum
from pathlib import Path
from zipfile import BadZipFile

import numpy as np
from numpy.typing import NDArray

from pleura.nets.files import replacing
from pleura.nets.labels import LabelMap, Structure
from pleura.nets.volume import Grid

DATASET_FORMAT = 1
CASE_ID = re.compile(r"\w[\w.+-]{0,127}")


class DataError(Exception):
    """A data set or recipe can't be used. The text is for the user."""


class Labeller(StrEnum):
    EXPERT = "expert"
    MODEL = "model"
    """Good for training, and never for a reported Dice or volume error."""


@dataclass(frozen=True)
class Case:
    id: str
    patient: str
    """From `patient_key`. Splits keep a patient's cases together, and cards list the keys."""
    labelled: dict[Structure, Labeller]
    """A structure that is not here is unlabelled, which is not the same as absent."""
    collection: str = ""
    licence: str = ""
    picture: bool = False
    """A 2D picture: one slice, no geometry, values of 0 to 255, and no sides: its mask has the right side's label."""
    sha256: str = ""
    """Of its image and labels."""


@dataclass(frozen=True)
class Scan:
    values: NDArray[np.int16]
    labels: LabelMap
    grid: Grid | None
    """None for a picture."""


def fingerprint(cases: Iterable[Case]) -> str:
    """Changes with any image or label, and with what counts as labelled."""
    parts = sorted((case.sha256, sorted(case.labelled.items())) for case in cases)
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()


class Dataset:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def cases(self) -> list[Case]:
        if not (cases := self.cases_if_any()):
            raise DataError(f"{self.folder} holds no data set; make one with `pleura data import`.")
        return cases

    def cases_if_any(self) -> list[Case]:
        return [self._case(path) for path in sorted(self.folder.glob("*.json"))]

    def load(self, case: Case) -> Scan:
        path = self.folder / f"{case.id}.npz"
        try:
            with np.load(path) as stored:
                values, labels = stored["values"], stored["labels"]
                if case.picture:
                    return Scan(values, labels, None)
                geometry = stored["origins_mm"], stored["row_step_mm"], stored["column_step_mm"]
        except (OSError, BadZipFile, KeyError, ValueError, EOFError) as error:
            raise DataError(f"{path} is missing or damaged; import the case again.") from error
        return Scan(values, labels, Grid(*geometry, values.shape[1], values.shape[2]))

    def add(self, case: Case, scan: Scan) -> Case:
        """Store a case, in place of any with its ID."""
        if not CASE_ID.fullmatch(case.id):
            raise DataError(f"{case.id!r} can't name a case: use up to 128 letters, digits and . _ + -")
        arrays: dict[str, NDArray] = {"values": scan.values, "labels": scan.labels}
        if grid := scan.grid:
            arrays |= {"origins_mm": grid.origins_mm, "row_step_mm": grid.row_step_mm}
            arrays |= {"column_step_mm": grid.column_step_mm}
        digest = hashlib.sha256()
        for array in arrays.values():
            digest.update(np.ascontiguousarray(array).data)
        case = replace(case, picture=scan.grid is None, sha256=digest.hexdigest())
        with replacing(self.folder / f"{case.id}.npz") as file:
            np.savez(file, allow_pickle=False, **arrays)
        with replacing(self.folder / f"{case.id}.json") as file:
            file.write(json.dumps({"format": DATASET_FORMAT} | asdict(case), indent=1).encode())
        return case

    @staticmethod
    def _case(path: Path) -> Case:
        try:
            stored = dict(json.loads(path.read_bytes()))
            if (found := stored.pop("format")) != DATASET_FORMAT:
                raise ValueError(f"it has format {found}, and this release of pleura reads {DATASET_FORMAT}")
            stored["labelled"] = {Structure(name): Labeller(by) for name, by in stored["labelled"].items()}
            return Case(**stored)
        except (ValueError, KeyError, TypeError) as error:
            raise DataError(f"{path} does not describe a case: {error}") from error
