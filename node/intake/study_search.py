"""Finds all the studies that match a query, in an archive that may limit its answers without saying so.

The limit is at least the length of the longest answer so far, so any shorter answer is complete. The query of any other
answer is split into ranges of dates, or within one day into ranges of times. Each range holds only some of that
answer's studies, so it either gives a shorter answer or reveals more studies.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import date

from pleura.node.connections import Rejected, Unavailable
from pleura.node.intake.archives import Answer, Archive, Attributes

SMALLEST_LIKELY_LIMIT = 5
DAYS_AROUND = 7
LAST_DAY, LAST_SECOND = date.max.toordinal(), 24 * 3600 - 1


@dataclass(frozen=True)
class FoundStudies:
    matches: list[Attributes]
    doubtful_dates: list[str]
    """The study dates, as in DICOM, on which the archive may have further matches. An empty one stands for no date."""

    @property
    def uids(self) -> list[str]:
        return [each["StudyInstanceUID"] for each in self.matches]


def find_studies(archive: Archive, query: Attributes) -> FoundStudies:
    """Find the CT studies that match `query`."""
    query = query | {"ModalitiesInStudy": "CT"}
    answers = [(query, archive.search("STUDY", query))]
    longest = 2
    unproven: list[Answer] = []
    for query, answer in answers:  # The list grows as queries are split.
        longest = max(longest, len(answer.matches))
        if answer.is_cut_short or len(answer.matches) == longest:
            parts, is_exhaustive = _search_in_parts(archive, query, answer)
            answers += parts
            if not is_exhaustive:
                unproven.append(answer)
    matches = list({each["StudyInstanceUID"]: each for _, answer in answers for each in answer.matches}.values())
    may_have_limit = longest >= SMALLEST_LIKELY_LIMIT or len(matches) > len(answers[0][1].matches)
    full = [answer for answer in unproven if len(answer.matches) == longest and may_have_limit]
    if full and _gives_longer_answers(archive, full[0]):
        full = []
    doubtful = full + [answer for answer in unproven if answer.is_cut_short]
    return FoundStudies(matches, sorted({each["StudyDate"] for answer in doubtful for each in answer.matches}))


def _search_in_parts(
    archive: Archive, query: Attributes, answer: Answer
) -> tuple[list[tuple[Attributes, Answer]], bool]:
    """Return the answers to narrower queries, and whether those queries together cover all that `query` does."""
    first_day, last_day = _DATES.bounds(query)
    axis = _TIMES if first_day == last_day else _DATES
    values = [axis.parse(each[axis.keyword]) for each in answer.matches]
    ranges = _split(*axis.bounds(query), sorted({value for value in values if value is not None}))
    narrower = [query | {axis.keyword: axis.format(*each)} for each in ranges]
    try:
        parts = [(each, archive.search("STUDY", each)) for each in narrower]
    except (Rejected, Unavailable):
        if axis is _DATES:
            raise
        parts = []  # Not every archive can search by time.
    return parts, bool(parts) and None not in values


def _split(first: int, last: int, values: list[int]) -> list[tuple[int, int]]:
    """Split an inclusive range between the sorted `values`, or around the only one."""
    if not values or first == last or values[0] < first or values[-1] > last:  # The archive may ignore the range.
        return []
    middle = values[(len(values) - 1) // 2]
    starts = [first, middle + 1] if len(values) > 1 else [first, middle, middle + 1]
    ranges = zip(starts, [*(start - 1 for start in starts[1:]), last], strict=True)
    return [(start, end) for start, end in ranges if start <= end]


def _gives_longer_answers(archive: Archive, answer: Answer) -> bool:
    """Whether a search for all studies of the days around finds more than `answer`, which then was not at a limit."""
    day = max(_parse_date(each["StudyDate"]) or 0 for each in answer.matches)
    if not DAYS_AROUND < day < LAST_DAY - DAYS_AROUND:
        return False
    wider = archive.search("STUDY", {"StudyDate": _format_dates(day - DAYS_AROUND, day + DAYS_AROUND)})
    return len(wider.matches) > len(answer.matches)


@dataclass(frozen=True)
class _Axis:
    """An attribute by which a query can be split. Its values are whole numbers here: days, or seconds."""

    keyword: str
    whole_range: tuple[int, int]
    parse: Callable[[str], int | None]
    format: Callable[[int, int], str]

    def bounds(self, query: Attributes) -> tuple[int, int]:
        ends = query.get(self.keyword, "").split("-")
        first, last = self.parse(ends[0]), self.parse(ends[-1])
        return self.whole_range[0] if first is None else first, self.whole_range[1] if last is None else last


def _parse_date(text: str) -> int | None:
    try:
        return date.fromisoformat(text).toordinal()
    except ValueError:
        return None


def _format_dates(first: int, last: int) -> str:
    start, end = (date.fromordinal(day).isoformat().replace("-", "") for day in (first, last))
    return start if first == last else f"{start if first > 1 else ''}-{end if last < LAST_DAY else ''}"


def _parse_time(text: str) -> int | None:
    found = re.fullmatch(r"([01]\d|2[0-3])([0-5]\d)([0-5]\d(?=$|\.))?(\.\d*)?", text)
    return int(found[1]) * 3600 + int(found[2]) * 60 + int(found[3] or 0) if found else None


def _format_times(first: int, last: int) -> str:
    """Orthanc compares times as text. The ends are written so that "0930" and "093015.5" also fall in one range."""
    start, end = (f"{second // 3600:02}{second // 60 % 60:02}{second % 60:02}" for second in (first, last))
    return f"{start.removesuffix('00')}-{end}.999999"


_DATES = _Axis("StudyDate", (1, LAST_DAY), _parse_date, _format_dates)
_TIMES = _Axis("StudyTime", (0, LAST_SECOND), _parse_time, _format_times)
