from dataclasses import replace
from datetime import date, time

import numpy as np
import pytest

from pleura.node.findings import Findings, SideFindings, Size, Status, StudyTime, Visit, with_change, wording
from pleura.node.findings.impression import impression

DRY = SideFindings(2000.0, Status.MEASURED, Status.NONE_DETECTED, 0.0)
UNSEEN = SideFindings(0.0, Status.MEASURED, Status.NOT_ASSESSED, effusion_reason="no aerated lung was found")
DOUBT = {"possible_effusion_ml": 33.0, "possible_effusion_place": "at the apex"}
JUNE_1 = StudyTime(date(2026, 6, 1), time(8))


def wet(volume_ml, status=Status.MEASURED, **more):
    return SideFindings(1500.0, Status.MEASURED, status, volume_ml, **more)


def cut(volume_ml, **more):
    return wet(volume_ml, Status.AT_LEAST, **more)


def doubtful(*more_reasons):
    side = replace(UNSEEN, **DOUBT)
    return replace(side, effusion_reason="; ".join([wording.possible_effusion(side), *more_reasons]))


def compared(now, before, when=StudyTime(date(2026, 6, 15)), models=None):  # noqa: B008
    return impression(
        with_change(Findings(*now), [Visit(1, JUNE_1, Findings(*before), {})], when=when, models=models or {})
    )


@pytest.mark.parametrize(
    ("right", "left", "expected"),
    [
        (DRY, DRY, "No pleural effusion detected."),
        (
            wet(61, effusion_size=Size.SMALL),
            wet(689, effusion_size=Size.MODERATE),
            "Moderate left pleural effusion, about 690 mL. Small right effusion, about 60 mL.",
        ),
        (
            wet(1449, effusion_loculated=True),
            DRY,
            "Right pleural effusion, loculated, about 1400 mL. No left effusion detected.",
        ),
        (
            cut(599, effusion_size=Size.MODERATE, effusion_reason="it is cut off"),
            UNSEEN,
            "Moderate or larger right pleural effusion, at least 590 mL (it is cut off). "
            "Left side not assessed for effusion (no aerated lung was found).",
        ),
        (
            DRY,
            doubtful(),
            "Possible left pleural effusion, about 30 mL at the apex, indeterminate. No right effusion detected.",
        ),
        (
            wet(200, **DOUBT),
            doubtful("it is cut off"),
            "Right pleural effusion, about 200 mL. Possible further right fluid, about 30 mL at the apex, not counted. "
            "Possible left effusion, about 30 mL at the apex, indeterminate. "
            "Left side not fully assessed (it is cut off).",
        ),
        (
            DRY,
            replace(DRY, pneumothorax_ml=608.0, pneumothorax_status=Status.AT_LEAST),
            "Suspected left pneumothorax, at least 600 mL; confirm on the images. No pleural effusion detected.",
        ),
    ],
)
def test_it_says_what_was_found_and_no_more(right, left, expected):
    assert impression(Findings(right, left)) == expected


@pytest.mark.parametrize(
    ("now", "before", "expected"),
    [
        (wet(689), wet(251), "Left pleural effusion, about 690 mL, increased from 250 mL on 1 June 2026."),
        (wet(251), cut(1097), "Left pleural effusion, about 250 mL, decreased from at least 1000 mL on 1 June 2026."),
        (wet(260), wet(251), "Left pleural effusion, about 260 mL, no measurable change from 250 mL on 1 June 2026."),
        (cut(260), wet(251), "Left pleural effusion, at least 260 mL, not comparable with 250 mL on 1 June 2026."),
        (cut(594), DRY, "Left pleural effusion, at least 590 mL, new since 1 June 2026."),
        (wet(20), DRY, "Left pleural effusion, about 20 mL, none detected on 1 June 2026."),
        (
            wet(400),
            UNSEEN,
            "Left pleural effusion, about 400 mL, not comparable, as this side was not assessed on 1 June 2026.",
        ),
        (DRY, wet(251), "No left pleural effusion detected; previously 250 mL on 1 June 2026."),
        (
            UNSEEN,
            wet(251),
            "Left side not assessed for pleural effusion (no aerated lung was found); "
            "previously 250 mL on 1 June 2026.",
        ),
    ],
)
def test_it_quotes_the_prior(now, before, expected):
    assert compared((DRY, now), (DRY, before)) == f"{expected} No right effusion detected."


def test_it_gives_the_time_of_a_recent_prior_and_says_if_the_methods_differ():
    words = compared((DRY, wet(251)), (DRY, wet(1097)), StudyTime(JUNE_1.day, time(17)), {"effusion": "new"})
    assert "decreased from 1100 mL on 1 June 2026 at 08:00." in words
    assert words.endswith("The prior was measured by a different method.")
    assert compared((DRY, DRY), (DRY, DRY), models={"effusion": "new"}) == "No pleural effusion detected."


def test_rounding_stays_well_within_the_range_and_never_raises_a_lower_bound():
    for volume_ml in np.random.default_rng(0).uniform(np.log(15), np.log(6000), 200):
        volume_ml = float(np.exp(volume_ml))
        about_ml, least_ml = (
            int(impression(Findings(each(volume_ml), DRY)).split(" mL")[0].split()[-1]) for each in (wet, cut)
        )
        assert abs(about_ml - volume_ml) <= max(5, 0.05 * volume_ml)
        assert volume_ml - max(10, 0.1 * volume_ml) <= least_ml <= volume_ml
