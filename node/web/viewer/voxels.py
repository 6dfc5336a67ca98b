"""The HU of a series that is being viewed."""

import threading
from collections.abc import Iterator, Sequence
from tempfile import TemporaryFile

import numpy as np

from pleura.node.intake.spool import Spool
from pleura.node.series import Candidate
from pleura.node.series.decoding import Pixels, decode
from pleura.node.series.slices import Slice

CHANGED = "The node no longer has the images that this result was made from."
NO_ROOM = "The node's disk is too full to show another plane."


class NoSlices(Exception):
    """A job's slices can't be shown. The text tells the user why."""


class Voxels:
    """One slice is decoded for each request.

    Another plane needs them all. They are then kept in a file without a name, so that they don't take the memory of
    the process that receives images. The file goes with this object.
    """

    def __init__(self, candidate: Candidate, spool: Spool) -> None:
        self._candidate, self._spool = candidate, spool
        self._whole: Pixels | None = None
        self._decoding = threading.Lock()

    def of_slice(self, index: int) -> Pixels:
        ((_, hu),) = _decode([self._candidate.slices[index]])
        return hu

    def whole(self) -> Pixels:
        with self._decoding:
            if self._whole is None:
                self._whole = self._decode_into_file()
            return self._whole

    def _decode_into_file(self) -> Pixels:
        slices, grid = self._candidate.slices, self._candidate.grid
        slice_bytes = 2 * grid.rows * grid.columns
        if not self._spool.has_room(len(slices) * slice_bytes):
            raise NoSlices(NO_ROOM)
        offsets = {each: index * slice_bytes for index, each in enumerate(slices)}
        with TemporaryFile(dir=self._spool.root) as file:
            for each, hu in _decode(slices):  # Writing through a memory map would end the process on a full disk.
                file.seek(offsets[each])
                file.write(hu.tobytes())
            file.flush()
            return np.memmap(file, np.int16, "r", shape=grid.shape)


def _decode(slices: Sequence[Slice]) -> Iterator[tuple[Slice, Pixels]]:
    for each, hu in decode(slices):
        if hu is None:
            raise NoSlices(CHANGED)
        yield each, hu
