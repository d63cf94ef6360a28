"""Turn a record into one row a step: the change of state beside the integral of each term."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.ndimage import maximum_filter1d

from switchfit.models.terms import Terms
from switchfit.ode.profile import Profile
from switchfit.ode.record import Record
from switchfit.ode.signals import probes
from switchfit.ode.windows import Excerpt
from switchfit_kernels.ode.labelling import combine
from switchfit_kernels.ode.quadrature import choose_rules, describe_steps, integrate_terms
from switchfit_kernels.ode.roughness import POINTS, differences, excess_roughness
from switchfit_kernels.ode.summaries import SOURCES, summarise

# Shares of the usual derivative. Smaller errors never make a mode, since simulators leave as
# much; and below the finer one, a step gains no further weight in the last fit.
_RESOLUTION, _FINE_RESOLUTION = 1e-6, 1e-9
# Below this relative noise, a switch that leaves no kink cannot hide in a flexible fit.
_CLEAN = 1e-6


@dataclass(frozen=True)
class Tolerance:
    """How far a right model may be from the data, for each state."""

    noise: np.ndarray  # white, on the measurement
    coupling: np.ndarray  # the noise that reaches the derivative through the field
    slack: np.ndarray  # smooth error of the derivative, which no mode is expected to explain
    resolution: float = _RESOLUTION

    @property
    def fine(self) -> "Tolerance":
        """The tolerance that gets the most digits out of modes that are already known."""
        return replace(self, resolution=_FINE_RESOLUTION)

    def clean(self, profile: Profile) -> np.ndarray:
        """Which states are known so well that every switch shows as a kink."""
        return self.noise / profile.scale + self.slack / profile.pace < _CLEAN

    def drift(self, profile: Profile) -> np.ndarray:
        """The weight of each source of drift, as the summary kernels take it."""
        slack = np.square(self.slack) * profile.cell + np.square(self.resolution * profile.pace)
        weights = [np.square(profile.scale), np.square(self.coupling), slack * profile.step]
        return np.ascontiguousarray((weights / np.square(self.noise)).T)


def first_tolerance(profile: Profile) -> Tolerance:
    """Before any model: each variable is taken to move each derivative by its usual size."""
    n = len(profile.scale)
    shares = np.minimum(profile.lasting_noise * profile.weight, 0.1)
    return Tolerance(profile.lasting_noise[:n], profile.pace * np.linalg.norm(shares), np.zeros(n))


@dataclass(frozen=True)
class Steps:
    """The rows of an excerpt. Step k leads from sample k to k + 1."""

    excerpt: Excerpt
    profile: Profile
    terms: Terms
    rows: np.ndarray  # (terms + states + SOURCES, samples)
    kinked: np.ndarray  # (samples,): a kink or the end of a stretch lies near this step

    @property
    def record(self) -> Record:
        return self.excerpt.record

    def residuals(self, coefficients: np.ndarray, noise: np.ndarray) -> np.ndarray:
        """Measured minus predicted change, (modes, states, steps), in units of `noise`."""
        n_modes, n, n_terms = coefficients.shape
        weights = np.empty((n_modes, n, n_terms + n))
        weights[:, :, :n_terms], weights[:, :, n_terms:] = -coefficients, np.eye(n)
        weights /= noise[:, None]
        out = np.empty((n_modes * n, self.rows.shape[1]))
        combine(weights.reshape(len(out), -1), self.rows[:-SOURCES], out)
        return out.reshape(n_modes, n, -1)

    def variances(self, drift: np.ndarray) -> np.ndarray:
        """What each step adds to the variance of each state, in units of its noise variance."""
        out = np.empty((len(drift), self.rows.shape[1]))
        combine(drift, self.rows[-SOURCES:], out)
        return out

    def factors(
        self, segments: np.ndarray, n_groups: int, states: np.ndarray, tolerance: Tolerance
    ) -> tuple[np.ndarray, np.ndarray]:
        """Factors (groups, states, terms + 1, terms + 1) of the segments, and their rows."""
        width = len(self.terms) + 1
        factors, counts = np.zeros((n_groups, len(states), width, width)), np.zeros(n_groups)
        drift, cell = tolerance.drift(self.profile), self.profile.cell

        summarise(self.rows, segments, cell, states, tolerance.noise, drift, factors, counts)
        return factors, counts

    def unblurred(self, segments: np.ndarray) -> np.ndarray:
        """Without the ends into which smoothing has mixed the neighbouring segment."""
        if not (blur := self.profile.lifting.blur):
            return segments
        margin = np.minimum(blur // 2, (segments[:, 1] - segments[:, 0]) * 3 // 8)
        return segments + margin[:, None] * np.array([1, -1, 0])

    def coupled(
        self, tolerance: Tolerance, coefficients: np.ndarray, labels: np.ndarray
    ) -> Tolerance:
        """`tolerance` with the coupling that this model's own Jacobian gives."""
        known = np.flatnonzero(labels >= 0)
        at, (width, _) = known[probes(len(known), 128)], self.record.z.shape
        nudges = np.diag(1e-6 * self.profile.spread)
        points = self.record.z[:, None, at] + np.hstack([np.zeros((width, 1)), nudges])[:, :, None]
        values = self.terms.evaluate(np.ascontiguousarray(points.reshape(width, -1)))
        values = values.reshape(len(self.terms), width + 1, -1)
        slopes = np.einsum("kij,jvk->ivk", coefficients[labels[at]], values[:, 1:] - values[:, :1])
        noise = np.concatenate(
            [tolerance.noise, self.profile.lasting_noise[len(tolerance.noise) :]]
        )
        reach = np.square(slopes * (1e6 * noise * self.profile.weight)[:, None]).sum(1)
        return replace(tolerance, coupling=np.sqrt(np.nan_to_num(reach).sum(1) / max(len(at), 1)))


def make_steps(measured: Excerpt, profile: Profile, terms: Terms, degree: int) -> Steps:
    """The rows of `measured`. `degree` says how fast the field's slope grows with the state."""
    excerpt, doubt = profile.prepare(measured)
    record, weight = excerpt.record, profile.weight
    z, t, n, size = record.z, record.t, record.n_states, len(record.t)
    rows, kinked = np.empty((len(terms) + n + SOURCES, size)), np.empty(size, bool)
    steps = Steps(excerpt, profile, terms, rows, kinked)
    if not size:
        return steps
    rough, rules, smooth = np.zeros(size), np.empty(size, np.int8), weight.copy()
    smooth[n:][profile.held] = 0.0
    excess_roughness(differences(z, t, record.even), profile.noise, smooth, rough)
    arriving = z[:0]
    if profile.held.any():
        arriving, held = z.copy(), n + np.flatnonzero(profile.held)
        arriving[held, 1:] = z[held, :-1]
        moved = np.append((arriving[held, 1:] != z[held, 1:]).any(0), False)
        rough[maximum_filter1d(moved, POINTS - 2, origin=1 - POINTS // 2, mode="constant")] = np.inf
    errors, leverage, durations = rows[-SOURCES:]
    usual_pace = 1 / (profile.timescale * profile.step)
    choose_rules(z, t, record.bounds, rough, weight[:n], usual_pace, rules, errors, kinked)
    if len(doubt):
        errors += (doubt / np.square(profile.scale[-len(doubt) :, None])).max(0)
    even_step = record.step if record.even else 0.0
    integrate_terms(*terms.table, z, arriving, t, even_step, rules, rows[: len(terms)])
    changes = rows[len(terms) : -SOURCES]
    describe_steps(z, t, profile.centre, weight, degree - 1, changes, leverage, durations)
    return steps
