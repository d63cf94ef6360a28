"""Evaluate guards on whole records."""

import numpy as np

from switchfit_kernels.jit import lean_kernel
from switchfit_kernels.terms import evaluate_block


@lean_kernel
def signatures(
    codes: np.ndarray,
    constants: np.ndarray,
    z: np.ndarray,
    guards: np.ndarray,
    slots: np.ndarray,
    out: np.ndarray,
) -> None:
    """Set bit k of the zeroed ``out[i]`` where guard k is >= 0 at ``z[:, i]``.

    `slots` is scratch with one row more than `codes`.
    """
    total, width = slots[len(codes)], slots.shape[1]
    for start in range(0, len(out), width):
        count, bits = min(width, len(out) - start), out[start:]
        evaluate_block(codes, constants, z, start, count, slots)
        for k in range(len(guards)):
            for i in range(count):
                total[i] = 0.0
            for j in range(guards.shape[1]):
                weight, term = guards[k, j], slots[j]
                if weight != 0.0:
                    for i in range(count):
                        total[i] += weight * term[i]
            for i in range(count):
                bits[i] |= np.int64(total[i] >= 0.0) << k


@lean_kernel
def descend(tree: np.ndarray, bits: np.ndarray, modes: np.ndarray) -> None:
    """Write the mode that `tree` gives to each signature."""
    last, mode = -1, 0
    for i in range(len(bits)):
        if bits[i] != last:
            last, node = bits[i], 0
            while node >= 0:
                node = tree[node, 1] if (last >> tree[node, 0]) & 1 else tree[node, 2]
            mode = ~node
        modes[i] = mode
