"""Good clusterings of every size, found quickly, for the pruning search to prove or beat."""

from typing import NamedTuple

import numpy as np

from switchfit.ode.paper.items import Items
from switchfit_kernels.least_squares import join, squared_error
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
        return Partition(self.labels, groups, groups.error())


def partition(items: Items, labels: np.ndarray) -> Partition:
    """Pool the items by label."""
    groups = items.pooled(labels)
    return Partition(labels, groups, groups.error())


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
    predicts best, and few at a time, and a ridge makes it pay for bending.
    """
    (group, ridged), work, p = items.work(), items.work(), items.n_terms
    group[:] = items.factors[seed]
    members, errors = np.zeros(len(items), bool), np.empty(len(items))
    members[seed], size, n_free = True, 1, np.count_nonzero(free)
    coefficients, ridge = np.empty((items.width - p, p)), np.zeros(group.shape)
    diagonal = ridge.ravel()[: p * (items.width + 1) : items.width + 1]
    for _ in range(_MAX_ROUNDS):
        variance = float(allowances.dot(members) / items.counts.dot(members))
        diagonal.fill(variance**0.5)
        join(group, ridge, ridged, work[0])
        kernels.fit(ridged, coefficients)
        kernels.misfits(items.factors, coefficients, errors)
        allowed = allowances + p * variance
        candidates = (free > members).nonzero()[0]
        ranks = np.where(errors <= allowed, 0, errors / items.counts)[candidates]
        certain = len(ranks) - np.count_nonzero(ranks)
        candidates = candidates[ranks.argsort(kind="stable")[: certain + 1 + size // 2]]
        earlier = members.copy()
        kernels.recruit(ridged, items.factors, p, candidates, allowed, members, work)
        if size == (size := int(np.count_nonzero(members))) or size == n_free:
            break
        kernels.pool(items.factors, (members ^ earlier) - 1, group[None], work[0])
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
    rungs, costs = [finest], _JoiningCosts()
    while len(rungs[-1].groups) > 1:
        if len(rungs[-1].groups) == 2:
            whole = partition(rungs[-1].groups, np.zeros(2, np.int64))
            rungs.append(whole._replace(labels=np.zeros_like(finest.labels)))
            break
        best = _joined(rungs[-1], costs.between(rungs[-1]))
        if best.error > _FREE_JOIN * rungs[-1].error:
            best = min(best, _dissolved(items, rungs[-1]), key=lambda found: found.error)
        rungs.append(_polish(items, best))
    return rungs[::-1]


class _JoiningCosts:
    """What joining each pair of groups adds to the error. Unchanged pairs are not tried again."""

    def __init__(self) -> None:
        self._places: dict[bytes, int] = {}
        self._costs = np.empty((1, 1))

    def between(self, grouping: Partition) -> np.ndarray:
        """A symmetric matrix with an infinite diagonal."""
        labels, groups, _ = grouping
        keys = [(labels == k).tobytes() for k in range(len(groups))]
        places = np.array([self._places.get(key, -1) for key in keys])
        costs, factors, work = self._costs[places][:, places], groups.factors, groups.work()
        for k in np.flatnonzero(places < 0):
            kernels.joining_costs(factors, factors[k], groups.n_terms, costs[k], work)
            costs[:, k] = costs[k] = costs[k] - squared_error(factors[k], groups.n_terms)
            costs[k, k] = np.inf
        self._places, self._costs = {key: k for k, key in enumerate(keys)}, costs
        return costs


def _joined(finer: Partition, costs: np.ndarray) -> Partition:
    """Join the pair of groups that raises the error least."""
    labels, groups, _ = finer
    size = len(groups)
    kept, gone = divmod(int(costs.argmin()), size)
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
