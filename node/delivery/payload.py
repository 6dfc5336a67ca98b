"""What the delivery worker hands to a sender."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Payload:
    """What to send: one file of a result, or a notice for a webhook."""

    study_uid: str
    job_name: str
    path: Path
    notice: dict[str, Any] | None = None
