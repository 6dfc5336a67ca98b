"""`pleura segment` from cold, on each form that a series comes in."""

from collections.abc import Iterator

from bench import inputs
from bench.command import quick_command_row, segment
from bench.rows import Row
from bench.session import Session

CASE = 3
"""A patient that the other rows leave out."""


def run(session: Session) -> Iterator[Row]:
    yield quick_command_row("`pleura --help`", "--help")
    paths = session.series(110, 3, CASE)
    plain = paths[0].parent
    sources = {
        "40 slices of 8 mm": session.series(40, 8, CASE)[0].parent,
        "110 slices": plain,
        "110 slices, JPEG 2000": session.made(f"{plain.name}-j2k", lambda folder: inputs.as_jpeg_2000(paths, folder)),
        "110 frames in one file": session.made(
            f"{plain.name}-one", lambda folder: inputs.as_multi_frame(paths, folder)
        ),
    }
    for real in sorted(session.data.glob("dicom/*/")) if session.data and not session.rehearsal else ():
        sources[f"{real.name} as published, {len(list(real.iterdir()))} slices"] = real
    for name, source in sources.items():
        cost = segment(session, source)
        yield Row(f"`pleura segment`, {name}", cost.seconds, note=f"{cost.peak_gib:.2f} GiB")
