"""The bracket that a search closes around the least error."""

from typing import Any

import numpy as np

from switchfit.errors import InputError
from switchfit.plot import canvas


def bracket(fit: Any, *, ax: Any = None) -> Any:
    """The bounds on the least error at each step of a regressor's search.

    Parameters
    ----------
    fit : FlaggedRegressor or GuardedRegressor, fitted with ``eps="min"``
        Or its `bracket_history_`, an array (steps, 2) of lower and upper bounds.
    ax : Axes, optional

    Returns
    -------
    Axes
    """
    history = np.asarray(getattr(fit, "bracket_history_", fit))
    if history.ndim != 2 or history.shape[1] != 2 or not len(history):
        raise InputError("there is no bracket to draw; fit a regressor with eps='min'")
    (ax,) = canvas.panels(ax, 1, (6, 4))
    steps, (lower, upper) = np.arange(len(history)), history.T
    style = {"drawstyle": "steps-post", "marker": "o", "markersize": 4}
    handles = [
        *ax.plot(steps, upper, color=canvas.colour(0), label="a model reaches", **style),
        *ax.plot(steps, lower, color=canvas.colour(1), label="no model reaches", **style),
    ]
    ax.fill_between(steps, lower, upper, step="post", color=canvas.GREY, alpha=0.2, linewidth=0)
    positive = history[np.isfinite(history) & (history > 0)]
    if len(positive) and positive.max() > 20 * positive.min():
        ax.set_yscale("symlog", linthresh=10 ** np.floor(np.log10(positive.min())), linscale=0.3)
    ax.locator_params(axis="x", integer=True)
    canvas.name_axes(ax, "step of the search", "error bound, eps")
    canvas.legend(ax, handles)
    return ax
