"""Finds the cases in the inputs, in a thread of its own, so that the first can be analysed while the search goes on.

A study's files may lie anywhere among the inputs, so a study is known to be whole only when every header has been read.
That takes minutes for a thousand studies. Their files nearly always lie together, though, so a study may be handed out
once the search has left it well behind. If more of its files turn up after that, it is handed out again.
"""

import os
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path
from queue import SimpleQueue
from typing import Self

from pleura.node.cohort.cases import Case, Kind, id_of_file, identify
from pleura.node.series.files import folder_of, is_zip_input, walk
from pleura.node.series.limits import MIN_SLICES

LOOK_AHEAD = 2000
"""A study is handed out early when this many other files have followed it. They take about a second to read."""


@dataclass
class _Files:
    """The files of a case. Their names are packed, since a cohort has up to millions."""

    kind: Kind
    count: int = 0
    handed_out: int = 0
    """How many files the case had when it was last handed out."""
    names: dict[Path, bytearray] = field(default_factory=lambda: defaultdict(bytearray))

    def add(self, path: Path) -> None:
        self.names[path.parent] += os.fsencode(path.name) + b"\0"
        self.count += 1

    def paths(self) -> list[Path]:
        folders = [(folder, os.fsdecode(bytes(names))) for folder, names in self.names.copy().items()]
        return list(dict.fromkeys(folder / name for folder, names in folders for name in names.split("\0")[:-1]))


class CaseSearch:
    """Iterate over it, inside a `with` block, to get the cases.

    Pictures in folders count only with `pictures`, and no file counts for which `is_output` holds. `may_start_early`
    gets a study's ID, and says whether the study may be handed out before the search has ended.
    """

    def __init__(
        self,
        sources: Sequence[Path],
        *,
        pictures: bool = False,
        is_output: Callable[[Path], bool] = lambda _: False,
        may_start_early: Callable[[str], bool] = lambda _: False,
    ) -> None:
        self._sources, self._pictures = sources, pictures
        self._is_output, self._may_start_early = is_output, may_start_early
        self._found: dict[str, _Files] = {}
        self._ready: SimpleQueue[str | None] = SimpleQueue()
        self._is_stopped = False
        self.has_ended = False

    def __enter__(self) -> Self:
        self._thread = ThreadPoolExecutor(1, "search")
        self._searching = self._thread.submit(self._search)
        self._searching.add_done_callback(lambda _: self._ready.put(None))
        return self

    def __exit__(self, *_: object) -> None:
        self._is_stopped = True
        self._thread.shutdown()

    @property
    def count(self) -> int:
        """How many cases have been found so far. A zip counts as one."""
        return len(self._found)

    def __iter__(self) -> Iterator[Case]:
        while (case_id := self._ready.get()) and not self._is_stopped:
            files = self._found[case_id]
            if files.count > files.handed_out:
                files.handed_out = files.count
                yield Case.of(case_id, files.kind, files.paths())
        self._searching.result()

    def _search(self) -> None:
        position = 0
        left_behind: deque[tuple[int, str, int]] = deque()
        """Each study that may be whole: the position of its last file, its ID, and its count of files."""
        for (case_id, kind), together in groupby(self._identified(), lambda each: each[0]):
            files = self._found.setdefault(case_id, _Files(kind))
            before = files.count
            for _, path in together:
                if kind is Kind.DICOM or not files.count:
                    files.add(path)
                position += 1
                while left_behind and position - left_behind[0][0] >= LOOK_AHEAD:
                    _, study_id, count = left_behind.popleft()
                    if self._found[study_id].count == count and self._may_start_early(study_id):
                        self._ready.put(study_id)
            if kind is not Kind.DICOM:
                self._ready.put(case_id)
            elif before < MIN_SLICES <= files.count - before:  # A scout or a dose page may have come earlier.
                left_behind.append((position, case_id, files.count))
        self.has_ended = True
        for case_id in self._found:
            self._ready.put(case_id)

    def _identified(self) -> Iterator[tuple[tuple[str, Kind], Path]]:
        """Yield each file with its case. An input that holds no case is one itself, so that it is reported."""
        for source in self._sources:
            if not (folder := folder_of(source)):
                case = (id_of_file(source), Kind.ZIP) if is_zip_input(source) else identify(source)
                yield case or (id_of_file(source), Kind.NOTHING), source
                continue
            kinds = set()
            for path in walk(folder):
                if self._is_stopped:
                    return
                if not self._is_output(path) and (case := identify(path)):
                    kinds.add(case[1])
                    if self._pictures or case[1] is not Kind.PICTURE:
                        yield case, path
            if not kinds or (kinds == {Kind.PICTURE} and not self._pictures):
                yield (id_of_file(source), Kind.PICTURE if kinds else Kind.NOTHING), source
