"""Locate each switch between samples, where the flows of its two modes meet."""

import numpy as np

from switchfit.ode.paths import Path
from switchfit.ode.record import Switches
from switchfit.ode.steps import Steps, Tolerance
from switchfit_kernels.ode.meeting import meet

# More unexplained samples than this between two modes, and nobody knows what happened there.
_WIDEST_GAP = 3
# A jump must pass the noise, and this share of what the state moves in a step.
_JUMP_DEVIATIONS, _SMALLEST_JUMP = 6.0, 2e-3


def locate_switches(
    steps: Steps, path: Path, coefficients: np.ndarray, tolerance: Tolerance, exact: bool = True
) -> tuple[Switches, np.ndarray]:
    """The switches of `path`, and its segments with each boundary moved to its switch.

    Guards need them `exact`; for times alone, a millionth of a step will do.
    """
    record, profile, segments = steps.record, steps.profile, path.segments.copy()
    t, n, h = record.t, record.n_states, profile.step
    stretch = record.bounds.searchsorted(segments[:, 0], "right")
    gaps = segments[1:, 0] - segments[:-1, 1]
    at = (
        1
        + ((stretch[1:] == stretch[:-1]) & (gaps <= _WIDEST_GAP + profile.lifting.blur)).nonzero()[
            0
        ]
    )
    before, after = segments[at - 1], segments[at]
    anchors, linked, ends = path.anchors[at], path.linked[at], path.ends[at]
    left, right, blur = t[before[:, 1] - 1], t[after[:, 0]], path.blur[at] * h
    reach, limits = np.where(linked, h + 3 * blur, 1e-3 * h), np.empty((len(at), 2))
    limits[:, 0] = np.maximum(left - reach, t[before[:, 0]])
    limits[:, 1] = np.minimum(right + reach, t[after[:, 1] - 1])
    pairs = np.empty((len(at), 6), np.int64)
    pairs[:, :2], pairs[:, 2], pairs[:, 3] = anchors, before[:, 2], after[:, 2]
    pairs[:, 4], pairs[:, 5] = record.bounds[stretch[at] - 1], record.bounds[stretch[at]]
    starts = np.ascontiguousarray(record.z.T[anchors])
    starts[:, :, :n] -= ends[:, :, 0] * tolerance.noise
    carried = 2 + profile.lifting.blur
    variances = ends[:, :, 1] + tolerance.fine.usual_drift(profile) * carried
    deviations = np.sqrt(variances.sum(1)) * tolerance.noise
    substeps = min((160 if exact else 40) / profile.timescale, 8.0)
    field, samples = (*steps.terms.table, coefficients), (record.z, t, profile.held, substeps)
    points, rates, results = starts.copy(), np.zeros(starts.shape), np.empty((len(at), 2))
    meet(field, samples, pairs, limits, deviations, points, rates, results)
    apart = np.abs(points[:, 0, :n] - points[:, 1, :n])
    moved = (np.abs(rates[:, :, :n]).max(1) * h / profile.scale).max(1, keepdims=True)
    met = apart <= np.maximum(_JUMP_DEVIATIONS * deviations, _SMALLEST_JUMP * moved * profile.scale)
    jump = ~met.all(1) if profile.lifting.blur else ~(met.all(1) | linked)
    if jump.any():
        middle = np.repeat((left + right)[jump, None] / 2, 2, 1)
        moved_to = starts[jump], rates[jump], results[jump]
        meet(field, samples, pairs[jump], middle, deviations[jump], *moved_to)
        points[jump], rates[jump], results[jump] = moved_to
    time = results[:, 0]
    time_error = np.where(
        jump, (right - left) / np.sqrt(12), np.minimum(results[:, 1], limits[:, 1] - limits[:, 0])
    )
    time_error = np.where(blur > h, blur, time_error) + 2e-16 * np.abs(time)
    state_error = profile.noise[None].repeat(len(at), 0)
    pooled = np.sqrt(1 / (1 / variances).sum(1)) * tolerance.noise
    state_error[:, :n] = np.hypot(pooled, deviations * (0.5 * jump)[:, None])
    # Flows that meet across a spike in one mode, or that part across a gap, show no switch.
    real = np.where(jump, gaps[at - 1] <= profile.lifting.blur, before[:, 2] != after[:, 2])
    real &= np.isfinite(points).all((1, 2))
    sample = _first_after(t, time + np.minimum(3 * time_error, 0.01 * h), before, after)
    columns: tuple[np.ndarray, ...] = (
        sample,
        before[:, 2],
        after[:, 2],
        jump,
        time,
        time_error,
        *points.transpose(1, 0, 2),
        *rates.transpose(1, 0, 2),
        state_error,
    )
    if not real.all():
        at, columns = at[real], tuple(column[real] for column in columns)
    segments[at - 1, 1] = segments[at, 0] = np.maximum.accumulate(columns[0])
    return Switches(*columns), segments[segments[:, 1] > segments[:, 0]]


def _first_after(
    t: np.ndarray, time: np.ndarray, before: np.ndarray, after: np.ndarray
) -> np.ndarray:
    """The first sample later than each time, leaving both segments at least one sample."""
    sample = after[:, 0].copy()
    while (back := (t[sample - 1] > time) & (sample > before[:, 0] + 1)).any():
        sample -= back
    while (on := (t[sample] <= time) & (sample < after[:, 1] - 1)).any():
        sample += on
    return sample
