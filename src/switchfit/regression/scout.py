"""The local search as the gap question uses it: propose, verify on every sample, tighten."""

from collections.abc import Callable

import numpy as np

from switchfit.regression.local import Fit, make_search, subsample_size
from switchfit.regression.minimax import tighten
from switchfit.regression.problem import Assessment, Problem
from switchfit.regression.samples import Samples, largest

_LEAST_TRIALS, _MOST_TRIALS = 40, 600


class Scout:
    """Least-squares trials on a subsample, with each sample weighed by its tolerance at `eps`."""

    def __init__(
        self,
        problem: Problem,
        eps: float,
        rng: np.random.Generator,
        out_of_time: Callable[[], bool],
    ) -> None:
        samples = problem.samples
        self.problem, self.out_of_time = problem, out_of_time
        self._eps = eps + 1e-12 * samples.y_scale / samples.x_scale.max()
        self._count = min(subsample_size(samples, problem.k), len(samples))
        self._chosen = rng.choice(len(samples), self._count, replace=False, shuffle=False)
        self._size = float(samples.size[self._chosen].mean()) or 1.0
        self._unit = self._eps * self._size + problem.tau
        self._frame = samples.frame._replace(spread=np.full(len(samples.y), self._unit))
        self._search = make_search(self._subsample(), problem.k, problem.guarded, rng)
        self._unverified: Fit | None = None

    def _subsample(self) -> Samples:
        part = self.problem.samples.take(self._chosen)
        tolerance, standard = self._eps * part.size + self.problem.tau, self._frame.apply(part)
        weights = self._unit / np.where(tolerance > 1e-100 * self._unit, tolerance, np.inf)
        return Samples(standard.x * weights, standard.y * weights)

    def hunt(self, eps: float, trials: int) -> Assessment | None:
        """Make more trials; returns the best model among those that came near enough to verify."""
        search, best = self._search, None
        # Where the worst error is within tolerance, so is the rms error.
        near = (1.2 * (eps * self._size + self.problem.tau) / self._unit) ** 2 + 1e-4
        for _ in range(min(trials, (_MOST_TRIALS if search.k else 1) - search.trials)):
            if search.trial():
                self._unverified = self._proposal()
            if self._unverified is not None and self._unverified.cost <= near:
                found = self._verify(eps)
                best = found if best is None or found.error < best.error else best
            if (best is not None and best.error <= eps) or self.out_of_time():
                break
        return best

    def finish(self, eps: float) -> list[Assessment]:
        """Make up a fair number of trials, and verify the best model however poor it looks."""
        found = self.hunt(eps, _LEAST_TRIALS - self._search.trials)
        last = self._verify(eps) if self._unverified is not None else None
        return [each for each in (found, last) if each is not None]

    def latest(self) -> Assessment:
        """The best least-squares model so far, measured on all the samples."""
        return self.problem.assess(self._frame.restore(self._proposal().model))

    def _proposal(self) -> Fit:
        return self._search.with_free_flags() if self.problem.noisy_x else self._search.best

    def _verify(self, eps: float) -> Assessment:
        """Tighten the proposal on all samples, and add those that defeat it to the subsample."""
        search, self._unverified = self._search, None
        if self.problem.guarded:
            search.move_to(search.samples, search.best.model)
        found = tighten(self.problem, self.latest(), eps, self.out_of_time)
        if found.error > eps and len(self._chosen) < min(2 * self._count, len(found.errors)):
            self._chosen = np.union1d(self._chosen, largest(found.errors, self._count // 8 + 1))
            search.move_to(self._subsample(), search.best.model)
            self._unverified = self._proposal()
        return found
