"""How close an identified model is to the truth, and how close the paper's fit can be."""

from collections.abc import Callable
from numbers import Real
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike

from switchfit import stencils
from switchfit.data.trajectories import as_trajectories
from switchfit.errors import InputError

__all__ = ["d_avg", "error_bound", "relative_difference"]

_ROWS_AT_ONCE = 1 << 16


def relative_difference(a: ArrayLike, b: ArrayLike) -> np.ndarray:
    """``|a - b| / (|a| + |b|)`` for vectors along the last axis (Eq. 18 of Jin et al.).

    It runs from 0, for equal vectors (two zero vectors included), to 1, for opposite ones.

    Parameters
    ----------
    a, b : arrays of the same shape (..., states)
    """
    first, second = np.atleast_1d(np.asarray(a, float), np.asarray(b, float))
    if first.shape != second.shape:
        raise InputError(f"a and b must have one shape, not {first.shape} and {second.shape}")
    largest = np.maximum(np.abs(first), np.abs(second)).max(-1, keepdims=True, initial=0.0)
    unit = np.where(largest == 0, 1.0, largest)  # keeps the squares from overflowing
    first, second, norm = first / unit, second / unit, np.linalg.norm
    return norm(first - second, axis=-1) / np.maximum(
        norm(first, axis=-1) + norm(second, axis=-1), 1.0
    )


def d_avg(model: Any, truth: Any, X: Any, u: Any = None) -> float:
    """The mean relative difference between two models' derivatives, over all the samples.

    Parameters
    ----------
    model, truth
        Fitted estimators, models, or functions from states (samples, states) to derivatives.
        With inputs, a function takes them as its second argument.
    X, u : array or data frame (samples, columns), or a list of them
        Where to compare the models. Include runs that `model` was not fitted to.
    """
    ours, true = _predictor(model, "model"), _predictor(truth, "truth")
    total, count = 0.0, 0
    for run in as_trajectories(X, 1.0, u).runs:
        for start in range(0, run.n_samples, _ROWS_AT_ONCE):
            chunk = run.read(start, min(start + _ROWS_AT_ONCE, run.n_samples))
            known = ~(np.isnan(chunk.x).any(1) | np.isnan(chunk.u).any(1))
            at = (chunk.x[known],) if u is None else (chunk.x[known], chunk.u[known])
            total += float(relative_difference(ours(*at), true(*at)).sum())
            count += len(at[0])
    if not count:
        raise InputError("every row of X holds a NaN; pass at least one complete sample")
    return total / count


def _predictor(model: Any, argument: str) -> Callable[..., ArrayLike]:
    if not callable(predict := getattr(model, "predict", model)):
        raise InputError(f"{argument} must be a function or have a predict method, not {model!r}")
    return predict


def error_bound(X: Any, t: float, labels: Any, steps: int = 5) -> float:
    """Eq. 19: a bound on the summed squared error of the derivatives that a BDF fit predicts.

    It is ``2 C**2 h**(2 M - 1) * sum(T * D**2)`` over the modes, where M is `steps`, C is the BDF's
    error constant, T is the time spent in a mode, and D is the largest derivative of order M + 1
    there, estimated from the data. It holds to leading order in the step h, if the labels are
    right, the data have no noise, and the terms can express the true equations.

    Parameters
    ----------
    X : array or data frame (samples, states), or a list of them
    t : float
        The step between samples.
    labels : int array (samples,), or a list of them
        Each sample's mode, such as ``fit.labels_``. Negative labels are left out.
    steps : int
        The step number of the BDF.
    """
    constant = float(stencils.backward(steps).error_constant)
    if not isinstance(t, Real):
        raise InputError("Eq. 19 needs evenly spaced samples; pass t as the step")
    data = as_trajectories(X, t)
    per_run = [np.asarray(run, np.int64) for run in ([labels] if data.single else labels)]
    if [run.shape for run in per_run] != [(run.n_samples,) for run in data.runs]:
        raise InputError("labels must hold one mode for each sample of X, run by run")
    counts = np.bincount(np.maximum(np.concatenate(per_run), -1) + 1)[1:]
    largest = np.full(len(counts), -np.inf)
    for run, modes in zip(data.runs, per_run, strict=True):
        if run.n_samples > steps + 1:
            squares = np.square(np.diff(run.read(0, run.n_samples).x, steps + 1, axis=0)).sum(1)
            windows = sliding_window_view(modes, steps + 2)
            pure = (windows == windows[:, :1]).all(1) & (windows[:, 0] >= 0)
            np.fmax.at(largest, windows[pure, 0], squares[pure])
    if (unseen := (counts > 0) & (largest < 0)).any():
        raise InputError(
            f"mode {unseen.argmax()} never lasts {steps + 2} samples, so nothing bounds its "
            "derivatives; lower steps"
        )
    return 2 * constant**2 * float(counts @ np.maximum(largest, 0)) / float(t) ** 2
