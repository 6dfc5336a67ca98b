"""The output folder of a run: where each result goes, and which files in it are pleura's."""

import hashlib
import json
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from pleura.node.cohort.cases import digest, id_of_file
from pleura.node.cohort.page import PAGE, PAGE_START
from pleura.node.cohort.table import TABLE, TABLE_START
from pleura.node.segmentation import PictureSegmentation, Segmentation
from pleura.node.series import is_volume_file
from pleura.node.series.files import folder_of, is_zip_input

DOCUMENT = "result.json"
RESULT_FILES = ("labels.nii.gz", "labels.png", "seg.dcm", "sr.dcm", "summary.dcm", "summary.png")
OUTLINES = "outlines"
OUTLINE_FILES = f"{OUTLINES}/[0-9][0-9][0-9].dcm"


class Output:
    """Raises FileExistsError if the run would overwrite a file that pleura didn't write."""

    def __init__(self, folder: Path, sources: Sequence[Path], *, pictures: bool) -> None:
        self.folder = folder
        is_one_file = len(sources) == 1 and not folder_of(sources[0]) and not is_zip_input(sources[0])
        self.is_flat = is_one_file and (pictures or is_volume_file(sources[0]))
        """Whether the input is one volume or picture, whose result goes in the folder itself."""
        listings = {TABLE: TABLE_START, PAGE: PAGE_START}
        foreign = [name for name, start in listings.items() if not _is_absent_or_starts(folder / name, start)]
        if self.is_flat:
            written = ("labels.png", "seg.dcm") if pictures else ("labels.nii.gz",)
            unclaimed = {*written, "summary.png", DOCUMENT} - _names_in_result(folder)
            foreign += [name for name in sorted(unclaimed) if (folder / name).exists()]
        if foreign:
            raise FileExistsError(f"{folder} holds a {foreign[0]} that pleura didn't write; name another folder.")

    def folder_name(self, result: Segmentation | PictureSegmentation) -> str:
        """Name a result's sub-folder, in the same way on every run.

        The name holds a hash and not the series' UID, since patients can share a UID and it can hold any character.
        """
        if self.is_flat:
            return "."
        if isinstance(result, PictureSegmentation) or not (series := result.series):
            stem = re.sub(r"\.[a-z]\w*(\.gz)?$", "", result.paths[0].name, flags=re.IGNORECASE)
            name = re.sub(r"[^\w.-]+", "_", stem).lstrip(".-")[:48]
            return f"{name}-{id_of_file(result.paths[0])[:12]}".lstrip("-")
        key = hashlib.sha256(ascii((series.study, series.uid, series.fallback)).encode())
        if result.stack and result.stack.unreferable:  # With broken UIDs, only the pixels may tell two patients apart.
            key.update(result.volume.hu[len(result.volume.hu) // 2].data)
        return f"{str(series).removeprefix('an ').replace(' ', '-')}-{key.hexdigest()[:12]}"

    @contextmanager
    def replacing_result(self, folder_name: str) -> Iterator[Path]:
        """Give the folder to save a result in, and then delete what is left of the result that was there."""
        folder = self.folder / folder_name
        earlier = _names_in_result(folder)
        yield folder
        for name in earlier - _names_in_result(folder):
            (folder / name).unlink(missing_ok=True)

    def digest_of(self, folder_name: str) -> str:
        """Return a digest that changes when a result is replaced by another, or loses a file."""
        folder = self.folder / folder_name
        document = (folder / DOCUMENT).read_bytes() if (folder / DOCUMENT).is_file() else None
        return digest(document, [path.name for path in _result_files(folder)])

    def remove(self, folder_name: str) -> None:
        """Delete a result's files, and its folder unless that holds others."""
        folder = self.folder / folder_name
        for path in (folder / DOCUMENT, *_result_files(folder)):
            path.unlink(missing_ok=True)
        for emptied in (folder / OUTLINES, folder):
            with suppress(OSError):
                emptied.rmdir()

    def holds(self, path: Path) -> bool:
        """Whether a file among the inputs is a result: of this run, which may be writing it, or of an earlier one."""
        if path.name not in RESULT_FILES and path.suffix != ".partial" and not path.match(OUTLINE_FILES):
            return False
        folder = path.parent.parent if path.parent.name == OUTLINES else path.parent
        return (folder / DOCUMENT).exists() or self.folder.resolve() == folder.resolve().parent


def _names_in_result(folder: Path) -> set[str]:
    """Name the files that the folder's result.json accounts for. There are none unless pleura wrote it."""
    try:
        document = json.loads((folder / DOCUMENT).read_bytes())
        objects = {f"{kind}.dcm" for kind in document["objects"]}.intersection(RESULT_FILES)
    except (OSError, ValueError, KeyError, TypeError):
        return set()
    labels = {"labels.png"} if document.get("kind") == "picture" else set() if objects else {"labels.nii.gz"}
    return {DOCUMENT, "summary.png", *labels, *objects}


def _result_files(folder: Path) -> list[Path]:
    return [*(folder / name for name in RESULT_FILES if (folder / name).is_file()), *sorted(folder.glob(OUTLINE_FILES))]


def _is_absent_or_starts(path: Path, start: bytes) -> bool:
    if not os.path.lexists(path):
        return True
    with path.open("rb") as file:
        return file.read(len(start)) == start
