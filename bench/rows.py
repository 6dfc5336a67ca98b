"""What a benchmark reports, and the table that is made of it."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Row:
    work: str
    ours: float | None
    """None if it could not be measured; `note` then says why."""
    unit: str = "s"
    """Less is better, unless this is a rate such as `images/s`."""
    peer: str = ""
    theirs: float | None = None
    target: float | None = None
    """With a peer, the least `ratio`. Without one, the worst value of `ours`."""
    note: str = ""

    @property
    def is_rate(self) -> bool:
        return self.unit.endswith(("/s", "/h"))

    @property
    def ratio(self) -> float | None:
        """How many times better pleura is than the peer."""
        if self.ours is None or self.theirs is None:
            return None
        return self.ours / self.theirs if self.is_rate else self.theirs / self.ours

    @property
    def met(self) -> bool | None:
        value = self.ratio if self.peer else self.ours
        if self.target is None or value is None:
            return None
        return value >= self.target if self.peer or self.is_rate else value <= self.target


HEADING = "| Work | pleura | Peer | Peer's | Ratio | Target | Note |\n|---|--:|---|--:|--:|---|---|"


def line(row: Row) -> str:
    """In Markdown, under `HEADING`."""
    ours, theirs = (
        "not measured" if value is None else f"{_figure(value)} {row.unit}" for value in (row.ours, row.theirs)
    )
    ratio = "" if row.ratio is None else f"{_figure(row.ratio)}×"
    target = "" if row.target is None else f"{row.target:g}{'×' if row.peer else f' {row.unit}'}"
    verdict = {None: "", True: ", met", False: ", **missed**"}[row.met]
    return (
        f"| {' | '.join([row.work, ours, row.peer, theirs if row.peer else '', ratio, target + verdict, row.note])} |"
    )


def _figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
