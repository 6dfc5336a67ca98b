"""Keeping a cell of a CSV file as text in a spreadsheet."""

import re

_MONTH = (
    "(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    "|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)"
)
_ALTERED = re.compile(
    rf"""
    [-=+@'\s] | (?:true|false)$
    | (?!\d++(?:\.\d++){{3}} | [a-z]{{1,2}}\d | $)              # This only saves time, on UIDs and most IDs.
      (?: 0\d+ | \d{{12,}} | \d*[.,]\d+ | [\d.]+e[-+]?\d+              # would lose digits as a number
        | \d+\. | \d+(?:,\d{{3}})+(?:\.\d*)? | \d+[ ]\d+/\d+           # would be written otherwise
        | [($€£][\d.,]+\)? | [\d.,]+[ ]?[-%$€£]                        # would become an amount
        | \d+(?:[-/:]\d+){{1,2}}(?:[T ][\d:]+)? | \d\d?\.\d\d?\.\d+    # would become a date or a time
        | [\d:]+[ ]?[ap]m | (?:\d+[- ]?)?{_MONTH}[- ]?\d*(?:,[ ]?\d+)?
      )$
    """,
    re.VERBOSE | re.IGNORECASE,
)
_FORMULA_WITHIN = re.compile(r';(?=[\s"]*[-=+@])')
"""Where the list separator is a semicolon, a spreadsheet starts a cell after each, quoted or not."""


def as_text(cell: str) -> str:
    """With an apostrophe before what a spreadsheet would run as a formula, or alter by taking it for a number."""
    cell = _FORMULA_WITHIN.sub(";'", cell) if ";" in cell else cell
    return f"'{cell}" if _ALTERED.match(cell) else cell


def as_cell(value: object) -> object:
    return as_text(value) if isinstance(value, str) else value
