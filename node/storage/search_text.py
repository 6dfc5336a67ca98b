"""The text by which a job is found. It holds each value as it is written, and in the other ways that people type it.

A change to what `search_text` returns needs a migration that makes the stored text again.
"""

import re
import unicodedata
from collections.abc import Iterable

from anyascii import anyascii

NAME_MARK = "^"
"""It stands before each word of the patient's name, so that an initial can be looked for."""
_SEPARATORS = re.compile(r"[\^=,*]")
"""The separators of a DICOM name, a comma, and DICOM's wildcard."""
_SPELT_OUT = str.maketrans({"ä": "ae", "ö": "oe", "ø": "oe", "ü": "ue", "å": "aa", "đ": "dj"})


def search_text(name: str, others: Iterable[str]) -> str:
    """Return words with spaces between. `others` are values such as an ID, in which a space is mere punctuation."""
    marked = (NAME_MARK + word for word in _stored_words(name))
    return " ".join(dict.fromkeys([*marked, *(word for text in others for word in _stored_words(text))]))


def words_of(text: str) -> list[str]:
    """Split at spaces and separators, and drop case, which SQLite can't do beyond ASCII."""
    return [word for part in _parts(text) for word in part.split()]


def spellings(word: str) -> list[str]:
    """Return the word's letters and digits, with Latin letters in ASCII: "müller" gives "muller" and "mueller".

    Other scripts keep their letters, since many different names share one transliteration.
    """
    return list(dict.fromkeys(filter(None, map(_letters, (word, word.translate(_SPELT_OUT))))))


def _stored_words(text: str) -> list[str]:
    """Words are joined only within a part of a name, or else "hanna" would find Smith^Anna.

    Chinese, Japanese and Korean names are typed without a space, so those are joined whole too.
    """
    words = []
    for part in _parts(text):
        if part.isascii() and part.isalnum():  # Most are, and a migration goes through those of every job.
            words.append(part)
            continue
        for word in part.split():
            words += [_without_accents(word), *spellings(word)[:1]]
        words += [*spellings(part), *spellings(anyascii(part).lower())]
    if not text.isascii():
        words += spellings("".join(each for each in text if unicodedata.east_asian_width(each) in "WH"))
    return words


def _parts(text: str) -> list[str]:
    folded = unicodedata.normalize("NFC", unicodedata.normalize("NFKC", text).casefold())
    if not folded.isprintable():
        folded = "".join(each if each.isprintable() else " " for each in folded)
    return _SEPARATORS.split(folded)


def _letters(word: str) -> str:
    if word.isascii():
        return "".join(filter(str.isalnum, word))
    # A modifier letter, such as the apostrophe in many a name, becomes punctuation.
    latin = (
        anyascii(each).lower() if unicodedata.name(each, "").startswith(("LATIN", "MODIFIER")) else each
        for each in _without_accents(word)
    )
    return "".join(each for each in "".join(latin) if unicodedata.category(each)[0] in "LMN")


def _without_accents(word: str) -> str:
    if word.isascii():
        return word
    return "".join(each for each in unicodedata.normalize("NFKD", word) if not unicodedata.combining(each))
