"""One SEG or RTSTRUCT: what it refers to, and what it draws."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from pydicom import Dataset, dcmread

from pleura.nets.volume import Grid
from pleura.node.refusal import Refusal
from pleura.node.results import is_own_result
from pleura.train.importing.drawing import Drawing
from pleura.train.importing.names import Legend
from pleura.train.importing.rtstruct import region_mask, regions
from pleura.train.importing.seg import Part, segment_mask, segments

MODALITIES = ("SEG", "RTSTRUCT")
_REFERENCES = ("ReferencedSeriesSequence", "ReferencedFrameOfReferenceSequence", "SourceImageSequence")
_TIMES = ("StructureSet", "Content", "Series", "InstanceCreation")


@dataclass(frozen=True)
class Annotation:
    path: Path
    origin: str
    uid: str
    parts: tuple[Part, ...]
    own: bool
    """As the node wrote it."""
    saved: str
    """The date and time, which sorts as text."""
    series_uids: frozenset[str]
    image_uids: frozenset[str]
    frame_of_reference_uids: frozenset[str]

    @classmethod
    def of(cls, path: Path, header: Dataset, origin: str) -> Self:
        with _refusing_damage(origin):
            items = [item for keyword in _REFERENCES for item in header.get(keyword) or ()]
            elements = [element for item in items for element in item.iterall()]
            elements += [header["FrameOfReferenceUID"]] if "FrameOfReferenceUID" in header else []

            def referred(keyword: str) -> frozenset[str]:
                return frozenset(str(each.value) for each in elements if each.keyword == keyword and each.value)

            parts = tuple(segments(header) if header.Modality == "SEG" else regions(header))
            dated = [kind for kind in _TIMES if header.get(f"{kind}Date")]
            return cls(
                path,
                origin,
                str(header.get("SOPInstanceUID") or path),
                parts,
                own=is_own_result(header) and all(part.program is not None for part in parts),
                saved="".join(str(header.get(kind + end) or "") for kind in dated[:1] for end in ("Date", "Time")),
                series_uids=referred("SeriesInstanceUID"),
                image_uids=referred("ReferencedSOPInstanceUID"),
                frame_of_reference_uids=referred("FrameOfReferenceUID"),
            )

    def check_relevant(self, legend: Legend) -> None:
        if not any(legend.of_name(part.name) for part in self.parts):
            names = ", ".join(part.name for part in self.parts)
            raise Refusal(f"None of its structures ({names}) is known as lung or effusion; name them with --label.")

    def draw(self, grid: Grid, legend: Legend, *, corrections_of: str | None = None) -> Drawing:
        """A viewer may keep the algorithm's name on a segment that it corrects: `corrections_of` excuses that name."""
        drawing = Drawing()
        with _refusing_damage(self.origin):
            stored = dcmread(self.path, force=True)
            mask_of = segment_mask if stored.Modality == "SEG" else region_mask
            for part in self.parts:
                if not (meaning := legend.of_name(part.name)):
                    drawing.others.append(part.name)
                    continue
                drawing.add(meaning, mask_of(stored, part, grid))
                if part.program is not None and not (corrections_of and part.program.startswith(corrections_of)):
                    drawing.automatic.add(meaning.structure)
        return drawing


@contextmanager
def _refusing_damage(origin: str) -> Iterator[None]:
    try:
        yield
    except Refusal:
        raise
    except Exception as error:  # pydicom has no one exception for a broken file, or for a missing attribute.
        raise Refusal(f"{origin} is damaged or incomplete ({error}); export it again.") from error
