"""The DICOM node: from received images to delivered results.

`segment` and `segment_all` analyse files without it. They are imported on first use, so that the listener and the
quick commands don't pay for them.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from pleura.node.refusal import Refusal

if TYPE_CHECKING:
    from pleura.node.api import PassedOver, Segmentation, segment, segment_all

__all__ = ["PassedOver", "Refusal", "Segmentation", "segment", "segment_all"]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module("pleura.node.api"), name)
