"""What the delivery worker hands to a sender."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pleura.node.delivery.reports.content import Report
from pleura.node.intake.checksums import files_of
from pleura.node.results.rejection_note import Retraction, build_rejection_note
from pleura.node.results.sr_classes import as_comprehensive_sr


@dataclass(frozen=True)
class Payload:
    """What to send: a file of a result or its retraction, a notice for a webhook, or a reporting system's report."""

    study_uid: str
    job_name: str
    path: Path
    """A file, or the folder of a series of several."""
    notice: dict[str, Any] | None = None
    report: Report | None = None
    retraction: Retraction | None = None
    plain_sr: bool = False
    """The file is the report, and goes under the class Comprehensive SR."""

    def files(self) -> Iterator[tuple[Path, bytes]]:
        """Yield each file's name within its result, and what to send for it."""
        if self.retraction:
            yield Path("rejection-note.dcm"), build_rejection_note(self.retraction)
            return
        for file in files_of(self.path):
            content = file.read_bytes()
            yield file.relative_to(self.path.parent), as_comprehensive_sr(content) if self.plain_sr else content
