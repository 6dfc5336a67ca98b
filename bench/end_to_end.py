"""From the last image received to the results in Orthanc, against lungmask's network alone."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path
from statistics import median

from pydicom import dcmread

from bench.inputs import as_new_study
from bench.node import Node, serving, wait_until
from bench.rows import Row
from bench.session import Session, check
from pleura.node.private_orthanc import PrivateOrthanc

SCANS = ((110, 3, 20), (300, 1, 40))
"""Slices, their step in mm, and the target."""
RESULTS = ["CT", "SEG", "SR"]


@dataclass(frozen=True)
class Site:
    """A node, and the Orthanc that it delivers to. Only results are ever stored there."""

    node: Node
    orthanc: PrivateOrthanc

    def stored(self) -> int:
        return int(self.orthanc.request("GET", "/statistics").json()["CountInstances"])

    def check_results(self, study_uid: str, slices: int) -> None:
        query = {"Level": "Instance", "Query": {"StudyInstanceUID": study_uid}}
        found = self.orthanc.request("POST", "/tools/find", json=query).json()
        results = [dcmread(BytesIO(self.orthanc.request("GET", f"/instances/{one}/file").content)) for one in found]
        segs = [result for result in results if result.Modality == "SEG"]
        check(len(results) == len(RESULTS) and len(segs) == 1, "Orthanc doesn't hold one of each result")
        check(len(segs[0].ReferencedSeriesSequence[0].ReferencedInstanceSequence) == slices, "the SEG lacks slices")
        check(segs[0].PixelData.strip(b"\0"), "the SEG is empty")


@dataclass(frozen=True)
class Journey:
    """Of one study, in seconds since its last image was acknowledged."""

    sent_s: float
    """When the first image was sent, and so negative."""
    events: list[tuple[float, str]]
    stored_s: float

    def __str__(self) -> str:
        events = [f"{kind} {at_s:.2f}" for at_s, kind in self.events if at_s > 0]
        return ", ".join([f"first image {self.sent_s:.2f}", *events, f"in Orthanc {self.stored_s:.2f}"])


def run(session: Session) -> Iterator[Row]:
    with open_site(session) as site:
        for slices, step_mm, target in SCANS:
            series = [session.series(slices, step_mm, case) for case in range(session.repeats)]
            journeys = [follow(session, site, paths) for paths in series]
            work = f"Last image to results in Orthanc, {slices} slices of {step_mm} mm"
            note = "; ".join(map(str, journeys))
            yield Row(work, median(one.stored_s for one in journeys), target=target, peer="lungmask", note=note)


@contextmanager
def open_site(session: Session, *flags: str) -> Iterator[Site]:
    with (
        session.scratch() as folder,
        PrivateOrthanc(folder / "orthanc") as orthanc,
        serving(folder / "node", "--orthanc", orthanc.url, *(flags or ("--device", "cpu"))) as node,
    ):
        yield Site(node, orthanc)


def follow(session: Session, site: Site, series: list[Path]) -> Journey:
    with session.scratch() as folder:
        paths = as_new_study(series, folder)
        study_uid = dcmread(paths[0]).StudyInstanceUID
        expected = site.stored() + len(RESULTS)
        first = time.time()
        site.node.send(paths)
        last = time.time()
        wait_until(lambda: site.stored() >= expected)
        stored = time.time()
    site.check_results(study_uid, len(paths))
    return Journey(first - last, [(at - last, kind) for at, kind in site.node.timeline(study_uid)], stored - last)
