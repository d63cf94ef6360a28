"""Algorithm 1, and the reduction of pieces of a trajectory to triangular factors."""

import math

import numpy as np

from switchfit_kernels.jit import lean_kernel
from switchfit_kernels.least_squares import absorb
from switchfit_kernels.terms import evaluate_block


@lean_kernel
def compare_estimates(
    backward: np.ndarray,
    forward: np.ndarray,
    weights: np.ndarray,
    gap: np.ndarray,
    size: np.ndarray,
) -> None:
    """The numerator and denominator of Eq. 18 at each sample, with the states weighted."""
    for i in range(len(gap)):
        apart = behind = ahead = 0.0
        for s in range(len(weights)):
            b, f = weights[s] * backward[s, i], weights[s] * forward[s, i]
            apart += (b - f) * (b - f)
            behind += b * b
            ahead += f * f
        gap[i] = math.sqrt(apart)
        size[i] = math.sqrt(behind) + math.sqrt(ahead)


@lean_kernel
def add_samples(
    codes: np.ndarray,
    constants: np.ndarray,
    z: np.ndarray,
    targets: np.ndarray,
    start: int,
    stop: int,
    factor: np.ndarray,
    block: np.ndarray,
) -> None:
    """Add the rows ``[terms | targets]`` of the samples start:stop to `factor`."""
    n_terms = factor.shape[0] - targets.shape[0]
    while start < stop:
        count = min(block.shape[1], stop - start)
        evaluate_block(codes, constants, z, start, count, block)
        for s in range(targets.shape[0]):
            source, row = targets[s, start:], block[n_terms + s]
            for i in range(count):
                row[i] = source[i]
        absorb(factor, block, count)
        start += count


@lean_kernel
def reduce_pieces(
    codes: np.ndarray,
    constants: np.ndarray,
    z: np.ndarray,
    targets: np.ndarray,
    pieces: np.ndarray,
    factors: np.ndarray,
    block: np.ndarray,
) -> None:
    """Add each piece, a row (start, stop, owner), to the factor of its owner."""
    for k in range(len(pieces)):
        factor = factors[pieces[k, 2]]
        add_samples(codes, constants, z, targets, pieces[k, 0], pieces[k, 1], factor, block)
