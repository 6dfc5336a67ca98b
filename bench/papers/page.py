"""Fills a Markdown page: what stands between `<!-- NAME -->` and `<!-- end -->` is replaced by that table."""

import re
from pathlib import Path

from bench.papers import tables
from bench.papers.curves import draw_curves
from bench.papers.published import CHEST_CT, PICTURE_SETS
from bench.papers.results import COSTS, RUNS, Cost, Result, read_lines


def write_page(page: Path, folder: Path) -> None:
    results = read_lines(folder / RUNS, Result)
    blocks = {data: tables.lung_ablation(results, data) for data in PICTURE_SETS} | {
        CHEST_CT: tables.effusion(results),
        "five-folds": tables.five_folds(results),
        "best-effort": tables.best_effort(results),
        "costs": tables.costs(read_lines(folder / COSTS, Cost)),
    }
    marked = re.compile(f"<!-- ({'|'.join(blocks)}) -->.*?<!-- end -->", re.DOTALL)
    text = marked.sub(lambda old: f"<!-- {old[1]} -->\n{blocks[old[1]]}\n<!-- end -->", page.read_text("utf-8"))
    page.write_text(text, "utf-8")
    draw_curves(results, page.with_name(f"{page.stem}-curves.svg"))
