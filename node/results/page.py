"""Text and pictures on the summary's page, which is made of horizontal bands."""

import math
from collections.abc import Iterator
from functools import cache, lru_cache

from PIL import Image, ImageDraw, ImageFont

from pleura.node.findings.descriptions import Colour
from pleura.node.results.provenance import ascii_text

BLACK, RULE, GREY, WHITE = (0, 0, 0), (52, 59, 70), (165, 174, 188), (244, 246, 250)
CARD, YELLOW, SHADE = (24, 28, 35), (255, 214, 90), (0, 0, 0, 190)
WIDTH, MARGIN, GAP = 1280, 20, 12
INNER = WIDTH - 2 * MARGIN
HALF = (INNER - GAP) // 2
COLUMNS = (MARGIN, MARGIN + HALF + GAP)
"""Where the right side's half of the page starts, and the left side's."""
CAPTION_HEIGHT = 32
OVERSAMPLING = 3
"""Pillow puts letters on whole pixels, which spaces small text unevenly: 1819 reads as 18 19."""


@cache
def _font(size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    """Use Pillow's built-in font, so that the page looks the same on a server with no fonts."""
    return ImageFont.load_default(size * OVERSAMPLING)


def _width(words: str, size: int) -> float:
    return _font(size).getlength(ascii_text(words)) / OVERSAMPLING


def wrapped(text: str, size: int, width: float) -> Iterator[str]:
    line: list[str] = []
    for word in text.split():
        if line and _width(" ".join([*line, word]), size) > width:
            yield " ".join(line)
            line = []
        line.append(word)
    yield " ".join(line)


@lru_cache(256)
def _lettering(words: str, size: int) -> Image.Image:
    """A mask of the words, with their baseline `size` pixels from the top. Most words recur, on every picture."""
    mask = Image.new("L", ((math.ceil(_width(words, size)) + 1) * OVERSAMPLING, size * 3 // 2 * OVERSAMPLING))
    ImageDraw.Draw(mask).text((0, size * OVERSAMPLING), ascii_text(words), 255, _font(size), "ls")
    return mask.reduce(OVERSAMPLING)


class Canvas:
    """A picture to write on."""

    def __init__(self, image: Image.Image) -> None:
        self.image = image
        self.draw = ImageDraw.Draw(image, "RGBA")

    def text(self, x: float, baseline: float, words: str, size: int, colour: Colour, align: str = "l") -> float:
        """Draw text that is aligned left (l), in the middle (m) or right (r) of `x`, and return its width."""
        width = _width(words, size)
        corner = round(x - width * "lmr".index(align) / 2), round(baseline) - size
        self.image.paste(colour, corner, _lettering(words, size))
        return width

    def mark(self, x: float, y: float, words: str, size: int, colour: Colour = WHITE) -> None:
        """Draw centred text on a dark patch, so that it can be read over bone as well as over lung."""
        half_width, half_height = _width(words, size) / 2 + 5, 0.65 * size
        self.draw.rounded_rectangle((x - half_width, y - half_height, x + half_width, y + half_height), 4, SHADE)
        self.text(x, y + 0.35 * size, words, size, colour, "m")


class Band(Canvas):
    """A strip of the page's whole width."""

    def __init__(self, height: int) -> None:
        super().__init__(Image.new("RGB", (WIDTH, height + GAP), BLACK))

    def place(self, left: int, top: int, picture: Image.Image) -> None:
        self.image.paste(picture, (left, top))
        self.draw.rectangle((left, top, left + picture.width - 1, top + picture.height - 1), outline=RULE)
