"""What the researcher's commands share: the device, and the libraries of the extra `train`."""

from importlib.util import find_spec
from typing import Annotated

import typer


def _usable(name: str | None) -> str | None:
    if name:
        import torch

        try:
            torch.zeros(1, device=name).item()
        except (RuntimeError, AssertionError) as error:
            raise typer.BadParameter(
                f"torch can't compute on {name!r} here; name another device, such as cpu."
            ) from error
    return name


Device = Annotated[str | None, typer.Option(callback=_usable, help="Such as cpu or cuda:1. By default CUDA, if any.")]


def require_extra(module: str) -> None:
    if not find_spec(module):
        raise typer.BadParameter("This needs the extra `train`: in a checkout of pleura, run pip install '.[train]'.")
