"""The size by which filters and alerts count an effusion, which it needs even where it has no grade."""

from pleura.node.findings.fluid import size_by_share
from pleura.node.findings.record import Findings, SideFindings, Size, Status

MODERATE_ML, LARGE_ML = 300, 1000
SIZES = list(Size)
"""A size's place in this list is its rank, which the database stores."""


def rank(size: str) -> int:
    return SIZES.index(Size(size))


def counted_size(found: SideFindings) -> Size:
    """The largest size that the side's fluid is likely to have. A lower bound counts as one size more than was seen."""
    is_bound = found.effusion_status is Status.AT_LEAST
    return SIZES[min(rank(_size_seen(found)) + is_bound, rank(Size.LARGE))]


def counted_size_words(found: SideFindings) -> str:
    """Such as "large", or "may be large" if only a lower bound puts it there."""
    size = counted_size(found)
    return size if size is _size_seen(found) else f"may be {size}"


def fluid_rank(findings: Findings) -> int:
    return max(rank(counted_size(found)) for found in findings.sides.values())


def _size_seen(found: SideFindings) -> Size:
    if found.effusion_size or not found.effusion_ml:
        return found.effusion_size or Size.NONE
    by_volume = SIZES[1 + (found.effusion_ml >= MODERATE_ML) + (found.effusion_ml >= LARGE_ML)]
    return max(by_volume, size_by_share(found.effusion_percent or 0), key=rank)
