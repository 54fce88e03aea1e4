"""Machine code on disk. A file is used only if it is whole, and was made from the source that is asked for."""

import contextlib
import hashlib
import pickle
import sys
import uuid
from collections.abc import Callable
from functools import cached_property
from pathlib import Path

import llvmlite
import numba
from numba.core.caching import CompileResultCacheImpl, NullCache
from numba.core.codegen import CPUCodegen
from numba.core.serialize import dumps

from mcmc_kernels.native.codegen import Context, Signature
from mcmc_kernels.native.dispatchers import Specialisation
from mcmc_kernels.waiting import note_cache_miss

_SEAL_BYTES = 32


def _seal(stamp: str, content: bytes) -> bytes:
    return hashlib.sha256(stamp.encode() + content).digest()


def read_sealed(path: Path, stamp: str) -> bytes | None:
    """What `write_sealed` wrote with this stamp, or None if the file is missing, damaged or has another stamp."""
    with contextlib.suppress(OSError):
        sealed = path.read_bytes()
        if _seal(stamp, sealed[_SEAL_BYTES:]) == sealed[:_SEAL_BYTES]:
            return sealed[_SEAL_BYTES:]
    return None


def write_sealed(path: Path, stamp: str, content: bytes) -> None:
    """Renamed into place, so other processes see all of it or nothing. If it cannot be written, it is not cached."""
    draft = path.with_name(f"{path.name}.{uuid.uuid4().hex[:8]}")
    with contextlib.suppress(OSError):
        try:
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            draft.write_bytes(_seal(stamp, content) + content)
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)


class KernelCache(NullCache):
    """Takes the place of Numba's own cache, in the same folder, with one sealed file for each signature.

    Numba's would miss an edit to a callee in another file. It also writes its index before the code, under a name that
    it reuses, so a failed write leaves old code in use.
    """

    def __init__(self, function: Callable[..., object], stamp: str) -> None:
        self._function = function
        self._stamp = repr([stamp, function.__code__.co_firstlineno, numba.__version__, llvmlite.__version__])

    @cached_property
    def _format(self) -> CompileResultCacheImpl | None:
        try:
            return CompileResultCacheImpl(self._function)
        except RuntimeError:  # Neither the package's folder nor the user's can be written.
            return None

    @property
    def cache_path(self) -> str | None:
        return self._format.locator.get_cache_path() if self._format else None

    def _file(self, signature: Signature, codegen: CPUCodegen) -> Path:
        variant = hashlib.sha256(repr([signature, codegen.magic_tuple()]).encode()).hexdigest()[:16]
        name = f"{Path(self._function.__code__.co_filename).stem}.{self._function.__name__}"
        return Path(self.cache_path or "", f"{name}.{variant}.{sys.implementation.cache_tag}.nbc")

    def load_overload(self, signature: Signature, context: Context) -> Specialisation | None:
        context.refresh()
        if self._format and (content := read_sealed(self._file(signature, context.codegen()), self._stamp)):
            return self._format.rebuild(context, pickle.loads(content))
        note_cache_miss()
        return None

    def save_overload(self, signature: Signature, compiled: Specialisation) -> None:
        if self._format and self._format.check_cachable(compiled):
            write_sealed(self._file(signature, compiled.codegen), self._stamp, dumps(self._format.reduce(compiled)))
