"""Keep a few small pictures with each result, to show beside a later study's."""

import sqlalchemy as sa
from alembic import op

revision = "0011"
down_revision = "0010"


def upgrade() -> None:
    number = sa.BigInteger().with_variant(sa.Integer, "sqlite")
    op.create_table(
        "thumbnails",
        sa.Column("id", number),
        sa.Column("job_id", number, sa.ForeignKey("jobs.id", name="fk_thumbnails_job_id"), nullable=False),
        sa.Column("below_apex_mm", number),
        sa.Column("abnormal_ml", sa.Double, nullable=False),
        sa.Column("jpeg", sa.LargeBinary, nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_thumbnails"),
    )
    op.create_index("ix_thumbnails_job_id", "thumbnails", ["job_id"])
