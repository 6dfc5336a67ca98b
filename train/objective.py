"""What training minimises."""

import torch
from torch import Tensor, nn

from pleura.nets.network import Heads, Network
from pleura.train.losses import MultiLevelLoss, NestedHybridLoss, side_loss
from pleura.train.recipe import Recipe


class Objective(nn.Module):
    """A network with its loss, which may have weights of its own to learn."""

    def __init__(self, network: Network, recipe: Recipe) -> None:
        super().__init__()
        self.network = network
        with torch.no_grad():
            heads = network.eval().heads(torch.zeros(1, recipe.preprocessing.channels, *[2 * network.multiple] * 2))
        count = 1 + len(heads.decoder) + len(heads.skips)
        multi_level = recipe.loss == "multi-level"
        self.loss = MultiLevelLoss(count, recipe.free_loss_weights) if multi_level else NestedHybridLoss()

    def forward(self, image: Tensor, mask: Tensor, side: Tensor) -> Tensor:
        return self.loss_of(self.heads(image), mask, side)

    def heads(self, image: Tensor) -> Heads:
        with torch.autocast("cuda", torch.bfloat16, enabled=image.is_cuda):
            return self.network.heads(image)

    def loss_of(self, heads: Heads, mask: Tensor, side: Tensor) -> Tensor:
        loss = self.loss(heads, mask)
        return loss + side_loss(heads.output[:, 1:].float(), side) if heads.output.shape[1] > 1 else loss
