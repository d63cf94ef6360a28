"""The inner loops of InferByPWA: extending a seed (Algorithm 5), and collecting its class."""

import math
from typing import NamedTuple

import numpy as np

from switchfit_kernels.jit import lean_kernel
from switchfit_kernels.paper.factors import fit
from switchfit_kernels.paper.segments import add_samples
from switchfit_kernels.terms import evaluate_block

FREE, DROPPED = -1, -2


class Pool(NamedTuple):
    """The samples to classify, and the fit of the class that is being built."""

    codes: np.ndarray
    constants: np.ndarray
    z: np.ndarray  # (variables, samples)
    rates: np.ndarray  # (states, samples)
    weights: np.ndarray  # (states,): the norm of Eq. 18
    eps: float
    ridge: float
    classes: np.ndarray  # (samples,): a class, FREE or DROPPED
    fits: np.ndarray  # (samples,): scratch for which samples the coefficients fit
    factor: np.ndarray
    coefficients: np.ndarray  # (states, terms)
    block: np.ndarray  # (slots, block length)
    sums: np.ndarray  # (4, block length)


@lean_kernel
def mark_fitting(pool: Pool, start: int, stop: int) -> int:
    """Mark and count the free samples in start:stop that the coefficients fit within eps."""
    predicted, apart, model, data = pool.sums[0], pool.sums[1], pool.sums[2], pool.sums[3]
    marked = 0
    while start < stop:
        if pool.classes[start] != FREE:
            pool.fits[start] = False
            start += 1
            continue
        count = min(len(predicted), stop - start)
        evaluate_block(pool.codes, pool.constants, pool.z, start, count, pool.block)
        for i in range(count):
            apart[i] = model[i] = data[i] = 0.0
        for s in range(len(pool.weights)):
            rate, weight = pool.rates[s, start:], pool.weights[s]
            for i in range(count):
                predicted[i] = 0.0
            for j in range(pool.coefficients.shape[1]):
                term, coefficient = pool.block[j], weight * pool.coefficients[s, j]
                for i in range(count):
                    predicted[i] += coefficient * term[i]
            for i in range(count):
                measured = weight * rate[i]
                apart[i] += (predicted[i] - measured) * (predicted[i] - measured)
                model[i] += predicted[i] * predicted[i]
                data[i] += measured * measured
        fits, classes, eps = pool.fits[start:], pool.classes[start:], pool.eps
        for i in range(count):
            allowed = eps * (math.sqrt(model[i]) + math.sqrt(data[i]))
            fits[i] = (apart[i] <= allowed * allowed) & (classes[i] == FREE)
            marked += fits[i]
        start += count
    return marked


@lean_kernel
def refit(pool: Pool, start: int, stop: int) -> bool:
    """Fit the samples start:stop alone. Returns whether all are free and fit within eps."""
    factor = pool.factor
    for i in range(len(factor)):
        for j in range(len(factor)):
            factor[i, j] = pool.ridge if i == j and i < pool.coefficients.shape[1] else 0.0
    add_samples(pool.codes, pool.constants, pool.z, pool.rates, start, stop, factor, pool.block)
    fit(factor, pool.coefficients)
    return mark_fitting(pool, start, stop) == stop - start


@lean_kernel
def extend(pool: Pool, seed: int, limit: int) -> tuple[int, int]:
    """Algorithm 5: up to `limit` free samples about `seed` that one fit explains, left first.

    Each side tries its longest reach, then bisects. The first and last samples must not be free.
    """
    start, stop = seed, seed + 1
    for side in range(2):
        good = reach = 0
        while stop - start + reach < limit:
            if pool.classes[stop + reach if side else start - reach - 1] != FREE:
                break
            reach += 1
        bad = reach + 1
        while reach > good:
            if refit(pool, start - reach * (1 - side), stop + reach * side):
                good = reach
            else:
                bad = reach
            reach = (good + bad) // 2
        start, stop = start - good * (1 - side), stop + good * side
    return start, stop


@lean_kernel
def collect(pool: Pool, label: int, shortest: int) -> int:
    """Give class `label` the runs of free samples that it fits, and refit it. Returns how many.

    A run that is under `shortest` long, and does not touch the class, may fit by chance.
    """
    size = len(pool.classes)
    mark_fitting(pool, size - size, size)  # a literal 0 would compile it a second time
    added = length = 0
    for stop in range(size):
        if pool.fits[stop]:
            length += 1
        elif length:
            start = stop - length
            if length >= shortest or label in (pool.classes[start - 1], pool.classes[stop]):
                for i in range(start, stop):
                    pool.classes[i] = label
                add_samples(
                    pool.codes, pool.constants, pool.z, pool.rates, start, stop, pool.factor,
                    pool.block,
                )  # fmt: skip
                added += length
            length = 0
    fit(pool.factor, pool.coefficients)
    return added
