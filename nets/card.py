"""The description that travels with a version of the weights."""

import json
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Self

from pleura.nets.labels import Task

CARD_FORMAT = 3


@dataclass(frozen=True)
class Preprocessing:
    """How images reach the network. Training and the node both take it from here, so they can't drift apart."""

    spacing_mm: tuple[float, float, float] | None = (3.0, 1.5, 1.5)
    """Between axial slices, rows and columns. None for 2D pictures, which have no geometry."""
    context: tuple[int, ...] = (-3, -1, 0, 1, 3)
    """The slices that the network sees, counted from the one that it segments."""
    windows: tuple[tuple[float, float], ...] = ((-1024.0, 600.0), (-160.0, 240.0))
    """Each maps its (low, high) values to 0 and 1."""
    picture_size: int | None = None
    """The side of the square that 2D pictures are resized to."""

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> Self:
        def frozen(value: Any) -> Any:
            return tuple(map(frozen, value)) if isinstance(value, list) else value

        return cls(**{name: frozen(value) for name, value in stored.items()})

    @property
    def channels(self) -> int:
        return len(self.context) * len(self.windows)


@dataclass(frozen=True)
class TrainingData:
    """All that the weights have seen, their parent's data included."""

    fingerprint: str
    patients: list[str]
    """The data set's opaque patient keys, never names or IDs."""
    sources: dict[str, str]
    """Each collection and its licence."""


@dataclass(frozen=True)
class Card:
    version: str
    structure: Task
    """What the version is trained for."""
    architecture: dict[str, Any]
    preprocessing: Preprocessing
    data: TrainingData
    recipe: dict[str, Any]
    created: str
    commit: str | None = None
    guided: bool = False
    """Whether the node runs it under the guidance of an anatomy model. If not, it searches the scan by itself."""
    parent: str | None = None
    """The version that this one was fine-tuned from."""
    metrics: dict[str, Any] = field(default_factory=dict)
    terms: str = ""
    """What the data's licences mean for the use of the weights."""
    sha256: str = ""
    """Of the weights file."""

    def without_patients(self) -> Self:
        """Fit to leave the hospital. A patient's key can be guessed from the ID, and a case may be named after one."""
        metrics = {
            name: sorted(value.values()) if isinstance(value, dict) else value for name, value in self.metrics.items()
        }
        return replace(self, data=replace(self.data, patients=[]), metrics=metrics)

    def to_json(self) -> str:
        return json.dumps({"format": CARD_FORMAT} | asdict(self), indent=1) + "\n"

    @classmethod
    def from_json(cls, text: str | bytes) -> Self:
        stored = dict(json.loads(text))
        if (found := stored.pop("format")) not in range(1, CARD_FORMAT + 1):
            raise ValueError(f"it has format {found}, and this release of pleura reads up to {CARD_FORMAT}")
        if found == 1 and stored["architecture"]["family"] == "dbif":
            stored["architecture"]["cosine_attention"] = False
        if found < 3 and stored["architecture"]["family"] == "msdc-am":
            stored["architecture"]["head_msdc"] = False
        stored["structure"] = Task(stored["structure"])
        stored["preprocessing"] = Preprocessing.from_dict(stored["preprocessing"])
        stored["data"] = TrainingData(**stored["data"])
        return cls(**stored)
