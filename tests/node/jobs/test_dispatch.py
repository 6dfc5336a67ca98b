from contextlib import closing

from pleura.node.jobs.dispatch import recover_reviews
from pleura.node.jobs.queue import Queue
from tests.node.bench import chest


def test_nothing_is_queued_before_the_lull(bench):
    bench.send(chest())
    bench.dispatch(after_s=-3600)
    assert (bench.queued, bench.states()) == ([], ["receiving"])


def test_a_review_that_the_queue_lost_is_queued_again_and_its_old_token_is_void(bench):
    bench.send(chest())
    bench.dispatch()
    study_id, lost, _ = bench.queued.pop()
    with closing(Queue(bench.database)) as queue:
        recover_reviews(bench.database, queue, bench.settings)
        bench.dispatch(queue)
        recover_reviews(bench.database, queue, bench.settings)
        (current,) = queue.reviews()
    bench.review(study_id, lost)
    assert bench.states() == ["queued"]
    bench.review(study_id, current)
    assert bench.states() == ["waiting"]
