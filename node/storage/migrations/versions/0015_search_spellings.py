"""Add other spellings to each job's search text, and record the latest upload of each series."""

import sqlalchemy as sa
from alembic import op

from pleura.node.storage.search_text import search_text

revision = "0015"
down_revision = "0014"

ENTRIES = sa.text(
    "SELECT catalogue.id, words, patient_name, accession, patient_id, series.description FROM catalogue"
    " JOIN jobs ON jobs.id = catalogue.id JOIN series ON series.id = series_id JOIN studies ON studies.id = study_id"
    " WHERE catalogue.id > :after ORDER BY catalogue.id LIMIT 1000"
)


def upgrade() -> None:
    op.add_column("series", sa.Column("upload_id", sa.Text))
    op.add_column("series", sa.Column("upload_was_duplicate", sa.Boolean, nullable=False, server_default=sa.false()))
    op.create_index("ix_series_upload_id", "series", ["upload_id"])
    connection, after = op.get_bind(), 0
    while rows := connection.execute(ENTRIES, {"after": after}).all():
        entries = [{"id": number, "words": _words(*values)} for number, *values in rows]
        connection.execute(sa.text("UPDATE catalogue SET words = :words WHERE id = :id"), entries)
        after = rows[-1].id


def _words(stored: str, name: str, accession: str, patient_id: str, description: str) -> str:
    """An accession number that came after the study's first image is only in the stored text."""
    words = search_text(name, [accession, patient_id, *description.split()])
    later = [word for word in stored.split() if word not in words]
    return f"{words} {search_text('', later)}" if later else words
