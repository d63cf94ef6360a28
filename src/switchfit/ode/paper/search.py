"""Drive the pruning search (Algorithm 3) within a budget."""

import numpy as np

from switchfit.ode.paper.greedy import Partition, partition
from switchfit.ode.paper.items import WORK_PER_CALL, Items
from switchfit_kernels.paper.search import Tree, advance

# A search may visit each item this many times, and then spend this much work on backtracking.
_VISITS = 8
_EXTRA_WORK = 1 << 27


def pruning_search(
    items: Items, incumbent: Partition, ceiling: float = np.inf, max_nodes: int | None = None
) -> tuple[Partition, bool]:
    """The least-error partition with as many groups as `incumbent`, and whether the search ended.

    Partitions whose error reaches `ceiling` are not looked for.
    """
    size, n_modes, width = len(items), len(incumbent.groups), items.width
    if n_modes in (1, size):
        return incumbent, True
    order = _most_telling_first(items.counts, incumbent.labels)
    tree = Tree(
        clusters=np.zeros((n_modes, width, width)),
        saved=np.empty((size, width, width)),
        costs=np.empty((size, n_modes)),
        labels=np.full(size, -1),
        opened=np.zeros(size + 1, np.int64),
        errors=np.zeros(size + 1),
        unplaced=np.append(items.errors()[order][::-1].cumsum()[::-1], 0.0),
        best=incumbent.labels[order],
        bound=np.array([min(incumbent.error, ceiling)]),
        work=items.work(),
    )
    node_work = (n_modes + 1) * (width + 8) ** 3
    left = _VISITS * size + _EXTRA_WORK // node_work if max_nodes is None else max_nodes
    factors, depth = items.factors[order], 0
    while depth >= 0 and left > 0:
        batch = min(WORK_PER_CALL // node_work + 1, left)
        depth, left = advance(factors, items.n_terms, tree, depth, batch), left - batch
    labels = np.empty(size, np.int64)
    labels[order] = tree.best
    same = (labels == incumbent.labels).all()
    return incumbent if same else partition(items, labels), depth < 0


def _most_telling_first(counts: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """The largest item of each group, then the second largest, and so on.

    That fixes every cluster's equations early, after which most items have one place to go.
    """
    by_group = np.lexsort((-counts, labels))
    ranks = np.arange(len(labels)) - np.searchsorted(labels[by_group], labels[by_group])
    return by_group[np.lexsort((-counts[by_group], ranks))]
