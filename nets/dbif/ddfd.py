"""The dual-domain feature disentanglement module (section 3.2): three levels in, three kinds of feature out."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from pleura.nets.dbif.gabor import GaborFilter
from pleura.nets.dbif.transforms import BANDS, WaveletTransform, dct_bands, dct_matrix
from pleura.nets.layers import ConvBlock, excitation, global_mean, resize


class GlobalContext(nn.Module):
    """Eq. 1. A pooled map has no extent, so its DCT runs along the channels."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.weigh = excitation(channels)

    def forward(self, x: Tensor) -> Tensor:
        basis = dct_matrix(x.shape[1], x.device)[:, :, None, None]
        spectrum = nn.functional.conv2d(global_mean(x), basis)
        return x + nn.functional.conv2d(self.weigh(spectrum.abs()) * spectrum, basis.transpose(0, 1))


class LocalEdges(nn.Module):
    """Eqs. 2 to 5: Gabor responses of the wavelet components, weighted by strip pooling."""

    def __init__(self, channels: int, wavelet: str) -> None:
        super().__init__()
        self.wavelet = WaveletTransform(wavelet)
        self.gabor = nn.Sequential(GaborFilter(2 * channels), ConvBlock(2 * channels, channels, 1))
        self.row_strips = nn.Conv2d(channels, channels, (3, 1), padding=(1, 0))
        self.column_strips = nn.Conv2d(channels, channels, (1, 3), padding=(0, 1))

    def forward(self, x: Tensor, size: Sequence[int]) -> Tensor:
        components = torch.cat(self.wavelet(x), 1)[..., : x.shape[-2] // 2, : x.shape[-1] // 2]
        edges, x = resize(self.gabor(components), size), resize(x, size)
        strips = self.row_strips(x.mean(3, keepdim=True)) + self.column_strips(x.mean(2, keepdim=True))
        return edges * strips.sigmoid()


class BandTexture(nn.Module):
    """Eq. 6: structure, texture and the band between them, parted by the DCT and mixed again."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.mix = ConvBlock(BANDS * channels, channels, 1)

    def forward(self, x: Tensor) -> Tensor:
        return self.mix(dct_bands(x.contiguous()).movedim(0, 1).flatten(1, 2))


class Ddfd(nn.Module):
    def __init__(self, deep: int, shallow: int, own: int, channels: int, wavelet: str) -> None:
        super().__init__()
        self.align_deep, self.align_shallow, self.align_own = (ConvBlock(n, channels, 1) for n in (deep, shallow, own))
        self.context = GlobalContext(channels)
        self.edges = LocalEdges(channels, wavelet)
        self.texture = BandTexture(channels)

    def forward(self, deep: Tensor, shallow: Tensor, own: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The inputs of BIAF's global, local and channel branches, all of `own`'s size."""
        size = own.shape[-2:]
        return (
            resize(self.context(self.align_deep(deep)), size),
            self.edges(self.align_shallow(shallow), size),
            self.texture(self.align_own(own)),
        )
