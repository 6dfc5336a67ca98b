"""Count the studies for the Quality page, keep reviewed images, and store the trials of candidate weights."""

import sqlalchemy as sa
from alembic import op
from sqlalchemy.orm import Session

revision = "0017"
down_revision = "0016"

BATCH = 500
NUMBER = sa.BigInteger().with_variant(sa.Integer, "sqlite")
COUNTS = ("studies", "refused", "with_fluid", "not_assessed", "accepted", "corrected", "corrected_sides")


def upgrade() -> None:
    op.add_column("studies", sa.Column("models", sa.Text, nullable=False, server_default=""))
    op.add_column("series", sa.Column("scanner", sa.Text, nullable=False, server_default=""))
    op.add_column("series", sa.Column("kept_bytes", NUMBER))
    op.create_table(
        "quality_entries",
        sa.Column("id", NUMBER, nullable=False, autoincrement=False),
        *_group_columns(),
        sa.Column("job_id", NUMBER),
        sa.Column("review", sa.String(32), nullable=False),
        *(sa.Column(name, sa.Double) for name in ("right_ml", "left_ml", "reader_right_ml", "reader_left_ml")),
        sa.PrimaryKeyConstraint("id", name="pk_quality_entries"),
        sa.ForeignKeyConstraint(["id"], ["studies.id"], name="fk_quality_entries_id"),
    )
    op.create_index("ix_quality_entries_job_id", "quality_entries", ["job_id"])
    op.create_table(
        "quality_counts",
        sa.Column("id", NUMBER, nullable=False),
        *_group_columns(),
        *(sa.Column(name, NUMBER, nullable=False) for name in COUNTS),
        *(sa.Column(name, sa.Double, nullable=False) for name in ("error_ml", "absolute_error_ml")),
        sa.PrimaryKeyConstraint("id", name="pk_quality_counts"),
        sa.UniqueConstraint(
            "month", "scanner", "models", "is_live", name="uq_quality_counts_month_scanner_models_is_live"
        ),
    )
    op.create_table(
        "trials",
        sa.Column("id", NUMBER, nullable=False),
        sa.Column("job_id", NUMBER, nullable=False),
        sa.Column("models", sa.Text, nullable=False),
        sa.Column("state", sa.String(32), nullable=False),
        sa.Column("started_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("error", sa.Text, nullable=False),
        sa.Column("is_seen", sa.Boolean, nullable=False),
        *(sa.Column(name, sa.Double) for name in ("right_ml", "left_ml")),
        sa.PrimaryKeyConstraint("id", name="pk_trials"),
        sa.ForeignKeyConstraint(["job_id"], ["jobs.id"], name="fk_trials_job_id"),
        sa.UniqueConstraint("job_id", "models", name="uq_trials_job_id_models"),
    )
    _count_studies()


def _group_columns() -> list[sa.Column]:
    texts = [sa.Column(name, sa.Text, nullable=False) for name in ("month", "scanner", "models")]
    return [*texts, sa.Column("is_live", sa.Boolean, nullable=False)]


def _count_studies() -> None:
    from pleura.node.storage.quality import update_quality  # Every command loads this file, and few need NumPy.

    with Session(op.get_bind()) as session:
        study_ids = session.scalars(sa.text("SELECT id FROM studies ORDER BY id")).all()
        for start in range(0, len(study_ids), BATCH):
            update_quality(session, study_ids[start : start + BATCH])
        session.commit()
