"""Studies an hour, when they come faster than the node can do them. Sender and Orthanc share its cores."""

import time
from collections.abc import Iterator

from bench.inputs import as_new_study
from bench.rows import Row
from bench.session import Session
from bench.site import open_site


def run(session: Session) -> Iterator[Row]:
    with open_site(session) as site:
        for slices, step_mm, each_patient in ((110, 3, 2), (300, 1, 1)):
            with session.scratch() as folder:
                studies = [
                    as_new_study(session.series(slices, step_mm, number % session.repeats), folder / str(number))
                    for number in range(each_patient * session.repeats)
                ]
                start = time.perf_counter()
                with site.awaiting_results(len(studies)):
                    for paths in studies:
                        site.node.send(paths)
                hours = (time.perf_counter() - start) / 3600
                for paths in studies:
                    site.check_results(paths)
            note = f"{len(studies)} studies, from the first image to the last result"
            yield Row(f"Sustained, {slices} slices of {step_mm} mm", len(studies) / hours, "studies/h", note=note)
