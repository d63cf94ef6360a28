"""Move samples from the caller's layout to that of the kernels."""

import numpy as np

from switchfit_kernels.jit import lean_kernel


@lean_kernel
def transpose_into(values: np.ndarray, z: np.ndarray, offset: int, usable: np.ndarray) -> None:
    """Copy (samples, columns) to the rows of `z` from `offset`, clearing `usable` at each NaN."""
    for v in range(values.shape[1]):
        row = z[v, offset:]
        for k in range(len(values)):
            row[k] = values[k, v]
        for k in range(len(values)):
            usable[k] &= row[k] == row[k]
