"""The Quality page, and the same figures as JSON."""

from typing import Annotated

from fastapi import APIRouter, Query, Response

from pleura.nets.registry import Registry
from pleura.node.quality.report import MONTHS
from pleura.node.quality.schema import Quality
from pleura.node.quality.shifts import shares_of
from pleura.node.web.access import Monitor
from pleura.node.web.pages import render_page
from pleura.node.web.site import Here

router = APIRouter(tags=["Monitoring"])

Months = Annotated[int, Query(ge=1, le=120, description="How many of the latest months that have studies to cover.")]
Scanner = Annotated[
    str | None, Query(description="A name from `scanners`, to which `months` and `models` are limited.")
]


@router.get("/api/quality")
def quality(site: Here, _: Monitor, months: Months = MONTHS, scanner: Scanner = None) -> Quality:
    """Studies, findings and readers' reviews by month, scanner and weights, with any shifts and candidate weights."""
    return site.quality(months, scanner)


@router.get("/quality", include_in_schema=False)
def quality_page(site: Here, caller: Monitor, months: Months = MONTHS, scanner: Scanner = None) -> Response:
    shown = {"quality": site.quality(months, scanner), "candidates": Registry().candidates()}
    return render_page("quality.html", site, caller, months=months, scanner=scanner, shares_of=shares_of, **shown)
