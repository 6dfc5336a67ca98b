"""Every network by name and size. An ablation is a setting on top of these."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from pleura.nets.dbif.network import DbifAUNet, DbifConfig
from pleura.nets.msdc_am.network import MsdcAmConfig, MsdcAmUNet
from pleura.nets.network import Network
from pleura.nets.unet3d import UNet3d, UNet3dConfig

Settings = dict[str, Any]

FAMILIES: dict[str, tuple[type[Any], type[Any]]] = {
    "msdc-am": (MsdcAmConfig, MsdcAmUNet),
    "dbif": (DbifConfig, DbifAUNet),
    "unet-3d": (UNet3dConfig, UNet3d),
}
_PLAIN = {"msdc": False, "attention": False, "supervision": False}
NETWORKS: dict[str, tuple[str, Settings]] = {
    "msdc-am": ("msdc-am", {}),
    "unet": ("msdc-am", _PLAIN),
    "attention-unet": ("msdc-am", _PLAIN | {"gates": True}),
    "dbif": ("dbif", {}),
    "unet++": ("dbif", {"fusion": False, "supervision": False}),
    "anu-net": ("dbif", {"fusion": False, "supervision": False, "gates": True}),
    "unet-3d": ("unet-3d", {}),
}
SIZES: dict[str, dict[str, Settings]] = {
    "paper": {"msdc-am": {}, "dbif": {}, "unet-3d": {"widths": (64, 128, 256, 512)}},
    "compact": {
        "msdc-am": {"widths": (16, 32, 48, 64, 96), "stride": 2, "msdc_from_level": 2, "dilations": (2, 4, 6)},
        "dbif": {"widths": (16, 32, 64, 96), "stride": 2, "fusion_width": 8, "fusion_level": 2},
        "unet-3d": {},
    },
}


def describe(name: str, size: str = "compact", **settings: Any) -> Settings:
    """A network's every setting, as a card stores it, so that no later change of a default can alter it."""
    if name not in NETWORKS or size not in SIZES:
        raise ValueError(f"no network {name!r} of size {size!r}; there are {', '.join(NETWORKS)} ({', '.join(SIZES)})")
    family, switches = NETWORKS[name]
    defaults = asdict(FAMILIES[family][0]())
    if unknown := settings.keys() - defaults.keys():
        raise ValueError(f"{name} has no setting {min(unknown)!r}; it has {', '.join(defaults)}")
    return {"family": family} | defaults | SIZES[size][family] | switches | settings


def build(description: Mapping[str, Any]) -> Network:
    """The untrained network that `describe` described."""
    settings = dict(description)
    config, network = FAMILIES[settings.pop("family")]
    return network(config(**settings))
