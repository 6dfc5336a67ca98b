import os
import threading

from pleura.node.durable import SharedSync


def test_a_shared_sync_returns_only_once_a_flush_has_seen_the_callers_file(tmp_path, monkeypatch):
    flushed, missed, fsync, sync = set(), [], os.fsync, SharedSync(tmp_path)

    def watch(descriptor):
        present = [path.name for path in tmp_path.iterdir()]
        fsync(descriptor)
        flushed.update(present)

    def add(thread):
        for name in (f"{thread}-{number}" for number in range(25)):
            (tmp_path / name).touch()
            sync()
            if name not in flushed:
                missed.append(name)

    monkeypatch.setattr(os, "fsync", watch)
    threads = [threading.Thread(target=add, args=[thread]) for thread in range(8)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert (len(flushed), missed) == (200, [])
