"""Algorithms 4 and 5: grow classes of samples that one fit explains."""

from collections.abc import Iterator

import numpy as np

from switchfit.ode.basis import Basis
from switchfit.ode.paper.clustering import RIDGE, sample_block
from switchfit.ode.paper.rates import SHORTEST, Rates, runs_of
from switchfit.ode.record import Record
from switchfit_kernels.paper.factors import fit
from switchfit_kernels.paper.pwa import DROPPED, FREE, Pool, mark_fitting
from switchfit_kernels.paper.segments import reduce_pieces

_EXTENSION_LIMIT = 512
# After this many passes over the record, seeds are only extended, which keeps the time linear.
_MAX_PASSES = 400
_SMALLEST_EPS = 1e-7


def make_pool(record: Record, basis: Basis, rates: Rates, eps: float | None) -> Pool:
    """Every sample with a usable derivative, as yet without a class."""
    n, size = record.n_states, record.z.shape[1]
    width, classes = len(basis) + n, np.full(size, DROPPED)
    for start, stop in rates.segments.tolist():
        classes[start:stop] = FREE
    weights = rates.weights if eps is None else np.ones(n)
    eps = _attainable_eps(rates, classes == FREE) if eps is None else float(eps)
    block = sample_block(basis, width)
    return Pool(
        *basis.scaled.table,
        z=record.z,
        rates=rates.targets[:n],
        weights=weights,
        eps=eps,
        ridge=np.diag(max(RIDGE, 1e-3 * min(eps, 1e-4)) * (np.arange(width) < len(basis))),
        classes=classes,
        fits=np.empty(size, bool),
        factor=np.empty((width, width)),
        coefficients=np.empty((n, len(basis))),
        block=block,
        sums=np.empty((4, block.shape[1])),
    )


def _attainable_eps(rates: Rates, free: np.ndarray) -> float:
    """A few times the relative error that all but a hundredth of the derivatives stay within."""
    errors = np.sqrt(rates.variance[free]) / np.maximum(rates.size[free], 1e-300)
    rank = 99 * len(errors) // 100
    return max(3 * float(np.partition(errors, rank)[rank]), _SMALLEST_EPS)


def _seeds(pool: Pool, spans: np.ndarray, random_state: int) -> Iterator[int]:
    """Free samples: a random one from each span in turn, then what remains of that span."""
    shares = np.random.default_rng(random_state).random(len(spans))
    for (start, stop), share in zip(spans.tolist(), shares.tolist(), strict=True):
        if pool.classes[seed := start + int(share * (stop - start))] == FREE:
            yield seed
        while start < stop:
            free = pool.classes[start : min(start + _EXTENSION_LIMIT, stop)] == FREE
            if free[first := int(free.argmax())]:
                yield start + first
            start += first + 1 if free[first] else len(free)


def classify(pool: Pool, spans: np.ndarray, random_state: int) -> None:
    """Lines 4 to 22 of Algorithm 4. Dropped seeds leave the pool, so it always ends."""
    label, passes = 0, _MAX_PASSES
    for seed in _seeds(pool, spans, random_state):
        start, stop = extend(pool, seed)
        if stop - start < SHORTEST:
            pool.classes[seed] = DROPPED
            continue
        pool.classes[start:stop] = label
        while (passes := passes - 1) >= 0 and collect(pool, label):
            pass
        label += 1


def extend(pool: Pool, seed: int, limit: int = _EXTENSION_LIMIT) -> tuple[int, int]:
    """Algorithm 5: up to `limit` free samples about `seed` that one fit explains, left first.

    Each side tries its longest reach, then bisects. The pool is left fitted to the result.
    """
    start, stop, fitted = seed, seed + 1, False
    for left, right in ((1, 0), (0, 1)):
        beyond = pool.classes[stop:] if right else pool.classes[:start][::-1]
        free = beyond[: limit - (stop - start)] == FREE
        reach = len(free) if free.all() else int(free.argmin())
        good, bad = 0, reach + 1
        while reach > good:
            fitted = _refit(pool, start - reach * left, stop + reach * right)
            good, bad = (reach, bad) if fitted else (good, reach)
            reach = (good + bad) // 2
        start, stop = start - good * left, stop + good * right
    if not fitted:
        _refit(pool, start, stop)
    return start, stop


def collect(pool: Pool, label: int) -> int:
    """Give class `label` the runs of free samples that it fits, and refit it. Returns how many.

    A very short run that does not touch the class may fit by chance, and stays free.
    """
    if not mark_fitting(pool, 0, len(pool.classes)):
        return 0
    starts, stops = runs_of(pool.fits).T
    lengths, classes = stops - starts, pool.classes
    kept = (lengths >= SHORTEST) | (classes[starts - 1] == label) | (classes[stops] == label)
    classes[pool.fits] = np.where(kept, label, FREE).repeat(lengths)
    _add(pool, np.column_stack([starts, stops, np.zeros_like(starts)])[kept])
    return int(lengths @ kept)


def _refit(pool: Pool, start: int, stop: int) -> bool:
    """Fit the samples start:stop alone. Returns whether all of them fit within eps."""
    pool.factor[:] = pool.ridge
    _add(pool, np.array([[start, stop, 0]]))
    return mark_fitting(pool, start, stop) == stop - start


def _add(pool: Pool, pieces: np.ndarray) -> None:
    factors = pool.factor[None]
    reduce_pieces(pool.codes, pool.constants, pool.z, pool.rates, pieces, factors, pool.block)
    fit(pool.factor, pool.coefficients)
