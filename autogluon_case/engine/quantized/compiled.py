"""numba compiles our own CPU loops, with the LLVM that it ships."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import numba
import numpy as np
from numba.core.compiler_lock import global_compiler_lock
from numpy import float32 as f32

from autogluon_case.engine.running.start_up import without_collecting

# All of "fast math" but its licence to lose an infinity or a NaN.
_FREEDOMS = {"reassoc", "contract", "arcp", "nsz"}
_LOG_2 = float(np.log(2))


def compiled(function: Callable[..., Any]) -> Any:
    """Compile a loop at its first call, and cache it on disk where that is possible."""
    with _compiling():
        loop: Any = numba.njit(nogil=True, fastmath=_FREEDOMS, error_model="numpy")(function)
    with suppress(RuntimeError):  # No folder is writable, so each process compiles.
        loop.enable_caching()
    load_or_compile = loop.compile

    def compile_for(signature: Any) -> Any:
        with _compiling():
            try:
                return load_or_compile(signature)
            except Exception:  # A damaged cache fails in many ways. Any other error comes again.
                loop._cache.flush()
                return load_or_compile(signature)

    loop.compile = compile_for
    return loop


@contextmanager
def _compiling() -> Iterator[None]:
    """Compile even under ``NUMBA_DISABLE_JIT``: as Python these loops would take hours."""
    with global_compiler_lock, without_collecting():
        numba.config.reload_config()
        before, vars(numba.config)["DISABLE_JIT"] = vars(numba.config)["DISABLE_JIT"], False
        try:
            yield
        finally:
            vars(numba.config)["DISABLE_JIT"] = before


@compiled
def exp(x: f32) -> f32:
    """Return the exponential of ``x`` held within ±60. The library's would not vectorise."""
    twos = min(max(x, f32(-60)), f32(60)) * f32(1 / _LOG_2)
    whole = np.floor(twos + f32(0.5))
    t = (twos - whole) * f32(_LOG_2)
    series = f32(1 / 24) + t * (f32(1 / 120) + t * f32(1 / 720))
    series = f32(1) + t * (f32(1) + t * (f32(1 / 2) + t * (f32(1 / 6) + t * series)))
    return series * np.int32((np.int32(whole) + 127) << 23).view(f32)
