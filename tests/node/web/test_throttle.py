import asyncio
from concurrent.futures import ThreadPoolExecutor

from pleura.node.web import throttle
from pleura.node.web.throttle import MAX_WAITING, Throttle, source_of


def test_guesses_are_answered_one_by_one_and_hold_up_no_other_source(monkeypatch):
    monkeypatch.setattr(throttle, "PAUSE_S", 0.001)
    slowed, answered = Throttle(), []

    async def ask(source, is_right):
        await slowed.take_turn(source, is_right)
        answered.append((source, is_right))

    async def ask_at_once():
        asked = [*[("guesser", False)] * (MAX_WAITING - 1), ("guesser", True), ("guesser", False), ("other", True)]
        outcomes = await asyncio.gather(*(ask(*each) for each in asked), return_exceptions=True)
        await ask("guesser", True)
        return outcomes

    with ThreadPoolExecutor() as pool:  # Playwright may hold this thread's event loop.
        outcomes = pool.submit(asyncio.run, ask_at_once()).result()
    assert [each.status_code for each in outcomes if each] == [429]
    assert answered == [("other", True), *[("guesser", False)] * (MAX_WAITING - 1), *[("guesser", True)] * 2]


def test_the_addresses_that_one_machine_can_choose_among_are_one_source():
    same = [("127.0.0.1", "127.9.9.9", "::1"), ("fd00::1", "fd00::2:3"), ("fd00:1::1",), ("10.0.0.1",), ("10.0.0.2",)]
    sources = [{source_of(address) for address in addresses} for addresses in same]
    assert [len(each) for each in sources] == [1] * len(same)
    assert len(set.union(*sources)) == len(same)
