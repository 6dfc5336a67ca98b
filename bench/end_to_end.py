"""A chest's way to Orthanc, its warm analysis and `pleura segment` from cold, against lungmask's network alone."""

from collections.abc import Iterator
from pathlib import Path
from statistics import median

import numpy as np

from bench.chart import draw_chart
from bench.command import segment
from bench.peers import run_peer
from bench.rows import Row
from bench.session import Session
from bench.site import Journey, open_site
from bench.stages import stages
from pleura.node.series import read_stack

TARGETS = {(110, 3): (50, 22), (300, 1): (100, None)}
"""By the slices and their step in mm: the ratios for a warm analysis, and for `pleura segment` from cold."""
STORED_TARGET_S = 3.5
"""The quiet period, and half a second."""
PEER = "lungmask's network"


def run(session: Session) -> Iterator[Row]:
    series = {scan: [session.series(*scan, case) for case in range(session.repeats)] for scan in TARGETS}
    with open_site(session) as site:
        journeys = {scan: sorted(map(site.follow, series[scan]), key=lambda one: one.stored_s) for scan in TARGETS}
    middles = {scan: found[len(found) // 2] for scan, found in journeys.items()}
    bars = {}
    for scan, middle in middles.items():
        bars[f"{scan[0]} slices: the job"] = _phases(middle)
        bars[f"{scan[0]} slices: its analysis"] = {stage: lap.wall_s for stage, lap in stages(session, *scan).items()}
    draw_chart(bars, session.folder / "job-time.svg")
    for scan, found in journeys.items():
        theirs = lungmask_seconds(session, series[scan][0], "cpu")
        size, (warm_target, cold_target) = f"{scan[0]} slices of {scan[1]} mm", TARGETS[scan]
        note = f"{found[0].stored_s:.2f} to {found[-1].stored_s:.2f} s; {middles[scan]}"
        yield Row(
            f"Last image to results in Orthanc, {size}", middles[scan].stored_s, target=STORED_TARGET_S, note=note
        )
        warm_s = sum(lap.wall_s for stage, lap in stages(session, *scan).items() if stage != "Writing")
        yield Row(f"A warm analysis, from files to findings, {size}", warm_s, "s", PEER, theirs, warm_target)
        cold_s = median(segment(session, paths[0].parent).seconds for paths in series[scan])
        yield Row(f"`pleura segment` from cold, {size}", cold_s, "s", PEER, theirs, cold_target)


def lungmask_seconds(session: Session, paths: list[Path], device: str) -> float | None:
    """Of one patient only: it takes minutes, and does the same arithmetic on any slice."""
    if not session.peers:
        return None
    with session.scratch() as folder:
        np.save(folder / "hu.npy", read_stack(paths).volume.hu[: 4 if session.rehearsal else None])
        return float(run_peer(session, "lungmask_network", folder / "hu.npy", device))


def _phases(journey: Journey) -> dict[str, float]:
    analysed_s, published_s = journey.at_s("analysed"), journey.at_s("published")
    return {
        "Lull, queue and analysis": analysed_s,
        "Waiting for quiet": published_s - analysed_s,
        "Delivery": journey.stored_s - published_s,
    }
