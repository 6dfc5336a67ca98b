"""From a label map to what may be said about it: measurements, their limits, and the change since the last study."""

from pleura.node.findings.assess import measure
from pleura.node.findings.change import StudyTime, Visit, with_change
from pleura.node.findings.record import (
    SMALLEST_EFFUSION_ML,
    Direction,
    Findings,
    PriorMethod,
    Side,
    SideFindings,
    Size,
    Status,
)

__all__ = [
    "SMALLEST_EFFUSION_ML",
    "Direction",
    "Findings",
    "PriorMethod",
    "Side",
    "SideFindings",
    "Size",
    "Status",
    "StudyTime",
    "Visit",
    "measure",
    "with_change",
]
