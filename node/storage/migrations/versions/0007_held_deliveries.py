"""Record which destinations wait for a reader's acceptance, and which deliveries may have arrived."""

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    for table, name in [
        ("active_destinations", "wait_for_acceptance"),
        ("deliveries", "may_have_arrived"),
        ("deliveries", "is_backlog"),
    ]:
        op.add_column(table, sa.Column(name, sa.Boolean(), nullable=False, server_default=sa.false()))
    op.execute("UPDATE deliveries SET may_have_arrived = TRUE WHERE attempts > 0 AND progress != 'rejected'")
