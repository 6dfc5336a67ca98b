"""Record that a series came only by upload, so that the PACS may not have it."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    op.add_column("series", sa.Column("uploaded", sa.Boolean, nullable=False, server_default=sa.false()))
