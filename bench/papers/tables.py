"""The measured figures beside the published ones, as Markdown."""

from collections.abc import Iterable, Mapping, Sequence
from math import isnan
from statistics import fmean, median, stdev

import numpy as np

from bench.papers import published
from bench.papers.claims import Scores, gain, seed_noise
from bench.papers.published import CHEST_CT, LUNG_CT, MSDC_AM, UNET
from bench.papers.results import Cost, Result, Stage, select
from pleura.node.grouping import grouped
from pleura.train.evaluation.statistics import paired_t_test

NOT_RUN = "Not run."


def lung_ablation(results: Sequence[Result], data: str) -> str:
    runs = grouped(select(results, data=data, stage=Stage.TABLE, fold=0), lambda run: run.row)
    if not runs:
        figures = published.DICE[data]
        return f"{NOT_RUN} Published: {figures[UNET]} for {UNET}, and {figures[MSDC_AM]} for {MSDC_AM}."
    dice = {row: [run.mean("dice") for run in seeds] for row, seeds in runs.items()}
    rows = []
    for row, seeds in runs.items():
        others = [f"{fmean(run.mean(name) for run in seeds):.3f}" for name in ("iou", "accuracy", "sensitivity")]
        figure = f"{published.DICE[data][row]:.3f}" if row in published.DICE[data] else ""
        rows.append([row, figure, *_seeds(dice[row], 4), *others, *_spent(seeds[:1])])
    columns = ["Network", "Published Dice", "Dice", "By seed", "IoU", "Accuracy", "Sensitivity", "Parameters", "CPU s"]
    first = runs[UNET][0]
    caption = f"{_conditions(first)}: {_setting(first)}. Means over {len(first.cases)} test pictures."
    return _parts(caption, _markdown(columns, rows), _claims(dice, data, published.LUNG_CLAIMS, 4))


def effusion(results: Sequence[Result]) -> str:
    if not (results := select(results, data=CHEST_CT)):
        return NOT_RUN
    rows, dice = [], {}
    for row, figure in published.DICE[CHEST_CT].items():
        runs = select(results, row=row)
        seeds = [_pooled(select(runs, stage=Stage.TABLE, seed=seed)) for seed in sorted({run.seed for run in runs})]
        dice[row] = [seed["Dice"] for seed in seeds]
        others = {name: f"{fmean(seed[name] for seed in seeds):.3f}" for name in seeds[0] if name != "Dice"}
        whole = [run for run in runs if run.seed == run.fold == 0]
        rows.append([row, f"{figure:.3f}", *_seeds(dice[row], 3), *others.values(), *_spent(whole)])
    columns = ["Network", "Published Dice", "Dice", "By seed", *others, "Parameters", "CPU s"]
    patients = sum(len(run.cases) for run in select(runs, seed=0))
    stages = ", then ".join(map(_setting, whole))
    caption = f"{_conditions(whole[0])}: {stages} for each fold. Pooled over the voxels of {patients} test scans."
    return _parts(caption, _markdown(columns, rows), _claims(dice, CHEST_CT, published.EFFUSION_CLAIMS, 3))


def five_folds(results: Sequence[Result]) -> str:
    runs = select(results, data=LUNG_CT, stage=Stage.TABLE, seed=0)
    if not runs:
        return NOT_RUN
    dice = {row: [run.mean("dice") for run in select(runs, row=row)] for row in published.FIVE_FOLDS}
    lead, p = paired_t_test((str(fold), each) for fold, each in enumerate(np.subtract(dice[MSDC_AM], dice[UNET])))
    rows = [
        [row, published.FIVE_FOLDS[row], f"{fmean(folds):.4f} ± {stdev(folds):.4f}", _seeds(folds, 4)[1]]
        for row, folds in dice.items()
    ]
    verdict = "the gain appears" if p < 0.05 and lead.value > 0 else "**the published gain is not confirmed**"
    test = f"{lead.value:+.4f} (95% interval {lead.low:+.4f} to {lead.high:+.4f}), p = {p:.2g}"
    table = _markdown(["Network", "Published Dice", "Dice, mean ± SD", "By fold"], rows)
    return _parts(table, f"Paired t-test over the folds: {test}, so {verdict}.")


