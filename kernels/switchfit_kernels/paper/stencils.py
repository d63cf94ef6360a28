"""Apply a difference stencil along each row of ``x`` (states, samples).

A stencil has `before` samples ahead of the one that it serves. Both kernels fill
``out[:, start:stop]``, and the caller keeps that range far enough from the ends.
"""

import numpy as np

from switchfit_kernels.jit import lean_kernel


@lean_kernel
def apply_even(
    x: np.ndarray, weights: np.ndarray, before: int, start: int, stop: int, out: np.ndarray
) -> None:
    """Fixed `weights` that sum to zero, applied to differences so that far origins cancel."""
    for s in range(out.shape[0]):
        for first in range(start, stop, 1024):
            count = min(1024, stop - first)
            here, total = x[s, first:], out[s, first:]
            for i in range(count):
                total[i] = 0.0
            for j in range(len(weights)):
                there, weight = x[s, first + j - before :], weights[j]
                for i in range(count):
                    total[i] += weight * (there[i] - here[i])


@lean_kernel
def apply_uneven(
    x: np.ndarray,
    t: np.ndarray,
    before: int,
    highest: float,
    start: int,
    stop: int,
    weights: np.ndarray,
    out: np.ndarray,
) -> None:
    """The derivative of the polynomial through ``len(weights)`` samples; `weights` is scratch.

    With `highest` other than zero, their highest divided difference instead, scaled to give the
    served sample that weight.
    """
    width = len(weights)
    for i in range(start, stop):
        times = t[i - before :]
        unit = 1.0 / (times[width - 1] - times[0])
        for j in range(width):
            product = 1.0
            for k in range(width):
                product *= (times[j] - times[k]) * unit if k != j else 1.0
            weights[j] = product
        served = weights[before]
        for j in range(width):
            scale = highest if highest != 0.0 or j == before else 1.0 / (t[i] - times[j])
            weights[j] = scale * served / weights[j]
        for s in range(out.shape[0]):
            total = 0.0
            for j in range(width):
                total += weights[j] * (x[s, i - before + j] - x[s, i])
            out[s, i] = total
