"""A label map in a compact form, which the node stores so that it can be corrected and measured again."""

import zlib
from collections.abc import Iterable
from dataclasses import dataclass
from io import BytesIO
from typing import Self

import numpy as np

from pleura.nets.labels import Label, LabelMap
from pleura.node.findings.descriptions import SEGMENTS
from pleura.node.findings.geometry import Indices, find_runs


@dataclass(frozen=True, eq=False)
class Outlines:
    """The runs of equal voxels in each slice. A chest takes a few hundred kilobytes as `to_bytes` writes it."""

    shape: tuple[int, ...]
    lengths: Indices
    values: LabelMap

    @classmethod
    def of(cls, labels: LabelMap) -> Self:
        _, lengths, values = find_runs(labels)
        return cls(labels.shape, lengths, values)

    @classmethod
    def from_bytes(cls, stored: bytes) -> Self:
        with np.load(BytesIO(stored)) as arrays:
            return cls(tuple(arrays["shape"].tolist()), arrays["lengths"].astype(np.intp), arrays["values"])

    def to_bytes(self) -> bytes:
        """Return NumPy's .npz of the arrays `shape`, `lengths` and `values`."""
        np.savez_compressed(file := BytesIO(), shape=self.shape, lengths=self.lengths.astype("<u4"), values=self.values)
        return file.getvalue()

    def labels(self) -> LabelMap:
        return np.repeat(self.values, self.lengths).reshape(self.shape)

    def has(self, label: Label) -> bool:
        return label.value in self.values

    def checksums(self, labels: Iterable[Label]) -> dict[str, int]:
        """Return, by the segment's name, a number that depends on that label's voxels alone. Leave out empty ones."""
        runs = np.column_stack([self.lengths.cumsum(), self.lengths]).astype("<u8")
        own = {SEGMENTS[label].name: runs[self.values == label.value] for label in labels}
        return {name: zlib.crc32(each.tobytes()) for name, each in own.items() if len(each)}
