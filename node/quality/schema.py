"""The form of the quality report. These types are also the API's schema and documentation."""

from typing import Literal

from typing_extensions import TypedDict

from pleura.node.export.summaries import documented

Measure = Literal["with_fluid", "not_assessed", "refused", "corrected"]


@documented
class QualityGroup(TypedDict):
    """The CT studies of one month, one scanner or one set of weights. Each counts once, as the networks drew it."""

    name: str
    """The month as YYYY-MM, the scanner, or the versions."""
    studies: int
    refused: int
    """How many of the studies got no result, because each of their series was refused."""
    with_fluid: int
    """How many of the results report fluid on a side."""
    not_assessed: int
    """How many of the results have a side that is not assessed."""
    accepted: int
    """How many of the results a reader accepted as they were."""
    corrected: int
    corrected_sides: int
    """On how many sides a reader changed the fluid's volume. The two errors are over these sides alone."""
    mean_error_ml: float | None
    """The networks' volume less the reader's."""
    mean_absolute_error_ml: float | None


@documented
class Shift(TypedDict):
    """A month whose share differs from that of the twelve months before it, by more than chance and the seasons do."""

    month: str
    scanner: str | None
    """It is null for the site as a whole."""
    measure: Measure
    count: int
    total: int
    """Of the studies for `refused`, of the reviewed results for `corrected`, and otherwise of the results."""
    baseline_count: int
    baseline_total: int
    is_recent: bool
    """The month is this one or the one before."""


@documented
class TrialSide(TypedDict):
    """What one set of weights gave on the studies of a trial."""

    models: str
    refused: int
    with_fluid: int
    not_assessed: int
    corrected_error_ml: float | None
    """The mean absolute difference from the reader's volume, over `corrected_sides`."""
    accepted_error_ml: float | None
    """The same over `accepted_sides`. It is 0 for the current weights, whose volumes those are."""
    closer_sides: int
    """On how many of `corrected_sides` these weights are the closer to the reader."""


@documented
class TrialDisagreement(TypedDict):
    """A side on which only one set of weights finds fluid, or the candidate's volume is outside the current range."""

    job: int
    side: str
    current_ml: float
    candidate_ml: float
    reader_ml: float | None


@documented
class TrialReport(TypedDict):
    """Candidate weights beside the current ones, on the same studies."""

    studies: int
    current: TrialSide
    candidate: TrialSide
    compared_sides: int
    """How many sides both assessed."""
    disagreeing_sides: int
    largest_disagreements: list[TrialDisagreement]
    corrected_sides: int
    """Of the compared sides of unseen patients, on how many a reader changed the volume."""
    accepted_sides: int
    """Of the compared sides of unseen patients, how many were accepted, and have fluid by either weights."""
    seen: int
    """How many reviewed studies are left out of those two, because a compared version was trained on the patient."""
    failed: int
    """On how many further studies the candidate could not be run."""
    last_error: str


@documented
class KeptStudies(TypedDict):
    """The reviewed series that are kept past `spool.keep_images_hours`."""

    series: int
    size_bytes: int
    quota_bytes: int


@documented
class Quality(TypedDict):
    """How the networks do at this site, over the latest months that have studies."""

    months: list[QualityGroup]
    """Newest first."""
    scanners: list[QualityGroup]
    """The 20 busiest, and then the others as one."""
    models: list[QualityGroup]
    """The 20 latest sets of versions."""
    withdrawn: int
    """How many results were withdrawn in or after these months, on any scanner. No other figure counts them."""
    shifts: list[Shift]
    trials: list[TrialReport]
    """Newest first, over the latest 2,000 runs of any candidate."""
    kept: KeptStudies
