"""The cache key of a baseline. The harness adds its options and its code."""

from functools import cache
from importlib.metadata import version

import cv2

LIBRARIES = ("numpy", "scipy", "torch", "pillow", "scikit-image", "scikit-learn")


def compute_cache_key(method: object) -> str:
    """Return a key that changes with the `repr` of `method` and with the versions of the libraries that it uses."""
    return repr((method, get_library_versions()))


@cache
def get_library_versions() -> list[str]:
    """Return the versions of OpenCV and `LIBRARIES`. Package metadata is read, as importing them takes seconds."""
    return [cv2.__version__, *map(version, LIBRARIES)]
