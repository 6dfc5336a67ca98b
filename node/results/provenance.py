"""What tells one result from another: its UIDs, its numbers, who made it, and what it replaces."""

import json
import uuid
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any, Literal

import highdicom as hd
from anyascii import anyascii
from pydicom import Dataset
from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code

Kind = Literal["summary", "seg", "sr", "outlines"]
MAKER = "pleura"
VERSION = version("pleura")
NAMES: dict[Kind, str] = {"summary": "summary", "seg": "SEG", "sr": "report", "outlines": "outlines"}
FIRST_SERIES_NUMBER = 9001
ALGORITHM = Code("Newcode1", "99IHE", "Processing Algorithm")
"""The purpose that IHE AI Results gives an algorithm among the contributing equipment."""
REPLACES_SERIES = "This result replaces the one in series"
UID_NAMESPACE = uuid.UUID("6c1f0f0e-5b0a-4f53-9d0b-7f6a2c9e41d8")


def is_own_result(header: Dataset | Mapping[str, str]) -> bool:
    return header.get("Manufacturer") == MAKER and header.get("Modality") in ("SEG", "SR", "OT", "KO")


def derived_uid(*parts: object) -> str:
    return f"2.25.{uuid.uuid5(UID_NAMESPACE, json.dumps(parts, sort_keys=True)).int}"


def ascii_text(text: str) -> str:
    """Results are written in their source's character set, and only ASCII is in every one."""
    return anyascii(text.replace("×", "x"))


@dataclass(frozen=True)
class Provenance:
    key: str
    models: Mapping[str, str]
    source_series_number: int | None
    partial: bool
    replaces: Mapping[str, Any] | None
    """The result.json of the result that this one takes the place of."""
    patient: tuple[str, ...] = ()
    """What the patient's other studies have in common with this one, for the tracking UIDs."""

    @property
    def edition(self) -> int:
        """1 for a first result, and one more for each replacement."""
        return self.replaces["edition"] + 1 if self.replaces else 1

    @property
    def device_uid(self) -> str:
        return derived_uid("device", dict(self.models))

    def uid(self, name: str) -> str:
        return derived_uid(self.key, name)

    def tracking_uid(self, segment_name: str) -> str:
        return derived_uid("tracking", self.patient, segment_name)

    def replaced(self, kind: Kind) -> Mapping[str, Any] | None:
        return self.replaces["objects"].get(kind) if self.replaces else None

    def warnings(self) -> Iterator[str]:
        if self.replaces:
            numbers = sorted(old["series_number"] for old in self.replaces["objects"].values())
            yield f"{REPLACES_SERIES} {', '.join(map(str, numbers))}."

    def attributes(self, kind: Kind) -> dict[str, Any]:
        """The arguments that highdicom takes for every kind of object."""
        return {
            "series_instance_uid": self.uid(f"{kind} series"),
            "sop_instance_uid": self.uid(kind),
            "series_number": FIRST_SERIES_NUMBER + 10 * (self.edition - 1) + list(NAMES).index(kind),
            "instance_number": 1,
            "series_description": self._description(kind),
            "manufacturer": MAKER,
            "manufacturer_model_name": MAKER,
            "software_versions": VERSION,
            "device_serial_number": self.device_uid,
            "contributing_equipment": [self._equipment(*model) for model in self.models.items()],
        }

    def _description(self, kind: Kind) -> str:
        """A viewer's list of series shows only the start of a description, so the marks that matter most come first."""
        old = self.replaced(kind)
        marks = f"v{self.edition} " * (self.edition > 1) + "PARTIAL " * self.partial
        parts = [
            f"{marks}{MAKER} {NAMES[kind]}",
            old and f"replaces {old['series_number']}",
            "research",
            self.source_series_number is not None and f"of series {self.source_series_number}",
        ]
        description = ", ".join(part for part in parts if isinstance(part, str))
        return description if len(description) <= 64 else description.rpartition(",")[0]

    @staticmethod
    def _equipment(task: str, weights: str) -> hd.ContributingEquipment:
        item = hd.ContributingEquipment(
            MAKER,
            codes.DCM.ProcessingEquipment,
            manufacturer_model_name=f"{MAKER} {task}",
            software_versions=weights[:64],
            contribution_description="Research use only",
        )
        item.PurposeOfReferenceCodeSequence = [hd.sr.CodedConcept.from_code(ALGORITHM)]  # highdicom would refuse it.
        item.DeviceUID = derived_uid("device", task, weights)
        return item
