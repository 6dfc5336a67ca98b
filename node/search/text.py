"""Turns what someone typed into conditions on the search index."""

import re
from itertools import takewhile

from sqlalchemy import ColumnElement, or_, select

from pleura.node.series.identity import is_uid
from pleura.node.storage.search_text import NAME_MARK, spellings, words_of
from pleura.node.storage.tables import Job, SearchEntry, Series, Study

_JOB_NUMBER = re.compile(r"(?:job *)?#? *([1-9][0-9]{0,17})", re.IGNORECASE)
_TITLE = re.compile(r"(?:mrs?|ms|miss|mx|dr|prof)\.?")
_DECIMAL = re.compile(r"[0-9]{1,2}\.[0-9]+[a-z]*")


def conditions(search: str) -> list[ColumnElement[bool]]:
    """Return the conditions that a job must all meet. An empty search has none."""
    if not (number := job_number(search)):
        titles, words = _words(search)
        # "MR" may as well belong to an accession number or a description, so it is passed over only beside a name.
        in_name = [_starts_name(word) for word in words if spellings(word)] if titles else []
        return [*(or_(_has(title), *in_name) for title in titles), *map(_has, dict.fromkeys(words))]
    is_that_job = SearchEntry.id == number
    return [is_that_job | _contains(str(number)) if search.strip().isdecimal() else is_that_job]


def job_number(search: str) -> int | None:
    """Return the number in a search such as "12", "#12" or "job 12". Only the first may also be part of an ID."""
    numbered = _JOB_NUMBER.fullmatch(search.strip())
    return int(numbered[1]) if numbered else None


def _words(search: str) -> tuple[list[str], list[str]]:
    """Return the leading titles, and the other words. Names such as "garcia-lopez" are taken apart.

    Loose punctuation is left out. So are initials beside two whole words, since a scanner seldom has the middle name
    of "John Q. Doe".
    """
    typed = words_of(search)
    words = [part for word in typed for part in _parts(word) if spellings(part)]
    titles = list(takewhile(_TITLE.fullmatch, words[:-1]))
    del words[: len(titles)]
    whole = [word for word in words if not _is_initial(word) and not re.fullmatch("[a-z]", word)]
    return titles, (whole if len(whole) > 1 else words) or typed


def _parts(word: str) -> list[str]:
    return [word] if re.search(r"\d", word) else re.split(r"[-\u2010-\u2015/]|(?<=\.)", word)


def _is_initial(word: str) -> bool:
    return re.fullmatch(r"[^\W\d_]\.", word) is not None


def _has(word: str) -> ColumnElement[bool]:
    # Without its point, the thickness in "chest 1.0" would be found in most accession numbers.
    if _DECIMAL.fullmatch(word) or not spellings(word):
        in_text = _contains(word)
    elif _is_initial(word):
        in_text = _starts_name(word)
    else:
        in_text = _contains(*spellings(word))
    if not is_uid(word):
        return in_text
    jobs = select(Job.id).join(Series)
    by_uid = jobs.where(Series.uid == word).union(jobs.join(Study).where(Study.uid == word))
    return in_text | SearchEntry.id.in_(by_uid)


def _starts_name(word: str) -> ColumnElement[bool]:
    return _contains(*(NAME_MARK + each for each in spellings(word)))


def _contains(*alternatives: str) -> ColumnElement[bool]:
    return or_(*(SearchEntry.words.contains(each, autoescape=True) for each in alternatives))
