"""The chance-level baseline."""

import zlib
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from writerbench.stages import Page
from writerbench_baselines.cache_keys import compute_cache_key

DIMENSION_COUNT = 64


@dataclass
class Chance:
    """A random vector for each page, which scores at chance level."""

    seed: int = 0

    trained_on = "none"
    cache_key = property(compute_cache_key)

    def embed(self, page: Page) -> NDArray[np.floating]:
        """Return a random vector, seeded by the pixels of `page` so that it does not depend on the pages' order."""
        rng = np.random.default_rng([self.seed, zlib.crc32(page.tobytes())])
        return rng.standard_normal(DIMENSION_COUNT, np.float32)
