"""The files in what the user names: a folder, a zip, a CD or a single file."""

import os
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath

from pleura.node.refusal import Refusal
from pleura.node.series import limits
from pleura.node.series.dicom_file import is_dicom


@contextmanager
def find_files(source: Path) -> Iterator[list[Path]]:
    """Every file in `source`. Those of a zip are unpacked, and last as long as the context."""
    if source.is_dir():
        yield list(_walk(source))
    elif source.name.upper() == "DICOMDIR":
        # The index of a CD is often stale, and its file names are in another case than the mounted disc's.
        yield list(_walk(source.parent))
    elif source.suffix.lower() == ".zip" or (zipfile.is_zipfile(source) and not is_dicom(source)):
        with tempfile.TemporaryDirectory(prefix="pleura-") as scratch:
            yield _unpack(source, Path(scratch))
    else:
        yield [source]


def _walk(root: Path) -> Iterator[Path]:
    """Follows links, since research folders are often made of them, but enters no folder twice."""
    entered = {root.resolve()}
    unlisted: list[OSError] = []
    for parent, folders, names in os.walk(root, onerror=unlisted.append, followlinks=True):
        targets = {Path(parent, name).resolve(): name for name in sorted(folders)}
        folders[:] = [name for target, name in targets.items() if target not in entered]
        entered.update(targets)
        yield from (path for name in sorted(names) if (path := Path(parent, name)).is_file())
    # Whoever opens these reports why they can't be read.
    yield from (Path(error.filename) for error in unlisted)


def _unpack(source: Path, scratch: Path) -> list[Path]:
    try:
        with zipfile.ZipFile(source) as archive:
            members = [member for member in archive.infolist() if _is_content(member)]
            _check_expansion(members, scratch)
            paths = _destinations(members, scratch)
            for member, path in zip(members, paths, strict=True):
                _extract(archive, member, path)
            return paths
    except (zipfile.BadZipFile, UnicodeDecodeError) as error:
        raise Refusal("The zip is damaged or incomplete; copy or export it again.") from error
    except (NotImplementedError, RuntimeError) as error:
        raise Refusal("The zip is encrypted or packed by an unusual method; unpack it and give the folder.") from error


def _is_content(member: zipfile.ZipInfo) -> bool:
    return not member.is_dir() and not member.filename.startswith("__MACOSX/")


def _check_expansion(members: list[zipfile.ZipInfo], scratch: Path) -> None:
    """zipfile reads no more of a member than its stated size, so the stated sizes are binding."""
    sizes = [member.file_size for member in members]
    size = sum(sizes)
    if limits.is_too_large_a_zip(sizes):
        raise Refusal(
            f"The zip expands to {size / limits.GIB:.1f} GiB in {len(members):,} files, over the limit of "
            f"{limits.MAX_ZIP_BYTES // limits.GIB} GiB or {limits.MAX_ZIP_FILES:,} files; "
            "unpack it and give the folder."
        )
    if size > shutil.disk_usage(scratch).free:
        raise Refusal(
            f"The zip expands to {size / limits.GIB:.1f} GiB, more than the temporary folder has free; "
            "unpack it and give the folder, or set TMPDIR."
        )


def _destinations(members: list[zipfile.ZipInfo], scratch: Path) -> list[Path]:
    """Numbered, so that no member escapes `scratch` or overwrites another. Files that shared a folder still do."""
    folders: dict[PurePosixPath, int] = {}
    names = [PurePosixPath(member.filename.replace("\\", "/")) for member in members]
    return [
        scratch / str(folders.setdefault(name.parent, len(folders))) / f"{index}-{name.name[-48:]}"
        for index, name in enumerate(names)
    ]


def _extract(archive: zipfile.ZipFile, member: zipfile.ZipInfo, path: Path) -> None:
    path.parent.mkdir(exist_ok=True)
    with path.open("wb") as file:
        try:
            with archive.open(member) as content:
                shutil.copyfileobj(content, file)
        except (zipfile.BadZipFile, zlib.error, EOFError):
            # Cut short, it is refused as any damaged file is, and the other series of the zip go on.
            file.truncate(file.tell() // 2)
