"""Checks of arguments that several parts of the package share."""

import math
from numbers import Integral
from typing import Any

from switchfit.errors import InputError


def whole_number(value: Any, name: str, least: int, most: float = math.inf, other: str = "") -> int:
    """`value` as an int in a range; `other` names what else the parameter may be."""
    if (
        isinstance(value, bool)
        or not isinstance(value, Integral)
        or not least <= int(value) <= most
    ):
        span = f"from {least} to {most}" if most < math.inf else f">= {least}"
        raise InputError(f"{name} must be {other}a whole number {span}, not {value!r}")
    return int(value)
