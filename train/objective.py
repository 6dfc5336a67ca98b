"""What training minimises."""

import torch
from torch import Tensor, nn

from pleura.nets.device import has_bfloat16
from pleura.nets.network import Heads, Network
from pleura.train.losses import CavityLoss, MultiLevelLoss, NestedHybridLoss, side_loss
from pleura.train.recipe import Recipe


class Objective(nn.Module):
    """A network with its loss, which may have weights of its own to learn."""

    def __init__(self, network: Network, recipe: Recipe) -> None:
        super().__init__()
        self.network, self.loss = network, _loss(network, recipe)

    def forward(self, image: Tensor, mask: Tensor, side: Tensor) -> Tensor:
        return self.loss_of(self.heads(image), mask, side)

    def heads(self, image: Tensor) -> Heads:
        with torch.autocast(image.device.type, torch.bfloat16, enabled=has_bfloat16(image.device)):
            heads = self.network.heads(image)
        return Heads(heads.output.contiguous().float(), heads.decoder, heads.skips)

    def loss_of(self, heads: Heads, mask: Tensor, side: Tensor) -> Tensor:
        loss = self.loss(heads, mask)
        return loss + side_loss(heads.output[:, -1:], side) if heads.output.shape[1] > 1 else loss


def _loss(network: Network, recipe: Recipe) -> nn.Module:
    if recipe.loss != "multi-level":
        return CavityLoss() if recipe.loss == "cavity" else NestedHybridLoss()
    with torch.no_grad():
        heads = network.eval().heads(torch.zeros(1, recipe.preprocessing.channels, *[2 * network.multiple] * 2))
    return MultiLevelLoss(1 + len(heads.decoder) + len(heads.skips), recipe.free_loss_weights)
