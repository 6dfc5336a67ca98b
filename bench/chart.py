"""Where a job's time goes, as a picture."""

from collections.abc import Mapping
from pathlib import Path

from matplotlib import rc_context
from matplotlib.figure import Figure

COLOURS = {
    "Lull, queue and analysis": "#41566b",
    "Waiting for quiet": "#c9ced6",
    "Delivery": "#8d6fb8",
    "Headers": "#e8b64c",
    "Pixels": "#e58a4e",
    "Networks": "#3f8fd2",
    "Measuring": "#5bbf9b",
    "Writing": "#d9729c",
}
NARROWEST_LABELLED_S = 0.17


def draw_chart(bars: Mapping[str, Mapping[str, float]], path: Path) -> None:
    """Each bar has seconds by stage, in order."""
    figure = Figure((9, 1.3 + 0.5 * len(bars)), layout="constrained")
    axes, legend = figure.subplots(), {}
    for name, stages in bars.items():
        start_s = 0.0
        for stage, time_s in stages.items():
            part = axes.barh(name, time_s, 0.66, start_s, color=COLOURS[stage], edgecolor="white")
            legend[stage] = part[0]
            if time_s >= NARROWEST_LABELLED_S:
                ink = "white" if stage in ("Lull, queue and analysis", "Networks", "Delivery") else "black"
                axes.bar_label(part, [f"{time_s:.1f}"], label_type="center", color=ink, size=8)
            start_s += time_s
        axes.annotate(f"{start_s:.1f} s", (start_s, name), (4, 0), textcoords="offset points", va="center")
    axes.invert_yaxis()
    axes.set_xlim(0, 1.08 * max(sum(stages.values()) for stages in bars.values()))
    axes.set_xlabel("Seconds")
    axes.tick_params(left=False)
    axes.spines[["top", "right", "left"]].set_visible(False)
    figure.legend(legend.values(), legend, loc="outside lower center", ncols=4, frameon=False)
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "pleura"}):
        figure.savefig(path, metadata={"Date": None, "Creator": None})
