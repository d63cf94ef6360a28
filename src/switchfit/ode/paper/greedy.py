"""Good clusterings of every size, found quickly, for the pruning search to prove or beat."""

from typing import NamedTuple

import numpy as np

from switchfit.ode.paper.items import Items
from switchfit_kernels.least_squares import join
from switchfit_kernels.paper import factors as kernels

_MAX_ROUNDS = 40
_MAX_SWEEPS = 10
# A join that multiplies the error by less than this leaves nothing to gain.
_FREE_JOIN = 1.5


class Partition(NamedTuple):
    """Labels from 0 without gaps, the groups that they make, and those groups' summed error."""

    labels: np.ndarray
    groups: Items
    error: float

    def rescaled(self, scales: np.ndarray) -> "Partition":
        """The same partition with the derivatives multiplied by `scales`."""
        groups = self.groups.rescaled(scales)
        return Partition(self.labels, groups, float(groups.errors().sum()))


def partition(items: Items, labels: np.ndarray) -> Partition:
    """Pool the items by label."""
    groups = items.pooled(labels)
    return Partition(labels, groups, float(groups.errors().sum()))


def grow_groups(items: Items, allowances: np.ndarray, most: int, fewest: int) -> Partition:
    """Up to `most` groups, each grown from the item that the earlier ones explain worst.

    An item may raise its group's error by its allowance. Leftovers go where they fit best, and
    large items are set apart until there are `fewest` groups.
    """
    labels = np.full(len(items), -1)
    nearest, misfit = np.zeros(len(items), np.int64), np.full(len(items), np.inf)
    need = items.counts.astype(float)
    for label in range(most):
        seed = int(np.where(labels < 0, need, -1).argmax())
        members, errors = _grow(items, allowances, labels < 0, seed)
        labels[members] = label
        if labels.min() >= 0:
            break
        nearest[errors < misfit] = label
        misfit, need = np.minimum(misfit, errors), np.minimum(need, errors)
    labels = np.where(labels < 0, nearest, labels)
    for label in range(labels.max() + 1, min(fewest, len(items))):
        labels[np.where(np.bincount(labels)[labels] > 1, items.counts, 0).argmax()] = label
    return _polish(items, partition(items, labels))


def _grow(
    items: Items, allowances: np.ndarray, free: np.ndarray, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """The members of the seed's group, and its squared error on every item.

    A small group can bend to fit nearly any one more item, so it takes only those that it already
    predicts best, and few at a time.
    """
    group, work, p = items.factors[seed].copy(), items.work(), items.n_terms
    members, errors = np.zeros(len(items), bool), np.empty(len(items))
    members[seed], size = True, 1
    coefficients, ridge = np.empty((items.width - p, p)), np.zeros_like(group)
    for _ in range(_MAX_ROUNDS):
        variance = allowances @ members / (items.counts @ members)
        ridge.flat[: p * (items.width + 1) : items.width + 1] = np.sqrt(variance)
        join(group, ridge, work[0], work[1])
        kernels.fit(work[0], coefficients)
        kernels.misfits(items.factors, coefficients, errors)
        allowed = allowances + p * variance
        candidates = np.flatnonzero(free & ~members)
        ratios = errors[candidates] / np.maximum(allowed[candidates], 1e-300)
        certain = np.count_nonzero(ratios <= 1)
        ranks = np.where(ratios <= 1, 0, errors[candidates] / items.counts[candidates])
        candidates = candidates[ranks.argsort(kind="stable")[: certain + 1 + size // 2]]
        kernels.recruit(group, items.factors, p, candidates, allowed, members, work)
        if size == (size := np.count_nonzero(members)):
            break
    return members, errors


def _polish(items: Items, start: Partition) -> Partition:
    """Move items to the group that predicts them best, for as long as the error falls."""
    best = start
    for _ in range(_MAX_SWEEPS if len(start.groups) > 1 else 0):
        labels = items.misfits(best.groups.coefficients()).argmin(0)
        if (labels == best.labels).all():
            break
        if not np.bincount(labels, minlength=len(best.groups)).all():
            break
        if (moved := partition(items, labels)).error >= best.error:
            break
        best = moved
    return best


def ladder(items: Items, finest: Partition) -> list[Partition]:
    """Partitions into 1, 2, ... groups, by doing away with one group of `finest` at a time."""
    rungs = [finest]
    while len(rungs[-1].groups) > 1:
        best = _joined(rungs[-1])
        if len(best.groups) > 1 and best.error > _FREE_JOIN * rungs[-1].error:
            best = min(best, _dissolved(items, rungs[-1]), key=lambda found: found.error)
        rungs.append(_polish(items, best))
    return rungs[::-1]


def _joined(finer: Partition) -> Partition:
    """Join the pair of groups that raises the error least."""
    labels, groups, _ = finer
    size, work = len(groups), groups.work()
    costs = np.full((size, size), np.inf)
    for k in range(1, size):
        kernels.joining_costs(groups.factors, groups.factors[k], groups.n_terms, costs[k, :k], work)
    gone, kept = divmod(int((costs - groups.errors()[:, None]).argmin()), size)
    renamed = np.arange(size) - (np.arange(size) > gone)
    renamed[gone] = kept
    return partition(groups, renamed)._replace(labels=renamed[labels])


def _dissolved(items: Items, finer: Partition) -> Partition:
    """Share out the group whose items the others predict best.

    A few short segments of different modes can fit one polynomial, and no join undoes that.
    """
    labels = finer.labels
    misfits = items.misfits(finer.groups.coefficients())
    misfits[labels, np.arange(len(items))] = np.inf
    gone = np.bincount(labels, misfits.min(0)).argmin()
    labels = np.where(labels == gone, misfits.argmin(0), labels)
    return partition(items, labels - (labels > gone))
