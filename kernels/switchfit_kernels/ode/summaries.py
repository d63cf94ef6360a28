"""Reduce a run of steps to one triangular factor for each state, with white residuals.

`rows` holds, for each step: the terms' integrals, the states' changes, and three sources of
drift. ``drift[i] @ sources`` is the variance that a step adds to state i, in units of that state's
measurement variance. A Kalman filter on the accumulated residual then weighs every step rightly,
from clean data (each step stands alone) to noisy data (hundreds of steps are pooled).

Samples are first averaged in cells, which loses little and spares most of the factorisation.
"""

import math

import numpy as np

from switchfit_kernels.jit import kernel, lean_kernel
from switchfit_kernels.least_squares import absorb

SOURCES = 3
_BLOCK = 64


@lean_kernel
def cell_changes(rows: np.ndarray, start: int, size: int, count: int, out: np.ndarray) -> None:
    """``out[c]``: how each accumulated row changes from the mean of cell c to that of c + 1."""
    inverse = 1.0 / size
    for j in range(len(rows)):
        row, leaving = rows[j, start:], 0.0
        for c in range(count + 1):
            total = arriving = 0.0
            for i in range(size - 1):
                total += row[np.uint64(c * size + i)]
                arriving += total
            arriving *= inverse
            if c > 0:
                out[c - 1, j] = leaving + arriving
            if c < count:
                leaving = total + row[np.uint64(c * size + size - 1)] - arriving


@lean_kernel
def whiten(
    cells: np.ndarray,
    size: int,
    state: int,
    noise: float,
    drift: np.ndarray,
    carried: np.ndarray,
    block: np.ndarray,
) -> None:
    """Filter `cells` into the columns of `block`.

    `carried` holds the filter's memory of each column and, last, its variance: start it at
    zeros and ``1 / size``.
    """
    n_terms, first_source = len(block) - 1, cells.shape[1] - SOURCES
    measured = 1.0 / size
    for c in range(len(cells)):
        variance = carried[n_terms + 1]
        for s in range(SOURCES):
            variance += drift[s] * cells[c, first_source + s]
        kept = measured / (variance + measured)
        scale = math.sqrt(kept * size) / noise
        for j in range(n_terms + 1):
            value = carried[j] + cells[c, j if j < n_terms else n_terms + state]
            block[j, c], carried[j] = value * scale, value * kept
        carried[n_terms + 1] = variance * kept


@lean_kernel
def restart(carried: np.ndarray, size: int) -> None:
    """Forget the past, as at the first cell of a segment."""
    for j in range(len(carried) - 1):
        carried[j] = 0.0
    carried[-1] = 1.0 / size


@kernel
def summarise(
    rows: np.ndarray,
    segments: np.ndarray,
    cell: int,
    states: np.ndarray,
    noise: np.ndarray,
    drift: np.ndarray,
    factors: np.ndarray,
    counts: np.ndarray,
) -> None:
    """Add each segment (start, stop, group) to ``factors[group]`` and its rows to `counts`."""
    width = factors.shape[2]
    cells, block = np.empty((_BLOCK, len(rows))), np.empty((width, _BLOCK))
    carried = np.empty((len(states), width + 1))
    for s in range(len(segments)):
        start, stop, group = segments[s, 0], segments[s, 1], segments[s, 2]
        size = max(min(cell, (stop - start) // (width + 8)), 1)
        total = (stop - start) // size - 1
        start += (stop - start) % size // 2
        for o in range(len(states)):
            restart(carried[o], size)
        for done in range(0, total, _BLOCK):
            count = min(_BLOCK, total - done)
            cell_changes(rows, start + done * size, size, count, cells)
            for o in range(len(states)):
                i = states[o]
                whiten(cells[:count], size, i, noise[i], drift[i], carried[o], block)
                absorb(factors[group, o], block, count)
            counts[group] += count


@kernel
def misfit(
    residuals: np.ndarray, segments: np.ndarray, cell: int, squares: np.ndarray, counts: np.ndarray
) -> None:
    """Add up, by mode, the squared residual per step once it is averaged over cells."""
    cells = np.empty((_BLOCK, residuals.shape[1]))
    for s in range(len(segments)):
        start, stop, mode = segments[s, 0], segments[s, 1], segments[s, 2]
        size = max(min(cell, (stop - start) // 2), 1)
        total = (stop - start) // size - 1
        for done in range(0, total, _BLOCK):
            count = min(_BLOCK, total - done)
            cell_changes(residuals[mode], start + done * size, size, count, cells)
            for c in range(count):
                for i in range(cells.shape[1]):
                    squares[mode, i] += cells[c, i] ** 2 / size
            counts[mode] += count * size
