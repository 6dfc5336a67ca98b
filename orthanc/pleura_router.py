"""A plugin for Orthanc (orthanc-python) that forwards CT to pleura as it arrives, and readers' SEGs of it.

It follows Orthanc's log of changes and keeps its place in Orthanc's database, so it catches up after either side was
down. It needs nothing but the standard library. Its settings are the "Pleura" section of Orthanc's configuration.

It also adds the one route through which the bundled viewer may write, which stores a SEG and nothing else.
"""

from __future__ import annotations

import base64
import json
import re
import struct
import threading
import time
import uuid
from fnmatch import fnmatchcase
from typing import Any

import orthanc

PROPERTY = 7411
"""The number of the global property that holds `Router.place`, `Router.held` and `Router.gaps`."""
BATCH = 100
GATHER_S, JOB_POLL_S = 0.2, 0.02
STOP_WAIT_S = 2
MOST_HELD = MOST_GAPS = 1000
LONGEST_PAUSE_S, LONGEST_HOLD_S, LONGEST_GAP_WAIT_S = 10, 600, 512
SETTINGS = ("Node", "Include", "Exclude")
MODALITY = "/modalities/pleura"
DEFAULT_NODE = {
    "AET": "PLEURA",
    "Host": "127.0.0.1",
    "Port": 11112,
    # Orthanc would let anyone who calls with a known modality's AE title search and retrieve the whole archive.
    "AllowFind": False,
    "AllowGet": False,
    "AllowMove": False,
}
SAVE_ROUTE = "/pleura/segmentations"
SEG_CLASSES = ("1.2.840.10008.5.1.4.1.1.66.4", "1.2.840.10008.5.1.4.1.1.66.7")
PREAMBLE_BYTES = 128
CONTENT_CREATOR = b"\x70\x00\x84\x00PN"
"""The start of the element Content Creator's Name, in explicit little endian."""

Rule = dict[str, "str | list[str]"]
Change = dict[str, Any]


def get(path: str) -> Any:
    return json.loads(orthanc.RestApiGet(path))


def succeeds(path: str, body: object) -> bool:
    try:
        orthanc.RestApiPost(path, json.dumps(body))
    except Exception:  # Its type differs between versions of orthanc-python, and Orthanc has logged the cause.
        return False
    return True


def matches(rule: Rule, tags: dict[str, Any]) -> bool:
    """Every tag that the rule names fits one of its patterns, whatever the case. A missing tag is empty."""
    return all(
        any(
            fnmatchcase(str(tags.get(keyword) or "").strip().lower(), pattern.lower())
            for pattern in ([patterns] if isinstance(patterns, str) else patterns)
        )
        for keyword, patterns in rule.items()
    )


def is_own_seg(instance: str) -> bool:
    """pleura would ignore its own SEG, so sending it back only wastes time. Its UIDs are UUIDs of version 5."""
    number = get(f"/instances/{instance}")["MainDicomTags"].get("SOPInstanceUID", "").removeprefix("2.25.")
    is_derived = number.isdecimal() and int(number) < 2**128 and uuid.UUID(int=int(number)).version == 5
    return is_derived and get(f"/instances/{instance}/simplified-tags").get("Manufacturer") == "pleura"


