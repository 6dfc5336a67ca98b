"""What every benchmark is given."""

import os
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from bench import inputs

REHEARSAL_SLICES = 36


@dataclass(frozen=True)
class Session:
    folder: Path
    """Kept between runs: the inputs, the peers' environment and the latest figures."""
    data: Path | None = None
    """Real scans. Without them the inputs are phantoms."""
    peers: bool = True
    """If not, time pleura's side alone."""
    rehearsal: bool = False
    """Run all the code on as little input as will do. The figures mean nothing."""
    repeats: int = 3
    """How often to time what takes seconds, each time with another patient. The median is reported."""

    def series(self, slices: int, step_mm: float, case: int = 0) -> list[Path]:
        """An uncompressed chest CT of 512 × 512 images, alone in its folder, not to be changed.

        Each `case` is another patient. `inputs.as_new_study` makes a copy that a receiver has not seen.
        """
        if self.rehearsal and slices > REHEARSAL_SLICES:
            slices, step_mm = REHEARSAL_SLICES, 9
        write = partial(inputs.write_chest, data=self.data, case=case, slices=slices, step_mm=step_mm)
        return sorted(self.made(f"{self._kind}-{case}-{slices}x{step_mm:g}", write).iterdir())

    def labelled(self) -> Path:
        """A folder of NIfTI images of 110 slices with their labels, as `pleura data import` takes it."""
        count = 1 if self.rehearsal else 4
        return self.made(f"{self._kind}-labelled-{count}", partial(inputs.write_labelled, data=self.data, count=count))

    def made(self, name: str, write: Callable[[Path], object]) -> Path:
        """The folder that `write` makes, in this run or an earlier one."""
        folder = self.folder / "inputs" / name
        if not folder.exists():
            with self.scratch() as scratch:
                write(scratch / name)
                os.sync()  # No timing should wait for this to reach the disk.
                folder.parent.mkdir(exist_ok=True)
                (scratch / name).rename(folder)
        return folder

    @property
    def _kind(self) -> str:
        return "real" if self.data else "phantom"

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        """An empty folder, on the same disk for every contender, since `fsync` costs nothing in a RAM disk."""
        self.folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=self.folder, prefix="scratch-") as name:
            yield Path(name)


def seconds(work: Callable[[], object]) -> float:
    """The time on the wall clock that `work` takes."""
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def check(condition: object, fault: str) -> None:
    """A time counts only if the work was done."""
    if not condition:
        raise RuntimeError(fault)
