"""The columns that the node's CSV export shares with the results.csv of `pleura segment`."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from operator import methodcaller
from typing import Any

from pleura.nets.labels import Task
from pleura.node.findings.descriptions import FINDINGS
from pleura.node.findings.record import Side, SideFindings, Size, Status
from pleura.node.findings.sizes import counted_size_words

Result = Mapping[str, Any]
Column = Callable[[Result], Any]

STUDY_COLUMNS = {
    "patient_id": "patient_id",
    "patient_issuer": "patient_issuer",
    "patient_name": "patient_name",
    "accession": "accession",
    "study_date": "date",
    "study_uid": "uid",
}
"""Each column's name, and the name of its value in `series.header_values` and in the database."""
SERIES_COLUMNS = {"series_uid": "uid", "series_number": "number", "series_description": "description"}

_FIRST_OF_SIDE = (
    *("effusion_status", "effusion_ml", "effusion_size", "effusion_percent", "effusion_depth_mm", "effusion_hu"),
    *("lung_status", "lung_ml"),
)
FIRST = (
    *(f"{side}_{field}" for side in Side for field in _FIRST_OF_SIDE),
    *("partial", "lung_model", "effusion_model", "warnings"),
)
"""These columns keep their places, for programs that read by position. All others follow them."""


def _columns() -> Iterator[tuple[str, Column]]:
    yield "partial", lambda result: int(result["partial"])
    yield "warnings", lambda result: " ".join(result["warnings"])
    for task in Task:
        yield f"{task}_model", partial(_model, task)
    for side in Side:
        for field in ("possible_effusion_ml", "possible_effusion_place"):
            yield f"{side}_{field}", _value(side, field)
    for finding in FINDINGS:
        keys = ["status", "ml", "size", *(each.key for each in finding.measurements)]
        for side in Side:
            for field in map(finding.field, filter(finding.has, keys)):
                yield f"{side}_{field}", _value(side, field)
            for field in (finding.field(each.key) for each in finding.qualifiers):
                yield f"{side}_{field}", _flag(side, field)
            for end, name in enumerate(("range_low_ml", "range_high_ml") if finding.has("range_ml") else ()):
                yield f"{side}_{finding.field(name)}", _range_end(side, finding.field("range_ml"), end)


def _model(task: Task, result: Result) -> str:
    return result["models"].get(task, "")


def _value(side: Side, field: str) -> Column:
    key = side.value  # This is called for most cells of an export, and a plain string is the quickest key.
    return lambda result: result[key].get(field)


def _flag(side: Side, field: str) -> Column:
    return lambda result: None if (value := result[side].get(field)) is None else int(value)


def _range_end(side: Side, field: str, end: int) -> Column:
    return lambda result: (result[side].get(field) or (None, None))[end]


_ALL = dict(_columns())
RESULT_COLUMNS = {name: _ALL[name] for name in FIRST} | _ALL
"""Each column's name, and the function that gives its cell. A key that an older result lacks gives an empty cell."""


def _counted_size(side: Side, result: Result) -> str | None:
    stored = result[side]
    if stored["effusion_status"] != Status.AT_LEAST and (grade := stored.get("effusion_size")):
        return None if grade == Size.NONE else grade  # This is the usual case, and spares parsing the side.
    found = SideFindings.from_json(stored)
    return counted_size_words(found) if found.has_fluid else None


_PRIOR_OF_SIDE = (
    *("prior_effusion_status", "prior_effusion_ml", "effusion_change"),
    *("effusion_change_ml", "effusion_change_at_least_ml", "effusion_change_ml_per_day"),
)
NODE_COLUMNS: dict[str, Column] = {
    **{f"{side}_effusion_counted_size": partial(_counted_size, side) for side in Side},
    "prior_study_date": lambda result: (result.get("prior_study_date") or "").replace("-", ""),
    **{key: methodcaller("get", key) for key in ("prior_job", "prior_interval_days", "prior_method")},
    **{f"{side}_{field}": _value(side, field) for side in Side for field in _PRIOR_OF_SIDE},
}
"""The columns that only the node has, since `pleura segment` filters nothing and keeps no history."""
