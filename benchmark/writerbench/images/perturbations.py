"""Perturbations ("conditions") that simulate less text, another scanner or another pen.

They are part of the benchmark's definition. They use no step that a method could tune, and a test pins each.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from writerbench.images.pixels import Page, to_grey
from writerbench.utils.errors import InputError

STANDARD_CONDITIONS = ("text:4", "text:16", "text:16:all", "resolution:2", "pen:2", "tilt:5")


def crop_text_window(page: Page, divisor: float) -> Page:
    """Return the central window of the text, twice as wide as tall, that holds 1/`divisor` of the stroke edges."""
    import cv2

    rows, columns = np.nonzero(cv2.Canny(cv2.GaussianBlur(to_grey(page), (0, 0), 1), 60, 140))
    if not len(rows):
        return page
    centre = np.hypot(rows - np.median(rows), columns - np.median(columns)).argmin()
    y, x = int(rows[centre]), int(columns[centre])
    half_widths = np.maximum(np.abs(columns - x), 2 * np.abs(rows - y))
    half_width = int(np.quantile(half_widths, 1 / divisor, method="inverted_cdf"))
    half_height = half_width // 2
    return page[max(0, y - half_height) : y + half_height + 1, max(0, x - half_width) : x + half_width + 1].copy()


def reduce_resolution(page: Page, divisor: float) -> Any:
    """Return `page` downsampled by area averaging to 1/`divisor` of its width and height."""
    import cv2

    return cv2.resize(page, [max(1, round(side / divisor)) for side in page.shape[1::-1]], interpolation=cv2.INTER_AREA)


def dilate_strokes(page: Page, pixels: float) -> Any:
    """Return `page` with its strokes `pixels` wider, by a square minimum filter."""
    import cv2

    return cv2.erode(page, np.ones((int(pixels) + 1,) * 2, np.uint8))


def rotate_page(page: Page, degrees: float) -> Any:
    """Return `page` rotated anticlockwise by `degrees`, on a larger canvas that is filled with its median colour."""
    import cv2

    size = np.array(page.shape[1::-1])
    transform = cv2.getRotationMatrix2D(((size - 1) / 2).tolist(), degrees, 1)
    canvas_size = np.ceil(np.abs(transform[:, :2]) @ size - 1e-6).astype(int)
    transform[:, 2] += (canvas_size - size) / 2
    background = np.atleast_1d(np.median(page[::4, ::4], axis=(0, 1))).tolist()
    return cv2.warpAffine(page, transform, canvas_size.tolist(), borderValue=background)


PERTURBATIONS = {"text": crop_text_window, "resolution": reduce_resolution, "pen": dilate_strokes, "tilt": rotate_page}
AMOUNT_RANGES = {"text": (1, 10_000), "resolution": (1, 100), "pen": (1, 100), "tilt": (-180, 180)}


@dataclass(frozen=True)
class Change:
    """One perturbation of a page: a key of `PERTURBATIONS` as `kind`, and its parameter as `amount`.

    The names `Change`, `kind` and `amount` must keep their spelling. `RunContext.get_shuffle_key` hashes this
    class's `repr`, so a rename would change the order in which a method receives perturbed pages.
    """

    kind: str
    amount: float

    def __str__(self) -> str:
        return f"{self.kind}:{self.amount:g}"

    @property
    def description(self) -> str:
        """The perturbation in words, to follow a noun: "at half the resolution"."""
        fraction = {1.0: "all of", 2.0: "half"}.get(self.amount, f"1/{self.amount:g} of")
        magnitude, plural = f"{abs(self.amount):g}", "" if abs(self.amount) == 1 else "s"
        return {
            "text": f"with {fraction} the text",
            "resolution": f"at {fraction} the resolution",
            "pen": f"with strokes {magnitude} pixel{plural} wider",
            "tilt": f"rotated {magnitude} degree{plural} {'clockwise' if self.amount < 0 else 'anticlockwise'}",
        }[self.kind]

    def apply(self, page: Page) -> Page:
        """Return the perturbed `page`, which is grey or RGB with dark ink."""
        return PERTURBATIONS[self.kind](page, self.amount)


@dataclass(frozen=True)
class Condition:
    """A perturbation of the queries, and of the gallery too if `includes_gallery`."""

    perturbation: Change
    includes_gallery: bool

    def __str__(self) -> str:
        return f"{self.perturbation}:all" if self.includes_gallery else str(self.perturbation)

    @property
    def description(self) -> str:
        """The condition in words, such as "queries at half the resolution"."""
        return f"{'queries and gallery' if self.includes_gallery else 'queries'} {self.perturbation.description}"

    @classmethod
    def from_name(cls, name: str) -> "Condition":
        """Parse a `name` such as `text:16` or `text:16:all`. Raise `InputError` if it is invalid."""
        match = re.fullmatch(rf"({'|'.join(PERTURBATIONS)}):(-?\d+(?:\.\d+)?)(:all)?", name.strip().lower())
        if not match:
            raise InputError(
                f"condition must be one of {', '.join(PERTURBATIONS)} with a number, as in text:16:all, got {name!r}"
            )
        kind, amount = match[1], float(match[2])
        minimum, maximum = AMOUNT_RANGES[kind]
        if not minimum <= amount <= maximum or (kind == "pen" and not amount.is_integer()):
            expected = "an integer" if kind == "pen" else "a number"
            raise InputError(f"condition {name}: {kind} takes {expected} from {minimum} to {maximum}, got {match[2]}")
        return cls(Change(kind, amount), bool(match[3]))


def parse_conditions(names: str | Iterable[str]) -> list[Condition]:
    """Return the distinct conditions in `names`, which may be comma-separated. `standard` expands to six."""
    conditions: list[Condition] = []
    for text in [names] if isinstance(names, str) else names:
        for name in map(str.strip, text.split(",")):
            conditions += map(Condition.from_name, STANDARD_CONDITIONS if name == "standard" else [name])
    return list(dict.fromkeys(conditions))
