"""results.csv, which has the columns of the node's export and is valid at every moment of a run."""

import csv
from collections.abc import Iterable, Mapping, Sequence
from io import StringIO
from pathlib import Path

from pydicom import Dataset

from pleura.nets.files import replacing
from pleura.node.cohort.journal import Row
from pleura.node.findings.columns import SERIES_COLUMNS, STUDY_COLUMNS
from pleura.node.series.files import natural_order
from pleura.node.series.header_values import series_values, study_values
from pleura.node.spreadsheet import as_cell

TABLE = "results.csv"
FIRST_COLUMNS = ("source", "folder", "state", "images", *STUDY_COLUMNS, *SERIES_COLUMNS, "reason")
TABLE_START = "\N{BYTE ORDER MARK}source,folder,".encode()


def header_cells(header: Dataset) -> Row:
    study, series = study_values(header), series_values(header)
    return {column: study[name] for column, name in STUDY_COLUMNS.items()} | {
        column: series[name] for column, name in SERIES_COLUMNS.items()
    }


class Table:
    """Rows are appended as their cases end, and `sort` puts them in the order of their sources."""

    def __init__(self, folder: Path, result_columns: Iterable[str]) -> None:
        self.path, self.columns = folder / TABLE, (*FIRST_COLUMNS, *result_columns)
        self._cases: dict[str, tuple[str, bytes]] = {}
        self.sort()

    def __contains__(self, case_id: str) -> bool:
        return case_id in self._cases

    @property
    def case_ids(self) -> list[str]:
        return sorted(self._cases, key=lambda case_id: self._cases[case_id][0])

    def add(self, case_id: str, rows: Sequence[Mapping[str, object]]) -> None:
        """Add the rows of a case, in place of any that it had."""
        writer = csv.writer(text := StringIO(), quoting=csv.QUOTE_NONNUMERIC)
        writer.writerows([as_cell(row.get(column)) for column in self.columns] for row in rows)
        lines = text.getvalue().encode(errors="backslashreplace")  # A file's name may be in no encoding.
        had_rows = case_id in self._cases
        self._cases[case_id] = natural_order(str(rows[0]["source"])), lines
        if had_rows:
            self.sort()
        else:
            with self.path.open("ab") as file:
                file.write(lines)

    def sort(self) -> None:
        with replacing(self.path) as file:
            file.write(f"\N{BYTE ORDER MARK}{','.join(self.columns)}\r\n".encode())
            file.writelines(self._cases[case_id][1] for case_id in self.case_ids)
