"""The arrays that the integrator works on.

All series are rows of one array, in powers of ``s = (t - clock.t) / clock.unit``. Its rows are the
states, the inputs, the time in the mode, the tape's results, the guards, and the sliding weights.
Its last column is no coefficient: it holds values at the end of a step, to check the step with.
"""

from typing import NamedTuple

import numpy as np

DONE, PAUSED, LOG_FULL, BLOW_UP, UNDEFINED, ZENO, CHATTERING, STEP_LIMIT = range(8)
NO_EVENT = -1
NEVER = np.inf
TINY = 1e-290
MAX_SLIDING = 6

CLOCK = np.dtype(
    [
        ("t", "f8"),
        ("span", "f8"),  # of the whole simulation
        ("rtol", "f8"),
        ("snap", "f8"),  # a sample this near to a tick is at the tick
        ("wish", "f8"),  # the step that accuracy allows
        ("unit", "f8"),  # the time that s = 1 stands for
        ("entered", "f8"),  # when the mode began
        ("mode", "i8"),
        ("order", "i8"),
        ("piece", "i8"),  # of the inputs
        ("tick", "i8"),  # the first at which sampled guards may still fire
        ("steps", "i8"),
        ("max_steps", "i8"),
        ("crawling", "i8"),  # steps in a row near the resolution of time
        ("rushing", "i8"),  # transitions in a row with next to no time between them
        ("written", "i8"),
        ("logged", "i8"),
        ("n_watched", "i8"),
        ("n_sliding", "i8"),
    ]
)
GUARD = np.dtype(
    [
        ("side", "f8"),  # +1 or -1
        ("peak", "f8"),  # the largest size that its parts have had
        ("excursion", "f8"),  # the farthest that it has been from zero since `crossed`
        ("crossed", "f8"),
        ("quiet", "i8"),  # quick crossings in a row that stayed near zero
        ("seen", "i8"),  # the last step that watched it
        ("joined", "i8"),  # the step at which it began to slide
    ]
)


class Program(NamedTuple):
    """A model. Sum ``mode * n + i`` is a derivative, and sum ``guard_sum + j`` is guard j."""

    tape: np.ndarray  # rows of (operation, result, a, b); row result + 1 is scratch for functions
    starts: np.ndarray
    rows: np.ndarray
    weights: np.ndarray
    kinks: np.ndarray  # rows at whose zeros a term is not smooth
    tree: np.ndarray
    transitions: np.ndarray  # rows of (target, first guard, last guard + 1), by source
    outgoing: np.ndarray  # the transitions of a mode are outgoing[mode]:outgoing[mode + 1]
    resets: np.ndarray
    n: int
    n_inputs: int
    guard_sum: int
    guard_row: int
    weight_row: int
    automaton: bool
    sample_time: float  # zero where guards fire at the crossing


class Work(NamedTuple):
    """All that changes during a simulation, so that it can pause."""

    clock: np.ndarray  # one CLOCK
    guards: np.ndarray  # a GUARD for each
    series: np.ndarray
    vectors: np.ndarray  # rows STATE, PEAK, SCALE and SPARE, as long as `series`
    lists: np.ndarray  # rows WATCHED, SLIDING, CORNERS, VISITED and LOOPED
    blend: (
        np.ndarray
    )  # (nodes, states, columns): a binary heap whose leaves are the corners' fields
    matrices: np.ndarray  # (4, sliding guards, columns): GRADIENT, JACOBIAN, SWAY and BASIS


STATE, PEAK, SCALE, SPARE = range(4)
WATCHED, SLIDING, CORNERS, VISITED, LOOPED = range(5)
GRADIENT, JACOBIAN, SWAY, BASIS = range(4)


class Signal(NamedTuple):
    """Inputs as polynomials (pieces, inputs, coefficients) in the share of each piece gone by."""

    breaks: np.ndarray
    pieces: np.ndarray


class Output(NamedTuple):
    """Samples, and a log of the times at which the motion changed."""

    times: np.ndarray
    x: np.ndarray
    mode: np.ndarray
    sliding: np.ndarray
    log: np.ndarray  # rows of (time, a code for the motion); row 0 is the start
