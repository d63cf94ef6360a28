"""Let a model run freely over a recorded run, from its first samples and under its inputs."""

from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from switchfit.data.run import Trajectories
from switchfit.errors import InputError

_SHORTEST_HISTORY, _LONGEST_HISTORY = 10, 200


class Replay(NamedTuple):
    """A recorded run beside the model's, which ends early where an input is missing."""

    t: np.ndarray  # counted from the run's start
    recorded: np.ndarray
    simulated: Any  # a Trajectory on the first of `t`

    def errors(self) -> np.ndarray:
        """The root mean square error of each column, where it was recorded."""
        recorded = self.recorded[: len(self.simulated.x)]
        with np.errstate(over="ignore"):
            squares = np.square(recorded - self.simulated.x)
        return np.sqrt(squares.mean(0, where=~np.isnan(recorded)))


def replay(
    model: Any, data: Trajectories, run: int, history: int | None, samples: int | None = None
) -> Replay:
    """Forecast at most `samples` of a run from its first `history`, by default a twentieth."""
    if not (isinstance(run, Integral) and 0 <= run < len(data.runs)):
        raise InputError(f"run must be from 0 to {len(data.runs) - 1}, not {run!r}")
    for name, count in (("history", history), ("samples", samples)):
        if count is not None and not (isinstance(count, Integral) and count > 0):
            raise InputError(f"{name} must be a positive number of samples, not {count!r}")
    source = data.runs[run]
    chunk = source.read(0, samples or source.n_samples)
    t = source.times(chunk, 0, np.arange(len(chunk.x)))
    stop = int(np.append(np.isnan(chunk.u).any(1), True).argmax())
    if not stop:
        raise InputError(f"{source.place.row(0)}: an input is missing, so no simulation can start")
    usual = min(max(len(t) // 20, _SHORTEST_HISTORY), _LONGEST_HISTORY)
    history = history or max(usual, getattr(model, "memory", 0))
    inputs = chunk.u[:stop] if data.inputs else None
    return Replay(t, chunk.x, model.forecast(chunk.x[: min(history, stop)], t[:stop], inputs))
