"""A seeded generator of synthetic handwriting."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from typing import TYPE_CHECKING

import numpy as np

from writerbench_protocols.array_types import Floats, Indices

if TYPE_CHECKING:
    from PIL.Image import Image

# A letter is strokes separated by "|"; a stroke is control points "xy". Its corners are rounded, except at a
# repeated point. x is in quarters of the x-height. y is 3 on the baseline, 6 at the x-height.
SKELETONS = {
    "a": "36 06 03 33 36 36 33 43", "b": "09 03 03 06 36 33 03", "c": "35 26 06 03 33 34",
    "d": "36 06 03 33 39 39 33 43", "e": "04 35 26 06 03 33", "f": "38 29 19 11|06 36",
    "g": "36 06 03 33 36 36 30 00 02 43", "h": "09 03 03 06 36 33 43", "i": "06 03 13|08 18",
    "k": "09 03 03 05 36 36 04 04 33", "l": "03 27 29 09 03 23", "m": "06 03 03 06 26 23 23 26 46 43 53",
    "n": "06 03 03 06 36 33 43", "o": "26 06 03 33 36 16", "p": "06 00 00 06 36 33 03",
    "r": "06 03 03 06 26 36", "s": "36 06 05 34 33 03", "t": "18 13 33|06 36",
    "u": "06 03 33 36 36 33 43", "v": "06 23 23 46", "w": "06 03 23 25 25 23 43 46",
    "y": "06 03 33 36 36 30 00 01",
    "α": "46 23 03 06 26 33 43", "γ": "06 34 20 10 14 46", "δ": "39 09 07 35 33 03 06 26",
    "ε": "36 06 05 25 25 04 03 33", "η": "06 03 03 06 36 30", "θ": "04 09 39 33 03 06 36",
    "ι": "06 03 23", "κ": "06 03|36 04 04 33", "λ": "09 19 33 43|26 03", "μ": "00 06 06 03 33 36 36 33 43",
    "ν": "06 23 23 35 36", "ο": "16 36 33 03 06 26", "π": "06 46|16 13|36 33 43", "ρ": "00 06 36 33 03 04",
    "σ": "46 06 03 33 35 16", "τ": "06 36|26 13 33", "υ": "06 03 33 36", "φ": "16 05 03 43 46 26 20",
    "ω": "16 04 03 23 25 25 23 43 45 36",
}  # fmt: skip
LATIN_WORDS = """the a of and in we to old river morning paper letter garden window slowly under light water brings
every hand writes small words about long evening road home from market after rain people""".split()
GREEK_WORDS = """και το να με απο θαλασσα νερο μερα φωτια γραμμα ποταμι δεντρο πρωι λογια ωρα πολη παιδι τωρα
φυλλο αυριο""".split()

PAGE_WIDTH, LINES_PER_PAGE, MARGIN = 860, 3, 20
SUPERSAMPLING = 3
# The uniform range of each scalar of `WriterStyle`. They are sampled in this order, on which the pixels depend.
STYLE_RANGES = {
    "x_height": (21, 29),
    "slant": (-0.15, 0.45),
    "letter_width": (0.95, 1.35),
    "extender_scale": (0.55, 0.95),
    "roundness": (0.16, 0.3),
    "join_probability": (0, 1),
    "stroke_width": (2.8, 3.2),
}


@dataclass(frozen=True)
class WriterStyle:
    """The parameters of one writer's handwriting.

    Attributes:
        x_height: The height of a lower-case letter, in pixels.
        slant: The horizontal shear, as a fraction of the height.
        letter_width: The scale factor of the letters' width and spacing.
        extender_scale: The scale factor of ascenders and descenders.
        roundness: The fraction of a segment that the first corner-cutting pass removes at each end.
        join_probability: The probability that a letter is connected to the previous one.
        stroke_width: The stroke width, in pixels.
        warp: Shape (3, 2): the coefficients of the distortion of every letter, in both scripts.
        letter_seed: The seed of `generate_letter_offsets`.
    """

    x_height: float
    slant: float
    letter_width: float
    extender_scale: float
    roundness: float
    join_probability: float
    stroke_width: float
    warp: Floats
    letter_seed: int

    @classmethod
    def from_seed(cls, writer: int) -> "WriterStyle":
        """Return the style that is sampled deterministically with the seed `writer`."""
        rng = np.random.default_rng(writer)
        parameters = {name: rng.uniform(*limits) for name, limits in STYLE_RANGES.items()}
        return cls(**parameters, warp=rng.normal(0, 0.07, (3, 2)), letter_seed=writer)

    def add_page_variation(self, rng: np.random.Generator) -> "WriterStyle":
        """Return this style with one page's random variation of x-height, letter width, stroke width and slant."""
        scales = np.exp(rng.normal(0, [0.04, 0.04, 0.1]))
        x_height, letter_width, stroke_width = [self.x_height, self.letter_width, self.stroke_width] * scales
        slant = self.slant + rng.normal(0, 0.04)
        return replace(self, x_height=x_height, letter_width=letter_width, stroke_width=stroke_width, slant=slant)

    def generate_letter(self, letter: str, rng: np.random.Generator) -> list[Floats]:
        """Return the (N, 2) control points of each stroke of `letter`, in x-heights from its origin on the baseline."""
        writer_offsets = generate_letter_offsets(self.letter_seed, letter)
        offsets = writer_offsets + rng.normal(0, 0.035, writer_offsets.shape)
        strokes = []
        for column, row in parse_skeleton(letter):
            x, y = column / 4, (row - 3) / 3
            y += (y.clip(0, 1) - y) * (1 - self.extender_scale)
            distortion = (
                np.column_stack([np.sin(3 * y), np.sin(4 * x), (2 * x - 0.8) * (2 * y.clip(0, 1) - 1)]) @ self.warp
            )
            strokes.append((np.column_stack([x, y]) + distortion + offsets[column, row]) * [0.8 * self.letter_width, 1])
        return strokes

    def generate_word(self, text: str, rng: np.random.Generator) -> list[Floats]:
        """Return the (N, 2) polyline of each stroke of the word `text`, in pixels with y upward."""
        paths: list[Floats] = []
        left, body_index = 0.0, None
        for letter in text:
            body, *extra_strokes = (
                stroke + np.array([left, rng.normal(0, 0.03)]) for stroke in self.generate_letter(letter, rng)
            )
            left = body[:, 0].max() + 0.2 * self.letter_width
            if body_index is not None and rng.random() < self.join_probability:
                paths[body_index] = np.vstack([paths[body_index], body[:1], body])
            else:
                body_index = len(paths)
                paths.append(body)
            paths += extra_strokes
        return [
            round_corners(path, self.roundness) @ [[self.x_height, 0], [self.x_height * self.slant, self.x_height]]
            for path in paths
        ]


