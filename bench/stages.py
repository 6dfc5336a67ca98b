"""Where a warm worker's time goes."""

import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from bench.rows import Row
from bench.session import Session
from pleura.nets.phantom import chest_phantom
from pleura.nets.segmenter import Segmenter
from pleura.node.findings import measure
from pleura.node.results import write_results
from pleura.node.series import survey


def run(session: Session) -> Iterator[Row]:
    segmenter = Segmenter.load(device="cpu")
    segmenter(chest_phantom()[0])
    for slices, step_mm in ((110, 3), (300, 1)):
        runs = [_stages(session, session.series(slices, step_mm, case), segmenter) for case in range(session.repeats)]
        for stage in runs[0]:
            wall_s, cpu_s = (median(times[stage][clock] for times in runs) for clock in (0, 1))
            yield Row(f"{stage}, {slices} slices", wall_s, note=f"{cpu_s:.2f} CPU s")


def _stages(session: Session, paths: list[Path], segmenter: Segmenter) -> dict[str, tuple[float, float]]:
    times, last = {}, (time.perf_counter(), time.process_time())

    def lap(stage: str) -> None:
        nonlocal last
        now = time.perf_counter(), time.process_time()
        times[stage], last = (now[0] - last[0], now[1] - last[1]), now

    candidate = survey(paths).candidates[0]
    lap("Headers")
    stack = candidate.load()
    lap("Pixels")
    labels = segmenter(stack.volume)
    lap("Networks")
    findings = measure(stack.volume, labels, patient_position="HFS")
    lap("Measuring")
    with session.scratch() as folder:
        write_results(stack, labels, findings, folder, models=segmenter.versions)
        lap("Writing")
    return times
