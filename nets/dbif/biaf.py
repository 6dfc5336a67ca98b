"""The branch interactive attention fusion module (section 3.3): three kinds of feature in, one out."""

import torch
from torch import Tensor, nn

from pleura.nets.dbif.deformable import DeformableConv
from pleura.nets.dbif.transforms import BANDS, fft_masks
from pleura.nets.layers import excitation, global_mean

KERNELS = 3
INITIAL_SHARPNESS = 3.0
TINY_ENERGY = 1e-8


def fft_attention(query: Tensor, key: Tensor, value: Tensor, cross_band: Tensor, sharpness: Tensor | None) -> Tensor:
    """Eq. 7: attention among channels within each frequency band, then mixed across bands by `cross_band`.

    The score is the real part of F(Q) · F(K)ᴴ over a band. Nearly all of a feature map's energy is in the low band, so
    that product is close to zero in the others, and their attention is uniform. With a `sharpness` for each band,
    the score is the cosine of the two spectra within the band times that sharpness, and all bands have the same scale.
    """
    height, width = query.shape[-2:]
    masks = fft_masks(height, width, key.device)
    spectra = torch.fft.rfft2(torch.stack([query, key, value]), norm="forward")
    q, k, v = torch.view_as_real(spectra).flatten(3)[:, :, None]
    scores = (q * masks) @ k.mT
    if sharpness is None:
        scores = scores / query.shape[1] ** 0.5
    else:
        q_norm, k_norm = ((x[:, 0].square() @ masks[:, 0].T + TINY_ENERGY).sqrt().mT[..., None] for x in (q, k))
        scores = scores * sharpness[:, None, None] / (q_norm * k_norm.mT)
    attention = torch.einsum("ab,nbij->naij", cross_band, scores.softmax(-1))
    spectrum = ((attention @ v) * masks).sum(1).unflatten(2, (height, -1, 2))
    return torch.fft.irfft2(torch.view_as_complex(spectrum), (height, width), norm="forward")


class FrequencyAttention(nn.Module):
    """The global branch."""

    def __init__(self, channels: int, cosine: bool) -> None:
        super().__init__()
        self.sharpness = nn.Parameter(torch.full((BANDS,), INITIAL_SHARPNESS)) if cosine else None
        self.project = nn.Conv2d(channels, 3 * channels, 1)
        self.cross_band = nn.Parameter(torch.eye(BANDS))

    def forward(self, x: Tensor) -> Tensor:
        query, key, value = self.project(x).float().chunk(3, 1)
        with torch.autocast(x.device.type, enabled=False):  # half-precision FFTs take only powers of two
            return fft_attention(query, key, value, self.cross_band, self.sharpness)


class DynamicConv(nn.Module):
    """The local branch (eq. 8): kernels gated by the content, each response scaled to unit variance."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.kernels = nn.Conv2d(channels, KERNELS * channels, 3, padding=1, bias=False)
        self.gates = nn.Sequential(nn.Conv2d(channels, KERNELS, 1), nn.Sigmoid())

    def forward(self, x: Tensor) -> Tensor:
        responses = self.kernels(x).float().contiguous().unflatten(1, (KERNELS, -1))
        deviations = responses - responses.mean((2, 3, 4), keepdim=True)  # Several times faster than `var`.
        scale = torch.rsqrt(deviations.square().mean((2, 3, 4), keepdim=True) + 1e-5)
        return (responses * (self.gates(global_mean(x))[..., None] * scale)).mean(1)


class SoftThreshold(nn.Module):
    """η of eq. 9, with a learnt threshold for each channel."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.threshold = nn.Parameter(torch.full((channels, 1, 1), 0.02))

    def forward(self, z: Tensor) -> Tensor:
        threshold = self.threshold.abs()
        return z - z.clamp(-threshold, threshold)


def deformable_filter(channels: int) -> nn.Sequential:
    """The channel branch (eq. 9)."""
    return nn.Sequential(*(layer(channels) for layer in (DeformableConv, SoftThreshold) * 2))


class Biaf(nn.Module):
    def __init__(self, channels: int, cosine_attention: bool) -> None:
        super().__init__()
        self.branches = nn.ModuleList(
            [FrequencyAttention(channels, cosine_attention), DynamicConv(channels), deformable_filter(channels)]
        )
        self.weigh = excitation(3 * channels)
        self.select = nn.Conv2d(3 * channels, 3 * channels, 1)

    def forward(self, *features: Tensor) -> Tensor:
        z = torch.cat([x * branch(x).sigmoid() for branch, x in zip(self.branches, features, strict=True)], 1)
        y = z * self.weigh(global_mean(z))  # eq. 10
        shares = self.select(y).unflatten(1, (3, -1)).softmax(1)  # eq. 11
        fused = (shares * y.unflatten(1, (3, -1))).sum(1)  # eq. 12
        return fused.contiguous(memory_format=torch.channels_last)
