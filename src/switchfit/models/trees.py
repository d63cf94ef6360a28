"""Decision trees over guards, as rows of (guard, child if it is >= 0, child otherwise)."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from switchfit.errors import InputError

MAX_LEAVES = 100_000
MAX_DEPTH = 1_000

Path = tuple[tuple[int, bool], ...]


def checked_tree(tree: Any, n_guards: int, n_modes: int) -> np.ndarray:
    """A read-only copy of `tree`, in which every walk from the root ends at a mode."""
    array = np.asarray(tree)
    if array.size and (array.dtype.kind not in "iu" or array.shape[1:] != (3,)):
        raise InputError("tree must be whole numbers of the shape (nodes, 3)")
    array = array.astype(np.int64, order="C").reshape(-1, 3)
    rows = array.tolist()
    for node, (guard, *children) in enumerate(rows):
        if not (0 <= guard < n_guards and -n_modes <= min(children) <= max(children) < len(rows)):
            raise InputError(f"node {node} of the tree names a guard, node or mode that is missing")
    level, leaves, depth = [0] if rows else [], 1, 0
    while level:
        leaves, depth = leaves + len(level), depth + 1
        if leaves > MAX_LEAVES or depth > MAX_DEPTH:
            raise InputError(
                f"the tree has a cycle, over {MAX_LEAVES} leaves or {MAX_DEPTH} levels"
            )
        level = [child for node in level for child in rows[node][1:] if child >= 0]
    array.flags.writeable = False
    return array


def top_down(tree: np.ndarray) -> np.ndarray:
    """The same decisions, with each node before its children."""
    rows = tree.tolist()
    ordered = [list(row) for row in rows[:1]]
    for row in ordered:
        for side in (1, 2):
            if row[side] >= 0:
                ordered.append(list(rows[row[side]]))
                row[side] = len(ordered) - 1
    return np.array(ordered, np.int64).reshape(-1, 3)


def leaf_paths(tree: np.ndarray) -> Iterator[tuple[int, Path]]:
    """Each leaf's mode, and the (guard, whether it is >= 0) on the way to it."""
    rows = tree.tolist()
    pending: list[tuple[int, Path]] = [(0 if rows else ~0, ())]
    while pending:
        node, path = pending.pop()
        if node < 0:
            yield ~node, path
        else:
            guard, above, below = rows[node]
            pending += [(below, (*path, (guard, False))), (above, (*path, (guard, True)))]
