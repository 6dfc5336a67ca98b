"""Deciding what can be said of each side. "None detected" needs a scanned, plausible and undisputed side."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from pleura.nets.labels import Label, LabelMap, Structure
from pleura.nets.volume import Volume
from pleura.node.findings import uncertainty, wording
from pleura.node.findings.appearance import airless_border_share, is_loculated
from pleura.node.findings.correction import SMALLEST_DRAWN_ML, corrected_labels, credits
from pleura.node.findings.coverage import TIP_CM2, TOUCH_CM2, Cut, find_cuts, hidden_ml
from pleura.node.findings.descriptions import FINDINGS, Finding
from pleura.node.findings.fluid import greatest_depth, mean_hu, size_by_share
from pleura.node.findings.geometry import SAMPLES, find_regions, pooled
from pleura.node.findings.hemithorax import CONTENTS, Hemithorax
from pleura.node.findings.plausibility import looks_like_fluid, require_chest, why_implausible
from pleura.node.findings.possible_effusion import find_possible_effusion
from pleura.node.findings.record import CorrectedSegment, Findings, Side, SideFindings, Size, Status

CUTS_OFF = "the scan cuts off the lung's"


def measure(
    volume: Volume, labels: LabelMap, *, patient_position: str = "", corrections: Sequence[CorrectedSegment] = ()
) -> Findings:
    """Measure each side of a label map, and decide how sure each measurement is.

    `patient_position` is DICOM's, such as HFS, or empty when it is not known. Raises `Refusal` when this is no chest.
    The segments in `corrections` are a reader's, so only the scan's edge can make them uncertain.
    """
    regions = find_regions(volume, labels)
    halves = [Hemithorax(side, regions) for side in Side]
    present = [structure for structure in CONTENTS if any(half[structure].volume_ml for half in halves)]
    cuts = find_cuts(volume, labels, present)
    require_chest(halves, is_cut=any(cut.total_cm2 > TOUCH_CM2 for cut in cuts.values()))
    position, corrected = patient_position.strip().upper(), corrected_labels(corrections)
    sides = [_SideAssessment(volume, labels, half, cuts, position, corrected) for half in halves]
    right, left = (side.findings() for side in sides)
    ends_in_lungs = any(side.lung_space_cut.end_slices_cm2 > TOUCH_CM2 for side in sides)
    partial = ["Partial result: the series ends inside the lungs."] if ends_in_lungs else []
    return Findings(
        right,
        left,
        warnings=(*partial, *credits(corrections), *sides[0].warnings(right), *sides[1].warnings(left)),
        complete=not any(side.lost_parts for side in sides),
        ends_in_lungs=ends_in_lungs,
        corrections=tuple(corrections),
        regions=regions,
    )


@dataclass(frozen=True)
class _SideAssessment:
    volume: Volume
    labels: LabelMap
    hemithorax: Hemithorax
    cuts: Mapping[Label, Cut]
    patient_position: str
    corrected: Collection[Label]

    def is_corrected(self, structure: Structure) -> bool:
        return self.hemithorax.side.label(structure) in self.corrected

    @property
    def lung_space_cut(self) -> Cut:
        """Where the scan cuts the lung, or the gas or airless lung that is in its place."""
        fluid = self.hemithorax.side.effusion
        return sum((self.cuts[label] for label in self.hemithorax.labels if label is not fluid), Cut())

    @property
    def lost_parts(self) -> str:
        """The parts of this side that the scan cuts off by more than a tip, in words."""
        return self.lung_space_cut.parts(TIP_CM2)

    def findings(self) -> SideFindings:
        values: dict[str, Any] = {}
        for finding in FINDINGS:
            values |= self._volume_and_status(finding)
        return self._with_effusion(SideFindings(**values))

    def warnings(self, found: SideFindings) -> Iterator[str]:
        side = self.hemithorax.side
        name = side.capitalize()
        for finding in FINDINGS:
            if finding.caveat and finding.value(found, "ml") and not self.is_corrected(finding.structure):
                yield f"{finding.on(side).name}, {wording.volume(finding, found)}: {finding.caveat}."
        if found.effusion_reason:
            outcome = "may be larger than measured" if found.has_fluid else "not assessed"
            yield f"{name} effusion {outcome}: {found.effusion_reason}."
        if found.lung_status is Status.AT_LEAST and CUTS_OFF not in (found.effusion_reason or ""):
            yield f"{name} lung may be larger than measured: {CUTS_OFF} {self.cuts[side.lung].parts(TOUCH_CM2)}."
        if found.has_fluid and found.possible_effusion_ml:
            yield f"{name} effusion leaves out a doubtful part: {wording.possible_effusion(found)}."
        if found.effusion_mass_like:
            yield f"{name} effusion is hard to tell from a mass or airless lung beside it: check its outline."
        if not looks_like_fluid(found.effusion_hu):
            yield f"{name} effusion has an attenuation that is unusual for fluid: check its outline."

    def _volume_and_status(self, finding: Finding) -> dict[str, Any]:
        """What every finding has: a volume, which is a lower bound if the scan cuts it."""
        volume_ml = self.hemithorax[finding.structure].volume_ml
        if volume_ml < (SMALLEST_DRAWN_ML if self.is_corrected(finding.structure) else finding.smallest_ml):
            volume_ml, status = 0.0, Status.NONE_DETECTED
        else:
            is_cut = self.cuts[self.hemithorax.side.label(finding.structure)].parts(TOUCH_CM2)
            status = Status.AT_LEAST if is_cut else Status.MEASURED
        if finding.only_when_found and not volume_ml:
            return {}
        return {finding.field("ml"): round(volume_ml, 1), finding.field("status"): status}

    def _with_effusion(self, found: SideFindings) -> SideFindings:
        """The effusion's status also depends on the rest of the side, and on what the networks dispute."""
        possible = find_possible_effusion(self.hemithorax, has_fluid=found.has_fluid)
        if doubt := possible.doubt:
            found = replace(
                found,
                possible_effusion_ml=round(doubt.volume_ml, 1),
                possible_effusion_place=doubt.place,
                possible_effusion_at_mm=doubt.at_mm,
            )
        if found.has_fluid:
            return self._with_depth(self._with_appearance(self._with_range(found), possible.margin_ml))
        is_cut = self.cuts[self.hemithorax.side.effusion].total_cm2 > TOUCH_CM2
        missed = "a trace of fluid reaches the edge of the scan" if is_cut else self._why_fluid_may_be_missed(found)
        if reason := "; ".join(filter(None, [wording.possible_effusion(found), missed])):
            return replace(found, effusion_status=Status.NOT_ASSESSED, effusion_ml=None, effusion_reason=reason)
        return replace(found, effusion_percent=0.0, effusion_size=Size.NONE)

    def _why_fluid_may_be_missed(self, found: SideFindings) -> str | None:
        # Even a lost apex counts: fluid can lie in pockets, with dry slices between them.
        if self.lost_parts:
            return f"{CUTS_OFF} {self.lost_parts}"
        return None if self.is_corrected(Structure.EFFUSION) else why_implausible(self.hemithorax, found)

    def _with_range(self, found: SideFindings) -> SideFindings:
        """The range of a lower bound is that of the fluid that was seen, since the rest can't be estimated."""
        fluid, possible = self.hemithorax[Structure.EFFUSION], self.hemithorax[Structure.POSSIBLE_EFFUSION]
        beyond_ml = hidden_ml(self.cuts[self.hemithorax.side.effusion], fluid)
        hides_much = beyond_ml > uncertainty.MOST_HIDDEN_SHARE * fluid.volume_ml
        reason = "it reaches the edge of the scan" if hides_much else self._why_fluid_may_be_missed(found)
        low_ml, high_ml = uncertainty.effusion_range_ml(fluid.volume_ml, possible.volume_ml, 0 if reason else beyond_ml)
        return replace(
            found,
            effusion_status=Status.AT_LEAST if reason else Status.MEASURED,
            effusion_reason=reason,
            effusion_range_ml=(round(low_ml, 1), round(high_ml, 1)),
        )

    def _with_appearance(self, found: SideFindings, disputed_ml: float) -> SideFindings:
        fluid_ml = self.hemithorax[Structure.EFFUSION].volume_ml
        attenuation = mean_hu(self.volume, self.labels, self.hemithorax.side.effusion)
        border_share = airless_border_share(self.volume.grid, self.labels, self.hemithorax)
        found = replace(
            found,
            effusion_hu=None if attenuation is None else round(attenuation, 1),
            effusion_mass_like=not self.is_corrected(Structure.EFFUSION)
            and uncertainty.is_mass_like(border_share, disputed_ml / (disputed_ml + fluid_ml), attenuation),
        )
        if self.lost_parts:
            return found
        return replace(
            found,
            effusion_percent=round(100 * fluid_ml / self.hemithorax.volume_ml, 1),
            effusion_loculated=is_loculated(self.hemithorax, self.patient_position),
        )

    def _with_depth(self, found: SideFindings) -> SideFindings:
        if not (depth := greatest_depth(self.volume.grid, self.labels, self.hemithorax)):
            return found
        x, y, z = (round(coordinate, 1) for coordinate in depth.from_mm)
        size = depth.size if not self.lost_parts and self._is_supine() else None
        if found.effusion_loculated and found.effusion_percent is not None:
            size = size_by_share(found.effusion_percent)
        return replace(found, effusion_depth_mm=depth.mm, effusion_depth_from_mm=(x, y, z), effusion_size=size)

    def _is_supine(self) -> bool:
        if self.patient_position:
            return self.patient_position in ("HFS", "FFS")
        # A volume file doesn't say how the patient lay, but fluid that has run to the back does.
        aerated = pooled([self.hemithorax[Structure.LUNG], self.hemithorax[Structure.PNEUMOTHORAX]], SAMPLES)
        if not len(aerated):
            return False
        sideways_mm, backward_mm, _ = self.hemithorax[Structure.EFFUSION].positions_mm.mean(axis=0) - aerated.mean(
            axis=0
        )
        return bool(backward_mm > abs(sideways_mm))
