"""What the stages hand to each other."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

UNEXPLAINED = -1


@dataclass(frozen=True)
class Record:
    """Finite samples in memory, in the user's units, as unbroken stretches laid end to end.

    A stretch is a run, the part of a run between gaps, or a window of a long run.
    """

    z: np.ndarray  # (variables, samples), C-ordered: the states, then the inputs
    t: np.ndarray  # (samples,), counted from the start of each sample's run
    bounds: np.ndarray  # (stretches + 1,): stretch k is bounds[k]:bounds[k + 1]
    n_states: int
    step: float  # the typical time between samples
    even: bool  # whether every step inside a stretch equals `step`


class Switches(NamedTuple):
    """Changes of mode and jumps of the state, one row each, in the order of the record.

    Errors are standard deviations. Where the state is continuous, the true crossing is
    ``before + rate_before * time_error * N(0, 1) + state_error * N(0, I)``.
    """

    sample: np.ndarray  # the first sample that is labelled with the target mode
    source: np.ndarray
    target: np.ndarray  # equals `source` at a jump that keeps the mode
    jump: np.ndarray  # True where the flows do not meet; `time` is then mid-step, uncertain
    time: np.ndarray  # on the clock of Record.t
    time_error: np.ndarray
    before: np.ndarray  # (switches, variables): the source mode's flow, carried forward to `time`
    after: np.ndarray  # (switches, variables): the target mode's flow, carried back to `time`
    rate_before: np.ndarray  # (switches, variables): d/dt of `before`
    rate_after: np.ndarray
    state_error: np.ndarray  # (switches, variables)


@dataclass(frozen=True)
class Labelled:
    """A record with its modes known: all that guards and transitions are learnt from."""

    record: Record
    labels: np.ndarray  # (samples,): the mode in force on arriving at each sample, or UNEXPLAINED
    n_modes: int
    switches: Switches
    noise: np.ndarray  # (variables,): the standard deviation of measurement noise, never zero
    centre: np.ndarray  # (variables,)
    spread: np.ndarray  # (variables,): zero for a variable that equations and guards leave out
    smoothed: bool = False  # samples near a jump hold a blend of its two sides
