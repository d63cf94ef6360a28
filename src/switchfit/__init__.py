"""Readable models of switching systems, identified from recorded trajectories."""

from switchfit.data.reading import read
from switchfit.data.run import Trajectories
from switchfit.errors import FitWarning, InputError
from switchfit.models.automaton import HybridAutomaton, Transition
from switchfit.models.storage import load
from switchfit.models.switched import SwitchedSystem
from switchfit.ode.estimators import HybridODE, SwitchedODE
from switchfit.ode.labelling import Labelling
from switchfit.ode.monitor import label
from switchfit.ode.report import FitReport

__all__ = [
    "FitReport",
    "FitWarning",
    "HybridAutomaton",
    "HybridODE",
    "InputError",
    "Labelling",
    "SwitchedODE",
    "SwitchedSystem",
    "Trajectories",
    "Transition",
    "label",
    "load",
    "read",
]
