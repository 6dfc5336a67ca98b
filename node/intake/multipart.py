"""DICOM objects from a multipart/related stream, as STOW-RS and WADO-RS carry them, into the spool."""

from dataclasses import dataclass
from pathlib import Path

from pydicom.filereader import read_file_meta_info
from python_multipart.exceptions import MultipartParseError
from python_multipart.multipart import MultipartParser, parse_options_header

from pleura.node.intake.listener import ACCEPTED_SYNTAXES, CANNOT_UNDERSTAND, SUCCESS, status_for
from pleura.node.intake.spool import Draft, Spool

CLASS_NOT_SUPPORTED, SYNTAX_NOT_SUPPORTED = 0x0122, 0xC122


class Malformed(ValueError):
    pass


@dataclass(frozen=True)
class Receipt:
    status: int
    sop_class_uid: str = ""
    sop_instance_uid: str = ""


class Unpacker:
    """Holds no more in memory than the chunk that it is fed. An object with a `SUCCESS` receipt is durable."""

    def __init__(self, content_type: str, spool: Spool, sender: str) -> None:
        kind, options = parse_options_header(content_type)
        if kind.lower() != b"multipart/related" or b"boundary" not in options:
            raise Malformed('the content must be multipart/related; type="application/dicom", with a boundary')
        self.receipts: list[Receipt] = []
        self._spool, self._sender = spool, sender
        self._draft: Draft | None = None
        self._ended = False
        self._parser = MultipartParser(
            options[b"boundary"],
            {"on_part_begin": self._begin, "on_part_data": self._add, "on_part_end": self._keep, "on_end": self._end},
        )

    def feed(self, chunk: bytes) -> None:
        try:
            self._parser.write(chunk)
        except MultipartParseError:
            raise Malformed("the content is not valid multipart") from None

    def finish(self) -> list[Receipt]:
        if not self._ended:
            raise Malformed("the content ends before its last boundary")
        return self.receipts

    def close(self) -> None:
        if self._draft:
            draft, self._draft = self._draft, None
            draft.close()

    def _begin(self) -> None:
        try:
            self._draft = self._spool.draft()
        except OSError as error:
            self._settle(Receipt(status_for(error)))

    def _add(self, data: bytes, start: int, end: int) -> None:
        if self._draft:
            try:
                self._draft.write(memoryview(data)[start:end])
            except OSError as error:
                self._settle(Receipt(status_for(error)))

    def _keep(self) -> None:
        if self._draft:
            self._draft.flush()
            receipt = _judge(self._draft.path)
            if receipt.status == SUCCESS:
                self._spool.accept(self._draft, self._sender)
            self._settle(receipt)

    def _settle(self, receipt: Receipt) -> None:
        self.receipts.append(receipt)
        self.close()

    def _end(self) -> None:
        self._ended = True


def _judge(path: Path) -> Receipt:
    """What negotiation settles for C-STORE."""
    try:
        meta = read_file_meta_info(path)
        uids = str(meta.MediaStorageSOPClassUID), str(meta.get("MediaStorageSOPInstanceUID", ""))
        syntax = meta.TransferSyntaxUID
    except Exception:  # pydicom has no one error for a file that is not DICOM.
        return Receipt(CANNOT_UNDERSTAND)
    if uids[0] not in ACCEPTED_SYNTAXES:
        return Receipt(CLASS_NOT_SUPPORTED, *uids)
    return Receipt(SUCCESS if syntax in ACCEPTED_SYNTAXES[uids[0]] else SYNTAX_NOT_SUPPORTED, *uids)
