"""Record how a destination has results taken back, and which deliveries await Storage Commitment."""

import sqlalchemy as sa
from alembic import op

revision = "0013"
down_revision = "0012"


def upgrade() -> None:
    op.add_column("active_destinations", sa.Column("take_back", sa.Text))
    for name in ("as_plain_sr", "is_stored"):
        op.add_column("deliveries", sa.Column(name, sa.Boolean, nullable=False, server_default=sa.false()))
    op.add_column("deliveries", sa.Column("transaction_root", sa.Text))
    op.create_index("ix_deliveries_transaction_root", "deliveries", ["transaction_root"])
