"""Readable models of switching systems, identified from recorded trajectories."""

from switchfit.errors import FitWarning, InputError
from switchfit.models.automaton import HybridAutomaton, Transition
from switchfit.models.storage import load
from switchfit.models.switched import SwitchedSystem

__all__ = [
    "FitWarning",
    "HybridAutomaton",
    "InputError",
    "SwitchedSystem",
    "Transition",
    "load",
]
