"""Least-squares descents: alternate between the matrices and the flags, or the guards."""

import math

import numpy as np

from switchfit_kernels.jit import kernel, lean_kernel
from switchfit_kernels.least_squares import absorb, solve, squared_error
from switchfit_kernels.regression.scan import BLOCK, Candidate, Index, combine, scan


@kernel
def accumulate(
    x: np.ndarray, y: np.ndarray, start: Index, choices: np.ndarray, factor: np.ndarray
) -> None:
    """Add the rows ``[x, q1 x, ..., qk x | y]`` of ``len(choices)`` samples to `factor`."""
    n, n_features = len(x), len(factor) - len(y)
    block = np.empty((len(factor), BLOCK))
    for at in range(0, len(choices), BLOCK):
        bits = choices[at : at + BLOCK]
        for row in range(len(factor)):
            out, mask = block[row], (1 << row // n) >> 1 if row < n_features else 0
            source = (
                x[row % n, start + at :] if row < n_features else y[row - n_features, start + at :]
            )
            for t in range(len(bits)):
                out[t] = -source[t] if bits[t] & mask else source[t]
        absorb(factor, block, len(bits))


@lean_kernel
def _reset(factor: np.ndarray, n_features: int, ridge: float) -> None:
    for i in range(len(factor)):
        for j in range(len(factor)):
            factor[i, j] = ridge if i == j and i < n_features else 0.0


@kernel
def _refit(
    x: np.ndarray, y: np.ndarray, choices: np.ndarray, ridge: float, coef: np.ndarray
) -> float:
    """Fit `coef` to the choices, and return the sum of squared residuals."""
    n, n_features = len(x), len(coef) * len(x)
    factor, solution = np.empty((n_features + len(y), n_features + len(y))), np.empty(n_features)
    _reset(factor, n_features, ridge)
    accumulate(x, y, np.int64(0), choices, factor)
    for o in range(len(y)):
        solve(factor, n_features, n_features + o, solution)
        for j in range(n_features):
            coef[j // n, o, j % n] = solution[j]
    return squared_error(factor, n_features)


@kernel
def flag_step(
    x: np.ndarray, y: np.ndarray, ridge: float, model: Candidate, choices: np.ndarray
) -> float:
    """Fit the matrices to the choices, then choose afresh; returns the squared error after both."""
    _refit(x, y, choices, ridge, model.coef)
    errors, total = np.empty(len(choices)), 0.0
    scan(x, y, np.int64(0), model, 0.0, np.bool_(True), choices, errors)
    for t in range(len(errors)):
        total += errors[t]
    return total


@kernel
def _classify(x: np.ndarray, gains: np.ndarray, steps: int, guard: np.ndarray) -> None:
    """Move `guard` so as to raise the sum of `gains` over the samples on its positive side.

    The count is smoothed by a squared hinge that levels off, so that far outliers do not pull, and
    the smoothing is annealed. The best guard on the way is kept.
    """
    n, count = x.shape
    level, trial, step = np.empty(count), np.empty(n), np.empty(n)
    block, factor = np.empty((n + 1, BLOCK)), np.empty((n + 1, n + 1))
    active = np.empty(count + 1, np.int64)
    length, typical, best = 0.0, 1e-300, -np.inf
    for j in range(n):
        length += guard[j] * guard[j]
    for j in range(n):
        trial[j] = guard[j] * 3.0 / math.sqrt(length + 1e-300)
    for t in range(count):
        typical += abs(gains[t]) / count
    for done in range(steps + 1):
        combine(x, np.int64(0), count, trial, level)
        total = 0.0
        for t in range(count):
            total += gains[t] if level[t] >= 0.0 else 0.0
        if total >= best and (done > 0 or length > 0.0):
            best = total
            for j in range(n):
                guard[j] = trial[j]
        if done == steps:
            break
        n_active = 0
        for t in range(count):
            margin = level[t] if gains[t] > 0.0 else -level[t]
            active[n_active] = t
            n_active += (margin < 1.0) & (margin > -12.0)
        size = 1.0
        for j in range(n):
            size += trial[j] * trial[j]
        _reset(factor, n, math.sqrt(0.1 * typical / size))
        for at in range(0, n_active, BLOCK):
            taken, miss = active[at : min(at + BLOCK, n_active)], block[n]
            for i in range(len(taken)):
                t = taken[i]
                error = math.copysign(1.0, gains[t]) - level[t]
                weight = math.sqrt(abs(gains[t])) / (1.0 + 0.125 * error * error)
                miss[i] = weight * error
                for j in range(n):
                    block[j, i] = weight * x[j, t]
            absorb(factor, block, len(taken))
        solve(factor, n, n, step)
        for j in range(n):
            trial[j] = 1.25 * (trial[j] + step[j])


@kernel
def guard_step(
    x: np.ndarray,
    y: np.ndarray,
    ridge: float,
    steps: int,
    model: Candidate,
    choices: np.ndarray,
) -> float:
    """Move each guard to suit the matrices, update the choices, and refit; returns the error.

    With no `steps`, the guards stay where they are.
    """
    (coef, guards), (m, count), first = model, y.shape, np.int64(0)
    k = len(guards)
    parts, gains = np.empty(((k + 1) * m if steps else 0, count)), np.empty(count)
    for row in range(len(parts)):
        i, o = row // m, row % m
        part, residual, target, mask = parts[row], parts[o], y[o], (1 << i) >> 1
        combine(x, first, count, coef[i, o], part)
        for t in range(count):
            signed = -part[t] if choices[t] & mask else part[t]
            residual[t] = (residual[t] if i else target[t]) - signed
    for i in range(k):
        mask = 1 << i
        if steps:
            for t in range(count):
                gains[t] = 0.0
            for o in range(m):
                part, residual = parts[(i + 1) * m + o], parts[o]
                for t in range(count):
                    residual[t] += -part[t] if choices[t] & mask else part[t]
                    gains[t] += residual[t] * part[t]
            _classify(x, gains, steps, guards[i])
        combine(x, first, count, guards[i], gains)
        for t in range(count):
            choices[t] = choices[t] | mask if gains[t] < 0.0 else choices[t] & ~mask
        for o in range(m if steps else 0):
            part, residual = parts[(i + 1) * m + o], parts[o]
            for t in range(count):
                residual[t] -= -part[t] if choices[t] & mask else part[t]
    return _refit(x, y, choices, ridge, coef)
