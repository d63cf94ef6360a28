"""Algorithm 2: merge sets of samples into modes, and settle how many modes there are."""

import math
from dataclasses import dataclass
from itertools import pairwise
from numbers import Integral

import numpy as np

from switchfit.errors import InputError
from switchfit.ode.basis import Basis
from switchfit.ode.paper.greedy import Partition, grow_groups, ladder
from switchfit.ode.paper.items import WORK_PER_CALL, Items
from switchfit.ode.paper.rates import Rates, check_tolerance
from switchfit.ode.paper.search import pruning_search
from switchfit.ode.record import Record
from switchfit_kernels.paper.segments import reduce_pieces

MAX_MODES = 128
_MOST_UNASKED = 64
_MAX_BYTES = 2e9
# Keeps the fit of dependent terms finite, far below any error that data have.
RIDGE = 1e-11
# Mean squared errors, in units of each state's typical rate. Below the first, a fit is exact. Up
# to the second, an error that stencils cannot see is put down to whatever integrated the data.
_EXACT, _NEGLIGIBLE = 1e-15, 1e-8
# Groups grow under this tighter floor, or short segments of different modes would fit together.
_ROUNDING = 1e-19
_SAFETY = 4.0


@dataclass(frozen=True)
class Clustering:
    """Segments sorted into modes.

    Attributes
    ----------
    segments : int64 array of shape (segments, 3)
        Start, stop and mode, in record order. Doubtful samples are left out.
    n_modes : int
        Modes are numbered by falling number of samples.
    coefficients : array of shape (modes, states, terms)
        The fit of the backward BDF estimates, on ``basis.scaled``.
    error : float
        The summed squared error of the derivatives, in the user's units.
    proved : bool
        Whether the search ended: no clustering into `n_modes` has less error and, where the number
        was not given, none into fewer meets the tolerance.
    within_tolerance : bool
    delta, eps : float
        The tolerances, as given or as derived.
    """

    segments: np.ndarray
    n_modes: int
    coefficients: np.ndarray
    error: float
    proved: bool
    within_tolerance: bool
    delta: float
    eps: float


def check_arguments(n_modes: int | None, delta: float | None) -> None:
    """Refuse a number of modes or a tolerance that cannot be meant."""
    check_tolerance("delta", delta)
    if n_modes is not None and not (isinstance(n_modes, Integral) and 1 <= n_modes <= MAX_MODES):
        raise InputError(f"n_modes must be a whole number from 1 to {MAX_MODES}, not {n_modes!r}")


def merge_pieces(
    record: Record,
    basis: Basis,
    rates: Rates,
    pieces: np.ndarray,
    n_modes: int | None,
    delta: float | None,
) -> Clustering:
    """Cluster `pieces`, rows (start, stop, item). Pieces of one item stay together."""
    full = _reduce(record, basis, rates, pieces)
    items, total = full.rescaled(rates.weights), full.counts.sum()
    noise = _SAFETY * _sum_by_item(rates.variance, pieces) + _ROUNDING * items.counts
    rungs = _incumbents(items, np.maximum(noise, _SAFETY * items.errors()), n_modes)
    noise += _EXACT * items.counts
    shown, derived = _modes_shown([rung.error for rung in rungs], noise.sum(), total)
    if n_modes is not None and n_modes > shown:
        _check_shown(rungs, shown, derived, n_modes)
    searched, tolerance = items, derived
    if n_modes is not None:
        rungs = [rungs[n_modes - 1]]
    if delta is not None:
        searched, tolerance = full.rescaled(np.ones(record.n_states)), delta * total
        rungs = [rung.rescaled(1 / rates.weights) for rung in rungs]
    if n_modes is not None:
        best, proved = pruning_search(searched, rungs[0])
    else:
        # Enough modes would meet a derived tolerance by fitting the error that remains.
        best, proved = _fewest(searched, rungs if delta else rungs[:shown], tolerance, shown)
    labels = _certain_labels(items, best.labels, noise * derived / noise.sum())
    modes = full.pooled(labels)
    order, central = (-modes.counts).argsort(kind="stable"), slice(len(basis), items.width)
    pieces = pieces[pieces[:, 0].argsort()]
    pieces = pieces[labels[pieces[:, 2]] >= 0]
    pieces[:, 2] = order.argsort()[labels[pieces[:, 2]]]
    return Clustering(
        segments=pieces,
        n_modes=len(modes),
        coefficients=modes.coefficients(record.n_states)[order],
        error=float(np.square(modes.factors[:, central, central]).sum()),
        proved=proved,
        within_tolerance=bool(best.error <= tolerance),
        delta=float(delta or derived / total / rates.weights.min() ** 2),
        eps=rates.eps,
    )


