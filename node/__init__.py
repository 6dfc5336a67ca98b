"""The DICOM node: from received images to delivered results.

`segment` and its variants analyse files without it. They are imported on first use, so that the listener and the
quick commands don't pay for them.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from pleura.node.refusal import Refusal

__all__ = [
    "Findings",
    "Label",
    "PassedOver",
    "PictureSegmentation",
    "Refusal",
    "Segmentation",
    "segment",
    "segment_all",
    "segment_cohort",
    "segment_picture",
]

if TYPE_CHECKING:
    from pleura.node.api import (
        Findings,
        Label,
        PassedOver,
        PictureSegmentation,
        Segmentation,
        segment,
        segment_all,
        segment_cohort,
        segment_picture,
    )
else:  # A type checker that saw this would take any misspelt name.

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module("pleura.node.api"), name)

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
