"""The seconds that lungmask spends in its network, and in nothing else. Arguments: HU.npy DEVICE FIGURES."""

import json
import sys
import time
from pathlib import Path

import numpy as np
import torch
from lungmask import LMInferer
from lungmask.resunet import UNet

R231 = {"n_classes": 3, "padding": True, "depth": 5, "up_mode": "upsample", "batch_norm": True, "residual": False}
BATCH = {"cpu": 1, "cuda": 20}
"""As its own command line sets them. On a CPU, larger batches are slower."""


def network_seconds(hu: np.ndarray, device: str, weights: Path) -> float:
    torch.save(UNet(**R231).state_dict(), weights)  # The real ones are a download, and take as long to run.
    inferer = LMInferer(
        modelpath=str(weights), force_cpu=device == "cpu", batch_size=BATCH[device], volume_postprocessing=False
    )
    inferer.apply(hu[: BATCH[device]])  # A warm-up, as pleura's worker has had.
    moments: list[float] = []

    def note(*_: object) -> None:
        if device == "cuda":
            torch.cuda.synchronize()
        moments.append(time.perf_counter())

    inferer.model.register_forward_pre_hook(note)
    inferer.model.register_forward_hook(note)
    if inferer.apply(hu).shape != hu.shape or inferer.device.type != device:
        raise RuntimeError(f"lungmask did not label every slice on {device}")
    return sum(moments[1::2]) - sum(moments[::2])


if __name__ == "__main__":
    source, device, figures = sys.argv[1:]
    weights = Path(figures).with_name("weights.pth")
    Path(figures).write_text(json.dumps(network_seconds(np.load(source), device, weights)))
