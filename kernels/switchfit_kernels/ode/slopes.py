"""Estimate an unmeasured derivative by local polynomials that keep clear of kinks."""

import math

import numpy as np

from switchfit_kernels.jit import kernel, lean_kernel
from switchfit_kernels.ode.roughness import POINTS


@lean_kernel
def slope_weights(t: np.ndarray, at: int, degree: int, work: np.ndarray, out: np.ndarray) -> float:
    """Weights for the slope at ``t[at]`` of the least-squares polynomial; returns their norm.

    The polynomials that are orthonormal on `t` come from their three-term recurrence.
    """
    count, span = len(t), t[-1] - t[0]
    earlier, current = work[0], work[1]
    for i in range(count):
        earlier[i], current[i], out[i] = 0.0, 1.0 / math.sqrt(count), 0.0
    earlier_slope = slope = norm = total = 0.0
    for _ in range(min(degree, count - 1)):
        shift = 0.0
        for i in range(count):
            shift += (t[i] - t[at]) / span * current[i] * current[i]
        next_slope = current[at] - shift * slope - norm * earlier_slope
        squares = 0.0
        for i in range(count):
            earlier[i] = ((t[i] - t[at]) / span - shift) * current[i] - norm * earlier[i]
            squares += earlier[i] * earlier[i]
        norm = math.sqrt(squares)
        earlier_slope, slope = slope, next_slope / norm
        for i in range(count):
            earlier[i], current[i] = current[i], earlier[i] / norm
            out[i] += slope / span * current[i]
        total += slope * slope
    return math.sqrt(total) / span


@kernel
def slopes(
    x: np.ndarray,
    t: np.ndarray,
    bounds: np.ndarray,
    even: bool,
    rough: np.ndarray,
    window: int,
    degree: int,
    out: np.ndarray,
    gain: np.ndarray,
) -> None:
    """Write dx/dt to `out`, and to `gain` the factor by which each estimate multiplies noise."""
    table, norms, work = np.empty((window, window)), np.empty(window), np.empty((2, window))
    for stretch in range(len(bounds) - 1):
        low, high = bounds[stretch], bounds[stretch + 1]
        count = min(window, high - low)
        for at in range(count):
            norms[at] = -1.0
        worst = np.zeros(high - low)
        for offset in range(count - POINTS + 1):
            shifted = rough[low + offset :]
            for k in range(high - low - count + 1):
                worst[k] = shifted[k] if shifted[k] > worst[k] else worst[k]
        for k in range(low, high):
            start = min(max(k - count // 2, low), high - count)
            least = worst[start - low]
            if least > 0.0:
                for other in range(max(k - count + 1, low), min(k, high - count) + 1):
                    lean = 2.0 * (k - other) / count - 1.0
                    cost = worst[other - low] * (4.0 + 60.0 * lean * lean)
                    if cost < least or (
                        cost == least and abs(k - other - count // 2) < abs(k - start - count // 2)
                    ):
                        start, least = other, cost
            at = k - start
            weights, values = table[at], x[start:]
            if not even or norms[at] < 0.0:
                norms[at] = slope_weights(t[start : start + count], at, degree, work, weights)
            total, centre = 0.0, x[k]
            for i in range(count):
                total += weights[i] * (values[i] - centre)
            out[k], gain[k] = total, norms[at]
