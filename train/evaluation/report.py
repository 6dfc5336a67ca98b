"""An evaluation as files: one self-contained web page, and its tables as CSV."""

from collections.abc import Iterator
from datetime import date
from pathlib import Path

from jinja2 import Environment, StrictUndefined

from pleura.nets.files import replacing
from pleura.nets.labels import Structure
from pleura.node.findings import Side
from pleura.train.evaluation import figures, tables
from pleura.train.evaluation.case_result import CaseResult
from pleura.train.evaluation.comparison import Comparison
from pleura.train.evaluation.metrics import BOTH
from pleura.train.evaluation.scoring import Evaluation
from pleura.train.table import ReportTable

PICTURES_PER_GALLERY = 6
SOURCES = "case_sources.csv"

Picture = tuple[str, str]
"""A caption, and the picture's `data:` URL."""


def write_report(
    evaluation: Evaluation, comparison: Comparison | None, folder: Path, sources: ReportTable | None = None
) -> Path:
    """Every file is written or deleted, so that none is left over from an earlier evaluation."""
    stored = {
        "summary": tables.summary(evaluation),
        "detection": tables.detection(evaluation),
        "largest_changes": tables.largest_changes(evaluation),
        "comparison": tables.compared(comparison),
        "stability": tables.stability(evaluation),
        "scores": tables.all_scores(evaluation),
    }
    sides = {
        structure: tables.scored(evaluation, structure, list(Side)) for structure in evaluation.versions.structures
    }
    template = Path(__file__).with_name("report.html").read_text("utf-8")
    page = Environment(autoescape=True, undefined=StrictUndefined).from_string(template)
    html = page.render(
        versions=str(evaluation.versions),
        date=date.today(),
        overview=[stored[name] for name in ("summary", "detection", "largest_changes", "comparison")],
        plots=[figures.bland_altman(each, [score for _, score in sides[each]]) for each in sides if sides[each]],
        galleries={title: pictures for title, pictures in _galleries(evaluation) if pictures},
        colours=(figures.LABEL_COLOUR, figures.REPORTED_COLOUR),
        details=[
            tables.per_case(evaluation),
            stored["stability"],
            tables.left_out(evaluation),
            *filter(None, [sources]),
        ],
    )
    files = {f"{name}.csv": table.to_csv() for name, table in stored.items()} | {"report.html": html.encode()}
    if sources:
        files[SOURCES] = sources.to_csv()
    (folder / SOURCES).unlink(missing_ok=True)
    for name, content in files.items():
        with replacing(folder / name) as file:
            file.write(content)
    return folder / "report.html"


def _galleries(evaluation: Evaluation) -> Iterator[tuple[str, list[Picture]]]:
    """The title and pictures of each gallery, with its worst case first."""
    for structure in reversed(evaluation.versions.structures):
        worst = sorted(tables.scored(evaluation, structure, [BOTH]), key=lambda pair: pair[1].dice)
        pictures = [
            _picture(result, structure, BOTH, f"{result.case.id}: Dice {score.dice:.3f}")
            for result, score in worst[:PICTURES_PER_GALLERY]
        ]
        yield f"Worst {structure} cases", pictures

    sides = [(result, side) for result in evaluation.results for side in result.sides]
    sides.sort(key=lambda pair: pair[1].reported.volume_ml or 0, reverse=True)
    for title, shown in (
        ("False alarms", [(result, side) for result, side in sides if side.false_alarm]),
        ("Gas reported where it is not labelled", [(result, side) for result, side in sides if side.unverified_gas]),
    ):
        pictures = [
            _picture(result, side.structure, side.side, f"{side} {side.structure}: {side.reported.volume_ml:.0f} mL")
            for result, side in shown[:PICTURES_PER_GALLERY]
        ]
        yield title, pictures


def _picture(result: CaseResult, structure: Structure, side: str, caption: str) -> Picture:
    key = result.key_slices[structure, side]
    return f"{caption}, slice {key.number}" if key.marks else caption, figures.outlined(key, structure)
