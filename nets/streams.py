"""Keeping a device busy with one model: batches of slices, and on a CPU several batches at once."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from pleura.nets.model import Model, context_indices

MOST_STREAMS = 4
"""More would wait for each other at the interpreter's lock."""

Indices = NDArray[np.intp]


def run_slices(model: Model, hu: Tensor, slices: Indices) -> Iterator[tuple[Indices, Tensor]]:
    """The logits of `slices`, batch by batch.

    These networks' layers are too small for cores to share one well, and a core that another process takes would hold
    up all the others at each layer. So each core gets batches of its own.
    """
    streams = min(torch.get_num_threads(), MOST_STREAMS) if hu.is_cpu else 1
    rounds = -(-len(slices) // (streams * model.batch))
    batches = np.array_split(slices, min(rounds * streams, len(slices)))
    with _sharing_cores(streams) as pool:
        yield from zip(batches, pool.map(lambda batch: _logits(model, hu, batch), batches), strict=True)


def _logits(model: Model, hu: Tensor, slices: Indices) -> Tensor:
    """With a smaller batch from now on, if the device's memory runs out."""
    if len(slices) <= model.batch:
        try:
            return model.logits(hu[context_indices(torch.from_numpy(slices), len(hu), model.card.preprocessing)])
        except torch.OutOfMemoryError:
            if len(slices) == 1:
                raise
            model.batch = len(slices) // 2
    return torch.cat([_logits(model, hu, half) for half in np.array_split(slices, 2)])


@contextmanager
def _sharing_cores(streams: int) -> Iterator[ThreadPoolExecutor]:
    threads = torch.get_num_threads()
    pool = ThreadPoolExecutor(streams, initializer=torch.set_num_threads, initargs=(threads // streams,))
    try:
        yield pool
    finally:
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(threads)  # The last number that was set is also what each later thread starts with.
