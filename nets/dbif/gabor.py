"""Gabor filters whose orientation and frequency are learnt (eq. 4)."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

RADIUS, SIGMA, GAMMA = 2, 1.5, 0.5


class GaborFilter(nn.Module):
    """One filter for each channel, starting from evenly spread orientations."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.theta = nn.Parameter(torch.arange(channels) * math.pi / channels)
        self.frequency = nn.Parameter(torch.full((channels,), 0.15))
        self.phase = nn.Parameter(torch.zeros(channels))

    def kernels(self) -> Tensor:
        theta, frequency, phase = (value[:, None, None, None] for value in (self.theta, self.frequency, self.phase))
        j = torch.arange(-RADIUS, RADIUS + 1, device=theta.device)
        i = j[:, None]
        along, across = i * theta.cos() + j * theta.sin(), -i * theta.sin() + j * theta.cos()
        envelope = torch.exp(-(along**2 + GAMMA**2 * across**2) / (2 * SIGMA**2))
        return envelope * torch.cos(2 * math.pi * frequency * along + phase)

    def forward(self, x: Tensor) -> Tensor:
        return F.conv2d(x, self.kernels(), padding=RADIUS, groups=x.shape[1])
