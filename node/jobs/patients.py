"""Whether two studies are of one patient."""

import re

from pleura.node.jobs.tables import Study
from pleura.node.series.identity import folded

PLACEHOLDER = re.compile(r"0*|x+|anon.*|unknown.*|none|n/?a|noname|patient|test")


def is_same_patient(one: Study, other: Study) -> bool:
    """A change against another person's study is worse than none, so a name or a birth date must back the ID."""
    name, birth_dates = folded(one.patient_name), {one.patient_birth_date, other.patient_birth_date}
    agree = (
        (one.patient_id, one.patient_issuer, name)
        == (other.patient_id, other.patient_issuer, folded(other.patient_name))
        and len(birth_dates - {""}) <= 1
        and {one.patient_sex, other.patient_sex} != {"M", "F"}
    )
    is_backed = not PLACEHOLDER.fullmatch(name) or "" not in birth_dates
    return agree and is_backed and not PLACEHOLDER.fullmatch(folded(one.patient_id))
