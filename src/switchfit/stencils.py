"""Linear multistep estimates of a trajectory's derivative.

The backward and forward differentiation formulas (BDF) are those of section 3 of Jin et al.,
"Inferring Switched Nonlinear Dynamical Systems".
"""

from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property, lru_cache
from math import factorial, prod
from numbers import Integral

import numpy as np
from numpy.typing import ArrayLike

from switchfit.errors import InputError
from switchfit_kernels.paper.stencils import apply_even, apply_uneven

__all__ = ["MAX_STEPS", "Stencil", "backward", "central", "forward"]

MAX_STEPS = 32
_SAMPLES_PER_CALL = 1 << 17


@dataclass(frozen=True)
class Stencil:
    """The estimate ``x'(t) = sum(coefficients[j] * x(t + offsets[j] * h)) / h``.

    Attributes
    ----------
    before, after : int
        How many samples it reads on each side of the one that it serves.
    """

    before: int
    after: int

    @property
    def offsets(self) -> range:
        """The samples that it reads, counted from the one that it serves."""
        return range(-self.before, self.after + 1)

    @property
    def order(self) -> int:
        """The power of the step in the leading error."""
        return self.before + self.after

    @cached_property
    def fractions(self) -> tuple[Fraction, ...]:
        """The exact coefficients: the slopes at zero of the Lagrange polynomials (Eq. 10)."""
        others = [k for k in self.offsets if k]
        slopes = {
            j: prod(Fraction(k, k - j) for k in others if k != j) / Fraction(j) for j in others
        }
        return tuple(slopes.get(j, -sum(slopes.values(), Fraction())) for j in self.offsets)

    @property
    def coefficients(self) -> np.ndarray:
        """The coefficients as floats, in the order of `offsets`."""
        return np.array(self._floats)

    @cached_property
    def _floats(self) -> tuple[float, ...]:
        return tuple(map(float, self.fractions))

    @property
    def error_constant(self) -> Fraction:
        """C in ``estimate - x' = C * h**order * x^(order + 1) + ...``."""
        power = self.order + 1
        moments = (c * j**power for c, j in zip(self.fractions, self.offsets, strict=True))
        return sum(moments, Fraction()) / factorial(power)

    def derivative(self, x: ArrayLike, t: ArrayLike) -> np.ndarray:
        """Estimate the derivative along one trajectory.

        Parameters
        ----------
        x : array of shape (samples,) or (samples, states)
        t : float or array of shape (samples,)
            The step, or increasing times. Uneven times keep the stencil's order.

        Returns
        -------
        ndarray
            Shaped like `x`; NaN where the stencil reaches past an end or reads a NaN.
        """
        try:
            values, times = np.asarray(x, np.float64), np.array(t, np.float64)
        except (TypeError, ValueError) as error:
            raise InputError(f"x and t must be rectangular arrays of numbers: {error}") from None
        if values.ndim not in (1, 2) or len(values) <= self.order:
            raise InputError(
                f"x has shape {values.shape}; pass (samples, states) with more than {self.order} "
                "samples, or use fewer steps"
            )
        _check_times(times, len(values))
        rows = np.array(values.reshape(len(values), -1).T, order="C")
        out = np.empty_like(rows)
        differentiate(self, rows, times if times.ndim else float(times), out)
        return out.T.reshape(values.shape)


def backward(steps: int = 5) -> Stencil:
    """The BDF that reads the `steps` samples before a point. Its order is `steps`."""
    return _stencil(_checked(steps), 0)


def forward(steps: int = 5) -> Stencil:
    """The BDF that reads the `steps` samples after a point. Its order is `steps`."""
    return _stencil(0, _checked(steps))


def central(steps: int = 5) -> Stencil:
    """The stencil that reads `steps` samples on each side. Its order is ``2 * steps``."""
    return _stencil(_checked(steps), steps)


@lru_cache
def _stencil(before: int, after: int) -> Stencil:
    return Stencil(int(before), int(after))


def _checked(steps: int) -> int:
    if not isinstance(steps, Integral) or not 1 <= steps <= MAX_STEPS:
        raise InputError(f"steps must be a whole number from 1 to {MAX_STEPS}, not {steps!r}")
    return steps


def _check_times(times: np.ndarray, n_samples: int) -> None:
    if times.shape not in ((), (n_samples,)):
        raise InputError(f"t has shape {times.shape}; pass a step, or {n_samples} times")
    steps = np.diff(times) if times.ndim else times[None]
    if (bad := ~(np.isfinite(steps) & (steps > 0))).any():
        where = f"; it does not at row {bad.argmax() + 1}" if times.ndim else f", not {times}"
        raise InputError(f"t must be finite and increase, or be a positive step{where}")


def differentiate(
    stencil: Stencil,
    rows: np.ndarray,
    t: np.ndarray | float,
    out: np.ndarray,
    highest: np.ndarray | None = None,
) -> None:
    """Write the derivatives of the first rows of `rows` (variables, samples) to `out`, unchecked.

    `highest` holds the even-grid weights of the highest difference, to apply in their place.
    """
    before, end = stencil.before, max(rows.shape[1] - stencil.after, 0)
    out[:, :before] = out[:, end:] = np.nan
    for start in range(before, end, _SAMPLES_PER_CALL):
        stop = min(start + _SAMPLES_PER_CALL, end)
        if isinstance(t, float):
            weights = stencil.coefficients / t if highest is None else highest
            apply_even(rows, weights, before, start, stop, out)
        else:
            served = 0.0 if highest is None else highest[before]
            apply_uneven(rows, t, before, served, start, stop, np.empty(stencil.order + 1), out)
