"""The decorator for functions that only kernels call."""

from typing import cast

from numba.extending import register_jitable

from switchfit_kernels.jit import _SAFE_FASTMATH, Function


def part(function: Function) -> Function:
    """Compile into the calling kernel, with no entry from Python and no cache file of its own.

    Both cost more to build than the function itself. Called from Python, it runs uncompiled.
    """
    options = {"fastmath": _SAFE_FASTMATH, "error_model": "numpy", "_nrt": False}
    return cast(Function, register_jitable(no_cfunc_wrapper=True, **options)(function))
