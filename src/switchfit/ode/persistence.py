"""How many independent values the residuals are worth, where they are more than white noise."""

import numpy as np

from switchfit.ode.paths import Path
from switchfit.ode.steps import Steps, Tolerance

# What truncation leaves on clean data is smooth and recurs, however long the record.
_CLEAN_ROWS = 3.0
# So does the error of a simulator. A term that is smaller than both that error and this share of
# the usual derivative is not worth reading.
_NEGLIGIBLE, _FEWEST_ROWS = 1e-3, 30.0


def variance_inflation(steps: Steps, path: Path, tolerance: Tolerance) -> np.ndarray:
    """By state, the most by which residuals outgrow the tolerance when pooled over long spans."""
    profile, segments = steps.profile, steps.unblurred(path.segments)
    lengths, h = segments[:, 1] - segments[:, 0], profile.step
    drift = tolerance.drift(profile)[:, 1:] @ [h * h, h]
    worst, cell = np.ones(len(drift)), profile.cell
    while True:
        sizes = np.clip(lengths // 2, 1, cell)
        counts = lengths // sizes - 1
        if counts.sum() < 4:
            return worst
        expected = (2 * counts / sizes**2).sum() + drift * counts.sum() * 2 / 3
        chance = 1 + np.sqrt(8 / counts.sum())
        worst = np.maximum(worst, path.misfit(cell, segments)[0].sum(0) / expected / chance)
        if sizes.max() < cell:
            return worst
        cell *= 3


def overcount(
    steps: Steps, path: Path, tolerance: Tolerance, chi_square: np.ndarray, states: np.ndarray
) -> np.ndarray:
    """By how much chi-square overstates the evidence in each of `states`, given its total."""
    profile, clean = steps.profile, tolerance.clean(steps.profile)[states]
    factor = np.where(clean, np.maximum(chi_square / _CLEAN_ROWS, 1), 1.0)
    smooth = (tolerance.slack * profile.step * profile.cell**1.5 > 3 * tolerance.noise)[states]
    if clean.all() or not (tolerance.slack.any() or profile.lifting.blur):
        return factor
    rows = np.maximum(np.square(tolerance.slack / profile.pace / _NEGLIGIBLE), _FEWEST_ROWS)[states]
    inflation = np.maximum(
        variance_inflation(steps, path, tolerance)[states], smooth * chi_square / rows
    )
    return np.where(clean, factor, inflation)
