"""The findings in words, so that the terminal, the report and the summary image all say the same."""

from pleura.node.findings.record import Findings, SideFindings, Size, Status

RESEARCH_ONLY = "Research use only. Not a medical device."


def millilitres(volume_ml: float, status: Status = Status.MEASURED) -> str:
    """With no thousands separator, which half the world reads as a decimal mark."""
    return f"{'at least ' if status is Status.AT_LEAST else ''}{volume_ml:.0f} mL"


def lung(found: SideFindings) -> str:
    return millilitres(found.lung_ml, found.lung_status) if found.lung_ml else "not found"


def effusion(found: SideFindings) -> str:
    if found.effusion_ml:
        return millilitres(found.effusion_ml, found.effusion_status)
    return found.effusion_status.replace("_", " ")


def limit(findings: Findings) -> str:
    return f"under {millilitres(findings.smallest_effusion_ml)} is not reported"


def size(found: SideFindings) -> str | None:
    if found.effusion_size in (None, Size.NONE):
        return None
    may_be_larger = found.effusion_status is Status.AT_LEAST and found.effusion_size is not Size.LARGE
    return f"{found.effusion_size}{' or larger' if may_be_larger else ''}"


def change(found: SideFindings) -> str:
    if found.effusion_change_ml is None:
        return "not comparable"
    return f"{found.effusion_change_ml:+.0f} mL" if round(found.effusion_change_ml) else "no change"


def details(found: SideFindings) -> dict[str, str | None]:
    """The fluid's measurements besides its volume, by name. None stands for one that wasn't made."""

    def number(value: float | None, unit: str) -> str | None:
        return f"{round(value)}{unit}" if found.has_fluid and value is not None else None

    return {
        "Size": size(found),
        "Share of hemithorax": number(found.effusion_percent, "%"),
        "Greatest depth": number(found.effusion_depth_mm, " mm"),
        "Mean attenuation": number(found.effusion_hu, " HU"),
    }
