"""Mark the jobs that only serve as priors, and remember erased studies, so that none is fetched as a prior."""

import sqlalchemy as sa
from alembic import op

revision = "0016"
down_revision = "0015"


def upgrade() -> None:
    op.add_column("jobs", sa.Column("is_only_a_prior", sa.Boolean, nullable=False, server_default=sa.false()))
    op.add_column("erased_jobs", sa.Column("study_digest", sa.Text))
    op.create_index("ix_erased_jobs_study_digest", "erased_jobs", ["study_digest"])
