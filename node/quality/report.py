"""Sums the stored counts by month, scanner and weights. The time that it takes does not grow with the jobs."""

from collections import Counter, defaultdict
from datetime import UTC, datetime
from typing import Any

from sqlalchemy import case, func, select
from sqlalchemy.orm import Session

from pleura.node.quality.schema import KeptStudies, Quality, QualityGroup
from pleura.node.quality.shifts import BASELINE_MONTHS, find_shifts
from pleura.node.quality.trials import compare_trials
from pleura.node.settings import Settings
from pleura.node.storage.tables import Job, QualityCounts, Series, State, now

MONTHS, MOST_GROUPS = 12, 20
UNKNOWN, OTHERS = "Not recorded", "Other scanners"
COUNTS = ("studies", "refused", "with_fluid", "not_assessed", "accepted", "corrected", "corrected_sides")
SUMS = (*COUNTS, "error_ml", "absolute_error_ml")

Groups = dict[str, Counter[str]]


def quality_report(session: Session, settings: Settings, months: int = MONTHS, scanner: str | None = None) -> Quality:
    """Report on the latest `months` that have studies. `scanner` limits `months` and `models` to that one's studies."""
    every_month = select(QualityCounts.month).distinct().order_by(QualityCounts.month.desc())
    read = session.scalars(every_month.limit(months + BASELINE_MONTHS)).all()
    shown = read[:months]
    by_month: Groups = defaultdict(Counter)
    by_scanner: Groups = defaultdict(Counter)
    by_models: Groups = defaultdict(Counter)
    history: dict[str | None, Groups] = defaultdict(lambda: defaultdict(Counter))
    for month, its_scanner, models, is_live, *sums in _rows(session, min(read), min(shown)) if shown else ():
        counts, name, groups = dict(zip(SUMS, sums, strict=True)), its_scanner or UNKNOWN, []
        if is_live:  # Fetched studies are chosen for a purpose, as priors are, and so are no baseline.
            groups += [history[each][month] for each in (None, name) if each not in (UNKNOWN, OTHERS)]
        if month in shown:
            groups.append(by_scanner[name])
            if scanner in (None, name):
                groups += [by_month[month], by_models[models or UNKNOWN]]
        for group in groups:
            group.update(counts)
    return Quality(
        months=_listed(by_month),
        scanners=sorted(_listed(by_scanner), key=lambda each: (each["name"] == OTHERS, -each["studies"])),
        models=_listed(by_models)[:MOST_GROUPS],
        withdrawn=_withdrawn(session, min(shown, default=None)),
        shifts=[shift for month in shown for shift in find_shifts(month, history, now().date())],
        trials=compare_trials(session),
        kept=_kept(session, settings),
    )


def _rows(session: Session, first_month: str, first_shown: str) -> Any:
    """The sums of each group, newest first. All but the busiest scanners count as one."""
    busiest = select(QualityCounts.scanner).where(QualityCounts.month >= first_shown).group_by(QualityCounts.scanner)
    busiest = busiest.order_by(func.sum(QualityCounts.studies).desc(), QualityCounts.scanner).limit(MOST_GROUPS)
    scanner = case((QualityCounts.scanner.in_(busiest), QualityCounts.scanner), else_=OTHERS).label("named")
    group = QualityCounts.month, scanner, QualityCounts.models, QualityCounts.is_live
    columns = (getattr(QualityCounts, name) for name in SUMS)
    sums = select(*group, *(func.sum(column).cast(column.type) for column in columns))
    sums = sums.where(QualityCounts.month >= first_month).group_by(*group)
    return session.execute(sums.order_by(QualityCounts.month.desc(), func.min(QualityCounts.id).desc()))


def _listed(groups: Groups) -> list[QualityGroup]:
    def described(name: str, sums: Counter[str]) -> Any:
        sides = sums["corrected_sides"]
        means = {f"mean_{each}": round(sums[each] / sides, 1) if sides else None for each in SUMS[len(COUNTS) :]}
        return {"name": name} | {each: sums[each] for each in COUNTS} | means

    return [described(name, sums) for name, sums in groups.items()]


def _withdrawn(session: Session, first_month: str | None) -> int:
    """The worst results may be among these, so the other figures would flatter the networks without this one."""
    count = select(func.count()).where(Job.state == State.WITHDRAWN)
    if first_month:
        count = count.where(Job.withdrawn_at >= datetime.fromisoformat(f"{first_month}-01").replace(tzinfo=UTC))
    return session.scalars(count).one()


def _kept(session: Session, settings: Settings) -> KeptStudies:
    kept = select(func.count(Series.kept_bytes), func.sum(Series.kept_bytes)).where(Series.has_files())
    count, size_bytes = session.execute(kept).one()
    return KeptStudies(series=count, size_bytes=int(size_bytes or 0), quota_bytes=settings.spool.keep_reviewed_bytes)
