"""What all plots share: Axes, colours, and text that is never read as mathematics."""

from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np

from switchfit.data.run import Trajectories
from switchfit.errors import InputError
from switchfit.models.continuous import ContinuousModel

PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}
# Okabe and Ito's colours, which stay apart for colour-blind readers, then some more.
_COLOURS = (
    *("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9"),
    *("#882255", "#999933", "#332288", "#44aa99", "#aa4499", "#661100"),
)
GREY = "#999999"
_LAYERS = 6


def colour(mode: int) -> str:
    """The same colour for a mode in every plot; grey where there is none."""
    return GREY if mode < 0 else _COLOURS[mode % len(_COLOURS)]


def mode_name(model: Any, mode: int) -> str:
    """What legends call a mode."""
    names = getattr(model, "mode_names", None)
    return "unexplained" if mode < 0 else f"mode {names[mode] if names else mode}"


def model_of(fit: Any) -> Any:
    """The model itself, given it or the estimator that found it."""
    model = getattr(fit, "model_", fit)
    if not hasattr(model, "forecast") or hasattr(model, "fit"):
        raise InputError(
            f"this plot takes a fitted model of a dynamic system, not this {type(model).__name__}"
        )
    return model


def continuous_model(fit: Any) -> ContinuousModel:
    """The same, for plots that need the modes of recorded samples."""
    if not isinstance(model := model_of(fit), ContinuousModel):
        raise InputError("this plot takes a continuous-time model; plot the simulation instead")
    return model


def time_name(data: Trajectories) -> str:
    """The label of an axis of times, which count from the start of each run."""
    name = "time since the start" if any(run.start_time for run in data.runs) else "time"
    unit = data.time and data.units.get(data.time)
    return f"{name} [{unit}]" if unit else name


def pyplot() -> Any:
    """Matplotlib is an extra and slow to import, so it waits for the first plot."""
    try:
        from matplotlib import pyplot
    except ImportError:
        raise ImportError("plots need matplotlib; install switchfit[plot]") from None
    return pyplot


def panels(ax: Any, count: int, size: tuple[float, float]) -> np.ndarray:
    """`count` Axes: those given, or a new column of them with one horizontal axis."""
    if ax is not None:
        axes = np.ravel(ax)
        if len(axes) != count:
            raise InputError(f"this plot needs {count} Axes, not {len(axes)}; give that many")
        return axes
    _, axes = pyplot().subplots(
        count, sharex=True, figsize=size, layout="constrained", squeeze=False
    )
    return axes[:, 0]


def name_axes(ax: Any, x: str | None, y: str) -> None:
    """Label the axes, and leave off the frame's top and right."""
    if x is not None:
        ax.set_xlabel(x, **PLAIN)
    ax.set_ylabel(y, **PLAIN)
    ax.spines[["top", "right"]].set_visible(False)


def legend(ax: Any, handles: Sequence[Any], labels: Sequence[str] | None = None) -> None:
    """A legend above the Axes, where it hides no data."""
    if not handles:
        return
    labels = labels or [handle.get_label() for handle in handles]
    columns = max(1, min(5, 60 // (max(map(len, labels)) + 6)))
    place = {"loc": "lower left", "bbox_to_anchor": (0, 1), "borderaxespad": 0}
    # Blank at first, since a label that starts with an underscore would be dropped.
    box = ax.legend(handles, [" "] * len(labels), ncols=columns, frameon=False, **place)
    for text, label in zip(box.get_texts(), labels, strict=True):
        text.set(text=label, **PLAIN)


def draw_by_mode(
    ax: Any, model: Any, x: np.ndarray, y: np.ndarray, modes: np.ndarray, joined: bool = True
) -> dict[int, Any]:
    """Lines or dots, and a legend's handle for each mode that occurs. NaN breaks a line."""
    handles = {}
    for mode in np.unique(modes[np.isfinite(x + y)]).tolist():
        own, style = modes == mode, {"color": colour(mode), "label": mode_name(model, mode)}
        own[1:] |= own[:-1].copy()  # reach the first sample of the next mode
        line = (x, np.where(own, y, np.nan)) if joined else ([], [])
        (handles[mode],) = ax.plot(*line, linewidth=1.2, **style)
    if not joined:
        # In layers that each hold every mode, so that the last mode does not cover the others.
        for layer, mode in product(range(_LAYERS), handles):
            own = np.flatnonzero(modes == mode)[layer::_LAYERS]
            ax.plot(x[own], y[own], ".", markersize=1.5, mew=0, color=colour(mode), rasterized=True)
    return handles
