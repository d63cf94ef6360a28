"""Models that several test files use."""

from dataclasses import replace

import switchfit as sf

switched, automaton = sf.SwitchedSystem.from_equations, sf.HybridAutomaton.from_equations

LORENZ = switched("""
    mode 0 when x + y >= 0:
        x' = 10*(y - x); y' = x*(28 - z) - y; z' = x*y - 8/3*z
    mode 1 otherwise:
        x' = 28*(y - x); y' = x*(46.92 - z) - y; z' = x*y - 4*z
""")
FRICTION = switched("""
    inputs: force
    mode 0 when q' >= 0: q'' = force - 1
    mode 1 otherwise: q'' = force + 1
""")
THERMOSTAT = automaton("""
    mode heating: T' = 0.1*(40 - T)
    mode idle: T' = 0.1*(10 - T)
    heating -> idle when T >= 25
    idle -> heating when T <= 20
""")
BALL = automaton("""
    mode fly: h'' = -10
    fly -> fly when h <= 0 then h' := -0.8*h'
""")
# Every operation, a union of regions, a far origin, an input and a second order.
ORNATE = switched("""
    inputs: w (held)
    a'' = -sin(a) - 0.1*a'*abs(a') + cos(w)*tanh(b) + 1e-7*(b - 1000)^2
    mode 0 when a >= 0.2 and b^2 + w < 1 or a < -0.5: b' = exp(-b^2) - b/(2 + a^2) + atan(-a)
    mode 1 when a' > 0: b' = log(3 + a^2) - sqrt(1 + b^2) + tan(a/9) - (1 + a^2)^-1.5
    mode 2 otherwise: b' = (2 + b^2)^(a/5) - 2*b - 1
""")
PUMP = automaton("""
    inputs: demand, price (held)
    mode off: level' = -demand; wear' = 0
    mode on: level' = 2 - demand - 0.1*level; wear' = level^2
    mode broken: level' = 0; wear' = 0
    off -> on when level <= 1 and price <= 3 then wear := 0.5*wear + 0.1*price + 1
    on -> off when level >= 4 or dwell >= 2.5
    on -> broken unexplained
""")

HOSTILE_NAMES = [
    *('"""; import os #', "a\nb", "*/ x /*", "??/", "]]><!--", "back\\", "lambda", "θ [°]"),
    *("x[0]", "sin", "$\\input{x}%", "\\end{document}", "it's", "`", "dwell", "", "1", "&amp;\x07"),
]


def renamed(model, names):
    """`model` with its states, inputs and modes named from `names`, in that order."""
    names = iter(names)
    fields = [field for field in ("states", "inputs", "mode_names") if hasattr(model, field)]
    return replace(model, **{f: tuple(next(names) for _ in getattr(model, f)) for f in fields})
