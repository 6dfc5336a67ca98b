"""The papers' networks, figures and claims."""

from itertools import pairwise
from typing import Any

LUNG_CT, MONTGOMERY, JSRT, CHEST_CT = "lung-ct-2d", "montgomery", "jsrt", "chest-ct"
PICTURE_SETS = LUNG_CT, MONTGOMERY, JSRT
UNET, MSDC_AM, DBIF = "U-Net", "MSDC-AM U-Net", "DBIF-AUNet"

LUNG_ROWS: dict[str, dict[str, Any]] = {
    UNET: {"name": "unet"},
    "+ MSDC": {"name": "msdc-am", "attention": False, "supervision": False},
    "+ MSDC + AM": {"name": "msdc-am", "supervision": False},
    MSDC_AM: {"name": "msdc-am"},
}
PRETRAINED = {row: f"{row}, pretrained" for row in (UNET, MSDC_AM)}
PRETRAINED_ROWS = {name: LUNG_ROWS[row] | {"resnet": True} for row, name in PRETRAINED.items()}
"""The lung paper mentions pretrained parameters, but says neither which they are nor which of its rows had them."""
EFFUSION_ROWS: dict[str, dict[str, Any]] = {
    UNET: {"name": "unet"},
    "UNet++": {"name": "unet++"},
    "ANU-Net": {"name": "anu-net"},
    "Swin-UNet": {"name": "swin-unet"},
    "Without DDFD and BIAF": {"name": "dbif", "fusion": False, "nested": False},
    "Without nested supervision": {"name": "dbif", "supervision": False},
    DBIF: {"name": "dbif"},
}

DICE = {
    LUNG_CT: dict(zip(LUNG_ROWS, (0.965, 0.968, 0.971, 0.974), strict=True)),  # table 3
    MONTGOMERY: dict(zip(LUNG_ROWS, (0.962, 0.966, 0.969, 0.972), strict=True)),  # table 5
    JSRT: dict(zip(LUNG_ROWS, (0.951, 0.972, 0.976, 0.981), strict=True)),  # table 7
    CHEST_CT: dict(zip(EFFUSION_ROWS, (0.831, 0.853, 0.858, 0.876, 0.854, 0.886, 0.890), strict=True)),  # tables 1, 2
}
COSTS = {UNET: "31.0 M, 9.8 ms", MSDC_AM: "36.7 M, 12.5 ms"}  # table 10
FIVE_FOLDS = {UNET: "0.965 ± 0.003", MSDC_AM: "0.974 ± 0.002, p = 0.000025"}  # table 11

LUNG_CLAIMS = dict(zip(("MSDC", "Attention", "Multi-level supervision"), pairwise(LUNG_ROWS), strict=True))
LUNG_CLAIMS |= {
    "All three": (UNET, MSDC_AM),
    "All three, both pretrained": (PRETRAINED[UNET], PRETRAINED[MSDC_AM]),
    "The pretrained encoder": (MSDC_AM, PRETRAINED[MSDC_AM]),
}
EFFUSION_CLAIMS = {f"Over {row}": (row, DBIF) for row in list(EFFUSION_ROWS)[:4]} | {
    "DDFD and BIAF": ("Without DDFD and BIAF", DBIF),
    "Nested supervision": ("Without nested supervision", DBIF),
}
"""Each names a gain, from the first row to the second."""
