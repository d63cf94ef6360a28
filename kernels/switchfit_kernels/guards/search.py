"""Choose the terms of a guard."""

import math

import numpy as np

from switchfit_kernels.guards.refine import deviation, refine, restrict, smallest
from switchfit_kernels.jit import kernel, lean_kernel

_SHORTLIST = 3
_FEW = 3
_MAX_WORK = 3e6  # flops for trying every set of one size


@lean_kernel
def _advance(columns: np.ndarray, n_terms: int) -> bool:
    """Step to the next combination; False after the last."""
    size = len(columns)
    for j in range(size - 1, -1, -1):
        if columns[j] < n_terms - size + j:
            columns[j] += 1
            for i in range(j + 1, size):
                columns[i] = columns[i - 1] + 1
            return True
    return False


@kernel
def _survival(whole: np.ndarray, contrast: np.ndarray, block: np.ndarray) -> np.ndarray:
    """Each term's rank under backward elimination: those below k are the last k to survive."""
    size = len(whole)
    rank, columns = np.empty(size, np.int64), np.empty(size, np.int64)
    weights, evidence = np.empty(size), np.empty(size)
    for j in range(size):
        columns[j] = j
    while size:
        factor = np.empty((size, size))
        restrict(whole, columns[:size], factor, block, np.int64(0))
        smallest(factor, contrast, columns[:size], weights)
        for j in range(size):
            # The part of a weight's variance that the free scale does not account for.
            for i in range(size):
                block[0, i] = (i == j) - weights[j] * contrast[columns[i]]
            evidence[j] = abs(weights[j]) / deviation(factor, block[0])
        for _ in range(1 + size // 24):
            weakest = 0
            for j in range(size):
                if evidence[j] <= evidence[weakest]:
                    weakest = j
            size -= 1
            rank[columns[weakest]] = size
            for j in range(weakest, size):
                columns[j], evidence[j] = columns[j + 1], evidence[j + 1]
    return rank


@lean_kernel
def _shortlist(
    whole: np.ndarray,
    contrast: np.ndarray,
    prices: np.ndarray,
    freedom: float,
    lists: np.ndarray,
    scores: np.ndarray,
    factor: np.ndarray,
    block: np.ndarray,
) -> None:
    """Put the most promising sets of one size in ``lists[:-1]``, best first."""
    columns, weights = lists[_SHORTLIST], block[len(block) - 1]
    for j in range(len(columns)):
        columns[j] = j
    while True:
        restrict(whole, columns, factor, block, np.int64(0))
        score = (
            0.5 * freedom * math.log(smallest(factor, contrast, columns, weights) + 0.01 * freedom)
        )
        for j in range(len(columns)):
            score += prices[columns[j]]
        for place in range(_SHORTLIST - 1, -1, -1):
            if not score < scores[place]:
                break
            for j in range(len(columns)):
                if place + 1 < _SHORTLIST:
                    lists[place + 1, j] = lists[place, j]
                lists[place, j] = columns[j]
            scores[place + 1], scores[place] = scores[place], score
        if not _advance(columns, len(whole)):
            return


@kernel
def search(
    table: np.ndarray,
    sides: np.ndarray,
    prior: np.ndarray,
    contrast: np.ndarray,
    prices: np.ndarray,
    cap: float,
    best: np.ndarray,
    costs: np.ndarray,
    block: np.ndarray,
) -> None:
    """Look among the first ``len(prices)`` terms for a guard that costs less than `best`.

    `costs` holds the costs of the terms, crossings and samples of `best`; both are updated.
    Term 0 is the constant. Sets of terms are ranked by least squares, with the weights of a
    robust fit on all the terms, and only the first few of each size are refined.
    """
    n_terms, zero = len(prices), np.int64(0)
    every, weights = np.empty(n_terms, np.int64), np.empty(n_terms)
    for j in range(n_terms):
        every[j] = j
    whole, scores = np.empty((n_terms, n_terms)), np.empty(_SHORTLIST + 1)
    restrict(prior, every, whole, block, zero)
    smallest(whole, contrast, every, weights)
    least, _ = refine(table, sides, prior, contrast, every, weights, cap, 0.0, whole, block)
    freedom = 2.0
    for row in range(len(sides)):
        freedom += sides[row] == 0
    rank, sets, cheapest, stale = every[:0], 1.0, 0.0, 0
    for size in range(1, n_terms + 1):
        cheapest += prices[size - 1]
        sets *= (n_terms - size + 1) / size
        if cheapest + min(least, 0.3 * freedom) >= costs[0] + costs[1] + costs[2]:
            return
        if size == _FEW + 1 and n_terms > size:
            # Larger sets are ranked with the weights of a fit that heeds the samples too.
            smallest(whole, contrast, every, weights)
            missed, wrong = refine(
                table, sides, prior, contrast, every, weights, cap, np.inf, whole, block
            )
            if missed + wrong - freedom > 0.6 * (costs[1] + costs[2]) > 4 * cap:
                return  # all the terms together do little better
        stale += 1
        if stale > 8 and size % (size // 4) and size < n_terms:
            continue
        lists, factor = np.empty((_SHORTLIST + 1, size), np.int64), np.empty((size, size))
        for place in range(_SHORTLIST + 1):
            scores[place] = np.inf
        if sets * n_terms * size * size <= _MAX_WORK:
            _shortlist(whole, contrast, prices, freedom, lists, scores, factor, block)
        else:
            if len(rank) == 0:
                rank = _survival(whole, contrast, block)
            scores[0], filled = 0.0, 0
            for j in range(n_terms):
                if rank[j] < size:
                    lists[0, filled] = j
                    filled += 1
        for place in range(_SHORTLIST):
            columns = lists[place]
            if scores[place] == np.inf or columns[size - 1] == 0:
                continue
            price = 0.0
            for j in range(size):
                price += prices[columns[j]]
            bound = costs[0] + costs[1] + costs[2] - price
            if bound <= 0.0:
                continue
            restrict(whole, columns, factor, block, zero)
            if smallest(factor, contrast, columns, weights) > 1e200:  # the same on both sides
                continue
            missed, wrong = refine(
                table, sides, prior, contrast, columns, weights, cap, bound, factor, block
            )
            if missed + wrong < bound:
                costs[0], costs[1], costs[2], stale = price, missed, wrong, 0
                for j in range(len(best)):
                    best[j] = 0.0
                for j in range(size):
                    best[columns[j]] = weights[j]
