"""Filippov motion along one guard, or along the intersection of several.

Each sliding guard has a weight between 0 and 1 on its positive side. The field is the multilinear
blend of the fields in the corners that meet there, with the weights that keep the guards at zero.
"""

import math

import numpy as np

from switchfit_kernels.jit import part
from switchfit_kernels.simulation.layout import (
    BASIS,
    CORNERS,
    GRADIENT,
    JACOBIAN,
    SCALE,
    SLIDING,
    SPARE,
    SWAY,
    TINY,
    Program,
    Work,
)
from switchfit_kernels.simulation.series import evaluate, extend, magnitude, weighted

SLIDES = -1
# Sliding ends when a weight is this far out of range, and starts only within half of that.
WEIGHT_SLACK = 1e-10
# How far from zero a guard may be, as a share of its peak, to start and to go on sliding.
CAPTURE, LAYER = 1e-6, 1e-10


@part
def _least_norm(rows: np.ndarray, m: int, width: int, basis: np.ndarray, out: np.ndarray) -> None:
    """The shortest solution of ``rows[:m, :width] @ out = rows[:m, -1]``, dependent rows aside."""
    for i in range(width):
        out[i] = 0.0
    for j in range(m):
        before, after, target = 0.0, 0.0, rows[j, -1]
        for i in range(width):
            basis[j, i] = rows[j, i]
            before = math.hypot(before, rows[j, i])
        for earlier in range(j):
            overlap = 0.0
            for i in range(width):
                overlap += basis[earlier, i] * basis[j, i]
            for i in range(width):
                basis[j, i] -= overlap * basis[earlier, i]
            target -= overlap * basis[earlier, -1]
        for i in range(width):
            after = math.hypot(after, basis[j, i])
        inverse = 1 / after if after > 1e-9 * before + TINY else 0.0
        basis[j, -1] = target * inverse
        for i in range(width):
            basis[j, i] *= inverse
            out[i] += basis[j, -1] * basis[j, i]


@part
def fill_corners(program: Program, work: Work, column: int) -> None:
    """One column of the field of each corner."""
    count = 1 << work.clock[0].n_sliding
    for corner in range(count):
        first = work.lists[CORNERS, corner] * program.n
        for i in range(program.n):
            work.blend[count + corner, i, column] = weighted(
                program, first + i, work.series, column
            )


@part
def blend(heap: np.ndarray, weights: np.ndarray, m: int, first: int, column: int) -> None:
    """One column of the blended field, into ``heap[1]``, for series that begin at `first`."""
    for depth in range(m - 1, -1, -1):
        for node in range(1 << depth, 2 << depth):
            for i in range(heap.shape[1]):
                below, above = heap[2 * node, i], heap[2 * node + 1, i]
                total = below[column]
                for j in range(first, column + 1):
                    k = first + column - j
                    total += weights[depth, j] * (above[k] - below[k])
                heap[node, i, column] = total


@part
def _drift(program: Program, work: Work, k: int) -> None:
    """Set the states' coefficient k + 1 from the blend, and note how far the guards then move."""
    clock, w = work.clock[0], work.series
    blend(work.blend, w[program.weight_row :], clock.n_sliding, 0, k)
    for i in range(program.n):
        w[i, k + 1] = work.blend[1, i, k] * clock.unit / (k + 1)
    extend(program.tape, w, k + 1)
    for j in range(clock.n_sliding):
        index = program.guard_sum + work.lists[SLIDING, j]
        work.matrices[JACOBIAN, j, -1] = -weighted(program, index, w, k + 1) * (k + 1)


@part
def _correct(program: Program, work: Work, k: int) -> None:
    """Change the weights' coefficient k so as to undo the drift."""
    m, change = work.clock[0].n_sliding, work.vectors[SPARE]
    _least_norm(work.matrices[JACOBIAN], m, m, work.matrices[BASIS], change)
    for j in range(m):
        work.series[program.weight_row + j, k] += change[j]
    _drift(program, work, k)


@part
def slide(program: Program, work: Work, k: int) -> None:
    """Coefficient k > 0 of the weights, and k + 1 of the states."""
    fill_corners(program, work, k)
    for j in range(work.clock[0].n_sliding):
        work.series[program.weight_row + j, k] = 0.0
    _drift(program, work, k)
    _correct(program, work, k)


