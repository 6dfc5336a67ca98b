"""Record which jobs were erased, and which series came again under another identity."""

import sqlalchemy as sa
from alembic import op

revision = "0010"
down_revision = "0009"


def upgrade() -> None:
    number = sa.BigInteger().with_variant(sa.Integer, "sqlite")
    op.create_table(
        "erased_jobs",
        sa.Column("id", number, autoincrement=False),
        sa.Column("series", sa.Text),
        sa.Column("delivered_as", sa.Text),
        sa.Column("sweeps", number, nullable=False),
        sa.Column("due_at", sa.DateTime(timezone=True)),
        sa.PrimaryKeyConstraint("id", name="pk_erased_jobs"),
    )
    op.create_index("ix_erased_jobs_due_at", "erased_jobs", ["due_at"])
    op.add_column("studies", sa.Column("is_deidentified", sa.Boolean))
    # Alembic can't add a foreign key on SQLite without rebuilding the table, but SQLite itself can.
    kind = number.compile(op.get_bind().dialect)
    op.execute(f"ALTER TABLE series ADD refiled_as_id {kind} CONSTRAINT fk_series_refiled_as_id REFERENCES series (id)")
    op.create_index("ix_series_refiled_as_id", "series", ["refiled_as_id"])
    op.create_index("ix_jobs_replaces_id", "jobs", ["replaces_id"])  # Or deleting a job would read all the others.
