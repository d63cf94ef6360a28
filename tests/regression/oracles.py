"""Slow but plain ways to judge a fit, and instances small enough for them."""

from fractions import Fraction
from itertools import product

import numpy as np
from hypothesis import strategies as st
from scipy.optimize import linprog

seeds = st.integers(0, 2**31)


def exact(array):
    return np.frompyfunc(Fraction, 1, 1)(np.asarray(array, float))


def fits_exactly(fit, x, y, eps):
    """Whether the published arrays fit every sample, in rational arithmetic."""
    x = exact(np.c_[x, np.full(len(x), float(fit.fit_intercept))])
    coef, size = exact(np.dstack([fit.coef_, fit.intercept_])), np.abs(x).max(axis=1)
    if hasattr(fit, "guard_coef_"):
        guards = exact(np.c_[fit.guard_coef_, fit.guard_intercept_])
        levels = x @ guards.T
        band = np.outer(size, np.abs(guards).sum(axis=1)) * Fraction(fit.margin_) * fit.noisy_x
        if not np.where(fit.flags_ > 0, levels >= -band, levels < band).all():
            return False
    signs = np.c_[np.ones(len(x), int), fit.flags_].astype(object)
    made = sum(signs[:, [i]] * (x @ matrix.T) for i, matrix in enumerate(coef))
    errors = np.abs(exact(y) - made).max(axis=1)
    return (errors <= Fraction(eps) * size + Fraction(fit.tau)).all()


def least_eps(x, y, k, tau, bound, margin=None, noisy_x=False):
    """The least relative error over every assignment of flags, with no appeal to symmetry."""
    best, size = np.inf, np.abs(x).max(axis=1)

    def visit(flags):
        nonlocal best
        count = len(flags)
        if count:
            signs = np.array(flags)
            sides = (signs[:, [i]] * x[:count] for i in range(k))
            if margin and not all(_has_guard(each, margin, noisy_x) for each in sides):
                return
            level = _least_eps_under(signs, x[:count], y[:count], size[:count], tau, bound)
            if level >= best - 1e-9:
                return
            if count == len(x):
                best = level
                return
        for choice in product([1, -1], repeat=k):
            visit([*flags, choice])

    visit([])
    return best


def _least_eps_under(flags, x, y, size, tau, bound):
    features = np.kron(
        np.eye(y.shape[1]), [np.kron([1, *q], row) for q, row in zip(flags, x, strict=True)]
    )
    width, targets = np.tile(size, y.shape[1])[:, None], y.T.ravel()
    result = linprog(
        np.eye(features.shape[1] + 1)[-1],
        np.block([[features, -width], [-features, -width]]),
        np.r_[targets, -targets] + tau,
        bounds=[(-bound, bound)] * features.shape[1] + [(0, None)],
    )
    return result.fun if result.success else np.inf


def _has_guard(signed_x, margin, noisy_x):
    """Whether some c with a 1-norm of 1 has ``c . x >= +-margin |x|`` on every row."""
    n, least = signed_x.shape[1], margin * np.abs(signed_x).max(axis=1) * (-1 if noisy_x else 1)
    return any(
        linprog(np.zeros(n), -signed_x * orthant, -least, np.ones((1, n)), [1]).success
        for orthant in product([1, -1], repeat=n)
    )


@st.composite
def small_instances(draw):
    """X, Y, k and tau on a coarse grid, so that ties and degenerate rows are common."""
    rng, k = np.random.default_rng(draw(seeds)), draw(st.sampled_from([1, 1, 2]))
    n, size = (draw(st.integers(1, 2)), 5) if k == 1 else (1, 4)
    x, y = (
        rng.integers(-4, 5, (size, n)) / 4,
        rng.integers(-8, 9, (size, draw(st.integers(1, 2)))) / 4,
    )
    tau = draw(st.sampled_from([0.0, 0.125]))
    if draw(st.booleans()):
        x[1], y[1] = x[0], y[draw(st.integers(0, 1))]
    if draw(st.booleans()):
        x[:, -1] = x[:, 0] * draw(st.sampled_from([0.0, -0.5, 1.0]))
    if draw(st.booleans()):
        x[2] = 0.0
    y[~x.any(axis=1)] = tau * draw(st.sampled_from([0.0, 0.5, 1.0]))
    return x, y, k, tau