@part
def _gradients(program: Program, work: Work) -> None:
    """The sliding guards' gradients, and a scale for each state and guard that covers rounding."""
    clock, w, n = work.clock[0], work.series, program.n
    scale, spare = work.vectors[SCALE], work.vectors[SPARE]
    for row in range(n + program.n_inputs + 1):
        spare[row], w[row, 1] = w[row, 1], 0.0
    for i in range(n):
        scale[i] = abs(w[i, 0])
        for corner in range(1 << clock.n_sliding):
            parts = magnitude(program, work.lists[CORNERS, corner] * n + i, w, 0)
            scale[i] = max(scale[i], 0.01 * clock.unit * parts)
        w[i, 1] = scale[i]
        extend(program.tape, w, 1)
        for j in range(clock.n_sliding):
            index = work.lists[SLIDING, j]
            change = weighted(program, program.guard_sum + index, w, 1)
            work.matrices[GRADIENT, j, i] = change
            work.guards[index].peak = max(work.guards[index].peak, abs(change))
        w[i, 1] = 0.0
    for row in range(n + program.n_inputs + 1):
        w[row, 1] = spare[row]


@part
def _project(program: Program, work: Work) -> int:
    """Put the state on the sliding guards; or name one from which it is too far."""
    clock, w, move = work.clock[0], work.series, work.vectors[SPARE]
    for j in range(clock.n_sliding):
        index = work.lists[SLIDING, j]
        guard, value = work.guards[index], weighted(program, program.guard_sum + index, w, 0)
        near = CAPTURE if guard.joined == clock.steps else LAYER
        if not abs(value) <= 2 * near * guard.peak:
            w[program.weight_row + j, 0] = value >= 0
            return j
        work.matrices[GRADIENT, j, -1] = -value
    _least_norm(work.matrices[GRADIENT], clock.n_sliding, program.n, work.matrices[BASIS], move)
    for i in range(program.n):
        w[i, 0] += move[i] * work.vectors[SCALE, i]
    evaluate(program.tape, w, 0)
    return SLIDES


@part
def _jacobian(program: Program, work: Work) -> None:
    """How the guards' slopes change with each weight."""
    clock, weights = work.clock[0], work.series[program.weight_row :]
    m, scale = clock.n_sliding, work.vectors[SCALE]
    for column in range(m):
        kept, sway = weights[column, 0], work.matrices[SWAY, column]
        for end in range(2):
            weights[column, 0] = end
            blend(work.blend, weights, m, 0, 0)
            for i in range(program.n):
                sway[i] = work.blend[1, i, 0] - (sway[i] if end else 0.0)
        weights[column, 0] = kept
        for j in range(m):
            total = 0.0
            for i in range(program.n):
                if scale[i]:
                    total += work.matrices[GRADIENT, j, i] * (sway[i] / scale[i])
            work.matrices[JACOBIAN, j, column] = total * clock.unit


@part
def settle(program: Program, work: Work) -> int:
    """Find the weights at the start of a step. Returns SLIDES, or a guard that must let go."""
    m, weights = work.clock[0].n_sliding, work.series[program.weight_row :]
    _gradients(program, work)
    far = _project(program, work)
    if far != SLIDES:
        return far
    fill_corners(program, work, 0)
    for j in range(m):
        weights[j, 0] = 0.5
    _drift(program, work, 0)
    for _ in range(1 if m == 1 else 8):  # Newton's method, which one guard makes linear
        _jacobian(program, work)
        _correct(program, work, 0)
    worst, excess = SLIDES, 0.5 + WEIGHT_SLACK / 2
    for j in range(m):
        peak, distance = work.guards[work.lists[SLIDING, j]].peak, abs(weights[j, 0] - 0.5)
        if not abs(work.matrices[JACOBIAN, j, -1]) <= 0.1 * LAYER * peak:
            distance = 1e300
        if not distance <= excess:
            worst, excess = j, distance
    repels = m == 1 and not work.matrices[JACOBIAN, 0, 0] < 0
    return 0 if repels else worst
