"""Decodes the pixel data of slices into Hounsfield units (HU)."""

import os
from collections import defaultdict, deque
from collections.abc import Collection, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice

import numpy as np
from numpy.typing import NDArray
from pydicom.encaps import generate_frames

from pleura.nets.volume import AIR_HU
from pleura.node.series.codecs import stored_values
from pleura.node.series.hounsfield import to_hu
from pleura.node.series.slices import Image, Slice

Pixels = NDArray[np.int16]

_THREADS = min(os.cpu_count() or 1, 8)


def decode(
    slices: Sequence[Slice], into: Mapping[Slice, Pixels] | None = None
) -> Iterator[tuple[Slice, Pixels | None]]:
    """Yield each slice with its HU, or with None if it is damaged. The order may differ from that of `slices`.

    If `into` is given, each slice is decoded into its array there.
    The codecs release the interpreter lock, so threads share the work. Only a few frames are in memory at once.
    """
    by_image: dict[Image, dict[int, Slice]] = defaultdict(dict)
    for each in slices:
        by_image[each.image][each.index] = each
    waiting: deque[Future[tuple[Slice, Pixels | None]]] = deque()
    with ThreadPoolExecutor(_THREADS) as pool:
        for image, wanted in by_image.items():
            plane = next(iter(wanted.values())).plane
            for index, data in encoded_frames(image, (plane.rows, plane.columns), wanted):
                each = wanted[index]
                waiting.append(pool.submit(_decode_frame, each, data, into[each] if into else None))
                if len(waiting) > 2 * _THREADS:
                    yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()


def encoded_frames(image: Image, shape: tuple[int, int], wanted: Collection[int]) -> Iterator[tuple[int, bytes]]:
    """Yield each wanted frame's index and bytes. Those are empty for a frame that a truncated file doesn't hold."""
    (rows, columns), missing = shape, set(wanted)
    frame_bytes = rows * columns * image.bits_allocated // 8
    try:
        with image.pixels.open() as stream:
            if image.pixels.length is None:
                first, frames = 0, generate_frames(stream, number_of_frames=image.frames)
            else:
                # Any other length means that Rows or Columns is wrong, and would scramble the picture.
                fits = 0 <= image.pixels.length - image.frames * frame_bytes < columns
                first = min(wanted)
                stream.seek(first * frame_bytes, os.SEEK_CUR)
                frames = (stream.read(frame_bytes) for _ in range(image.frames if fits else 0))
            for index, data in enumerate(islice(frames, max(wanted) + 1 - first), first):
                if index in wanted:
                    missing.remove(index)
                    yield index, data
    except OSError:
        raise  # A disk error must not be reported as a damaged series.
    except Exception:  # pydicom has no single exception for a broken list of fragments.
        pass
    yield from ((index, b"") for index in sorted(missing))


def _decode_frame(each: Slice, data: bytes, out: Pixels | None) -> tuple[Slice, Pixels | None]:
    try:
        stored = stored_values(data, each.image, (each.plane.rows, each.plane.columns))
    except (ValueError, RuntimeError):
        return each, None
    hu = to_hu(stored, each.slope, each.intercept, out)
    if padding := each.image.padding:
        _clear_padding(hu, stored, padding, max(end * each.slope + each.intercept for end in padding))
    return each, hu


def _clear_padding(hu: Pixels, stored: NDArray[np.integer], padding: tuple[int, int], padding_hu: float) -> None:
    if padding_hu <= AIR_HU:
        return  # `to_hu` has made it air.
    padded = (stored >= padding[0]) & (stored <= padding[1])
    # Some scanners declare a padding value that tissue has too, so clear only runs that start at an image's edge.
    from_left = np.logical_and.accumulate(padded, axis=1)
    from_right = np.logical_and.accumulate(padded[:, ::-1], axis=1)[:, ::-1]
    hu[from_left | from_right] = AIR_HU
