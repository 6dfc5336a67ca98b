"""The loss curves of the first seed and fold."""

from collections.abc import Sequence
from pathlib import Path

from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator

from bench.papers.published import DICE
from bench.papers.results import Result, Stage, select


def draw_curves(results: Sequence[Result], path: Path) -> None:
    results = [each for each in select(results, seed=0, fold=0) if each.stage in (Stage.SIMULATED, Stage.TABLE)]
    names = [name for name in DICE if select(results, data=name)]
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "pleura"}):  # the salt makes the file repeatable
        figure = Figure((4.2 * len(names), 3.8), layout="constrained")
        for axes, name in zip(figure.subplots(1, len(names), squeeze=False)[0], names, strict=True):
            _panel(axes, name, select(results, data=name))
        figure.savefig(path, metadata={"Date": None, "Creator": None})


def _panel(axes: Axes, data: str, results: Sequence[Result]) -> None:
    for index, row in enumerate(dict.fromkeys(each.row for each in results)):
        done, colour = 0, f"C{index}"
        for stage in select(results, row=row):
            steps = [done + step for step in stage.curve["step"]]
            axes.plot(steps, stage.curve["loss"], colour, label=None if done else row)
            if "validation_loss" in stage.curve:
                axes.plot(steps, stage.curve["validation_loss"], colour, linestyle=":")
            done += stage.steps
    axes.set(title=data, xlabel="Step", ylabel="Loss", yscale="log")
    axes.yaxis.set_major_formatter("{x:g}")
    axes.yaxis.set_minor_locator(LogLocator(subs=(2, 3, 5)))
    axes.yaxis.set_minor_formatter("{x:g}")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False, fontsize="small")
