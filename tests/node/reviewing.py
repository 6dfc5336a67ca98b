"""What a reader does on a `SteppedNode`."""

from datetime import timedelta

from sqlalchemy import update

from pleura.node.jobs import actions, review, withdrawal
from pleura.node.jobs.retention import delete_expired
from pleura.node.storage.tables import Series, now


def accept(node, job_id):
    with node.database.write() as session:
        review.accept(session, actions.get_job(session, job_id), "jane", "tester")


def correct(node, job_id, labels, author="jane", **options):
    with node.database.write() as session:
        return review.correct(session, actions.get_job(session, job_id), labels, author, "tester", **options).id


def withdraw(node, job_id):
    with node.database.write() as session:
        withdrawal.withdraw(session, actions.get_job(session, job_id), "It is wrong.", "tester")


def expire(node):
    """Let `keep_images_hours` pass."""
    with node.database.write() as session:
        session.execute(update(Series).where(Series.has_files()).values(idle_since=now() - timedelta(days=1000)))
    delete_expired(node.database, node.spool, node.settings)
