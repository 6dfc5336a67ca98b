"""The fixed transforms that take feature maps to the frequency domain."""

import math

import pywt
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from pleura.nets.layers import constant

BAND_EDGES = (0.25, 0.5)
"""Where the low, middle and high bands meet, as shares of the Nyquist frequency."""
BANDS = len(BAND_EDGES) + 1


@constant
def dct_matrix(size: int, device: torch.device) -> Tensor:
    """The orthonormal DCT-II along one axis (eq. 6). Its transpose is its inverse."""
    index = torch.arange(size, device=device)
    basis = torch.cos(math.pi * (2 * index + 1) * index[:, None] / (2 * size)) * math.sqrt(2 / size)
    basis[0] = math.sqrt(1 / size)
    return basis


def dct2(x: Tensor) -> Tensor:
    return dct_matrix(x.shape[-2], x.device) @ x @ dct_matrix(x.shape[-1], x.device).T


def idct2(x: Tensor) -> Tensor:
    return dct_matrix(x.shape[-2], x.device).T @ x @ dct_matrix(x.shape[-1], x.device)


def band_masks(vertical: Tensor, horizontal: Tensor) -> Tensor:
    """(BANDS, height, width): 1 where a coefficient is in that band. Frequencies are shares of the Nyquist."""
    radius = torch.hypot(vertical[:, None], horizontal)
    return F.one_hot(torch.bucketize(radius, radius.new_tensor(BAND_EDGES)), BANDS).movedim(-1, 0).float()


@constant
def _dct_masks(height: int, width: int, device: torch.device) -> Tensor:
    return band_masks(*(torch.arange(size, device=device) / size for size in (height, width)))[:, None, None]


@constant
def fft_masks(height: int, width: int, device: torch.device) -> Tensor:
    """(BANDS, 1, coefficients): the bands of a flattened `rfft2`, with real and imaginary parts side by side."""
    vertical, horizontal = torch.fft.fftfreq(height, device=device), torch.fft.rfftfreq(width, device=device)
    return band_masks(2 * vertical, 2 * horizontal).flatten(1).repeat_interleave(2, 1)[:, None]


def dct_bands(x: Tensor) -> Tensor:
    """(BANDS, *x.shape): the low, middle and high frequencies of `x`, which sum to it."""
    return idct2(dct2(x) * _dct_masks(x.shape[-2], x.shape[-1], x.device))


class WaveletTransform(nn.Module):
    """One level of the 2D discrete wavelet transform, zero-padded. It returns the LL and HH components."""

    filters: Tensor

    def __init__(self, wavelet: str) -> None:
        super().__init__()
        taps = torch.tensor(pywt.Wavelet(wavelet).filter_bank[:2]).flip(-1)
        self.register_buffer("filters", (taps[:, :, None] * taps[:, None, :])[:, None], persistent=False)

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        channels, padding = x.shape[1], self.filters.shape[-1] - 2
        low, high = (
            F.conv2d(x, kernel.expand(channels, -1, -1, -1), stride=2, padding=padding, groups=channels)
            for kernel in self.filters
        )
        return low, high
