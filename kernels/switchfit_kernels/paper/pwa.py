"""The inner loop of InferByPWA: which samples a class's fit explains."""

import math
from typing import NamedTuple

import numpy as np

from switchfit_kernels.jit import lean_kernel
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
    ridge: np.ndarray  # the factor of no samples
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