def sample_block(basis: Basis, width: int) -> np.ndarray:
    """Scratch in which kernels evaluate the terms, and lay the derivatives beside them."""
    return np.empty((max(len(basis.scaled.table.codes), width), 128))


def _reduce(record: Record, basis: Basis, rates: Rates, pieces: np.ndarray) -> Items:
    lengths, terms = pieces[:, 1] - pieces[:, 0], np.arange(len(basis))
    counts, width = np.bincount(pieces[:, 2], lengths), len(basis) + len(rates.targets)
    if 8.0 * len(counts) * width**2 > _MAX_BYTES:
        raise InputError(
            f"{len(counts)} segments with {len(basis)} terms need over {_MAX_BYTES / 1e9:g} GB; "
            'lower degree, pass less data, or use method="auto"'
        )
    factors, block = np.zeros((len(counts), width, width)), sample_block(basis, width)
    factors[:, terms, terms] = RIDGE * np.sqrt(counts)[:, None]
    calls = lengths.cumsum() * width**2 // WORK_PER_CALL
    for batch in np.split(pieces, np.flatnonzero(np.diff(calls)) + 1) if calls[-1] else [pieces]:
        reduce_pieces(*basis.scaled.table, record.z, rates.targets, batch, factors, block)
    return Items(factors, len(basis), counts)


def _sum_by_item(values: np.ndarray, pieces: np.ndarray) -> np.ndarray:
    pieces = pieces[pieces[:, 0].argsort()]
    return np.bincount(pieces[:, 2], np.add.reduceat(values, pieces[:, :2].ravel())[::2])


def _incumbents(items: Items, allowances: np.ndarray, n_modes: int | None) -> list[Partition]:
    most = max(_MOST_UNASKED, 2 * (n_modes or 0))
    return ladder(items, grow_groups(items, allowances, most, n_modes or 1))


def _modes_shown(errors: list[float], noise: float, n_samples: float) -> tuple[int, float]:
    """The number of modes at the last steep fall in error, and the tolerance that goes with it."""
    enough = next((k for k, error in enumerate(errors, 1) if error <= noise), len(errors))
    levels = [max(error, noise / _SAFETY) for error in errors[:enough]]
    falls = [math.log(more / less) for more, less in pairwise(levels)]
    steep = max(math.log(3), max(falls, default=0) / 4)
    shown = max((k for k, fall in enumerate(falls, 2) if fall >= steep), default=1)
    return shown, max(noise, min(2 * errors[shown - 1], max(_NEGLIGIBLE * n_samples, 3 * noise)))


def _check_shown(rungs: list[Partition], shown: int, tolerance: float, n_modes: int) -> None:
    """Refuse `n_modes` where fewer modes explain the data as well."""
    explained = rungs[shown - 1].error <= tolerance
    if n_modes > len(rungs) or (
        explained and rungs[n_modes - 2].error < 1e4 * rungs[n_modes - 1].error
    ):
        found = shown if explained else len(rungs)
        raise InputError(
            f"n_modes={n_modes} is more modes than the data show, which is {found}; lower n_modes "
            'or leave it at "auto". If a mode\'s visits are brief, lower steps or sample faster'
        )


def _fewest(
    items: Items, rungs: list[Partition], tolerance: float, fallback: int
) -> tuple[Partition, bool]:
    """The best partition into the fewest groups that meet the tolerance, or else `fallback`."""
    size = next((k for k, rung in enumerate(rungs, 1) if rung.error <= tolerance), fallback)
    best, proved = pruning_search(items, rungs[size - 1])
    while size > 1 and best.error <= tolerance:
        fewer, ended = pruning_search(items, rungs[size - 2], tolerance)
        if fewer.error > tolerance:
            return best, proved and ended
        best, proved, size = fewer, ended, size - 1
    return best, proved


def _certain_labels(items: Items, labels: np.ndarray, allowances: np.ndarray) -> np.ndarray:
    """The labels, with -1 where another mode fits too, unless that would leave a mode empty."""
    misfits = items.misfits(items.pooled(labels).coefficients())
    misfits[labels, np.arange(len(items))] = np.inf
    certain = misfits.min(0) > allowances
    return np.where(certain | (np.bincount(labels, certain) == 0)[labels], labels, -1)
