"""Record for which job a prior is fetched, so that erasing the job's patient stops the fetch."""

import sqlalchemy as sa
from alembic import op

revision = "0014"
down_revision = "0013"


def upgrade() -> None:
    kind = sa.BigInteger().with_variant(sa.Integer, "sqlite").compile(op.get_bind().dialect)
    op.execute(f"ALTER TABLE fetches ADD for_job_id {kind} CONSTRAINT fk_fetches_for_job_id REFERENCES jobs (id)")
    op.create_index("ix_fetches_for_job_id", "fetches", ["for_job_id"])
