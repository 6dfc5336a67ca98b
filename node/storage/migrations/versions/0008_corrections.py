"""Keep the outlines that readers have corrected."""

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"

NUMBER = sa.BigInteger().with_variant(sa.Integer, "sqlite")
JOB_COLUMNS = ("job_id", "corrected_id", "original_id")


def upgrade() -> None:
    op.create_table(
        "corrections",
        sa.Column("id", NUMBER, nullable=False),
        *(sa.Column(name, NUMBER, nullable=False) for name in JOB_COLUMNS),
        sa.Column("author", sa.Text),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("segments", sa.JSON, nullable=False),
        sa.Column("reasons", sa.JSON, nullable=False),
        sa.Column("seg_digest", sa.Text),
        sa.Column("outlines", sa.LargeBinary, nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_corrections"),
        *(
            sa.ForeignKeyConstraint([name], ["jobs.id"], name=f"fk_corrections_{name}", ondelete="CASCADE")
            for name in JOB_COLUMNS
        ),
    )
    for name in JOB_COLUMNS:
        op.create_index(f"ix_corrections_{name}", "corrections", [name])
    op.add_column("jobs", sa.Column("correction_id", NUMBER))
    op.add_column("jobs", sa.Column("discards_correction_id", NUMBER))
    op.add_column("jobs", sa.Column("outline_checksums", sa.JSON))
