"""Record that a reader accepted a result, or that it was withdrawn."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.add_column("jobs", sa.Column("accepted_at", sa.DateTime(timezone=True)))
    op.add_column("jobs", sa.Column("accepted_by", sa.Text))
    op.add_column("jobs", sa.Column("withdrawn_at", sa.DateTime(timezone=True)))
    op.add_column("jobs", sa.Column("withdrawal_reason", sa.Text))
