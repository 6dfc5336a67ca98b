"""A result's findings, for the terminal."""

from collections.abc import Mapping
from typing import Any

from rich import box
from rich.console import Group
from rich.table import Table
from rich.text import Text


def findings_table(result: Mapping[str, Any]) -> Group:
    """`result` is the content of a result.json. Warnings are shown as text, never read as markup."""
    from pleura.node.findings import Findings, Status, wording
    from pleura.node.findings.impression import impression

    findings = Findings.from_json(result)
    styles = {Status.MEASURED: "bold", Status.AT_LEAST: "bold", Status.NOT_ASSESSED: "yellow", None: ""}

    table = Table("", box=box.SIMPLE_HEAD, show_edge=False)
    for side in findings.sides:
        table.add_column(side.capitalize(), justify="right")
    for row in wording.table(findings):
        cells = (Text(cell or "", styles.get(status, "")) for cell, status in zip(row.cells, row.statuses, strict=True))
        table.add_row(Text(f"{'  ' * row.is_detail}{row.name}"), *cells)

    warnings = [Text(f"! {warning}", "yellow") for warning in findings.warnings]
    footnote = Text(f"Fluid {wording.limit(findings)}. {wording.RESEARCH_ONLY}", "dim")
    return Group(table, *warnings, Text.assemble(("Impression: ", "bold"), impression(findings)), footnote)
