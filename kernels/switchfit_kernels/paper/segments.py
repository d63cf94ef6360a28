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
def reduce_pieces(
    codes: np.ndarray,
    constants: np.ndarray,
    z: np.ndarray,
    targets: np.ndarray,
    pieces: np.ndarray,
    factors: np.ndarray,
    block: np.ndarray,
) -> None:
    """Add ``[terms | targets]`` of each piece (start, stop, owner) to its owner's factor."""
    n_terms = factors.shape[1] - targets.shape[0]
    for k in range(len(pieces)):
        start, stop = pieces[k, 0], pieces[k, 1]
        while start < stop:
            count = min(block.shape[1], stop - start)
            evaluate_block(codes, constants, z, start, count, block)
            for s in range(targets.shape[0]):
                source, row = targets[s, start:], block[n_terms + s]
                for i in range(count):
                    row[i] = source[i]
            absorb(factors[pieces[k, 2]], block, count)
            start += count
