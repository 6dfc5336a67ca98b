"""The wording for jobs that the terminal and the dashboard share."""

from pleura.node.export.summaries import JobSummary
from pleura.node.findings import Findings, Side, Status, wording
from pleura.node.findings.descriptions import EFFUSION
from pleura.node.storage.tables import State

MEANINGS = {
    State.RECEIVING: "Its images are arriving.",
    State.QUEUED: "It is waiting for a worker.",
    State.ANALYSING: "A worker is analysing it.",
    State.WAITING: "It is analysed, and waits in case more images come.",
    State.DELIVERING: "The result is being sent.",
    State.HELD: "A destination gets the result once a reader has accepted it.",
    State.DONE: "Every destination has the result.",
    State.UNDELIVERED: "A destination rejected some of the result.",
    State.REPLACED: "A newer result took its place before every destination had it.",
    State.WITHDRAWN: "The result was withdrawn, and must not be used.",
    State.PASSED_OVER: "Another job of the study has the result.",
    State.REFUSED: "It can't be analysed.",
    State.FAILED: "The worker crashed three times on this series, or the node's disk damaged its images.",
}


def patient(job: JobSummary) -> str:
    return " ".join(job["patient_name"].replace("^", " ").split())


def series(job: JobSummary) -> str:
    return f"{job['series_number']} {job['series_description']}".strip()


def remark(job: JobSummary) -> str:
    """Return the text that a job list shows in place of the findings, or an empty string."""
    if job["withdrawn_at"]:
        return f"Withdrawn: {job['withdrawal_reason']}"
    if job["replaced_by"]:
        return f"Replaced by job {job['replaced_by']}."
    return "" if job["result"] else job["reason"]


def has_no_answer(job: JobSummary) -> bool:
    return len(_unassessed_sides(job)) == len(Side)


def advice(job: JobSummary) -> str:
    """Say that a standing result leaves the question of fluid open, and what to do. Otherwise return ""."""
    sides = _unassessed_sides(job)
    if remark(job) or not sides:
        return ""
    lack = "No answer" if has_no_answer(job) else f"No answer for the {sides[0]} side"
    if not (job["result"] or {})["complete"]:
        return f"{lack}. The scan covers only part of the lungs; send a whole chest series, from apices to bases."
    return f"{lack}. Neither side could be assessed for fluid; read the images." if has_no_answer(job) else ""


def outcome(job: JobSummary) -> str:
    if remark(job) or not job["result"]:
        return remark(job)
    sides = Findings.from_json(job["result"]).sides
    fluid = ", ".join(f"{side} {wording.volume(EFFUSION, found)}" for side, found in sides.items())
    others = [f"{side.capitalize()} {words}" for side, found in sides.items() for words in wording.incidental(found)]
    notes = " ".join(filter(None, [advice(job), job["reason"]]))
    return ". ".join([*["Partial"] * job["result"]["partial"], f"Fluid: {fluid}", *others, *filter(None, [notes])])


def duration(seconds: float) -> str:
    for unit, size_s in (("days", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * size_s:
            return f"{seconds / size_s:.0f} {unit}"
    return f"{seconds:.0f} s"


def _unassessed_sides(job: JobSummary) -> list[Side]:
    result = job["result"]
    return [side for side in Side if result and result[side]["effusion_status"] == Status.NOT_ASSESSED]
