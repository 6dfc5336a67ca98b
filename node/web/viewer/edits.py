"""What a reader takes out of a result, and the volumes that are left."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, StringConstraints, field_validator
from typing_extensions import TypedDict

from pleura.nets.labels import Label
from pleura.node.export.summaries import documented
from pleura.node.findings import Findings, wording
from pleura.node.findings.correction import SMALLEST_DRAWN_ML
from pleura.node.findings.descriptions import EFFUSION, SEGMENTS
from pleura.node.jobs.actions import Declined
from pleura.node.jobs.review import LONGEST_REASON
from pleura.node.web.viewer.slices import Slices

ABNORMAL_LABELS = {segment.name: label for label, segment in SEGMENTS.items() if segment.finding.is_abnormal}
Reason = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=LONGEST_REASON)]


class Edits(BaseModel):
    """What to take out of a result."""

    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True)

    remove: list[int] = []
    """The numbers of the parts to remove, from `parts` of the job's `/slices`."""
    reject: dict[str, Reason] = {}
    """The reason for rejecting each finding, by the name of its segment, such as "Left pleural effusion"."""

    @field_validator("reject")
    @classmethod
    def _check_names(cls, given: dict[str, str]) -> dict[str, str]:
        if not given.keys() <= ABNORMAL_LABELS.keys():
            raise ValueError(f"the findings are {', '.join(ABNORMAL_LABELS)}")
        return given

    @property
    def reasons(self) -> dict[Label, str]:
        return {ABNORMAL_LABELS[name]: reason for name, reason in self.reject.items()}


@documented
class EditedVolume(TypedDict):
    """What is left of one segment."""

    volume_ml: float
    """As the corrected result will report it."""
    words: str


def rejectable(findings: Findings) -> list[str]:
    """The names of the findings that the result reports, and of the effusions that it holds to be possible."""
    doubtful = [EFFUSION.on(side).label for side, found in findings.sides.items() if found.possible_effusion_ml]
    return [name for name, label in ABNORMAL_LABELS.items() if label in (*findings.reported_labels, *doubtful)]


def removed_parts(slices: Slices, edits: Edits) -> set[int]:
    """The numbers of the parts that are removed or rejected. Raises `Declined` if the edits don't fit the result."""
    parts = slices.parts.by_number
    for number in edits.remove:
        if number not in parts:
            raise Declined(f"The result has no part {number}; its parts count from 1 to {len(parts)}.")
        if not parts[number].is_removable:
            raise Declined(f"Part {number} is the main part of a lung, which can be redrawn but not removed.")
    if absent := edits.reject.keys() - rejectable(slices.findings):
        raise Declined(f"The result has no {min(absent).lower()} to reject.")
    return {*edits.remove, *(number for number, part in parts.items() if part.label in edits.reasons)}


def edited_volumes(slices: Slices, edits: Edits) -> dict[str, EditedVolume]:
    """The volume of each segment that the edits change, by its name."""
    removed, volumes = removed_parts(slices, edits), {}
    for label in sorted({*edits.reasons, *(slices.parts.by_number[number].label for number in removed)}):
        segment = SEGMENTS[label]
        left_ml = float(slices.parts.slice_ml(label, without=removed).sum())
        volume_ml = round(left_ml, 1) if left_ml >= SMALLEST_DRAWN_ML else 0.0
        status = segment.finding.value(slices.findings.sides[segment.side], "status")
        words = wording.millilitres(volume_ml, status) if volume_ml else "none"
        volumes[segment.name] = EditedVolume(volume_ml=volume_ml, words=words)
    return volumes
