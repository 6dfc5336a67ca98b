"""Keep the audit messages that a syslog server has yet to take."""

import sqlalchemy as sa
from alembic import op

revision = "0012"
down_revision = "0011"

NUMBER = sa.BigInteger().with_variant(sa.Integer, "sqlite")


def upgrade() -> None:
    op.create_table(
        "audit_forwarding",
        sa.Column("id", NUMBER, nullable=False),
        sa.Column("source", sa.Text, nullable=False),
        sa.Column("last_event_id", NUMBER, nullable=False),
        sa.Column("error", sa.Text, nullable=False),
        sa.Column("sent_at", sa.DateTime(timezone=True)),
        sa.PrimaryKeyConstraint("id", name="pk_audit_forwarding"),
    )
    op.create_table(
        "audit_messages",
        sa.Column("id", NUMBER, nullable=False),
        sa.Column("at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("xml", sa.Text, nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_audit_messages"),
    )
