"""Machine code for functions of the loop IR, kept in memory and on disk under a hash of all that it depends on."""

import contextlib
import hashlib
import inspect
import os
import re
from functools import cache
from pathlib import Path
from typing import NamedTuple

import llvmlite
import llvmlite.binding as llvm
import numba
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target
from numba.misc.appdirs import user_cache_dir

from mcmc_engine.compiler.backend import adapter, lowering
from mcmc_engine.compiler.backend.kernels import as_annotated
from mcmc_engine.compiler.backend.listing import Listing
from mcmc_engine.compiler.graph.expressions import Kernel
from mcmc_kernels.calls import CompiledCall
from mcmc_kernels.jit import source_digest
from mcmc_kernels.native.cache import read_sealed, write_sealed
from mcmc_kernels.native.dispatchers import address_of
from mcmc_kernels.native.interrupts import interruptible

MOST_FILES, MOST_BYTES = 1000, 100 * 10**6

_OURS = re.compile(r"[0-9a-f]{64}\.bin")
_LONG_SOURCE = 1500  # Lines. Packing straight-line code into vectors takes more than linear time.
_ROUTINE = "_routine"  # After the name of the C function.
_ADDRESSES: dict[str, "Addresses"] = {}
_ENGINES: list[llvm.ExecutionEngine] = []  # They own the code, which a routine may run at any time.


class Addresses(NamedTuple):
    """They are valid until the process ends."""

    in_c: int
    routine: int  # The code for a `CompiledCall`.


def cache_folder() -> Path:
    return Path(os.environ.get("MCMC_ENGINE_CACHE") or user_cache_dir("mcmc-engine"))


@cache
def _toolchain() -> str:
    files = [__file__, lowering.__file__, adapter.__file__]
    digests = [hashlib.sha256(Path(file).read_bytes()).hexdigest() for file in files]
    digests.append(source_digest(Path(inspect.getfile(CompiledCall))))
    processor = cpu_target.target_context.codegen().magic_tuple()
    return repr([digests, processor, numba.__version__, llvmlite.__version__])


def _key(listing: Listing) -> str:
    kernels = [
        (lowering.symbol_of(kernel), kernel.inlined, kernel.may_raise, source_digest(_file_of(kernel)))
        for kernel in listing.kernels
    ]
    return hashlib.sha256(f"{_toolchain()}{kernels}{listing.text}".encode()).hexdigest()


def _file_of(kernel: Kernel) -> Path:
    return Path(inspect.getfile(inspect.unwrap(kernel.function)))


def _target() -> llvm.TargetMachine:
    """Numba's own choice of processor and code model. An engine takes ownership, so each needs a new one."""
    options = {"opt": 2}
    cpu_target.target_context.codegen()._customize_tm_options(options)
    return llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(**options)


@cache
def _compiling_target() -> llvm.TargetMachine:
    """One serves all compilations, since its first use takes a while."""
    return _target()


def optimised(listing: Listing, entry: str) -> llvm.ModuleRef:
    lowered = lowering.Lowering(listing.function, entry)
    adapter.add_routine(lowered.entry, entry + _ROUTINE, lowered.may_decline)
    module = llvm.parse_assembly(str(lowered.module))
    for library in lowered.inlined.values():
        module.link_in(library._get_module_for_linking(), preserve=True)
    for item in [*module.functions, *module.global_variables]:
        if not item.is_declaration and item.name not in (entry, entry + _ROUTINE):
            item.linkage = "internal"
    for name in lowered.inlined:
        module.get_function(name).add_function_attribute("alwaysinline")
    module.verify()
    options = llvm.create_pipeline_tuning_options(speed_level=2)
    options.loop_vectorization = True
    options.slp_vectorization = listing.text.count("\n") < _LONG_SOURCE
    passes = llvm.create_pass_builder(_compiling_target(), options)
    passes.getModulePassManager().run(module, passes)
    return module


def _prune(folder: Path) -> None:
    """Delete the files that have gone unused the longest, down to the limits. The folder may hold others' files too."""
    with contextlib.suppress(OSError):  # Another process may be doing the same.
        files = {path: path.stat() for path in folder.iterdir() if _OURS.match(path.name)}
        size = 0
        for count, path in enumerate(sorted(files, key=lambda path: -files[path].st_mtime), 1):
            size += files[path].st_size
            if count > MOST_FILES or size > MOST_BYTES:
                path.unlink(missing_ok=True)


@interruptible()
@global_compiler_lock
def load(listing: Listing) -> tuple[Addresses, bool]:
    """Where the function's machine code is, and whether it was compiled now."""
    key = _key(listing)
    if key in _ADDRESSES:
        return _ADDRESSES[key], False
    entry, path = f"traced_{key}", cache_folder() / f"{key}.bin"
    code = cached = read_sealed(path, key)
    if code is None:
        code = _compiling_target().emit_object(optimised(listing, entry))
        write_sealed(path, key, code)
        _prune(path.parent)
    else:
        with contextlib.suppress(OSError):
            os.utime(path)
    for kernel in listing.kernels:
        if not kernel.inlined:
            llvm.add_symbol(lowering.symbol_of(kernel), address_of(as_annotated(kernel.function)))
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), _target())
    engine.add_object_file(llvm.ObjectFileRef.from_data(code))
    engine.finalize_object()
    _ENGINES.append(engine)
    _ADDRESSES[key] = Addresses(engine.get_function_address(entry), engine.get_function_address(entry + _ROUTINE))
    return _ADDRESSES[key], cached is None
