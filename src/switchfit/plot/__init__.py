"""Pictures that show whether to trust a model. They need matplotlib: ``switchfit[plot]``.

Each function draws on the Axes that it is given, or on a new figure, and returns the Axes.
"""

from switchfit.plot.automata import graph
from switchfit.plot.portraits import portrait
from switchfit.plot.search import bracket
from switchfit.plot.series import runs, simulation

__all__ = ["bracket", "graph", "portrait", "runs", "simulation"]
