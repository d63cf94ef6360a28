"""Readable models of switching systems, identified from recorded trajectories."""

from switchfit import datasets, metrics, plot, stencils
from switchfit.data.reading import read
from switchfit.data.run import Trajectories
from switchfit.errors import FitWarning, InputError
from switchfit.metrics import d_avg, relative_difference
from switchfit.models.arx import ARXModel
from switchfit.models.automaton import HybridAutomaton, Transition
from switchfit.models.linear import FlaggedModel, GuardedModel
from switchfit.models.simulation import Trajectory
from switchfit.models.storage import load
from switchfit.models.switched import SwitchedSystem
from switchfit.ode.estimators import HybridODE, SwitchedODE
from switchfit.ode.labelling import Labelling
from switchfit.ode.monitor import label
from switchfit.ode.report import FitReport
from switchfit.regression.arx import SwitchedARX
from switchfit.regression.checker import check_proof
from switchfit.regression.estimators import FlaggedRegressor, GuardedRegressor
from switchfit.regression.proof import Proof

__all__ = [
    "ARXModel",
    "FitReport",
    "FitWarning",
    "FlaggedModel",
    "FlaggedRegressor",
    "GuardedModel",
    "GuardedRegressor",
    "HybridAutomaton",
    "HybridODE",
    "InputError",
    "Labelling",
    "Proof",
    "SwitchedARX",
    "SwitchedODE",
    "SwitchedSystem",
    "Trajectories",
    "Trajectory",
    "Transition",
    "check_proof",
    "d_avg",
    "datasets",
    "label",
    "load",
    "metrics",
    "plot",
    "read",
    "relative_difference",
    "stencils",
]
