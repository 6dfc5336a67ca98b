"""Keep comparisons up to date, record alerts, and rank the effusions that have no grade or are lower bounds."""

import sqlalchemy as sa
from alembic import op

revision = "0009"
down_revision = "0008"

BATCH = 500
JOBS = sa.table("jobs", sa.column("id"), sa.column("published_at"), sa.column("result", sa.JSON))


def upgrade() -> None:
    op.add_column("jobs", sa.Column("alerts", sa.JSON))
    op.add_column("jobs", sa.Column("measured_again", sa.JSON))
    op.add_column("jobs", sa.Column("restates_id", sa.BigInteger().with_variant(sa.Integer, "sqlite")))
    op.create_index("ix_jobs_replaced_by_id", "jobs", ["replaced_by_id"])
    for name in ("course_changed_at", "prior_search_at"):
        op.add_column("studies", sa.Column(name, sa.DateTime(timezone=True)))
        op.create_index(f"ix_studies_{name}", "studies", [name])
    op.add_column("fetches", sa.Column("is_prior", sa.Boolean, nullable=False, server_default=sa.false()))
    _rank_results()


def _rank_results() -> None:
    from pleura.node.findings import Findings, sizes  # Every command loads this file, and few need NumPy.

    connection, last_id = op.get_bind(), 0
    published = sa.select(JOBS.c.id, JOBS.c.result).where(JOBS.c.published_at.is_not(None)).order_by(JOBS.c.id)
    while rows := connection.execute(published.where(JOBS.c.id > last_id).limit(BATCH)).all():
        ranks = [{"id": number, "fluid": sizes.fluid_rank(Findings.from_json(result))} for number, result in rows]
        connection.execute(sa.text("UPDATE catalogue SET fluid = :fluid WHERE id = :id"), ranks)
        last_id = rows[-1].id
