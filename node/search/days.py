"""The first and last day of a period, as a user gives them on the command line, in the API or in the dashboard."""

import re
from datetime import date

_DAY = re.compile(r"([0-9]{4})-([0-9]{1,2})-([0-9]{1,2})|([0-9]{4})([0-9]{2})([0-9]{2})")


def read_day(text: str) -> date:
    """Raise a `ValueError` whose text is for the user."""
    if not (found := _DAY.fullmatch(text)):
        raise ValueError("give the date as YYYY-MM-DD, with all four digits of the year")
    return date(*map(int, filter(None, found.groups())))


def why_no_period(since: date | None, until: date | None) -> str | None:
    for name, day in (("start", since), ("end", until)):
        if day and day.year < 1000:  # A browser's date field makes the year 0024 of "24".
            return f"The {name} date is in the year {day.year}; give all four digits of the year."
    if since and until and until < since:
        return f"The end date, {until}, is before the start date, {since}."
    return None
