"""`pleura data import` and `pleura evaluate`, from cold."""

from collections.abc import Iterator

from bench.command import import_data, pleura
from bench.rows import Row
from bench.session import Session, check


def run(session: Session) -> Iterator[Row]:
    """The cases have new names, so `evaluate` takes them for unseen and does all its work. Its scores mean nothing."""
    source = session.labelled()
    count = len(list(source.glob("images/*")))
    with session.scratch() as folder:
        cost = import_data(source, folder / "data")
        yield Row(
            f"`pleura data import`, {count} NIfTI cases of 110 slices", cost.seconds, note=f"{cost.peak_gib:.2f} GiB"
        )
        cost = pleura("evaluate", folder / "data", "--device", "cpu", "--out", folder / "report")
        check(len((folder / "report" / "scores.csv").read_text().splitlines()) > count, "a case has no score")
        yield Row(f"`pleura evaluate --out`, the same {count}", cost.seconds, note=f"{cost.peak_gib:.2f} GiB")
