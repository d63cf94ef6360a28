"""Algorithms 1 and 5, and the kernels that read samples, against their plain definitions."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from paper.records import of, variant
from switchfit import stencils
from switchfit.metrics import relative_difference
from switchfit.ode.paper.classes import collect, extend, make_pool
from switchfit.ode.paper.clustering import sample_block
from switchfit.ode.paper.rates import estimate_rates
from switchfit_kernels.paper import pwa
from switchfit_kernels.paper.segments import reduce_pieces

seeds = st.integers(0, 2**32 - 1)


def in_long_runs(mask):
    threes = np.convolve(mask, np.ones(3), "same") == 3
    return np.convolve(threes, np.ones(3), "same") > 0


@given(st.sampled_from([1, 5, 11, 19]), st.integers(3, 7), st.sampled_from([1e-3, 1e-2, 1e-1]))
def test_a_given_eps_segments_as_algorithm_1_does(number, steps, eps):
    data = variant(number)
    estimates = (
        np.concatenate([kind(steps).derivative(x, data.step) for x in data.train])
        for kind in (stencils.backward, stencils.forward)
    )
    naive = in_long_runs(relative_difference(*estimates) <= eps)
    segments = estimate_rates(of(data)[0], steps, eps).segments
    kept = np.concatenate([np.arange(*segment) for segment in segments])
    assert sorted(kept) == np.flatnonzero(naive).tolist()


@given(seeds)
def test_factors_stand_for_the_rows_of_their_pieces(seed):
    (record, basis), rng = of(variant(5)), np.random.default_rng(seed)
    targets, width = rng.standard_normal((2, record.z.shape[1])), len(basis) + 2
    edges = np.sort(rng.choice(record.z.shape[1], 6, replace=False)).reshape(3, 2)
    pieces, factors = np.column_stack([edges, [0, 1, 0]]), np.zeros((2, width, width))
    block = sample_block(basis, width)
    reduce_pieces(*basis.scaled.table, record.z, targets, pieces, factors, block)
    rows = np.vstack([basis.scaled.evaluate(record.z), targets]).T
    for owner, factor in enumerate(factors):
        own = np.concatenate([rows[start:stop] for start, stop in edges[owner::2]])
        np.testing.assert_allclose(factor.T @ factor, own.T @ own, atol=1e-8)


def pool_of(number, eps):
    record, basis = of(variant(number))
    pool = make_pool(record, basis, estimate_rates(record, 5, eps), eps)
    return pool, basis.scaled.evaluate(record.z).T


@given(seeds)
def test_a_class_collects_the_free_samples_within_eps(seed):
    pool, terms = pool_of(17, 0.01)
    start, stop = extend(pool, int(np.random.default_rng(seed).choice(free(pool))), 30)
    close = relative_difference(terms @ pool.coefficients.T, pool.rates.T) <= 0.01
    naive = in_long_runs(close & (pool.classes == pwa.FREE))
    assert collect(pool, 0) == naive.sum() >= stop - start
    assert ((pool.classes == 0) == naive).all()


def free(pool):
    return np.flatnonzero(pool.classes == pwa.FREE)


@given(seeds, st.integers(20, 200))
def test_extension_stops_at_the_limit_or_where_no_fit_explains_one_more_sample(seed, limit):
    pool, terms = pool_of(5, 0.01)
    pool = pool._replace(eps=1e-4)
    pool.classes[5:496] = pwa.FREE  # so that only the fit can stop it at a switch
    origin = int(np.random.default_rng(seed).integers(5, 496))
    start, stop = extend(pool, origin, limit)

    def worst(stop):
        ridge = pool.ridge[0, 0] * np.eye(terms.shape[1])
        rates = pool.rates.T[start:stop]
        padded = np.vstack([rates, np.zeros((len(ridge), 3))])
        fit = np.linalg.lstsq(np.vstack([terms[start:stop], ridge]), padded, 0)[0]
        return relative_difference(terms[start:stop] @ fit, rates).max()

    assert start <= origin < stop <= start + limit
    assert worst(stop) <= 1.01e-4
    assert stop - start == limit or stop == 496 or worst(stop + 1) > 0.99e-4
