import numpy as np
import pytest

from support import save_image
from writerbench import ImageFile
from writerbench.images.context import RunContext
from writerbench.images.perturbations import Condition

EXPECTED_SHUFFLE_KEYS = {None: "b84d8a9fb7039d97ecb9eafeca88e550", "pen:2": "ef4c5466144b7cd63685965aa4c94d61"}


@pytest.mark.parametrize("condition", EXPECTED_SHUFFLE_KEYS)
def test_shuffle_key_is_pinned(condition, tmp_path):
    """The key determines the order in which a method receives pages, and includes the `repr` of `Change`."""
    path = save_image(tmp_path / "a.png", np.arange(256, dtype=np.uint8).reshape(16, 16))
    file = ImageFile(path, ink="dark", change=condition and Condition.from_name(condition).perturbation)
    with RunContext.open(jobs=1) as context:
        context.compute_fingerprints([file])
        assert context.get_shuffle_key(file) == EXPECTED_SHUFFLE_KEYS[condition]
