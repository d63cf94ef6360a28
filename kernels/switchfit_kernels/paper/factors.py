"""Batched least squares on the factors (items, width, width) of segments and of their groups."""

import numpy as np

from switchfit_kernels.jit import lean_kernel
from switchfit_kernels.least_squares import join, solve, squared_error


@lean_kernel
def copy(source: np.ndarray, out: np.ndarray) -> None:
    for i in range(source.shape[0]):
        for j in range(source.shape[1]):
            out[i, j] = source[i, j]


@lean_kernel
def pool(factors: np.ndarray, labels: np.ndarray, out: np.ndarray, scratch: np.ndarray) -> None:
    """Add each factor to ``out[label]``; a negative label leaves it out."""
    for k in range(len(labels)):
        if labels[k] >= 0:
            join(out[labels[k]], factors[k], out[labels[k]], scratch)


@lean_kernel
def fit(factor: np.ndarray, out: np.ndarray) -> None:
    """The coefficients `out` (targets, terms) of the last columns on the first."""
    for s in range(out.shape[0]):
        solve(factor, out.shape[1], factor.shape[0] - out.shape[0] + s, out[s])


@lean_kernel
def misfits(factors: np.ndarray, coefficients: np.ndarray, out: np.ndarray) -> None:
    """The squared error of the same coefficients (targets, terms) on each factor's samples."""
    n_targets, n_terms = coefficients.shape
    for k in range(len(out)):
        factor = factors[k]
        total = squared_error(factor, n_terms)
        for s in range(n_targets):
            for i in range(n_terms):
                residual = factor[i, n_terms + s]
                for j in range(n_terms):
                    residual -= factor[i, j] * coefficients[s, j]
                total += residual * residual
        out[k] = total


@lean_kernel
def joining_costs(
    factors: np.ndarray, other: np.ndarray, n_terms: int, out: np.ndarray, work: np.ndarray
) -> None:
    """How far the error of each factor rises when `other` joins it, the error of `other` included.

    `work` is scratch for two factors.
    """
    for k in range(len(out)):
        join(factors[k], other, work[0], work[1])
        out[k] = squared_error(work[0], n_terms) - squared_error(factors[k], n_terms)


@lean_kernel
def recruit(
    group: np.ndarray,
    factors: np.ndarray,
    n_terms: int,
    candidates: np.ndarray,
    allowances: np.ndarray,
    accepted: np.ndarray,
    work: np.ndarray,
) -> None:
    """Join candidates to `group` in turn while its error rises by no more than their allowances.

    The third refusal ends the round.
    """
    refusals = 0
    for k in candidates:
        join(group, factors[k], work[0], work[1])
        if squared_error(work[0], n_terms) - squared_error(group, n_terms) <= allowances[k]:
            copy(work[0], group)
            accepted[k] = True
        else:
            refusals += 1
            if refusals == 3:
                return
