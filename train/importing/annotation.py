"""One SEG or RTSTRUCT file: the images that it refers to, and its masks."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Self

from pydicom import Dataset, dcmread

from pleura.nets.volume import Grid
from pleura.node.masks.seg import Part, refusing_damage, segment_mask, segments
from pleura.node.refusal import Refusal
from pleura.node.results import is_own_result
from pleura.node.series.seg_reader import SegReader
from pleura.train.importing.names import STRUCTURE_CHOICES, LabelMapping
from pleura.train.importing.rtstruct import region_mask, regions
from pleura.train.importing.source_case import MaskSet

MODALITIES = ("SEG", "RTSTRUCT")
_REFERENCES = ("ReferencedSeriesSequence", "ReferencedFrameOfReferenceSequence", "SourceImageSequence")
_TIMES = ("StructureSet", "Content", "Series", "InstanceCreation")


@dataclass(frozen=True)
class Annotation:
    path: Path
    origin: str
    modality: str
    uid: str
    parts: tuple[Part, ...]
    own: bool
    """True for a result of pleura's that no viewer has saved again."""
    saved: str
    """When the file was saved, as a DICOM date and time, which sorts correctly as text."""
    series_uids: frozenset[str]
    image_uids: frozenset[str]
    frame_of_reference_uids: frozenset[str]

    @classmethod
    def of(cls, path: Path, header: Dataset, origin: str) -> Self:
        with refusing_damage(origin):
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
                header.Modality,
                str(header.get("SOPInstanceUID") or path),
                parts,
                own=is_own_result(header) and all(part.program is not None for part in parts),
                saved="".join(str(header.get(kind + end) or "") for kind in dated[:1] for end in ("Date", "Time")),
                series_uids=referred("SeriesInstanceUID"),
                image_uids=referred("ReferencedSOPInstanceUID"),
                frame_of_reference_uids=referred("FrameOfReferenceUID"),
            )

    def check_relevant(self, mapping: LabelMapping) -> None:
        if not any(mapping.meaning_of_name(part.name) for part in self.parts):
            names = ", ".join(part.name for part in self.parts)
            raise Refusal(f"None of its structures ({names}) is known as {STRUCTURE_CHOICES}; name them with --label.")

    def read_masks(self, grid: Grid, mapping: LabelMapping, *, corrections_of: str | None = None) -> MaskSet:
        """Read the masks onto `grid`.

        A viewer may keep the algorithm's name on a segment that a person corrected. So a segment whose algorithm
        starts with `corrections_of` is not marked as automatic.
        """
        mask_set = MaskSet()
        with refusing_damage(self.origin):
            mask_of = (
                partial(segment_mask, SegReader(self.path))
                if self.modality == "SEG"
                else partial(region_mask, dcmread(self.path, force=True))
            )
            for part in self.parts:
                if not (meaning := mapping.meaning_of_name(part.name)):
                    mask_set.others.append(part.name)
                    continue
                mask_set.add(meaning, mask_of(part, grid))
                if part.program is not None and not (corrections_of and part.program.startswith(corrections_of)):
                    mask_set.automatic.add(meaning.structure)
        return mask_set
