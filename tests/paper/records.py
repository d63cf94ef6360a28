"""Records and judgements that the tests of the paper's methods share."""

from functools import cache

import numpy as np

from switchfit import datasets
from switchfit.ode.basis import make_basis
from switchfit.ode.record import Record

variant = cache(datasets.paper_variant)
random_system = cache(datasets.random_system)


def prepared(runs, t, degree, n_states=None):
    """A record and its basis. `t` is a step, or a list of times."""
    z, even = np.ascontiguousarray(np.concatenate(runs).T), np.isscalar(t)
    times = np.concatenate([np.arange(len(x)) * t for x in runs] if even else t)
    step = t if even else float(np.median(np.diff(t[0])))
    bounds = np.cumsum([0, *map(len, runs)])
    record = Record(z, times, bounds, n_states or len(z), step, even)
    return record, make_basis(z, z.mean(1), z.std(1), degree)


def of(data):
    return prepared(data.train, data.step, data.degree)


def labels_of(clustering, size):
    labels = np.full(size, -1)
    for start, stop, mode in clustering.segments:
        labels[start:stop] = mode
    return labels


def assert_right(clustering, modes, coverage=0.3):
    """Every kept sample has its true mode, up to the modes' numbering, and no mode is lost."""
    true = np.concatenate(modes)
    labels = labels_of(clustering, len(true))
    pairs = set(zip(labels[labels >= 0].tolist(), true[labels >= 0].tolist(), strict=True))
    assert len(pairs) == clustering.n_modes == len(set(true)) == len({b for _, b in pairs})
    assert np.mean(labels >= 0) > coverage
