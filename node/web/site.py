"""What the routes work with."""

from collections.abc import Callable
from typing import Annotated

from fastapi import Depends, Path, Request
from sqlalchemy.exc import DBAPIError

from pleura.node.health import problems, report
from pleura.node.health.schema import Health, HealthProblem
from pleura.node.intake.spool import Spool
from pleura.node.quality.report import MONTHS, quality_report
from pleura.node.quality.schema import Quality
from pleura.node.settings import Settings
from pleura.node.storage.database import Database
from pleura.node.web.audit import Audit
from pleura.node.web.authentication import Authenticator
from pleura.node.web.viewer import SliceCache

LARGEST_ID = 2**62


class Site:
    def __init__(self, settings: Settings, spool: Spool, database: Database, troubles: Callable[[], list[str]]) -> None:
        self.settings, self.spool, self.database, self.troubles = settings, spool, database, troubles
        self.audit = Audit(database)
        self.authenticator = Authenticator(settings, self.audit)
        self.slice_cache = SliceCache(database, spool)

    def health(self) -> Health:
        with self.database.read() as session:
            return report.examine(session, self.settings, self.spool, self.troubles())

    def quality(self, months: int = MONTHS, scanner: str | None = None) -> Quality:
        with self.database.read() as session:
            return quality_report(session, self.settings, months, scanner)

    def problems(self) -> list[HealthProblem]:
        troubles = self.troubles()
        try:
            with self.database.read() as session:
                return report.examine(session, self.settings, self.spool, troubles, counted=())["problems"]
        except DBAPIError:
            return problems.of_readiness(troubles or ["the database can't be read"])


async def _site(request: Request) -> Site:
    site: Site = request.app.state.site
    return site


Here = Annotated[Site, Depends(_site)]
JobId = Annotated[int, Path(ge=1, le=LARGEST_ID, description="The job's number.")]
