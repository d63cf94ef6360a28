"""Algorithm 3, the pruning search, as a resumable depth-first branch and bound."""

from typing import NamedTuple

import numpy as np

from switchfit_kernels.jit import lean_kernel
from switchfit_kernels.least_squares import join
from switchfit_kernels.paper.factors import copy, joining_costs

# A clustering replaces the best so far only if it is better by more than rounding.
_IMPROVEMENT = 1 - 1e-9


class Tree(NamedTuple):
    """The path to the present node. Depth d places item d."""

    clusters: np.ndarray  # (modes, width, width): the factors of the items placed so far
    saved: np.ndarray  # (items, width, width): a cluster's factor before item d joined it
    costs: np.ndarray  # (items, modes): the error that each untried choice adds, else infinity
    labels: np.ndarray  # (items,): the choice in force, or -1 before the first
    opened: np.ndarray  # (items + 1,): how many clusters are in use on reaching each depth
    errors: np.ndarray  # (items + 1,): their summed error
    unplaced: np.ndarray  # (items + 1,): the summed errors of items d and later, each fitted alone
    best: np.ndarray  # (items,): the best labels found
    bound: np.ndarray  # (1,): the error to beat
    work: np.ndarray  # (2, width, width)


@lean_kernel
def advance(factors: np.ndarray, n_terms: int, tree: Tree, depth: int, max_nodes: int) -> int:
    """Expand up to `max_nodes` nodes from `depth`. Returns the next depth, or -1 at the end.

    Joining samples never lowers the summed error, so a branch is cut once its error, with that
    of the unplaced items, reaches the bound. Clusters open in order, so that each partition is
    met once.
    """
    n_items, n_modes = tree.costs.shape
    while depth >= 0:
        costs, opened, label = tree.costs[depth], tree.opened[depth], tree.labels[depth]
        if label >= 0:
            copy(tree.saved[depth], tree.clusters[label])
        elif max_nodes == 0:
            break
        else:
            max_nodes -= 1
            joining_costs(tree.clusters, factors[depth], n_terms, costs[: opened + 1], tree.work)
            must_open = n_items - depth == n_modes - opened
            for c in range(n_modes):
                if c > opened or (must_open and c < opened):
                    costs[c] = np.inf
        label = 0
        for c in range(n_modes):
            if costs[c] < costs[label]:
                label = c
        error, costs[label] = tree.errors[depth] + costs[label], np.inf
        if not error + tree.unplaced[depth + 1] < tree.bound[0] * _IMPROVEMENT:
            tree.labels[depth] = -1
            depth -= 1
            continue
        tree.labels[depth] = label
        cluster = tree.clusters[label]
        copy(cluster, tree.saved[depth])
        join(cluster, factors[depth], cluster, tree.work[0])
        if depth + 1 < n_items:
            depth += 1
            tree.errors[depth], tree.opened[depth] = error, max(opened, label + 1)
        else:
            tree.bound[0] = error
            for k in range(n_items):
                tree.best[k] = tree.labels[k]
    return depth
