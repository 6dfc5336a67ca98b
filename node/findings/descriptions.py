"""Each finding, described once. The SEG, the report, the summary, the tables and the viewer all loop over these."""

from dataclasses import dataclass
from typing import Any

from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code

from pleura.nets.labels import Label, Structure, Task
from pleura.node.findings.record import SMALLEST_EFFUSION_ML, Side, SideFindings

Colour = tuple[int, int, int]
OWN_SCHEME = "99PLEURA"
"""The coding scheme of the concepts for which DICOM has no code."""


@dataclass(frozen=True)
class Unit:
    suffix: str
    """What follows a number in text."""
    code: Code


ML = Unit(" mL", Code("cm3", "UCUM", "cubic centimeter"))
MM = Unit(" mm", Code("mm", "UCUM", "millimeter"))
HU = Unit(" HU", Code("[hnsf'U]", "UCUM", "Hounsfield unit"))
PERCENT = Unit("%", Code("%", "UCUM", "percent"))


@dataclass(frozen=True)
class Measurement:
    """A number that a finding has besides its volume."""

    key: str
    name: str
    unit: Unit
    code: Code
    derivation: Code | None = None
    follows_volume: bool = False
    """It is a lower bound whenever the volume is one."""


@dataclass(frozen=True)
class Qualifier:
    """A property that a finding has or lacks. The results mention it only where it holds."""

    key: str
    words: str
    code: Code


@dataclass(frozen=True)
class Finding:
    """How the node reports one structure.

    Its values are the fields of `SideFindings` that are named `<structure>_<key>`. Every finding has the keys `ml` and
    `status`. The results also show `range_ml`, `reason`, `size` (its severity) and `change_ml` where it has them.
    """

    structure: Structure
    name: str
    category: Code
    type: Code
    site: Code
    colours: tuple[Colour, Colour]
    """The right side's colour, then the left side's."""
    smallest_ml: float = 0.0
    """A side with less than this is not reported."""
    only_when_found: bool = False
    """The results never say that it is absent: a side without it has null values and no sentence."""
    caveat: str = ""
    """A clause that goes with every report of it, unless a reader has corrected its outline."""
    measurements: tuple[Measurement, ...] = ()
    qualifiers: tuple[Qualifier, ...] = ()

    @property
    def is_abnormal(self) -> bool:
        return self.category == codes.SCT.MorphologicallyAbnormalStructure

    @property
    def task(self) -> Task:
        """The task whose model draws it."""
        return next(task for task in Task if task.draws is self.structure)

    def field(self, key: str) -> str:
        return f"{self.structure}_{key}"

    def has(self, key: str) -> bool:
        return self.field(key) in SideFindings.__dataclass_fields__

    def value(self, found: SideFindings, key: str) -> Any:
        """None stands for a value that was not measured, and for a key that this finding doesn't have."""
        return getattr(found, self.field(key), None)

    def is_stated(self, found: SideFindings) -> bool:
        """Whether the results say anything of it on this side."""
        return self.value(found, "status") is not None

    def on(self, side: Side) -> "Segment":
        return Segment(self, side)


@dataclass(frozen=True)
class Segment:
    """A finding on one side."""

    finding: Finding
    side: Side

    @property
    def label(self) -> Label:
        return self.side.label(self.finding.structure)

    @property
    def name(self) -> str:
        return f"{self.side.capitalize()} {self.finding.name}"

    @property
    def rgb(self) -> Colour:
        return self.finding.colours[self.side is Side.LEFT]

    @property
    def laterality(self) -> Code:
        return codes.SCT.Left if self.side is Side.LEFT else codes.SCT.Right


LUNG = Finding(
    Structure.LUNG,
    "lung",
    category=codes.SCT.AnatomicalStructure,
    type=codes.SCT.Lung,
    site=codes.SCT.Lung,
    colours=((86, 170, 240), (60, 200, 170)),
)
EFFUSION = Finding(
    Structure.EFFUSION,
    "pleural effusion",
    category=codes.SCT.MorphologicallyAbnormalStructure,
    type=codes.SCT.PleuralEffusion,
    site=codes.SCT.Pleura,
    colours=((255, 145, 60), (245, 115, 190)),
    smallest_ml=SMALLEST_EFFUSION_ML,
    measurements=(
        Measurement(
            "percent",
            "Share of hemithorax",
            PERCENT,
            Code("SHARE", OWN_SCHEME, "Share of hemithorax"),
            follows_volume=True,
        ),
        Measurement("depth_mm", "Greatest depth", MM, codes.SCT.Depth, codes.SCT.Maximum),
        Measurement("hu", "Mean attenuation", HU, codes.DCM.AttenuationCoefficient, codes.SCT.Mean),
    ),
    qualifiers=(
        Qualifier("loculated", "loculated", Code("LOCULATED", OWN_SCHEME, "Loculated")),
        Qualifier("mass_like", "hard to tell from a mass", Code("MASSLIKE", OWN_SCHEME, "Hard to tell from a mass")),
    ),
)
PNEUMOTHORAX = Finding(
    Structure.PNEUMOTHORAX,
    "pneumothorax",
    category=codes.SCT.MorphologicallyAbnormalStructure,
    type=codes.SCT.Pneumothorax,
    site=codes.SCT.Pleura,
    colours=((175, 135, 255), (160, 230, 80)),
    smallest_ml=30.0,
    only_when_found=True,
    caveat="pleura learnt to find pleural gas from simulation only, so confirm it on the images",
)

FINDINGS = (LUNG, EFFUSION, PNEUMOTHORAX)
"""In the order of the SEG's segments."""
ABNORMAL = tuple(finding for finding in FINDINGS if finding.is_abnormal)
READING_ORDER = (*ABNORMAL, *(finding for finding in FINDINGS if not finding.is_abnormal))
"""The order of tables and of the summary image."""
SEGMENTS = {finding.on(side).label: finding.on(side) for finding in FINDINGS for side in Side}