class Router:
    def __init__(self, settings: dict[str, Any]) -> None:
        self.settings = settings
        self.include: list[Rule] = settings.get("Include") or []
        self.exclude: list[Rule] = settings.get("Exclude") or []
        self.wake, self.stopping = threading.Event(), threading.Event()
        stored = json.loads(orthanc.GetGlobalProperty(PROPERTY, "{}"))
        self.place: int = stored["place"] if stored else get("/changes?last")["Last"]
        self.held: dict[str, tuple[float, float]] = dict.fromkeys(stored.get("held", ()), (0, 1))
        """The series that pleura turned away while it was up: when to try each again, and the last wait."""
        self.gaps: dict[tuple[int, int], tuple[float, float]] = dict.fromkeys(
            ((first, last) for first, last in stored.get("gaps", ())), (0, 1)
        )
        """The ranges of numbers before `place` that the log lacked: when to look at each again, and the last wait."""
        self.save()

    def mistakes(self) -> list[str]:
        """A mistyped rule would silently forward nothing, or everything."""
        found = [f'"{name}" is none of {", ".join(SETTINGS)}' for name in self.settings if name not in SETTINGS]
        for rules in (self.include, self.exclude):
            if not isinstance(rules, list) or not all(isinstance(rule, dict) for rule in rules):
                return [*found, "Include and Exclude must be lists of objects"]
            for keyword in {keyword for rule in rules for keyword in rule}:
                if not succeeds("/tools/find", {"Level": "Instance", "Query": {"SOPInstanceUID": "0", keyword: "0"}}):
                    found.append(f'"{keyword}" is no DICOM keyword')
        return found

    def run(self) -> None:
        failures = 0
        while not self.stopping.wait(min(GATHER_S * 2 ** min(failures, 10), LONGEST_PAUSE_S)):
            self.wake.clear()
            try:
                self.retry_held()
                self.recheck_gaps()
                while not self.stopping.is_set() and self.forward_next():
                    pass
            except Exception as error:
                if not failures:
                    orthanc.LogWarning(f"pleura: forwarding is delayed, and will catch up: {error}")
                failures += 1
            else:
                failures = 0
                self.wake.wait(1)

    def forward_next(self) -> bool:
        """Returns whether there are more changes."""
        page = get(f"/changes?since={self.place}&limit={BATCH}")
        if changes := page["Changes"]:
            self.forward(changes)
            self.watch_gaps(self.place + 1, changes[-1]["Seq"], changes, wait_s=1)
            self.place = changes[-1]["Seq"]
            self.save()
        return not page["Done"]

    def watch_gaps(self, first: int, last: int, changes: list[Change], wait_s: float) -> None:
        """Remember the numbers from `first` to `last` that `changes` lacks."""
        for number in [*(change["Seq"] for change in changes), last + 1]:
            if first < number:
                self.gaps[first, number - 1] = (time.monotonic() + wait_s, wait_s)
            first = number + 1
        for oldest in sorted(self.gaps)[:-MOST_GAPS]:
            del self.gaps[oldest]

    def recheck_gaps(self) -> None:
        """PostgreSQL numbers a change before committing it, so a lower number can appear after a higher one."""
        for first, last in [gap for gap, (due, _) in self.gaps.items() if due <= time.monotonic()]:
            page = get(f"/changes?since={first - 1}&limit={min(last - first + 1, BATCH)}")
            late = [change for change in page["Changes"] if change["Seq"] <= last]
            self.forward(late)
            _, waited_s = self.gaps.pop((first, last), (0, 1))
            is_permanent = not late and waited_s >= LONGEST_GAP_WAIT_S  # A deletion or a rollback leaves such a gap.
            if not is_permanent:
                self.watch_gaps(first, last, late, wait_s=1 if late else 2 * waited_s)
            if late or is_permanent:
                self.save()

    def forward(self, changes: list[Change]) -> None:
        by_series: dict[str, list[str]] = {}
        for change in changes:
            if change["ChangeType"] == "NewInstance":
                by_series.setdefault(get(change["Path"])["ParentSeries"], []).append(change["ID"])
        for series, instances in by_series.items():
            wanted = [] if series in self.held else self.wanted(series, instances)
            if wanted and not self.send(wanted):
                if len(self.held) >= MOST_HELD:
                    raise ConnectionError("pleura turns everything away")
                orthanc.LogWarning(f"pleura: series {series} was turned away, and will be sent again")
                self.held[series] = (time.monotonic() + 1, 1)

    def retry_held(self) -> None:
        """Apart from the log of changes, so that one series which pleura never takes holds up no other."""
        for series, (due, waited_s) in list(self.held.items()):
            if due > time.monotonic():
                continue
            if self.is_stored(series) and not self.send([series]):
                wait_s = min(2 * waited_s, LONGEST_HOLD_S)
                self.held[series] = (time.monotonic() + wait_s, wait_s)
            else:
                del self.held[series]
                self.save()

    def is_stored(self, series: str) -> bool:
        return bool(json.loads(orthanc.RestApiPost("/tools/bulk-content", json.dumps({"Resources": [series]}))))

    def wanted(self, series: str, instances: list[str]) -> list[str]:
        """Return those of a series' new instances that go to pleura: CT that fits the rules, and SEGs in its study."""
        described = get(f"/series/{series}")
        modality = described["MainDicomTags"].get("Modality")
        if modality == "CT":
            return instances if self.fits_rules(instances[0]) else []
        if modality != "SEG":
            return []
        study = get(f"/studies/{described['ParentStudy']}/series")
        ct = [each["Instances"][0] for each in study if each["MainDicomTags"].get("Modality") == "CT"]
        return [each for each in instances if not is_own_seg(each)] if any(map(self.fits_rules, ct)) else []

    def fits_rules(self, instance: str) -> bool:
        tags = get(f"/instances/{instance}/simplified-tags") if self.include or self.exclude else {}
        included = not self.include or any(matches(rule, tags) for rule in self.include)
        return included and not any(matches(rule, tags) for rule in self.exclude)

    def send(self, resources: list[str]) -> bool:
        """Returns whether pleura took them, and raises if it is down."""
        if self.store(resources):
            return True
        if not succeeds(f"{MODALITY}/echo", {}):
            raise ConnectionError("the node does not answer C-ECHO")
        return False

    def store(self, resources: list[str]) -> bool:
        """Run a C-STORE job, and poll it. Waiting inside Orthanc would deadlock with an Orthanc that is stopping."""
        self.pause(0)
        try:
            request = json.dumps({"Resources": resources, "Synchronous": False})
            job = json.loads(orthanc.RestApiPost(f"{MODALITY}/store", request))["Path"]
        except Exception:  # As in `succeeds`.
            return False
        while True:
            self.pause(JOB_POLL_S)
            if (state := get(job)["State"]) in ("Success", "Failure"):
                return state == "Success"

    def pause(self, seconds: float) -> None:
        if self.stopping.wait(seconds):
            raise InterruptedError("Orthanc is stopping")

    def save(self) -> None:
        state = {"place": self.place, "held": list(self.held), "gaps": list(self.gaps)}
        orthanc.SetGlobalProperty(PROPERTY, json.dumps(state))


