"""InferByPWA: grow classes of samples that one fit explains, then merge the classes into modes."""

from collections.abc import Iterator

import numpy as np

from switchfit.errors import InputError
from switchfit.ode.basis import Basis
from switchfit.ode.paper.clustering import (
    RIDGE,
    Clustering,
    check_arguments,
    merge_pieces,
    sample_block,
)
from switchfit.ode.paper.rates import SHORTEST, Rates, estimate_rates
from switchfit.ode.record import Record
from switchfit_kernels.paper.pwa import DROPPED, FREE, Pool, collect, extend, refit

_EXTENSION_LIMIT = 512
# After this many passes over the record, seeds are only extended, which keeps the time linear.
_MAX_PASSES = 400
_SMALLEST_EPS = 1e-7


def infer_by_pwa(
    record: Record,
    basis: Basis,
    n_modes: int | None,
    delta: float | None,
    eps: float | None,
    steps: int = 5,
    random_state: int = 0,
) -> Clustering:
    """Algorithms 4 and 5 of Jin et al.

    Parameters
    ----------
    record : Record
    basis : Basis
    n_modes : int or None
        None takes the fewest modes that meet the tolerance.
    delta : float or None
        The mean squared error of the derivatives that the merged classes may have.
    eps : float or None
        The relative difference from a class's fit within which a sample belongs to it.
    steps : int
        The step number of the BDF.
    random_state : int
        Seeds the choice of the samples that classes grow from.
    """
    check_arguments(n_modes, delta)
    rates = estimate_rates(record, steps, eps)
    pool = make_pool(record, basis, rates, eps)
    classify(pool, rates.segments, random_state)
    edges = np.flatnonzero(pool.classes[1:] != pool.classes[:-1]) + 1
    pieces = np.column_stack([edges[:-1], edges[1:], pool.classes[edges[:-1]]])
    pieces = pieces[pieces[:, 2] >= 0]
    if not len(pieces):
        raise InputError(
            f"no {SHORTEST} samples in a row fit within eps={pool.eps:.2g}; raise eps or degree"
        )
    return merge_pieces(record, basis, rates._replace(eps=pool.eps), pieces, n_modes, delta)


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
        ridge=max(RIDGE, 1e-3 * min(eps, 1e-4)),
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
        for seed in start + np.flatnonzero(pool.classes[start:stop] == FREE):
            if pool.classes[seed] == FREE:
                yield int(seed)


def classify(pool: Pool, spans: np.ndarray, random_state: int) -> None:
    """Lines 4 to 22 of Algorithm 4. Dropped seeds leave the pool, so it always ends."""
    label, passes = 0, _MAX_PASSES
    for seed in _seeds(pool, spans, random_state):
        start, stop = extend(pool, seed, _EXTENSION_LIMIT)
        if stop - start < SHORTEST:
            pool.classes[seed] = DROPPED
            continue
        refit(pool, start, stop)
        pool.classes[start:stop] = label
        while (passes := passes - 1) >= 0 and collect(pool, label, SHORTEST):
            pass
        label += 1
