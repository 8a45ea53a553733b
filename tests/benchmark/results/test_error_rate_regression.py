"""The regression check of `eer`, for which lower is better."""

import numpy as np

import writerbench

RNG = np.random.default_rng(0)
WRITERS = np.arange(80) // 4
VECTORS = RNG.normal(size=(20, 6))[WRITERS] + 0.7 * RNG.normal(size=(80, 6))


def evaluate_with_noise(noise):
    vectors = VECTORS + noise * np.random.default_rng(0).normal(size=VECTORS.shape)
    return writerbench.evaluate(vectors, WRITERS, verification=True)


def test_check_reports_lower_error_rate_as_gain_and_higher_as_drop():
    writerbench.check(evaluate_with_noise(1), "pins.json", update=True)
    for noise, expected_status in ((0, "gained"), (2, "dropped")):
        changes = writerbench.check(evaluate_with_noise(noise), "pins.json").changes
        assert [change.status for change in changes if change.score == "eer"] == [expected_status]