def save_seg(output: Any, _uri: str, **request: Any) -> None:
    """Take a STOW-RS request of one object, and store it only if it is a SEG that joins a study which Orthanc has."""
    if request["method"] != "POST":
        output.SendMethodNotAllowed("POST")
        return
    content = only_part(request["headers"].get("content-type", ""), request["body"])
    if content is None or not may_be_saved(content):
        output.SendHttpStatusCode(403)
        return
    orthanc.RestApiPost("/instances", with_creator(content, request["headers"].get("authorization", "")))
    output.AnswerBuffer("{}", "application/dicom+json")


def only_part(content_type: str, body: bytes) -> bytes | None:
    """Return the DICOM file in a body of one part. Its preamble is cleared, or Orthanc might unpack it as a zip."""
    boundary = re.fullmatch(r'multipart/related;.*\bboundary="?([^";]+)"?.*', content_type, re.I)
    pieces = (b"\r\n" + body).split(b"\r\n--" + boundary[1].encode()) if boundary else []
    content = pieces[1].partition(b"\r\n\r\n")[2][PREAMBLE_BYTES:] if len(pieces) == 3 else b""
    return bytes(PREAMBLE_BYTES) + content if content.startswith(b"DICM") else None


def may_be_saved(content: bytes) -> bool:
    try:
        tags = json.loads(orthanc.CreateDicomInstance(content).GetInstanceSimplifiedJson())
    except Exception:  # As in `succeeds`.
        return False
    if tags.get("SOPClassUID") not in SEG_CLASSES or tags.get("Modality") != "SEG":
        return False
    for found in json.loads(orthanc.RestApiPost("/tools/lookup", str(tags.get("StudyInstanceUID")))):
        study = get(found["Path"]) if found["Type"] == "Study" else None
        if study and study["PatientMainDicomTags"].get("PatientID", "") == (tags.get("PatientID") or ""):
            series = [each["MainDicomTags"] for each in get(f"{found['Path']}/series")]
            joined = [each for each in series if each.get("SeriesInstanceUID") == tags.get("SeriesInstanceUID")]
            return all(each.get("Modality") == "SEG" for each in joined)
    return False


def with_creator(content: bytes, authorization: str) -> bytes:
    """OHIF leaves the creator's name empty. Fill in the user whom Orthanc has let in, so that the result names them."""
    scheme, _, credentials = authorization.partition(" ")
    if scheme != "Basic" or not json.loads(orthanc.GetConfiguration()).get("AuthenticationEnabled"):
        return content
    user = re.sub(rb"[^\w .@-]", b"?", base64.b64decode(credentials).partition(b":")[0][:64])
    name = user + b" " * (len(user) % 2)
    header, tag, pixels = content.partition(b"\xe0\x7f\x10\x00")
    empty, filled = (CONTENT_CREATOR + struct.pack("<H", len(each)) + each for each in (b"", name))
    return header.replace(empty, filled, 1) + tag + pixels


running: list[tuple[Router, threading.Thread]] = []


def start() -> None:
    router = Router(json.loads(orthanc.GetConfiguration()).get("Pleura", {}))
    if mistakes := router.mistakes():
        orthanc.LogError(f'pleura: nothing is forwarded until the "Pleura" section is mended: {"; ".join(mistakes)}')
        return
    # Orthanc refuses a section that two files define, and the stock configuration has its DicomModalities.
    node = DEFAULT_NODE | router.settings.get("Node", {})
    orthanc.RestApiPut(MODALITY, json.dumps(node))
    thread = threading.Thread(target=router.run, daemon=True)
    thread.start()
    running.append((router, thread))
    orthanc.LogWarning(f"pleura: forwarding CT to {node['AET']} at {node['Host']}:{node['Port']}")


def on_change(change: int, _level: int, _resource: str) -> None:
    if change == orthanc.ChangeType.ORTHANC_STARTED:
        start()
    for router, thread in running:
        if change == orthanc.ChangeType.ORTHANC_STOPPED:
            router.stopping.set()
        router.wake.set()
        if router.stopping.is_set():
            # Orthanc can neither begin nor end a transfer until this returns, so waiting without limit could deadlock.
            thread.join(STOP_WAIT_S)


orthanc.RegisterOnChangeCallback(on_change)
orthanc.RegisterRestCallback(SAVE_ROUTE, save_seg)