def best_effort(results: Sequence[Result]) -> str:
    rows = []
    for data, folds in grouped(select(results, stage=Stage.BEST), lambda run: run.data).items():
        middle = median(dice for fold in folds for dice in fold.scores["dice"])
        mean, by_fold = _seeds([fold.mean("dice") for fold in folds], 4)
        setting = folds[0].row, _setting(folds[0]), _spent(folds[:1])[1]
        rows.append([data, *setting, f"**{mean}**", by_fold, f"{middle:.4f}"])
    columns = ["Data", "Network", "Setting", "CPU s", "Dice", "By fold", "Median of the pictures"]
    return _markdown(columns, rows) if rows else NOT_RUN


def costs(measured: Sequence[Cost]) -> str:
    rows = []
    for cost in measured:
        paper = published.COSTS[cost.row] if cost.size == "paper" else ""
        slower = cost.milliseconds / select(measured, size=cost.size, row=UNET)[0].milliseconds - 1
        time = f"{cost.milliseconds:.1f} ms" + f" ({slower:+.0%})" * (cost.row != UNET)
        rows.append([cost.row, f"`{cost.size}`", paper, f"{cost.parameters / 1e6:.2f} M", time])
    columns = ["Network", "Size", "Published, on a Quadro RTX 8000", "Parameters", f"Time, on {measured[0].hardware}"]
    return _markdown(columns, rows)


def _pooled(folds: Sequence[Result]) -> dict[str, float]:
    dice, labelled, reported = (
        np.concatenate([fold.scores[name] for fold in folds]) for name in ("dice", "labelled_ml", "reported_ml")
    )
    hit, both = dice @ (labelled + reported) / 2, labelled.sum() + reported.sum()
    return {
        "Dice": 2 * hit / both,
        "IoU": hit / (both - hit),
        "Precision": hit and hit / reported.sum(),
        "Recall": hit / labelled.sum(),
        "Mean Dice of a scan": dice.mean(),
    }


def _claims(dice: Scores, data: str, claims: Mapping[str, tuple[str, str]], digits: int) -> str:
    rows = []
    for name, (without, with_it) in claims.items():
        if with_it not in dice:
            continue
        ours, figures = gain(dice, without, with_it), published.DICE[data]
        theirs = f"{figures[with_it] - figures[without]:+.3f}" if with_it in figures else ""
        margin = "" if isnan(ours.margin) else f" ± {ours.margin:.{digits}f}"
        rows.append([name, theirs, f"{ours.value:+.{digits}f}{margin}", ours.verdict])
    deviation, freedom = seed_noise(dice)
    noise = f"Between seeds, Dice has a standard deviation of {deviation:.{digits}f} ({freedom} degrees of freedom)."
    return _parts(_markdown(["Gain", "Published", "Measured", "Verdict"], rows), *[noise] * bool(freedom))


def _seeds(values: Sequence[float], digits: int) -> tuple[str, str]:
    return f"{fmean(values):.{digits}f}", ", ".join(f"{value:.{digits}f}" for value in values)


def _spent(runs: Sequence[Result]) -> tuple[str, str]:
    """What one set of weights has, and what the `runs` that made it took."""
    return f"{runs[0].parameters / 1e6:.2f} M", f"{sum(run.cpu_seconds for run in runs):.0f}"


def _conditions(run: Result) -> str:
    return f"Size `{run.recipe['network']['size']}`, on {run.hardware}"


def _setting(run: Result) -> str:
    schedule, side = run.recipe["schedule"], run.recipe["preprocessing"]["picture_size"]
    crop = schedule["fields"][0][0]
    samples = "samples" if not side else f"pictures of {side}²" if crop == side else f"crops of {crop}² from {side}²"
    return f"{run.steps:,} steps of {schedule['batch']} {samples}"


def _markdown(columns: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    heading, *lines = (f"| {' | '.join(row)} |" for row in (columns, *rows))
    return "\n".join([heading, "|---" * len(columns) + "|", *lines])


def _parts(*parts: str) -> str:
    return "\n\n".join(parts)
