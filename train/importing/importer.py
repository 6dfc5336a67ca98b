"""Checking a source's cases and storing them in a data set. One bad case never stops the others."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from pleura.nets.labels import REPORTED, LabelMap, Structure
from pleura.nets.patient_keys import patient_key
from pleura.nets.volume import Volume
from pleura.node.findings import Side
from pleura.node.masks.names import Meaning
from pleura.node.masks.sides import split_sides
from pleura.node.refusal import Refusal
from pleura.train.dataset import Case, DataError, Dataset, Labeller, Scan
from pleura.train.importing.checks import check_labels
from pleura.train.importing.manifest import CaseMetadata, Manifest
from pleura.train.importing.source_case import PAINT_ORDER, LabelledImage, MaskSet, Refused, SourceCase


@dataclass(frozen=True)
class Imported:
    origin: str
    case: Case
    replaced: bool
    notes: list[str]
    header_values: Mapping[str, str]


def import_cases(
    source: Iterable[SourceCase | Refused], dataset: Dataset, defaults: CaseMetadata, manifest: Manifest | None = None
) -> Iterator[Imported | Refused]:
    # This read fails on JSON files that are not cases, so a folder such as nnU-Net's own is never written into.
    stored = {case.id.casefold(): case for case in dataset.cases_if_any()}
    origins: dict[str, str] = {}
    for source_case in source:
        if isinstance(source_case, Refused):
            yield source_case
            continue
        try:
            if other := origins.get(source_case.id.casefold()):
                raise Refusal(f"It would have the same ID as {other}; rename one.")
            metadata = manifest.metadata(source_case.identity, defaults) if manifest else defaults
            yield _import(source_case, metadata, dataset, stored.get(source_case.id.casefold()))
            origins[source_case.id.casefold()] = source_case.origin
        except (Refusal, DataError) as error:
            yield Refused(source_case.origin, str(error))


def _import(source_case: SourceCase, metadata: CaseMetadata, dataset: Dataset, earlier: Case | None) -> Imported:
    try:
        image = source_case.read()
    except OSError as error:  # A failed read refuses only this case, whereas a failed write ends the import.
        raise Refusal(f"A file can't be read: {error.strerror}.") from error
    labellers, notes = _labellers(image, metadata)
    labels = _label_map(image, labellers, notes)
    case = Case(
        source_case.id,
        source_case.patient_key or patient_key(metadata.patient or source_case.identity),
        labellers,
        metadata.collection,
        metadata.licence,
    )
    if earlier and _is_another_scan(earlier, case, image, dataset):
        raise Refusal(
            f"The data set has another scan as {earlier.id}; rename this one, or delete {earlier.id}.json there."
        )
    if earlier:
        case = _inherit_metadata(case, earlier, metadata, notes)
    stored = dataset.add(case, Scan(image.values, labels, image.grid))
    return Imported(source_case.origin, stored, earlier is not None, notes, source_case.header_values)


def _inherit_metadata(case: Case, earlier: Case, metadata: CaseMetadata, notes: list[str]) -> Case:
    """Keep the stored case's patient, collection and licence unless others are stated.

    If the patient's key changed, a version that was trained on the scan would also be scored on it.
    """
    if metadata.patient and case.patient != earlier.patient:
        notes.append("Its patient has changed, so versions that already learnt from it will count it as unseen.")
    return replace(
        case,
        patient=case.patient if metadata.patient else earlier.patient,
        collection=case.collection or earlier.collection,
        licence=case.licence or earlier.licence,
    )


def _is_another_scan(earlier: Case, case: Case, image: LabelledImage, dataset: Dataset) -> bool:
    try:
        return earlier.id != case.id or not np.array_equal(dataset.load(earlier).values, image.values)
    except DataError:
        return False  # Importing again is how a damaged case is mended.


def _labellers(image: LabelledImage, metadata: CaseMetadata) -> tuple[dict[Structure, Labeller], list[str]]:
    """Decide who labelled each structure, with notes for the user.

    A structure without a mask counts as unlabelled unless it is stated to be absent, since training would otherwise
    learn it as background.
    """
    mask_set, labellers = image.mask_set, {}
    notes = list(mask_set.notes)
    if mask_set.others:
        notes.append(f"Other structures are left out: {', '.join(dict.fromkeys(mask_set.others))}.")
    for structure in REPORTED:
        labeller = metadata.labellers.get(structure, Labeller.EXPERT)
        complete = structure in metadata.complete | mask_set.complete
        if labeller is None or not (complete or structure in mask_set.structures):
            continue
        if structure is Structure.LUNG and structure not in metadata.complete and _has_one_lung(mask_set):
            notes.append("Only one lung is drawn, so the lungs count as unlabelled unless a manifest says otherwise.")
            continue
        labellers[structure] = Labeller.MODEL if structure in mask_set.automatic else labeller
    if not labellers:
        advice = "see --label, or --effusion-labels if it is free of fluid"
        notes.append(f"It labels neither {' nor '.join(REPORTED)}; {advice}.")
        raise Refusal(" ".join(notes))
    return labellers, notes


def _has_one_lung(mask_set: MaskSet) -> bool:
    sides = [meaning.side for meaning in mask_set.masks if meaning.structure is Structure.LUNG]
    return len(sides) == 1 and sides[0] is not None


def _label_map(image: LabelledImage, structures: Iterable[Structure], notes: list[str]) -> LabelMap:
    """Paint the masks of `structures` into one label map. The lung is first, as its mask often includes the rest."""
    labels, masks = np.zeros(image.values.shape, np.uint8), image.mask_set.masks
    volume = Volume(image.values, image.grid) if image.grid else None
    for structure in sorted(structures, key=PAINT_ORDER.index):
        sided = {side: masks[meaning] for side in Side if (meaning := Meaning(structure, side)) in masks}
        unsided = masks.get(Meaning(structure))
        if structure is Structure.LUNG and len(sided) == len(Side):
            unsided = None  # A planning system's "Lungs" adds nothing to its two lungs, and may lack the tumour.
        layers = list(sided.items())
        if unsided is not None and volume:
            layers[:0] = split_sides(unsided, volume, structure).items()
            notes.append(f"The {structure} mask was split into sides.")
        elif unsided is not None:
            layers.append((Side.RIGHT, unsided))
        for side, mask in layers:
            labels[mask] = Meaning(structure, side if volume else None).label
    if volume:
        check_labels(labels, volume)
    return labels
