"""Encodes a report as an ORU^R01 message of HL7 version 2.5.1."""

import unicodedata
from collections.abc import Iterator

from anyascii import anyascii
from hl7apy import core
from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code

from pleura.node.connections import Rejected
from pleura.node.delivery.reports.content import REPORT_CODE, Report
from pleura.node.delivery.reports.measurements import Measured
from pleura.node.jobs.owed import Message
from pleura.node.printable import printable
from pleura.node.series.attributes import parse_date
from pleura.node.settings.peers import Hl7Destination

VERSION = "2.5.1"
STATUSES = {
    Message.PRELIMINARY: "P",
    Message.REPLACEMENT: "P",  # C would say that it is final.
    Message.FINAL: "F",
    Message.CORRECTED: "C",
    Message.WITHDRAWAL: "X",
}
"""The status of the whole report, from table 0123."""
WRONG, DELETED, NOT_OBTAINED, ORDER_DETAIL = "W", "D", "X", "O"
"""The further statuses of an observation, from table 0085."""
ESCAPES = str.maketrans({"\\": "\\E\\", "|": "\\F\\", "^": "\\S\\", "&": "\\T\\", "~": "\\R\\"})
"""hl7apy's own escaping would pass on any text that looks like an escape sequence."""
STUDY_UID = Code("113014", "DCM", "DICOM Study")

Fields = dict[int, str]
"""The encoded fields of a segment, by their numbers."""


class OruEncoder:
    def __init__(self, peer: Hl7Destination) -> None:
        self._peer = peer
        self._codec = peer.character_set.removeprefix("UNICODE ").replace("8859/", "iso8859-")

    def encode(self, report: Report) -> bytes:
        message = core.Message("ORU_R01", version=VERSION)
        del message.msh.msh_7  # hl7apy has put the present time there.
        _fill(message.msh, self._header(report))
        result = message.add_group("ORU_R01_PATIENT_RESULT")
        _fill(result.add_group("ORU_R01_PATIENT").add_segment("PID"), self._patient(report))
        order = result.add_group("ORU_R01_ORDER_OBSERVATION")
        _fill(order.add_segment("ORC"), {1: "RE", 3: report.report_id})
        _fill(order.add_segment("OBR"), self._request(report))
        for number, note in enumerate(report.notes, 1):
            _fill(order.add_segment("NTE"), {1: str(number), 3: self._text(note)})
        for number, fields in enumerate(self._observations(report), 1):
            _fill(order.add_group("ORU_R01_OBSERVATION").add_segment("OBX"), {1: str(number)} | fields)
        return f"{message.to_er7()}\r".encode(self._codec)

    def _header(self, report: Report) -> Fields:
        peer = self._peer
        names = (peer.sending_application, peer.sending_facility, peer.receiving_application, peer.receiving_facility)
        return dict(enumerate(names, 3)) | {
            7: _time(report),
            9: "ORU^R01^ORU_R01",
            10: report.message_id,
            11: peer.processing_id,
            18: peer.character_set,
        }

    def _patient(self, report: Report) -> Fields:
        study = report.study
        issuer = self._identifier(study.patient_issuer or self._peer.issuer)
        return {
            1: "1",
            3: f"{self._identifier(report.patient_id)}^^^{issuer}^MR",
            5: "~".join(self._names(study.patient_name)) or "^^^^^^U",  # The field is required; U is "unspecified".
            7: _date(study.patient_birth_date),
            8: study.patient_sex if study.patient_sex in ("F", "M", "O") else "U",
        }

    def _names(self, dicom_name: str) -> Iterator[str]:
        """A DICOM name has up to three forms (alphabetic, ideographic, phonetic), with the prefix before the suffix."""
        for form, name in zip("AIP", dicom_name.split("="), strict=False):
            family, given, middle, prefix, suffix = (*map(self._text, name.split("^")), "", "", "", "")[:5]
            if name.strip("^ "):
                yield "^".join([family, given, middle, suffix, prefix, "", "", form * ("=" in dicom_name)]).rstrip("^")

    def _request(self, report: Report) -> Fields:
        day = _date(report.study.date)
        return {
            1: "1",
            3: report.report_id,
            4: self._code(REPORT_CODE),
            7: day and day + (report.study_time or "").replace(":", ""),
            18: self._identifier(report.study.accession),
            22: _time(report),
            24: "RAD",
            25: STATUSES[report.message],
            32: f"&{self._text(report.reader)}" if report.reader else "",
        }

    def _observations(self, report: Report) -> Iterator[Fields]:
        is_withdrawn = report.message is Message.WITHDRAWAL
        status = WRONG if is_withdrawn else STATUSES[report.message]
        yield {2: "ST", 3: self._code(STUDY_UID), 5: self._text(report.study.uid), 11: ORDER_DETAIL}
        impression = {2: "TX", 3: self._code(codes.LN.Impressions), 5: self._text(report.impression)}
        yield impression | {8: report.flag or "", 11: status}
        for each in report.measurements:
            yield self._number(each) | {11: NOT_OBTAINED if each.value is None else status}
        for each in report.retracted:
            yield self._number(each) | {11: WRONG if is_withdrawn else DELETED}

    def _number(self, measured: Measured) -> Fields:
        value = "" if measured.value is None else str(measured.value)
        typed = {2: "SN", 5: f"{measured.comparator}^{value}"} if measured.comparator else {2: "NM", 5: value}
        return typed | {3: self._code(measured.code), 6: f"{measured.unit}^^UCUM"}

    def _code(self, code: Code) -> str:
        return f"{code.value}^{self._text(code.meaning)}^{code.scheme_designator}"

    def _text(self, text: str) -> str:
        """Escape the text, and transliterate what the character set lacks. Control characters would end a segment."""
        letters = (each if self._has(each) else anyascii(each) for each in unicodedata.normalize("NFC", text))
        return printable("".join(letters)).translate(ESCAPES)

    def _identifier(self, text: str) -> str:
        """A transliterated identifier could be somebody else's."""
        if not self._has(text):
            raise Rejected(f"an identifier of the study can't be written in {self._peer.character_set}")
        return text.translate(ESCAPES)

    def _has(self, text: str) -> bool:
        return text.encode(self._codec, "ignore").decode(self._codec) == text


def _fill(segment: core.Segment, fields: Fields) -> None:
    for number, value in sorted(fields.items()):
        for repetition in filter(None, value.split("~")):
            segment.add_field(f"{segment.name}_{number}").value = repetition


def _time(report: Report) -> str:
    return f"{report.issued:%Y%m%d%H%M%S%z}"


def _date(dicom_date: str) -> str:
    return f"{day:%Y%m%d}" if (day := parse_date(dicom_date)) else ""
