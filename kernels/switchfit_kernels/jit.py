"""The decorators that every kernel uses, so that all compile and cache alike."""

import logging
import re
from collections.abc import Callable
from functools import cache, partial
from hashlib import sha256
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import event
from numba.extending import register_jitable

Function = TypeVar("Function", bound=Callable[..., Any])

_PACKAGE = "switchfit_kernels"
_IMPORT = re.compile(rf"^from ({_PACKAGE}\.[\w.]+) import", re.MULTILINE)
# Full fastmath would also remove NaN checks.
_SAFE_FASTMATH = {"reassoc", "contract", "nsz", "arcp"}


@cache
def _digest(module: str) -> str:
    """A hash of a kernel module and of every kernel module that it imports."""
    path = Path(__file__).parent.parent.joinpath(*module.split(".")).with_suffix(".py")
    source = path.read_text(encoding="utf-8")
    return sha256("".join([source, *map(_digest, _IMPORT.findall(source))]).encode()).hexdigest()


def _compile(function: Function, **options: Any) -> Function:
    # Numba names cache files after __qualname__, and does not notice edits to callees.
    function.__qualname__ += "_" + _digest(function.__module__)[:10]
    jit = partial(numba.njit, nogil=True, error_model="numpy", no_cfunc_wrapper=True, **options)
    try:
        return cast(Function, jit(cache=True)(function))
    except RuntimeError:  # no writable cache folder
        return cast(Function, jit()(function))


def kernel(function: Function) -> Function:
    """Compile a serial kernel that releases the GIL and may reorder sums."""
    return _compile(function, fastmath=_SAFE_FASTMATH)


def lean_kernel(function: Function) -> Function:
    """Compile a kernel that allocates nothing: no reference counting, so calls cost little."""
    return _compile(function, fastmath=_SAFE_FASTMATH, _nrt=False)


def part(function: Function, **options: Any) -> Function:
    """Compile into the calling kernel, with no entry from Python and no cache file of its own.

    Both cost more to build than the function itself. Called from Python, it runs uncompiled.
    """
    options |= {"fastmath": _SAFE_FASTMATH, "error_model": "numpy", "_nrt": False}
    return cast(Function, register_jitable(no_cfunc_wrapper=True, **options)(function))


def inline(function: Function) -> Function:
    """A part that is pasted into the hot loop that calls it."""
    return part(function, forceinline=True)


def exact_kernel(function: Function) -> Function:
    """Compile a kernel whose floating-point operations happen as written."""
    return _compile(function, fastmath=False)


@cache
def _announce_once() -> None:
    logging.getLogger("switchfit").warning("switchfit is compiling its kernels for this machine")


class _CompileNotice(event.Listener):
    def on_start(self, started: Any) -> None:
        if started.data["dispatcher"].py_func.__module__.startswith(_PACKAGE):
            _announce_once()

    def on_end(self, ended: Any) -> None:
        """Numba requires this method; the end of a compilation needs no notice."""


event.register("numba:compile", _CompileNotice())
