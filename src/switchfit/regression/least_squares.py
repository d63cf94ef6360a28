"""The best least-squares model that the local search finds, and the number of flags it needs."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg import solve_triangular

from switchfit.models.linear_flags import best_choices, choices_of
from switchfit.regression.local import RIDGE, make_search, subsample_size
from switchfit.regression.samples import Samples, largest, unit_guards
from switchfit.regression.sharpen import repair, sharpen, simplify
from switchfit.workers import progress
from switchfit_kernels.regression.scan import Candidate

MAX_AUTO_FLAGS = 5
_ROUNDS = 4
# In units of the plain linear fit's squared error, this much is rounding.
_EXACT = 1e-14


class Estimate(NamedTuple):
    """A model, with each output's mean squared error over all the samples."""

    model: Candidate
    errors: np.ndarray

    @property
    def score(self) -> float:
        """The mean logarithm of the errors, which ranks models alike in any units."""
        return float(np.log(self.errors + _EXACT).mean())


def fit_least_squares(
    samples: Samples,
    ks: Sequence[int],
    guarded: bool,
    bound: float | None,
    rng: np.random.Generator,
) -> tuple[Candidate, np.ndarray]:
    """A model in the data's units, and each output's noise. It has one of `ks` flags."""
    standard = samples.frame.apply(samples)
    best = _choose(standard, ks, guarded, rng)
    best = best._replace(model=_tidy(best.model, standard))
    model = samples.frame.restore(best.model)
    if len(model.guards):
        noise = _noise(best)
        weighted, start = _divided(standard, best.model, noise)
        guards = unit_guards(sharpen(weighted, start.coef, model.guards, samples.x, simplify))
        best = _refit(weighted, start, noise, choices_of((guards @ samples.x).T))
        model = Candidate(samples.frame.restore(best.model).coef, guards)
    noise = samples.frame.spread * _noise(best)
    negligible = np.maximum(1e-4 * noise, 1e-14 * np.abs(samples.y).max(axis=1))
    model.coef[np.abs(model.coef) * samples.x_scale < negligible[:, None]] = 0.0
    if bound is not None and np.abs(model.coef).max() > bound:
        model = _refit_within(samples, model, noise, bound)
    return model, noise


def _noise(estimate: Estimate) -> np.ndarray:
    """The weights of the outputs; the floor keeps one that fits exactly from silencing the rest."""
    return np.sqrt(estimate.errors + 1e-4 * estimate.errors.max() + _EXACT)


def _choose(
    samples: Samples, ks: Sequence[int], guarded: bool, rng: np.random.Generator
) -> Estimate:
    """The number of flags that describes the data most briefly.

    Flags are added until two in a row have not helped; but free ones may help only all together.
    """
    (n, count), m = samples.x.shape, len(samples.y)
    # A free flag costs a bit a sample, which is also what halving uniform noise gains.
    price = np.log(count) * n * (m / 2 + guarded) + (0 if guarded else 1.25 * np.log(2) * count)
    best, shortest, best_k = _search(samples, ks[0], guarded, rng), np.inf, ks[0]
    for k in ks:
        ahead = 2 if guarded or best_k else MAX_AUTO_FLAGS
        spare = count - (k + 1) * n
        if k > ks[0] and (k > best_k + ahead or spare < count / 2 or best.errors.max() < _EXACT):
            break
        found = _search(samples, k, guarded, rng) if k > ks[0] else best
        length = count * m / 2 * (found.score - np.log(max(spare, 1))) + k * price
        if length < shortest:
            best, shortest, best_k = found, length, k
    return best


