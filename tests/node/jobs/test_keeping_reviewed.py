"""Reviewed studies outlast `keep_images_hours`, within their quota, and never outlast their result."""

from datetime import timedelta

import numpy as np
import pytest
from sqlalchemy import select, update

from pleura.nets.labels import Label
from pleura.node.jobs import erasure
from pleura.node.jobs.retention import erase_expired
from pleura.node.storage.tables import Job, Series, Study, now
from tests.node.harness import SteppedNode, chest, make_settings, small_phantom
from tests.node.reviewing import accept, correct, expire, withdraw

TRUTH = small_phantom()[1]


def with_images(node):
    series = node.database.column(select(Series).order_by(Series.id))
    return [each.id for each in series if node.spool.images(each.identity)]


def test_the_quota_keeps_corrected_then_newer_studies_and_a_full_disk_keeps_none(node, tmp_path):
    for _ in range(4):
        node.run(chest())
    correct(node, 1, np.where(TRUTH == Label.LEFT_EFFUSION, 0, TRUTH))
    node.run()
    accept(node, 2)
    accept(node, 3)
    expire(node)
    assert with_images(node) == [1, 2, 3]
    sizes = node.database.column(select(Series.kept_bytes).order_by(Series.id))
    assert sum(sizes[:3]) == sum(each.stat().st_size for each in node.spool.root.glob("series/**/*") if each.is_file())

    node.settings = make_settings(tmp_path, spool={"keep_reviewed_gb": (sum(sizes[:3]) - 1) / 2**30})
    expire(node)
    assert with_images(node) == [1, 3]
    node.spool.reserve_bytes = node.spool.free_bytes()
    expire(node)
    assert with_images(node) == []


@pytest.mark.parametrize("ending", ["withdrawn", "erased", "too old", "no quota"])
def test_a_kept_study_goes_with_its_result(tmp_path, ending):
    node = SteppedNode(tmp_path, spool={"keep_findings_days": 30})
    node.run(chest())
    accept(node, 1)
    expire(node)
    assert with_images(node) == [1]
    if ending == "withdrawn":
        withdraw(node, 1)
    elif ending == "erased":
        erasure.erase(node.settings, node.database, node.spool, 1, "study", "tester")
    elif ending == "too old":
        with node.database.write() as session:
            session.execute(update(Study).values(received_at=now() - timedelta(days=31)))
            session.execute(update(Job).values(finished_at=now() - timedelta(days=31)))
        erase_expired(node.database, node.settings)
        erasure.sweep(node.settings, node.database, node.spool)
    else:
        node.settings = make_settings(tmp_path, spool={"keep_reviewed_gb": 0})
    expire(node)
    assert node.spool.series() == []
