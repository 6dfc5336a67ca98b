"""One run over a cohort: it skips what is done, saves each new result, and lists them all."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

from pydicom import Dataset

from pleura.node.analysis import Progress
from pleura.node.cohort.cases import Case, Kind, common_path, digest
from pleura.node.cohort.journal import Entry, Journal, Record, Row
from pleura.node.cohort.output import Output
from pleura.node.cohort.page import PAGE, write_page
from pleura.node.cohort.pipeline import Pipeline, Step, ahead, clean_up
from pleura.node.cohort.search import CaseSearch
from pleura.node.cohort.table import Table, header_cells
from pleura.node.cohort.weights import Weights
from pleura.node.findings.columns import Result
from pleura.node.refusal import Refusal
from pleura.node.segmentation import PictureSegmentation, Segmentation
from pleura.node.series import PassedOver, SeriesIdentity, read_header

DONE, REFUSED, FAILED = "done", "refused", "failed"
"""The states of a row, which mean what they do in the node's export."""
GREW = "More of its study's images were found, so the study is analysed again."


@dataclass(frozen=True)
class Saved:
    series: SeriesIdentity | None
    paths: tuple[Path, ...]
    folder: Path
    document: Result


class CohortRun:
    """Raises FileExistsError if `out` holds a file that the run would overwrite and that pleura didn't write."""

    def __init__(
        self,
        sources: Sequence[Path],
        out: Path,
        weights: Weights,
        *,
        all_series: bool = False,
        allow_children: bool = False,
        outlines: bool = False,
    ) -> None:
        self._save_options = {"outlines": outlines} if not weights.are_for_pictures else {}
        self._method = weights.method(all_series=all_series, allow_children=allow_children)
        self._output = Output(out, sources, pictures=weights.are_for_pictures)
        versions = [(card.version, card.sha256) for card in weights.cards]
        self._settings = version("pleura"), versions, all_series, allow_children, outlines, self._output.is_flat
        self.search = CaseSearch(
            sources,
            pictures=weights.are_for_pictures,
            is_output=self._output.holds,
            may_start_early=lambda case_id: case_id not in self._journal,  # A part of a study would not be skipped.
        )
        self.ended = self.skipped = self._more_in_zips = 0
        """How many cases have ended, and how many of those were skipped."""

    @property
    def count(self) -> int:
        """How many cases are known so far."""
        return self.search.count + self._more_in_zips

    def run(
        self,
        report: Callable[[Sequence[Saved | PassedOver]], None] = lambda _: None,
        progress: Progress | None = None,
    ) -> list[Row]:
        """Return the rows of results.csv. `report` gets the outcomes of each step, and none for a skipped case.

        One thread reads the next case and another runs the networks, while the caller's saves the last result.
        """
        out = self._output.folder
        out.mkdir(parents=True, exist_ok=True)
        (out / PAGE).unlink(missing_ok=True)
        self._table, self._journal, is_whole = Table(out, self._method.columns), Journal(out), False
        pipeline = Pipeline(self._method, True, progress, self._is_done)
        with closing(self._journal):
            try:
                with pipeline.reading(self.search) as read, ahead(map(pipeline.analysed, read)) as steps, self.search:
                    for outcomes in self._saved(steps):
                        report(outcomes)
                is_whole = True
            finally:
                self._table.sort()
                write_page(out, self._journal, self._table.case_ids, is_whole=is_whole)
            return [entry.row for case_id in self._table.case_ids for entry in self._journal[case_id].entries]

    def _saved(self, steps: Iterator[Step[Any]]) -> Iterator[Sequence[Saved | PassedOver]]:
        entries: list[Entry] = []
        causes: list[PassedOver] = []
        for step in steps:
            case, told = step.case, list[Saved | PassedOver]()
            if case.id in self._table and not entries and not causes:
                told.append(PassedOver(None, GREW, case.paths, refused=False))
            for outcome in step.outcomes:
                if not isinstance(outcome, PassedOver):
                    outcome = self._save(case, outcome, entries)
                if isinstance(outcome, PassedOver):
                    causes.append(outcome)
                    outcome = replace(outcome, paths=case.as_given(outcome.paths))
                told.append(outcome)
            if step.is_skipped:
                self._skip(case)
            elif step.ends_case:
                self._end(case, entries, causes)
                entries, causes = [], []
            clean_up(step)
            del step  # It holds a volume, which must be freed before the next but one is read.
            yield told

    def _save(self, case: Case, result: Segmentation | PictureSegmentation, entries: list[Entry]) -> Saved | PassedOver:
        """Write the result, and add its entry to `entries`."""
        paths = case.as_given(result.paths)
        name = self._output.folder_name(replace(result, paths=paths))
        try:
            with self._output.replacing_result(name) as folder:
                document = result.save(folder, **self._save_options).document
            preview = self._method.preview(result, document)
        except Exception as error:  # Whatever is wrong with this result, the others still get their turn.
            return PassedOver(result.series, f"Its results can't be written: {error}", result.paths, faulted=True)
        cells = {column: cell(document) for column, cell in self._method.columns.items()}
        row = self._row(case, DONE, result.paths, result.header) | {"folder": name} | cells
        entries.append(Entry.of(row, preview, self._output.digest_of(name)))
        return Saved(result.series, paths, folder, document)

    def _end(self, case: Case, entries: Sequence[Entry], causes: Sequence[PassedOver]) -> None:
        """Record a case. Each X-ray gets a row, and a CT study one for its main fault or, with no result, refusal."""
        if not self._method.takes_pictures:
            faults = [cause for cause in causes if cause.faulted]
            listed = faults or [cause for cause in causes if cause.refused and not entries]
            causes = [max(listed, key=lambda cause: len(cause.paths))] if listed else []
        entries = [*entries, *(Entry.of(self._row_of_cause(case, cause)) for cause in causes)]
        superseded = self._journal[case.id].entries if case.id in self._table else []
        record = Record(case.id, self._stamp(case), case.count_in_zip, list(entries))
        self._journal.add(record)
        self._list(record)
        self._remove_unlisted(_folders(superseded) - _folders(entries))

    def _skip(self, case: Case) -> None:
        for earlier in self._records_of(case):
            record = replace(earlier, entries=[entry.spelt_from(case.source) for entry in earlier.entries])
            if record != earlier:
                self._journal.add(record)
            self._list(record)
            self.skipped += 1

    def _list(self, record: Record) -> None:
        if record.case_id not in self._table:
            self.ended += 1
            self._more_in_zips += record.count_in_zip - 1 if record.case_id.endswith("/0") else 0
        self._table.add(record.case_id, [entry.row for entry in record.entries])

    def _remove_unlisted(self, folder_names: set[str]) -> None:
        """Delete the results that this run made from parts of studies, and has since replaced with others."""
        for case_id in self._table.case_ids if folder_names else ():
            folder_names -= _folders(self._journal[case_id].entries)
        for name in folder_names:
            self._output.remove(name)

    def _records_of(self, case: Case) -> list[Record]:
        """Return the journal's records of a case, or of all the cases in a zip. Raises KeyError if one is missing."""
        if case.kind is not Kind.ZIP:
            return [self._journal[case.id]]
        return [self._journal[case.id_in_zip(index)] for index in range(self._journal[case.id_in_zip(0)].count_in_zip)]

    def _is_done(self, case: Case) -> bool:
        """A refusal is never done, since its cause may have been a lack of memory or of permission."""
        try:
            records = self._records_of(case)
        except KeyError:
            return False
        entries = [entry for record in records for entry in record.entries]
        return all(record.stamp == self._stamp(case) for record in records) and all(
            entry.preview and entry.written == self._output.digest_of(entry.row["folder"]) for entry in entries
        )

    def _stamp(self, case: Case) -> str:
        return digest(case.stamp, self._settings, self._table.columns)

    def _row_of_cause(self, case: Case, cause: PassedOver) -> Row:
        header = None
        with suppress(Refusal, OSError):
            header = read_header(cause.paths[0]) if case.kind is Kind.DICOM else None
        state = FAILED if cause.faulted else REFUSED
        return self._row(case, state, cause.paths, header) | {"reason": cause.reason}

    def _row(self, case: Case, state: str, paths: Sequence[Path], header: Dataset | None) -> Row:
        source = common_path(case.as_given(paths)) if self._method.takes_pictures else case.source
        known = {"source": source, "folder": "", "state": state, "reason": ""}
        known_of_files = {"images": len(paths) if case.kind is Kind.DICOM else None} | header_cells(header or Dataset())
        return dict.fromkeys(self._table.columns) | known | known_of_files


def _folders(entries: Sequence[Entry]) -> set[str]:
    return {entry.row["folder"] for entry in entries if entry.preview}
