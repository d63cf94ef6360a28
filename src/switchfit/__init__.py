"""Readable models of switching systems, identified from recorded trajectories."""

from switchfit.errors import FitWarning, InputError
from switchfit.models.storage import load

__all__ = [
    "FitWarning",
    "InputError",
    "load",
]
