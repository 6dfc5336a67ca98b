"""A label map in a compact form, which the node stores so that it can be corrected and measured again."""

import zlib
from dataclasses import dataclass
from io import BytesIO
from typing import Self

import numpy as np

from pleura.nets.labels import Label, LabelMap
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

    def checksum(self, label: Label) -> int | None:
        """Return a number that depends on this label's voxels alone, or None if it has none."""
        own = self.values == label.value
        runs = np.concatenate([self.lengths.cumsum()[own], self.lengths[own]])
        return zlib.crc32(runs.astype("<u8").tobytes()) if own.any() else None
