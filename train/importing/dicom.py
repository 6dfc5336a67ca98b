"""CT series with the SEGs and RTSTRUCTs that were drawn on them."""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from pleura.nets.labels import Structure
from pleura.nets.patient_keys import patient_key
from pleura.node.findings.columns import STUDY_COLUMNS
from pleura.node.masks.placement import Mask
from pleura.node.refusal import Refusal
from pleura.node.results.provenance import MAKER
from pleura.node.series import Candidate, Discovery, discover
from pleura.node.series.dicom_file import read_header
from pleura.node.series.header_values import study_values
from pleura.train.importing.annotation import MODALITIES, Annotation
from pleura.train.importing.names import LabelMapping
from pleura.train.importing.source_case import PAINT_ORDER, LabelledImage, MaskSet, Refused, SourceCase


def find_in_files(
    paths: Iterable[Path], mapping: LabelMapping, origin: Callable[[Path], str]
) -> Iterator[SourceCase | Refused]:
    images = discover(paths, allow_children=True)
    annotations = []
    for path in dict.fromkeys(path for each in images.passed_over for path in each.paths):
        try:
            header = read_header(path)
            if header.get("Modality") in MODALITIES:
                annotations.append(Annotation.of(path, header, origin(path)))
        except (Refusal, OSError) as error:
            yield Refused(origin(path), str(error))
    yield from match(annotations, images, mapping)


def match(
    annotations: Sequence[Annotation], images: Discovery, mapping: LabelMapping
) -> Iterator[SourceCase | Refused]:
    """Match each annotation to its CT volume, and yield one case for each volume that has annotations."""
    drawn: dict[Candidate, list[Annotation]] = {}
    for annotation in {each.uid: each for each in annotations}.values():
        try:
            annotation.check_relevant(mapping)
            drawn.setdefault(_volume_of(annotation, images), []).append(annotation)
        except Refusal as refusal:
            yield Refused(annotation.origin, str(refusal))
    for candidate, on_it in drawn.items():
        origins = ", ".join(each.origin for each in on_it if not each.own)
        if not origins:
            yield Refused(on_it[0].origin, "It is pleura's own result; correct it in a viewer and save that as new.")
            continue
        try:
            yield source_case_of(candidate, origins, partial(_read, candidate, on_it, mapping))
        except Refusal as refusal:
            yield Refused(origins, str(refusal))


def source_case_of(candidate: Candidate, origin: str, read: Callable[[], LabelledImage]) -> SourceCase:
    """Name the case by its patient and its images, so that it is the same case from any source. Raises `Refusal`."""
    header = read_header(candidate.paths[0])
    identity, study = str(header.get("PatientID") or "").strip(), study_values(header)
    if not identity:
        raise Refusal("Its scan has no Patient ID, by which training keeps patients apart; give it one.")
    images_digest = hashlib.sha256(min(image.sop_instance_uid for image in candidate.images).encode()).hexdigest()
    values = {column: study[STUDY_COLUMNS[column]] for column in ("patient_id", "accession", "study_date")}
    values["series_uid"] = candidate.series.uid
    return SourceCase(f"{patient_key(identity)[:8]}-{images_digest[:8]}", identity, origin, read, values)


def _volume_of(annotation: Annotation, images: Discovery) -> Candidate:
    def shares_frame(candidate: Candidate) -> bool:
        return candidate.slices[0].image.frame_of_reference_uid in annotation.frame_of_reference_uids

    def shared_images(candidate: Candidate) -> int:
        return sum(image.sop_instance_uid in annotation.image_uids for image in candidate.images)

    uids = annotation.series_uids
    fitting = [each for each in images.candidates if (each.series.uid in uids if uids else shares_frame(each))]
    if not fitting:
        causes = [each.reason for each in images.passed_over if each.series and each.series.uid in uids]
        raise Refusal(
            f"Its scan can't be used. {causes[0]}" if causes else "The CT series that it was drawn on is missing."
        )
    most = max(map(shared_images, fitting))
    best, *others = (each for each in fitting if shared_images(each) == most)
    if others:
        raise Refusal("It doesn't say which of several volumes it was drawn on; import it with that one alone.")
    if annotation.frame_of_reference_uids and not shares_frame(best):
        raise Refusal("Its Frame of Reference is not its scan's, so its positions mean nothing there; export it again.")
    return best


