"""How a reader's outlines enter a label map, and how a result tells of them."""

from collections.abc import Collection, Iterator, Sequence

import numpy as np

from pleura.nets.labels import STRUCTURES, Label, LabelMap
from pleura.node.findings.descriptions import SEGMENTS
from pleura.node.findings.record import CorrectedSegment
from pleura.node.grouping import grouped

SMALLEST_DRAWN_ML = 1.0
"""A reader's outline is reported however small it is, unless it is only the specks that an eraser leaves."""
LABEL_OF = {segment.name: label for label, segment in SEGMENTS.items()}


def corrected_labels(corrections: Sequence[CorrectedSegment]) -> set[Label]:
    return {LABEL_OF[each.segment] for each in corrections}


def layer_of(label: Label) -> int:
    return STRUCTURES[SEGMENTS[label].finding.structure].layer


def redraw(labels: LabelMap, drawn: LabelMap, segments: Collection[Label], corrected: Collection[Label]) -> None:
    """Replace these `segments` of `labels`, in place, with those of `drawn`.

    `corrected` are the segments that a reader has drawn, now or earlier. The networks' doubts about them are dropped,
    and they give way to a new outline only if that is in a higher layer, as fluid is above lung.
    """
    cleared, new_layer, kept_layer = np.arange(256, dtype=np.uint8), np.zeros(256, np.uint8), np.zeros(256, np.uint8)
    for label in corrected:
        segment = SEGMENTS[label]
        kept_layer[label] = layer_of(label)
        if doubtful := STRUCTURES[segment.finding.structure].doubtful:
            cleared[segment.side.label(doubtful)] = 0
    for label in segments:
        cleared[label], new_layer[label] = 0, layer_of(label) + 1
    for plane, drawn_plane in zip(labels, drawn, strict=True):
        plane[:] = cleared[plane]
        np.copyto(plane, drawn_plane, where=new_layer[drawn_plane] > kept_layer[plane])


def credits(corrections: Sequence[CorrectedSegment]) -> Iterator[str]:
    """Yield a sentence for each reader, which names the segments whose latest correction is theirs."""
    latest = {each.segment: each for each in corrections}.values()
    for author, own in grouped(latest, lambda each: each.author or "a reader").items():
        parts = (each.segment.lower() + (f" (rejected: {each.reason})" if each.reason else "") for each in own)
        yield f"Corrected by {author}: {', '.join(parts)}."
