"""Whether the faster arithmetic changes an answer: each scan's findings beside those of the float32 path."""

from collections.abc import Iterator

from bench.rows import Row
from bench.session import Session
from pleura.nets.segmenter import Segmenter
from pleura.nets.volume import Volume
from pleura.node.findings import measure
from pleura.node.findings.descriptions import FINDINGS
from pleura.node.refusal import Refusal
from pleura.node.series import read_stack
from pleura.node.series.volume_files import read_volume

ALLOWED_SHARE, ALLOWED_ML = 0.01, 2.0
"""A volume may differ by the larger of these."""


def run(session: Session) -> Iterator[Row]:
    segmenters = Segmenter.load_in_float32(), Segmenter.load(device="cpu")
    differences, changed, scans = [], [], 0
    for name, volume in _scans(session):
        exact, fast = (_volumes(segmenter, volume) for segmenter in segmenters)
        scans += 1
        changed += [name] * (exact.keys() != fast.keys())
        for key in exact.keys() & fast.keys():
            used = abs(fast[key] - exact[key]) / max(ALLOWED_SHARE * exact[key], ALLOWED_ML)
            differences.append((used, f"{name}, {key}: {fast[key]} for {exact[key]} mL"))
    used, where = max(differences)
    yield Row(f"Largest difference from float32 in {scans} scans", 100 * used, "% of allowed", target=100, note=where)
    yield Row("Scans in which a status differs", len(changed), "scans", target=0, note=", ".join(changed))


def _scans(session: Session) -> Iterator[tuple[str, Volume]]:
    if not session.data or session.rehearsal:
        yield "generated", read_stack(session.series(110, 3)).volume
        return
    for path in sorted(session.data.glob("chest-ct/images/*.nii.gz")):
        yield path.name.removesuffix(".nii.gz"), read_volume(path)
    for folder in sorted(session.data.glob("dicom/*/")):
        yield f"{folder.name} as published", read_stack(sorted(folder.iterdir())).volume


def _volumes(segmenter: Segmenter, volume: Volume) -> dict[str, float]:
    """Each volume under a name that includes its status. A scan that is refused has none."""
    try:
        sides = measure(volume, segmenter(volume)).sides
    except Refusal:
        return {}
    return {
        f"{side} {finding.structure}, {finding.value(found, 'status')}": finding.value(found, "ml") or 0.0
        for side, found in sides.items()
        for finding in FINDINGS
    }
