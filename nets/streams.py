"""Sharing a CPU's cores among whole pieces of work.

Our tensors are too small for cores to share one operation well, and a core that another process takes would hold up
all the others at each one.
"""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import torch

MOST_STREAMS = 4
"""More would wait for each other at the interpreter's lock."""

Piece = TypeVar("Piece")
Result = TypeVar("Result")


def stream_count(device: torch.device) -> int:
    return min(torch.get_num_threads(), MOST_STREAMS) if device.type == "cpu" else 1


def in_streams(work: Callable[[Piece], Result], pieces: Sequence[Piece], device: torch.device) -> Iterator[Result]:
    """As `map`, with several pieces under way at once, each on its share of torch's threads."""
    threads, streams = torch.get_num_threads(), min(stream_count(device), len(pieces))
    if streams < 2:
        yield from map(work, pieces)
        return
    pool = ThreadPoolExecutor(streams, initializer=torch.set_num_threads, initargs=(threads // streams,))
    try:
        yield from pool.map(torch.inference_mode(torch.is_inference_mode_enabled())(work), pieces)
    finally:
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(threads)  # The last number that was set is also what each later thread starts with.
