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

    findings = Findings.from_json(result)
    sides = findings.sides.values()
    styles = {Status.NONE_DETECTED: "", Status.NOT_ASSESSED: "yellow"}

    table = Table("", box=box.SIMPLE_HEAD, show_edge=False)
    for side in findings.sides:
        table.add_column(side.capitalize(), justify="right")
    table.add_row(
        "Pleural effusion",
        *(Text(wording.effusion(found), styles.get(found.effusion_status, "bold")) for found in sides),
    )
    right, left = map(wording.details, sides)
    for name in right:
        if right[name] or left[name]:
            table.add_row(f"  {name}", right[name], left[name])
    if findings.prior_study_date:
        table.add_row(Text(f"  Since {findings.prior_study_date}"), *map(wording.change, sides))
    table.add_row("Lung", *map(wording.lung, sides))

    warnings = [Text(f"! {warning}", "yellow") for warning in findings.warnings]
    return Group(table, *warnings, Text(f"Fluid {wording.limit(findings)}. {wording.RESEARCH_ONLY}", "dim"))
