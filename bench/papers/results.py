"""What is measured, and its files: a line of JSON for each run, and for each timed network."""

import json
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from enum import StrEnum
from pathlib import Path
from statistics import fmean
from typing import Any, TypeVar

from pleura.nets.files import replacing

RUNS, COSTS = "runs.jsonl", "costs.jsonl"
METRICS = ("dice", "iou", "accuracy", "sensitivity")


class Stage(StrEnum):
    TABLE = "table"
    SIMULATED = "simulated"
    """What the folds of an effusion row are fine-tuned from."""
    BEST = "best"
    """A longer run of one row."""


@dataclass(frozen=True)
class Result:
    data: str
    row: str
    stage: str
    seed: int
    fold: int
    parameters: int
    steps: int
    cpu_seconds: float
    """Of training alone."""
    hardware: str
    recipe: dict[str, Any]
    curve: dict[str, list[float]]
    """At each checkpoint: `step`, `loss` and, with validation patients, `validation_loss` and `validation_dice`."""
    validation_dice: float | None
    """The mean over whole validation cases, for the weights that were kept."""
    cases: list[str]
    """The test cases. A run on simulated fluid has none."""
    scores: dict[str, list[float]]
    """Each of `METRICS`, and for CT `labelled_ml` and `reported_ml`, in the order of `cases`."""

    def mean(self, metric: str) -> float:
        return fmean(self.scores[metric])


@dataclass(frozen=True)
class Cost:
    row: str
    size: str
    parameters: int
    milliseconds: float
    hardware: str


Line = TypeVar("Line", Result, Cost)


def read_lines(path: Path, kind: type[Line]) -> list[Line]:
    return [kind(**json.loads(line)) for line in path.read_text().splitlines()]


def write_lines(path: Path, lines: Iterable[Line]) -> None:
    with replacing(path) as file:
        file.writelines(json.dumps(asdict(each), separators=(",", ":")).encode() + b"\n" for each in lines)


def select(lines: Iterable[Line], **wanted: object) -> list[Line]:
    return [each for each in lines if all(getattr(each, name) == value for name, value in wanted.items())]