@cache
def parse_skeleton(letter: str) -> list[Indices]:
    """Return the (2, N) grid columns and rows of the control points of each stroke of `letter`."""
    strokes = (stroke.split() for stroke in SKELETONS[letter].split("|"))
    return [np.array([[int(digit) for digit in point] for point in points]).T for points in strokes]


@lru_cache(maxsize=len(SKELETONS))
def generate_letter_offsets(seed: int, letter: str) -> Floats:
    """Return a writer's fixed (x, y) offset of each control point of `letter`, indexed by grid column and row."""
    return np.random.default_rng([seed, ord(letter)]).normal(0, 0.06, (10, 10, 2))


def round_corners(path: Floats, roundness: float) -> Floats:
    """Return the polyline `path` after three passes of Chaikin's corner cutting, the first with ratio `roundness`."""
    for ratio in (roundness, 0.25, 0.25):
        steps = np.diff(path, axis=0)
        inner = np.stack([path[:-1] + ratio * steps, path[1:] - ratio * steps], axis=1).reshape(-1, 2)
        path = np.vstack([path[:1], inner, path[-1:]])
    return path


def generate_line(style: WriterStyle, words: list[str], rng: np.random.Generator) -> Iterator[Floats]:
    """Yield the polylines of as many random `words` as fit on one line, along a randomly sloped baseline."""
    left, drift = MARGIN + rng.uniform(5, 25), rng.normal(0, 0.006)
    while True:
        paths = style.generate_word(str(rng.choice(words)), rng)
        right = left + max(path[:, 0].max() for path in paths)
        if right > PAGE_WIDTH - MARGIN:
            return
        yield from (path + np.array([left, drift * left]) for path in paths)
        left = right + style.x_height * rng.uniform(0.6, 1.0)


def draw_page(writer: int, text: int, words: list[str]) -> "Image":
    """Return a binary page of `LINES_PER_PAGE` lines of `words`, black on white, seeded by `writer` and `text`."""
    from PIL import Image, ImageDraw

    rng = np.random.default_rng([writer, text])
    style = WriterStyle.from_seed(writer).add_page_variation(rng)
    line_spacing = 2.8 * style.x_height
    page = Image.new(
        "L", (SUPERSAMPLING * PAGE_WIDTH, SUPERSAMPLING * round(LINES_PER_PAGE * line_spacing + 2 * MARGIN)), "white"
    )
    canvas = ImageDraw.Draw(page)
    for line_index in range(LINES_PER_PAGE):
        for path in generate_line(style, words, rng):
            points = SUPERSAMPLING * (path * [1, -1] + [0, MARGIN + (line_index + 0.68) * line_spacing])
            canvas.line(points.ravel().tolist(), "black", round(SUPERSAMPLING * style.stroke_width))
    return page.reduce(SUPERSAMPLING).point(lambda grey: 255 * (grey >= 128), "1")
