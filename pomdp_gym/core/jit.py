"""The ways in which this package compiles a function.

`@compiled` is for functions that other compiled code calls. `@kernel` is for functions that Python
calls; those are cached on disk. With NUMBA_DISABLE_JIT=1 both stay Python, for debugging.
"""

import contextlib
import functools
import hashlib
import inspect
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np

from .cache import CheckedCache
from .compiler import Compiler, Helper

F = TypeVar("F", bound=Callable[..., Any])

JIT_DISABLED = bool(numba.config.DISABLE_JIT)

_OWN_PACKAGES = ("pomdp_gym", "pomdp_agents")
_OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True}


def compiled(function: F, **options: Any) -> F:
    """Compile a function for use inside other compiled functions, which inline it."""
    if JIT_DISABLED:
        vars(function)["py_func"] = function
        return function
    if not is_own(function):
        options["boundscheck"] = True
    return cast(F, Helper(function, {}, _OPTIONS | {"forceinline": True} | options))


def allocation_free(function: F) -> F:
    """As `compiled`, for a function that makes and returns no arrays, nor do those that it calls.

    It counts no references, so it compiles sooner.
    """
    return compiled(function, _nrt=False)


def kernel(function: F, **options: Any) -> F:
    """Compile a function that Python calls, and cache it on disk."""
    if JIT_DISABLED:
        # Compiled code overflows, as the random streams must, and divides by zero in silence.
        return np.errstate(all="ignore")(function)
    function.__qualname__ += "_" + source_stamp(function.__globals__)
    return cast(F, machine_code(function, cache=True, **options))


def vector_kernel(function: F) -> F:
    """A kernel whose arithmetic may be reordered, so that its loops use vector instructions."""
    return kernel(function, fastmath={"reassoc", "contract", "arcp", "nsz"})


def machine_code(function: Callable[..., Any], *, cache: bool, **options: Any) -> Any:
    """Numba's dispatcher for a function, with a disk cache if asked and a folder can be written."""
    dispatcher = numba.njit(pipeline_class=Compiler, **_OPTIONS, **options)(function)
    if cache:
        with contextlib.suppress(RuntimeError):
            dispatcher._cache = CheckedCache(function)
    return dispatcher


def intrinsic(typer: Callable[..., Any], python: F) -> F:
    """A function whose compiled form is hand-written LLVM code: see numba's `intrinsic`."""
    return python if JIT_DISABLED else cast(F, numba.extending.intrinsic(typer))


def is_own(function: Callable[..., Any]) -> bool:
    """Whether a function belongs to this package, as opposed to a user's code."""
    return (function.__module__ or "").partition(".")[0] in _OWN_PACKAGES


def source_stamp(namespace: Mapping[str, Any]) -> str:
    """A digest of the compiled code and constants that a module imports, however indirectly.

    Numba notices edits to a function's own file only, so cache entries are named by this too.
    """
    digest = hashlib.sha256(
        f"{file_stamp(Compiler.compile_extra)}{numba.config.BOUNDSCHECK}".encode()
    )
    seen = {namespace["__name__"]}
    pending = [namespace]
    while pending:
        for name, value in pending.pop().items():
            if name.isupper() and _is_constant(value):
                digest.update(f"{name}={value}".encode())
            source = _source_function(value)
            if source is not None and source.__module__ not in seen:
                seen.add(source.__module__)
                digest.update(file_stamp(source).encode())
                pending.append(source.__globals__)
    return digest.hexdigest()[:8]


def file_stamp(function: Callable[..., Any]) -> str:
    """A digest of the file that defines a function."""
    return _digest_file(function.__code__.co_filename)


def _is_constant(value: object) -> bool:
    if isinstance(value, tuple):
        return all(map(_is_constant, value))
    return isinstance(value, int | float)


def _source_function(value: object) -> Callable[..., Any] | None:
    """The Python function behind one of our compiled functions or intrinsics."""
    if not (isinstance(value, Helper) or type(value).__module__.startswith("numba.")):
        return None
    function = getattr(value, "py_func", None) or getattr(value, "_defn", None)
    return function if inspect.isfunction(function) and is_own(function) else None


@functools.cache
def _digest_file(path: str) -> str:
    try:
        return hashlib.sha256(Path(path).read_bytes()).hexdigest()[:8]
    except OSError:
        return ""
