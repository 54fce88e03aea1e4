"""The one place where Numba's options are set."""

import hashlib
import re
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import TypeVar

import numba

from mcmc_kernels.collector import collector_paused
from mcmc_kernels.native.cache import KernelCache
from mcmc_kernels.native.dispatchers import Dispatcher, use_cache, wrap_compilation
from mcmc_kernels.native.interrupts import interruptible
from mcmc_kernels.native.parts import PartCompiler
from mcmc_kernels.waiting import KERNELS

F = TypeVar("F", bound=Callable[..., object])

# Sums may be reordered and products fused. Never "nnan" or "ninf": they delete the tests for NaN and infinity.
REORDER = {"reassoc", "contract", "nsz"}

# Numba lets a function inherit any option left unset from whichever caller happens to compile it first.
_COMMON = {"error_model": "numpy", "no_cfunc_wrapper": True, "fastmath": False, "forceinline": False}
_ROOT = Path(__file__).parent
_IMPORT = re.compile(r"^from mcmc_kernels\.([\w.]+) import", re.MULTILINE)


@cache
def source_digest(path: Path) -> str:
    """Hash a file and the kernel modules that it imports, which it must name as `from mcmc_kernels.x import y`."""
    text = path.read_text(encoding="utf-8")
    imported = (_ROOT.joinpath(*name.split(".")).with_suffix(".py") for name in _IMPORT.findall(text))
    return hashlib.sha256("".join([text, *map(source_digest, imported)]).encode()).hexdigest()


def _jit(function: Callable[..., object], **options: object) -> Dispatcher:
    dispatcher = numba.njit(function, **_COMMON | options)
    wrap_compilation(dispatcher, interruptible())
    return dispatcher


def _cached(function: F, **options: object) -> F:
    dispatcher = _jit(function, nogil=True, **options)
    wrap_compilation(dispatcher, collector_paused())
    wrap_compilation(dispatcher, KERNELS.running())
    use_cache(dispatcher, KernelCache(function, source_digest(Path(function.__code__.co_filename))))
    return dispatcher


def _part(function: F, **options: object) -> F:
    return numba.njit(function, no_cpython_wrapper=True, _nrt=False, pipeline_class=PartCompiler, **_COMMON | options)


def kernel(function: F) -> F:
    """Compile on first use, cache on disk and run without the GIL. A kernel cannot allocate: pass its buffers in."""
    return _cached(function, _nrt=False)


def vector_kernel(function: F) -> F:
    """A kernel whose sums may be reordered, so that its reductions vectorise."""
    return _cached(function, _nrt=False, fastmath=REORDER)


def allocating_kernel(function: F) -> F:
    """A kernel that may create arrays, at the price of counting references to every array it touches."""
    return _cached(function, _nrt=True)


def inline(function: F) -> F:
    """A small piece of other kernels, merged into each caller. It returns no array and cannot be called from Python."""
    return _part(function, forceinline=True)


def subroutine(function: F) -> F:
    """The same, for a piece that is too long to be copied to each place that calls it."""
    return _part(function)


def vector_subroutine(function: F) -> F:
    return _part(function, fastmath=REORDER)


def user_code(function: Callable[..., object], *, pipeline: type | None = None) -> Dispatcher:
    """Compile a user's function: every index is checked, and nothing is cached, since its globals may change."""
    return _jit(function, boundscheck=True, no_cpython_wrapper=True, pipeline_class=pipeline)
