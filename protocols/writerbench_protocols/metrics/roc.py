"""Operating points of an ROC curve. The curve is interpolated linearly, so tied pairs score their expected value.

A curve is two (..., thresholds) arrays: the false and the true accept rates at ascending distance thresholds.
"""

import numpy as np

from writerbench_protocols.array_types import Floats


def compute_equal_error_rate(false_accept_rates: Floats, true_accept_rates: Floats) -> Floats:
    """Return the false accept rate at the point of each curve where it equals the false reject rate.

    >>> compute_equal_error_rate(np.array([0, 0.1, 0.5, 1]), np.array([0, 0.7, 0.9, 1])).round(4).item()
    0.2333
    """
    return interpolate_last_axis(1, false_accept_rates + true_accept_rates, false_accept_rates)


def compute_true_accept_rate(false_accept_rates: Floats, true_accept_rates: Floats, target_rate: float) -> Floats:
    """Return the highest true accept rate of each curve at a false accept rate of `target_rate`."""
    return interpolate_last_axis(target_rate, false_accept_rates, true_accept_rates)


def interpolate_last_axis(x: float, x_values: Floats, y_values: Floats) -> Floats:
    """Interpolate `y_values` linearly at `x`, like `np.interp` for a batch of (..., points) curves.

    `x_values` must be non-decreasing along the last axis. If several equal `x`, the last one is used.
    """
    left_index = ((x_values <= x).sum(axis=-1, keepdims=True) - 1).clip(0, x_values.shape[-1] - 2)
    left_x, right_x = (np.take_along_axis(x_values, left_index + step, -1) for step in (0, 1))
    left_y, right_y = (np.take_along_axis(y_values, left_index + step, -1) for step in (0, 1))
    fraction = np.divide(x - left_x, right_x - left_x, out=np.ones(left_x.shape), where=right_x > left_x)
    return (left_y + fraction * (right_y - left_y))[..., 0]
