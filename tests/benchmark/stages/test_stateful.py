"""`state` and `restore` of the trainable stages."""

import numpy as np
import pytest

from writerbench.stages import FisherVector, PcaWhitening, Vlad, Whitening


@pytest.mark.parametrize("stage_class", [Vlad, FisherVector, Whitening, PcaWhitening])
def test_restored_stage_gives_identical_output(stage_class):
    vectors = np.random.default_rng(0).random((200, 12), np.float32)
    fitted, restored = stage_class().fit(vectors), stage_class()
    restored.restore(fitted.state("prefix."), "prefix.")
    np.testing.assert_array_equal(restored.transform(vectors), fitted.transform(vectors))
