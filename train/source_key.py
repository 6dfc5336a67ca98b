"""The private key from each case of a data set to where it came from.

It names patients, so it lies beside the data set's folder and not in it, and only its owner can read it. A copy of the
data set then holds nothing of it. The file has a line of JSON for each import of a case, and the last one counts.
"""

import json
import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from pleura.train.dataset import Case
from pleura.train.table import ReportTable

HEADINGS = {
    "case": "Case",
    "patient_id": "Patient ID",
    "accession": "Accession",
    "study_date": "Study date",
    "series_uid": "Series UID",
    "source": "Source",
    "origin": "Found in",
}


class SourceKey:
    def __init__(self, dataset_folder: Path) -> None:
        self.path = Path(f"{dataset_folder.resolve()}.sources.jsonl")

    def add(self, case: Case, facts: Mapping[str, str]) -> None:
        """`facts` has any of the keys of `HEADINGS`."""
        with open(self.path, "a", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
            file.write(json.dumps({"case": case.id, **facts}) + "\n")

    def read(self) -> dict[str, dict[str, str]]:
        """The facts of each case, by its ID. There are none if the key is missing, or is another user's."""
        known = {}
        with suppress(FileNotFoundError, PermissionError):
            for line in self.path.read_bytes().splitlines():
                with suppress(ValueError):  # A crash cut this line short.
                    facts = json.loads(line)
                    known[facts["case"]] = facts
        return known

    def table(self, cases: Iterable[Case]) -> ReportTable:
        """List those of `cases` that the key knows."""
        known = self.read()
        found = [known[case.id] for case in cases if case.id in known]
        columns = [column for column in HEADINGS if column == "case" or any(facts.get(column) for facts in found)]
        return ReportTable(
            "Sources",
            [HEADINGS[column] for column in columns],
            [[facts.get(column, "") for column in columns] for facts in found],
            "From the private key, which names patients." if found else f"{self.path} is missing, or knows no case.",
        )