def _search(samples: Samples, k: int, guarded: bool, rng: np.random.Generator) -> Estimate:
    """Search on a subsample and refit on all; then again with the samples that fit worst."""
    n, m = len(samples.x), len(samples.y)
    best = Estimate(Candidate(np.zeros((k + 1, m, n)), np.zeros((k * guarded, n))), np.ones(m))
    best = best._replace(errors=np.square(samples.y).mean(axis=1))
    if not k or best.errors.max() < _EXACT:
        return best
    few = subsample_size(samples, k)
    many = min(max(300_000_000 // ((k + 1) * n + m) ** 2, few), 40_000)
    noise = np.ones(m)
    with progress(None, f"searching with {k} flags", "trial") as bar:
        for done in range(_ROUNDS):
            weighted, start = _divided(samples, best.model, noise)
            misfit = best_choices(
                weighted.x, weighted.y, start, squared=True, n_jobs=samples.n_jobs
            )[1]
            search = make_search(_pick(weighted, few, misfit, rng), k, guarded, rng)
            if done:
                search.move_to(search.samples, start)
            while search.trials < min(search.improved_at + 6 + 8 * k, 100 * k):
                search.trial()
                bar.update()
                if search.best.cost < _EXACT:
                    break
            found, model = best, search.best.model
            for _ in range(1 if len(samples) <= many else 3):
                search.move_to(_pick(weighted, many, misfit, rng), model)
                model = search.best.model
                found = min(found, _refit(weighted, model, noise), key=lambda each: each.score)
                if len(samples) > many:
                    misfit = best_choices(
                        weighted.x, weighted.y, model, squared=True, n_jobs=samples.n_jobs
                    )[1]
            found = _repaired(samples, found) if guarded and found is not best else found
            gain, best = best.score - found.score, found
            if best.errors.max() < _EXACT or (done and gain < 0.1):
                break
            noise = _noise(best)
    return best


def _repaired(samples: Samples, best: Estimate) -> Estimate:
    """Alternate between exact guards and matrices, for as long as that gains much."""
    for _ in range(_ROUNDS):
        noise = _noise(best)
        weighted, (coef, guards) = _divided(samples, best.model, noise)
        moved = sharpen(weighted, coef, guards, samples.x, repair)
        if (moved == guards).all():
            break
        found = _refit(weighted, Candidate(coef, moved), noise)
        gain, best = best.score - found.score, min(best, found, key=lambda each: each.score)
        if gain < 0.02:
            break
    return best


def _divided(samples: Samples, model: Candidate, noise: np.ndarray) -> tuple[Samples, Candidate]:
    """Samples and model with each output in units of its noise."""
    scale = noise[:, None]
    divided = Samples(samples.x, samples.y / scale, samples.n_jobs)
    return divided, Candidate(model.coef / scale, model.guards)


def _pick(samples: Samples, count: int, misfit: np.ndarray, rng: np.random.Generator) -> Samples:
    """Random samples and a few that fit worst, among which a rare regime would be."""
    if len(samples) <= count:
        return samples
    random = rng.choice(len(samples), count - count // 8, replace=False, shuffle=False)
    return samples.take(np.union1d(random, largest(misfit, count // 8)))


def choices_under(
    samples: Samples, model: Candidate, noise: np.ndarray | None = None
) -> np.ndarray:
    """The choices that the guards make or, without guards, that leave the least squared error."""
    if len(model.guards):
        return choices_of((model.guards @ samples.x).T)
    if noise is not None:
        samples, model = _divided(samples, model, noise)
    return best_choices(samples.x, samples.y, model, squared=True, n_jobs=samples.n_jobs)[0]


def _refit(
    samples: Samples, model: Candidate, noise: np.ndarray, choices: np.ndarray | None = None
) -> Estimate:
    """`model` refitted to all the samples, with the division by `noise` undone."""
    k = len(model.coef) - 1
    factor = samples.factor(choices_under(samples, model) if choices is None else choices, k, RIDGE)
    d = len(factor) - len(samples.y)
    solution = solve_triangular(factor[:d, :d], factor[:d, d:], check_finite=False) * noise
    errors = np.square(factor[d:, d:] * noise).sum(axis=0) / len(samples)
    return Estimate(Candidate(as_matrices(solution.T, k), model.guards), errors)


def as_matrices(rows: np.ndarray, k: int) -> np.ndarray:
    """One row of coefficients an output as the matrices (k + 1, outputs, inputs)."""
    return np.ascontiguousarray(rows.reshape(len(rows), k + 1, -1).transpose(1, 0, 2))


def _tidy(model: Candidate, samples: Samples) -> Candidate:
    """The same model with its strongest flag first, and each guard mostly true."""
    coef, guards = model.coef.copy(), model.guards
    order = np.argsort(-np.square(coef[1:]).sum(axis=(1, 2)), kind="stable")
    if len(guards):
        signs = np.where((guards @ samples.x >= 0).mean(axis=1) < 0.5, -1.0, 1.0)
        coef[1:] *= signs[:, None, None]
        guards = (guards * signs[:, None])[order]
    coef[1:] = coef[1:][order]
    return Candidate(coef, guards)


def _refit_within(samples: Samples, model: Candidate, noise: np.ndarray, bound: float) -> Candidate:
    """The least-squares matrices for the same flags, with no entry past `bound`."""
    from scipy.optimize import lsq_linear

    k = len(model.coef) - 1
    factor = samples.factor(choices_under(samples, model, noise), k)
    d = len(factor) - len(samples.y)
    rows = [lsq_linear(factor[:d, :d], y, (-bound, bound), "bvls").x for y in factor[:d, d:].T]
    return Candidate(as_matrices(np.clip(rows, -bound, bound), k), model.guards)
