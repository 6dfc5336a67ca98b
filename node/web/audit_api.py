"""The audit trail, for an operator's script."""

from typing import Annotated

from fastapi import APIRouter, Query
from pydantic import BaseModel, ConfigDict, Field
from typing_extensions import TypedDict

from pleura.node.audit.trail import AuditFilters, find_entries
from pleura.node.export.summaries import EventSummary, documented, event_summary
from pleura.node.web.access import Operator
from pleura.node.web.listing import Day, check_period
from pleura.node.web.site import LARGEST_ID, Here

router = APIRouter(prefix="/api", tags=["Monitoring"])


class AuditRequest(BaseModel):
    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True)

    since: Day = None
    """The first day, in the node's time zone."""
    until: Day = None
    """The last day."""
    user: str | None = Field(default=None, pattern=r"^[^\x00]*$")
    """A user or an AE title, with or without its `@address`."""
    study: str | None = Field(default=None, pattern=r"^[^\x00]*$")
    """A Study Instance UID or an accession number."""
    before: int | None = Field(default=None, ge=1, le=LARGEST_ID)
    """The `older` of the page before."""
    limit: int = Field(default=50, ge=1, le=500)


@documented
class AuditPage(TypedDict):
    """One page of the audit trail, newest first."""

    entries: list[EventSummary]
    older: int | None
    """The `before` that gives the next page; null on the last."""


@router.get("/audit")
def audit_trail(site: Here, _: Operator, asked: Annotated[AuditRequest, Query()]) -> AuditPage:
    """Who signed in, and who sent, saw or changed what."""
    check_period(asked.since, asked.until)
    filters = AuditFilters(asked.since, asked.until, asked.user, asked.study)
    with site.database.read() as session:
        found = find_entries(session, filters, asked.limit + 1, asked.before)
    page = found[: asked.limit]
    return {"entries": list(map(event_summary, page)), "older": page[-1].id if len(found) > len(page) else None}