@dataclass(frozen=True)
class _AnnotationMasks:
    annotation: Annotation
    mask_set: MaskSet
    by_hand: set[Structure]
    """The structures that a person drew or changed."""

    @property
    def rank(self) -> tuple[bool, str]:
        return bool(self.by_hand), self.annotation.saved


def _read(candidate: Candidate, annotations: Sequence[Annotation], mapping: LabelMapping) -> LabelledImage:
    volume = candidate.load().volume
    results = [each.read_masks(volume.grid, LabelMapping()) for each in annotations if each.own]

    def unchanged(mask_set: MaskSet) -> set[Structure]:
        return {structure for result in results for structure in _unchanged(mask_set, result)}

    def layer(annotation: Annotation) -> _AnnotationMasks:
        mask_set = annotation.read_masks(volume.grid, mapping, corrections_of=MAKER if results else None)
        return _AnnotationMasks(annotation, mask_set, mask_set.structures - mask_set.automatic - unchanged(mask_set))

    mask_set = _merge([layer(each) for each in annotations if not each.own])
    for structure in sorted(unchanged(mask_set)):
        mask_set.automatic.add(structure)
        mask_set.notes.append(f"The {structure} is as pleura drew it, so it counts as model-labelled.")
    return LabelledImage(volume.hu, volume.grid, mask_set)


def _merge(layers: Sequence[_AnnotationMasks]) -> MaskSet:
    """Combine the masks of several files.

    Where two files have the same structure, a person's is preferred to a program's, and then the later to the earlier.
    """
    merged = MaskSet()
    used: list[_AnnotationMasks] = []
    by_hand: set[Structure] = set()
    for layer in sorted(layers, key=lambda each: each.rank, reverse=True):
        rival = next((each for each in used if _overlap(each.mask_set, layer.mask_set)), None)
        if rival and rival.rank == layer.rank:
            raise Refusal("Two of these draw the same structure, and neither is dated later; remove one.")
        if rival:
            kept = layer.by_hand & (merged.structures - by_hand)  # Corrected only in the earlier file.
            for structure in kept:
                merged.replace_structure(structure, layer.mask_set)
            by_hand |= kept
            but = "".join(f", except for the {structure}" for structure in sorted(kept))
            merged.notes.append(f"{rival.annotation.origin} supersedes {layer.annotation.origin}{but}.")
            continue
        used.append(layer)
        by_hand |= layer.by_hand
        merged.masks |= layer.mask_set.masks
        merged.automatic |= layer.mask_set.automatic
        merged.others += layer.mask_set.others
    if drawn := merged.automatic & merged.structures:
        merged.notes.append(f"The file says that a program drew the {' and '.join(sorted(drawn))}: model-labelled.")
    return merged


def _overlap(first: MaskSet, second: MaskSet) -> bool:
    pairs = ((one, other) for one in first.masks for other in second.masks if one.structure == other.structure)
    return any(one.side == other.side or None in (one.side, other.side) for one, other in pairs)


def _unchanged(mask_set: MaskSet, result: MaskSet) -> Iterator[Structure]:
    """The structures that are still as pleura drew them in `result`, and so are no expert's labels.

    Later structures are painted over earlier ones. A lung that differs only where the fluid was edited is unchanged.
    """

    def both_sides(each: MaskSet, structure: Structure) -> Mask:
        masks = [mask for meaning, mask in each.masks.items() if meaning.structure == structure]
        return np.logical_or.reduce(masks, initial=False)

    painted_over: Mask = np.zeros((), bool)
    for structure in reversed(PAINT_ORDER):
        saved, original = both_sides(mask_set, structure), both_sides(result, structure)
        if structure in mask_set.structures - mask_set.automatic and not ((saved != original) & ~painted_over).any():
            yield structure
        painted_over = painted_over | saved | original
