"""The record of the cases that have been analysed into an output folder, by which a later run skips them.

It is a working file with one line of JSON for each case. A line that can't be read only means that its case is analysed
again. The lines hold the page's pictures, so only their places are kept in memory.
"""

import json
import os
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, Self

from pleura.nets.files import replacing
from pleura.node.cohort.cases import absolute
from pleura.node.cohort.page import Preview

JOURNAL = ".pleura-done.jsonl"
Row = dict[str, Any]


@dataclass(frozen=True)
class Entry:
    """One row of the table. A refusal has neither of the last two fields."""

    row: Row
    absolute_source: str
    """A later run may reach the row's source by another path."""
    preview: Preview | None = None
    written: str = ""
    """A digest of the result's files, which tells whether they are still there."""

    @classmethod
    def of(cls, row: Row, preview: Preview | None = None, written: str = "") -> Self:
        return cls(row, absolute(Path(row["source"])), preview, written)

    def spelt_from(self, source: str) -> Self:
        """Name the row's source by way of `source`, which is the same place or holds it."""
        path = Path(source, os.path.relpath(self.absolute_source, source))
        return replace(self, row=self.row | {"source": str(path)})


@dataclass(frozen=True)
class Record:
    case_id: str
    stamp: str
    """A digest of the input's state, the weights and the options."""
    count_in_zip: int
    entries: list[Entry]

    @classmethod
    def from_json(cls, line: bytes) -> Self:
        stored = json.loads(line)
        entries = [
            Entry(**each | {"preview": each["preview"] and Preview(**each["preview"])}) for each in stored["entries"]
        ]
        return cls(**stored | {"entries": entries})


class Journal:
    """One thread may add records while another reads them."""

    def __init__(self, folder: Path) -> None:
        self._path = folder / JOURNAL
        if self._open():
            with self._file, replacing(self._path) as compacted:
                compacted.writelines(map(self._line, self._places))
            self._open()

    def __contains__(self, case_id: str) -> bool:
        return case_id in self._places

    def __getitem__(self, case_id: str) -> Record:
        return Record.from_json(self._line(case_id))

    def add(self, record: Record) -> None:
        """Append a record, which replaces any earlier one of its case."""
        line = json.dumps(asdict(record)).encode() + b"\n"
        self._file.write(line)
        self._file.flush()
        self._places[record.case_id] = self._file.tell() - len(line), len(line)

    def close(self) -> None:
        self._file.close()

    def _line(self, case_id: str) -> bytes:
        start, length = self._places[case_id]
        return os.pread(self._file.fileno(), length, start)

    def _open(self) -> bool:
        """Find each case's last line, and return whether the file holds any line besides those."""
        self._file = self._path.open("a+b")
        self._file.seek(0)
        self._places: dict[str, tuple[int, int]] = {}
        start = 0
        for line in self._file:
            with suppress(ValueError, KeyError, TypeError):
                if line.endswith(b"\n"):
                    self._places[Record.from_json(line).case_id] = start, len(line)
            start += len(line)
        return start > sum(length for _, length in self._places.values())
