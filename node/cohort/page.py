"""results.html: one self-contained page with the key slices of every result, the doubtful ones first."""

from __future__ import annotations

from base64 import b64encode
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import IntEnum
from io import BytesIO
from pathlib import Path
from typing import TYPE_CHECKING, Self

from PIL import Image

from pleura.nets.files import replacing
from pleura.node.cohort.cases import common_path
from pleura.node.findings.wording import RESEARCH_ONLY

if TYPE_CHECKING:
    from pleura.node.cohort.journal import Entry, Journal

PAGE = "results.html"
PAGE_START = b"<!doctype html>\n<!-- pleura segment -->"


class Section(IntEnum):
    """The parts of the page, in their order."""

    DOUBTFUL = 0
    WARNED = 1
    PLAIN = 2
    NOT_ANALYSED = 3


HEADINGS = {
    Section.DOUBTFUL: "Doubtful",
    Section.WARNED: "With a warning",
    Section.PLAIN: "No warning",
    Section.NOT_ANALYSED: "Not analysed",
}


@dataclass(frozen=True)
class Preview:
    """What the page shows of one result."""

    section: int
    order: float
    """Within a section, the lowest comes first."""
    numbers: Sequence[Sequence[str]]
    """The rows of a small table."""
    warnings: Sequence[str]
    jpeg: str
    """The picture, in base 64."""
    size: Sequence[int]

    @classmethod
    def of(
        cls,
        section: Section,
        order: float,
        numbers: Sequence[Sequence[str]],
        warnings: Sequence[str],
        picture: Image.Image,
    ) -> Self:
        picture.save(jpeg := BytesIO(), "JPEG", quality=70, subsampling=0)  # Subsampling would fade thin outlines.
        return cls(section, order, numbers, warnings, b64encode(jpeg.getvalue()).decode(), picture.size)


def write_page(folder: Path, journal: Journal, case_ids: Sequence[str], *, is_whole: bool) -> None:
    """The entries are read from the journal as they are written, so that one picture at a time is in memory."""
    from jinja2 import Environment, StrictUndefined

    places: list[tuple[int, float, str, int]] = []
    sources = []
    for case_id in case_ids:
        for index, entry in enumerate(journal[case_id].entries):
            section, order = (shown.section, shown.order) if (shown := entry.preview) else (Section.NOT_ANALYSED, 0)
            places.append((section, order, case_id, index))
            sources.append(Path(entry.row["source"]))
    places.sort(key=lambda place: place[:2])
    shared_folder = common_path(sources) if len(sources) > 1 else "."

    def entries(section: int) -> Iterator[Entry]:
        return (journal[case_id].entries[index] for own, _, case_id, index in places if own == section)

    counts = Counter(place[0] for place in places)
    sections = [(Section(each).name.lower(), HEADINGS[Section(each)], counts[each], entries(each)) for each in counts]
    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    template = environment.from_string(Path(__file__).with_name(PAGE).read_text("utf-8"), {"caution": RESEARCH_ONLY})
    with replacing(folder / PAGE) as file:
        for text in template.generate(sections=sections, shared_folder=shared_folder, is_whole=is_whole):
            file.write(text.encode(errors="backslashreplace"))
