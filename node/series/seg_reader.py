"""Reads a DICOM Segmentation (SEG) of any kind: binary, fractional or label map.

The dashboard's viewer reads pleura's own SEGs with it. Corrections and `pleura data import` read those of others.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset, dcmread
from pydicom.pixels import pixel_array

from pleura.node.series.dicom_file import PixelData, parse
from pleura.node.series.stack import Frame


class SegReader:
    """The header of a SEG, and its pixels. Frames are counted from 0. A damaged file raises what pydicom raises."""

    def __init__(self, path: Path) -> None:
        self.header, pixel_data = parse(path)
        if pixel_data is None:
            raise ValueError("it has no pixel data")
        is_packed = self.header.BitsAllocated == 1 and pixel_data.length is not None
        self.pixels = SegPixels(pixel_data, (self.header.Rows, self.header.Columns), is_packed)

    def frames_of(self, segment_number: int) -> list[int]:
        """List the frames that can hold this segment. In a label map, every frame can."""
        frames = range(len(self.header.PerFrameFunctionalGroupsSequence))
        if self.header.SegmentationType == "LABELMAP":
            return list(frames)
        segments = (self.group(frame, "SegmentIdentificationSequence").ReferencedSegmentNumber for frame in frames)
        return [frame for frame, segment in enumerate(segments) if segment == segment_number]

    def group(self, frame: int, keyword: str) -> Dataset:
        """Return one functional group of a frame, from the frame's own groups or else from the shared ones."""
        own = self.header.PerFrameFunctionalGroupsSequence[frame].get(keyword)
        return (own or self.header.SharedFunctionalGroupsSequence[0][keyword])[0]

    def source(self, frame: int) -> Frame:
        """Return the image that a frame was drawn on."""
        image = self.group(frame, "DerivationImageSequence").SourceImageSequence[0]
        return Frame(image.ReferencedSOPClassUID, image.ReferencedSOPInstanceUID, image.get("ReferencedFrameNumber"))


@dataclass(frozen=True)
class SegPixels:
    """Reads masks from a SEG's file. It holds neither pixels nor the large header, so it is cheap to keep."""

    data: PixelData
    shape: tuple[int, int]
    is_packed: bool
    """True for uncompressed frames of one bit a pixel, which can be read without loading the others."""

    def masks(self, segment_number: int, frames: Iterable[int]) -> Iterator[NDArray[np.bool_]]:
        """Yield the segment's mask in each of `frames`, which come from `SegReader.frames_of`."""
        return self._unpacked(frames) if self.is_packed else self._decoded(segment_number, frames)

    def _unpacked(self, frames: Iterable[int]) -> Iterator[NDArray[np.bool_]]:
        size = self.shape[0] * self.shape[1]
        with self.data.open() as stream:
            first_byte = stream.tell()
            for frame in frames:
                start, skipped_bits = divmod(frame * size, 8)  # Frames share a byte unless 8 divides their size.
                stream.seek(first_byte + start)
                packed = np.frombuffer(stream.read((skipped_bits + size + 7) // 8), np.uint8)
                bits = np.unpackbits(packed, bitorder="little")[skipped_bits : skipped_bits + size]
                yield bits.view(bool).reshape(self.shape)

    def _decoded(self, segment_number: int, frames: Iterable[int]) -> Iterator[NDArray[np.bool_]]:
        seg = dcmread(self.data.path, force=True)
        for frame in frames:
            stored = pixel_array(seg, index=frame)
            if seg.SegmentationType == "LABELMAP":
                yield stored == segment_number
            else:
                yield stored > seg.get("MaximumFractionalValue", 1) / 2
