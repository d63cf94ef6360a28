"""The linear program that the local searches pose: the deepest point of a polytope."""

import numpy as np

from switchfit_kernels import linear_program as lp


def deepest_point(
    normals: np.ndarray, limits: np.ndarray, box: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The z with ``|z| <= box``, followed by the largest r with ``normals @ z + r <= limits``.

    Each inequality's multiplier is returned too.
    """
    d = normals.shape[1]
    rows, state = np.ones((2 * d + 1 + len(normals), d + 1)), np.empty((d + 4, d + 1))
    lp.write_box(rows, d + 1, 0.0)
    rows[2 * d + 1 :, :d] = normals
    ceiling = (limits + np.abs(normals) @ box).min(initial=np.inf) if len(limits) else 1.0
    limits = np.concatenate([box.repeat(2), [ceiling], limits])
    lp.start(rows, d + 1, state)
    batch = max(100_000_000 // rows.size, 10)
    for _ in range(0, 100 * (d + 1), batch):
        if lp.maximise(rows, limits, d + 1, -np.inf, batch, state, np.empty(d + 1)) < batch:
            break
    multipliers = np.zeros(len(rows))
    multipliers[state[d + 1 + lp.BASIS].astype(np.int64)] = state[: d + 1, d]
    return state[d + 1 + lp.POINT], multipliers[2 * d + 1 :]
