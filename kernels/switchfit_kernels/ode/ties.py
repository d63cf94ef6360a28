"""Fit one equation in all modes at once, with coefficients that modes may share."""

import math

import numpy as np

from switchfit_kernels.jit import kernel
from switchfit_kernels.least_squares import absorb, solve


@kernel
def tie(
    columns: np.ndarray,
    prices: np.ndarray,
    groups: np.ndarray,
    values: np.ndarray,
    errors: np.ndarray,
) -> float:
    """Merge or drop coefficients while that costs less squared error than their price.

    `columns` is (modes, terms + 1, rows) with the target last. ``groups[m, j]`` is the first mode
    whose coefficient of term j mode m shares, or -1 for zero. `values` and `errors` get the
    coefficients and their standard errors, and the squared error plus the prices is returned.
    """
    n_modes, n_terms, height = groups.shape[0], groups.shape[1], columns.shape[2]
    term, first = np.empty(groups.size, np.int64), np.empty(groups.size, np.int64)
    while True:
        k = 0
        for j in range(n_terms):
            for m in range(n_modes):
                if groups[m, j] == m:
                    term[k], first[k] = j, m
                    k += 1
        factor, block = np.zeros((k + 1, k + 1)), np.empty((k + 1, height))
        for m in range(n_modes):
            for a in range(k + 1):
                source = columns[m, term[a] if a < k else n_terms]
                used = 1.0 if a == k or groups[m, term[a]] == first[a] else 0.0
                for i in range(height):
                    block[a, i] = used * source[i]
            absorb(factor, block, np.int64(height))
        # Row k stands for the value zero, so that dropping is a merge like any other.
        theta, inverse = np.zeros(k + 1), np.zeros((k + 1, k))
        solve(factor, k, k, theta)
        for a in range(k):
            for j in range(a, k):
                value = 1.0 if j == a else 0.0
                for i in range(a, j):
                    value -= inverse[a, i] * factor[i, j]
                inverse[a, j] = value / (factor[j, j] or 1e-100)
        cost, keep, drop, least = factor[k, k] ** 2, -1, -1, 0.0
        for a in range(k):
            cost += prices[term[a]]
            for b in range(a + 1, k + 1):
                if b < k and term[b] != term[a]:
                    continue
                variance = 0.0
                for j in range(a, k):
                    variance += (inverse[a, j] - inverse[b, j]) ** 2
                change = (theta[a] - theta[b]) ** 2 / variance - prices[term[a]]
                if change < least:
                    keep, drop, least = (a, b, change) if b < k else (b, a, change)
                for m in range(n_modes):
                    if b == k and groups[m, term[a]] == first[a]:
                        values[m, term[a]], errors[m, term[a]] = theta[a], math.sqrt(variance)
        for m in range(n_modes):
            if drop >= 0 and groups[m, term[drop]] == first[drop]:
                groups[m, term[drop]] = first[keep] if keep < k else -1
            for j in range(n_terms):
                if groups[m, j] < 0:
                    values[m, j] = errors[m, j] = 0.0
        if drop < 0:
            return cost
