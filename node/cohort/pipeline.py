"""Takes each case through reading and analysis. `ahead` lets these stages work on different cases at one time."""

import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp
from typing import Generic, Protocol, TypeVar

from pleura.node.analysis import Progress
from pleura.node.cohort.cases import REFUSALS, Case, Kind, cases_in_zip
from pleura.node.cohort.page import Preview
from pleura.node.cohort.search import CaseSearch
from pleura.node.findings.columns import Column, Result
from pleura.node.refusal import Refusal
from pleura.node.segmentation import PictureSegmentation, Segmentation
from pleura.node.series import PassedOver, SeriesIdentity

T = TypeVar("T")
R = TypeVar("R", bound=Segmentation | PictureSegmentation)
Analyse = Callable[[Progress | None], Sequence[R | PassedOver]]


@dataclass(frozen=True)
class Part(Generic[R]):
    """The files of a case that give at most one result."""

    series: SeriesIdentity | None
    paths: tuple[Path, ...]
    read: Callable[[], Analyse[R]]
    """Decodes the pixels, and returns the function that runs the networks on them. Both may raise Refusal."""


class Method(Protocol[R]):
    """A kind of analysis, with its weights and options."""

    takes_pictures: bool
    columns: Mapping[str, Column]
    """The columns of results.csv that come from result.json."""

    def load_networks(self) -> None:
        """Load the weights, unless that is done. Raises ModelError."""

    def split(self, kind: Kind, paths: tuple[Path, ...]) -> Sequence[Part[R] | PassedOver]:
        """Divide a case by its headers alone. Raises Refusal if it is of a kind that this method can't analyse."""

    def preview(self, result: R, document: Result) -> Preview: ...


@dataclass(frozen=True)
class Step(Generic[R]):
    """One part of a case, on its way through the stages."""

    case: Case
    outcomes: Sequence[R | PassedOver] = ()
    part: Part[R] | None = None
    analyse: Analyse[R] | None = field(default=None, repr=False)
    ends_case: bool = True
    is_skipped: bool = False
    scratch: Path | None = None
    """The folder of an unpacked zip, if no later step needs it."""


@contextmanager
def ahead(items: Iterator[T]) -> Iterator[Iterator[T]]:
    """Give the same items, while another thread makes the one after that which the caller is working on."""

    def fetched() -> Iterator[T]:
        coming = thread.submit(next, items, None)
        while (item := coming.result()) is not None:
            coming = thread.submit(next, items, None)
            yield item

    with ThreadPoolExecutor(1) as thread:
        yield fetched()


@dataclass(frozen=True)
class Pipeline(Generic[R]):
    """With `keep_going`, an unexpected error is not raised, but passes its part over as `faulted`."""

    method: Method[R]
    keep_going: bool
    progress: Progress | None = None
    is_done: Callable[[Case], bool] = lambda _: False

    @contextmanager
    def reading(self, search: CaseSearch) -> Iterator[Iterator[Step[R]]]:
        """Give the steps, each ready for `analysed`. The caller starts and stops `search` inside this block."""
        with TemporaryDirectory(prefix="pleura-") as scratch, ahead(self._read(search, Path(scratch))) as steps:
            yield steps

    def analysed(self, step: Step[R]) -> Step[R]:
        if not step.part or not step.analyse:
            return step
        self.method.load_networks()
        try:
            outcomes = step.analyse(self.progress)
        except Exception as error:
            outcomes = [self._passed_over(error, step.part.series, step.part.paths)]
        return replace(step, outcomes=[*step.outcomes, *outcomes], analyse=None)

    def _read(self, cases: Iterable[Case], scratch: Path) -> Iterator[Step[R]]:
        for case in cases:
            if case.kind is not Kind.ZIP or self.is_done(case):
                yield from self._read_case(case)
                continue
            folder = Path(mkdtemp(dir=scratch))
            try:
                inside = cases_in_zip(case, folder, pictures=self.method.takes_pictures)
            except Exception as error:
                yield Step(case, [self._passed_over(error, None, case.paths)], scratch=folder)
                continue
            for each in inside:
                for step in self._read_case(each):
                    yield replace(step, scratch=folder) if step.ends_case and each is inside[-1] else step

    def _read_case(self, case: Case) -> Iterator[Step[R]]:
        if self.is_done(case):
            yield Step(case, is_skipped=True)
            return
        try:
            if case.kind in REFUSALS:
                raise Refusal(REFUSALS[case.kind])
            parts = self.method.split(case.kind, case.paths)
        except Exception as error:
            parts = [self._passed_over(error, None, case.paths)]
        passed_over = [each for each in parts if isinstance(each, PassedOver)]
        readable = [each for each in parts if isinstance(each, Part)]
        if not readable:
            yield Step(case, passed_over)
        for part in readable:
            step = Step(case, passed_over if part is readable[0] else (), part, ends_case=part is readable[-1])
            try:
                step = replace(step, analyse=part.read())
            except Exception as error:
                step = replace(step, outcomes=[*step.outcomes, self._passed_over(error, part.series, part.paths)])
            yield step

    def _passed_over(self, error: Exception, series: SeriesIdentity | None, paths: tuple[Path, ...]) -> PassedOver:
        if isinstance(error, Refusal):
            return PassedOver(series, str(error), paths)
        if not self.keep_going:
            raise error
        return PassedOver.after(error, series, paths)


def clean_up(step: Step[R]) -> None:
    if step.scratch:
        shutil.rmtree(step.scratch)
