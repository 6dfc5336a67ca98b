"""One plane of CT as a picture, with its labels outlined."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw
from scipy.ndimage import gaussian_filter

from pleura.nets.boxes import bounding_box
from pleura.nets.labels import Label
from pleura.node.findings.descriptions import SEGMENTS
from pleura.node.findings.possible_effusion import PLACE_RADIUS_MM
from pleura.node.results.page import YELLOW

GREY_CURVE = ([-1000, -400, -160, 240], [0, 50, 62, 255])
"""A soft-tissue window that keeps a little range for the lungs."""
SMOOTHING_MM = 0.9
"""Rounds the corners of voxels, and still leaves a film of fluid 2 mm thick."""
ABNORMAL_FILL = 0.22
"""The opacity of the tint within an abnormal finding. A lung has only its outline."""


def paint(hu: NDArray, shares: Mapping[Label, NDArray], size: tuple[int, int], pixel_mm: float) -> Image.Image:
    """Stretch the plane to `size`, which is a width and a height in square pixels of `pixel_mm`.

    `shares` holds, for each label, the part of each of the plane's samples that it fills.
    """
    picture = Image.fromarray(_resized(np.interp(hu, *GREY_CURVE), size)).convert("RGB")
    smoothing = SMOOTHING_MM * np.divide(hu.shape, size[::-1]) / pixel_mm
    for label, share in shares.items():
        if share.max() > 0.5:
            segment = SEGMENTS[label]
            smooth = _resized(_smoothed(share, smoothing), size)
            rows, columns = bounding_box(smooth > 0)
            opacity = _outlined(smooth[rows, columns], segment.finding.is_abnormal)
            picture.paste(segment.rgb, (columns.start, rows.start), Image.fromarray((255 * opacity).astype(np.uint8)))
    return picture


def ring_doubt(picture: Image.Image, x: float, y: float, pixel_mm: float) -> None:
    """A doubtful place gets a dashed ring and no outline, since it is no segment."""
    radius = PLACE_RADIUS_MM / pixel_mm
    for angle in range(0, 360, 20):
        ImageDraw.Draw(picture).arc((x - radius, y - radius, x + radius, y + radius), angle, angle + 12, YELLOW, 3)


def _smoothed(share: NDArray, sigmas: NDArray) -> NDArray[np.float32]:
    """Filter only around the label, which is a small part of the plane."""
    reach = int(4 * sigmas.max()) + 2
    box = tuple(slice(max(span.start - reach, 0), span.stop + reach) for span in bounding_box(share > 0))
    smooth = np.zeros(share.shape, np.float32)
    gaussian_filter(share[box].astype(np.float32), sigmas, output=smooth[box])
    return smooth


def _resized(values: NDArray, size: tuple[int, int]) -> NDArray[np.float32]:
    return np.asarray(Image.fromarray(np.asarray(values, np.float32)).resize(size, Image.Resampling.BICUBIC))


def _outlined(share: NDArray[np.float32], is_abnormal: bool) -> NDArray[np.float32]:
    """The opacity of a smooth line along the level 0.5, and of the fill within it."""
    down, across = np.gradient(np.pad(share, 1, "edge"))
    slope = np.sqrt(down**2 + across**2)[1:-1, 1:-1]
    distance_px = np.abs(share - 0.5) / np.maximum(slope, 1e-3)
    line = np.clip((2.0 if is_abnormal else 1.6) / 2 + 0.5 - distance_px, 0, 1)
    return np.maximum(line, (share > 0.5) * np.float32(ABNORMAL_FILL * is_abnormal))
