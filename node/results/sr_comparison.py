"""The items of the structured report that compare one side's fluid with the prior's."""

from collections.abc import Iterator
from datetime import date

import highdicom as hd
from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code

from pleura.node.findings.descriptions import ML, OWN_SCHEME
from pleura.node.findings.record import Direction, Findings, SideFindings, Status

PRIOR_DATE = Code("PRIORDATE", OWN_SCHEME, "Date of the prior study")
PRIOR_VOLUME = Code("PRIORVOLUME", OWN_SCHEME, "Volume in the prior study")
INTERVAL = Code("INTERVAL", OWN_SCHEME, "Time since the prior study")
CHANGE = Code("CHANGE", OWN_SCHEME, "Change in volume since the prior study")
RATE = Code("RATE", OWN_SCHEME, "Rate of change in volume")
DAYS, ML_A_DAY = Code("d", "UCUM", "day"), Code("cm3/d", "UCUM", "cubic centimeter per day")
DIRECTIONS = {
    Direction.INCREASED: codes.cid6134.IncreaseInSize,
    Direction.DECREASED: codes.cid6134.DecreaseInSize,
    Direction.NO_MEASURABLE_CHANGE: codes.cid6134.NoSignificantChangesInTheFinding,
    Direction.NOT_COMPARABLE: codes.SCT.Indeterminate,
}


def measurements(findings: Findings, found: SideFindings) -> Iterator[hd.sr.Measurement]:
    """A change is signed, so "decreased by at least" is a maximum, where "increased by at least" is a minimum."""
    bound_ml = found.effusion_change_at_least_ml
    change_bound = (codes.SCT.Minimum if bound_ml > 0 else codes.SCT.Maximum) if bound_ml else None
    prior_bound = codes.SCT.Minimum if found.prior_effusion_status is Status.AT_LEAST else None
    for name, value, unit, derivation in (
        (PRIOR_VOLUME, found.prior_effusion_ml, ML.code, prior_bound),
        (INTERVAL, findings.prior_interval_days, DAYS, None),
        (CHANGE, bound_ml or found.effusion_change_ml, ML.code, change_bound),
        (RATE, found.effusion_change_ml_per_day, ML_A_DAY, change_bound),
    ):
        if value is not None:
            yield hd.sr.Measurement(name, value, unit, derivation=derivation)


def evaluations(found: SideFindings) -> Iterator[hd.sr.QualitativeEvaluation]:
    if found.effusion_change:
        yield hd.sr.QualitativeEvaluation(codes.DCM.QualitativeDifference, DIRECTIONS[found.effusion_change])


def prior_date(findings: Findings) -> hd.sr.DateContentItem:
    day = date.fromisoformat(findings.prior_study_date or "")
    return hd.sr.DateContentItem(PRIOR_DATE, day, hd.sr.RelationshipTypeValues.CONTAINS)
