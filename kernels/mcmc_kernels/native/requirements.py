"""What this folder and the compiler's back end need of Numba and llvmlite, checked before either uses it."""

import importlib
import re
from operator import attrgetter

# The one minor release of each that the engine is tested with, from its first good patch. llvmlite is first, since
# Numba imports it. Numba 0.68.0 gives a signed sum of unsigned integers, and so a result that Python does not.
SUPPORTED = {"llvmlite": (0, 50, 0), "numba": (0, 68, 1)}

# The names that we rely on in each module, beyond Numba's documented interface.
INTERNALS = {
    "llvmlite.binding": "ObjectFileRef Target add_symbol create_mcjit_compiler create_pass_builder "
    "create_pipeline_tuning_options get_process_triple parse_assembly",
    "llvmlite.ir": "DoubleType FloatType FunctionType IRBuilder IntType Ret Value VectorType VoidType",
    "numba.core.base": "BaseContext.add_dynamic_addr BaseContext.get_python_api BaseContext.make_array "
    "BaseContext.insert_user_function BaseContext.pack_value BaseContext.unpack_value",
    "numba.core.caching": "CompileResultCacheImpl.check_cachable CompileResultCacheImpl.locator "
    "CompileResultCacheImpl.rebuild CompileResultCacheImpl.reduce NullCache.load_overload NullCache.save_overload",
    "numba.core.callconv": "CPUCallConv.call_function CPUCallConv.get_function_type CPUCallConv.return_exc "
    "CPUCallConv.return_status_propagate CPUCallConv.return_user_exc RETCODE_NONE RETCODE_USEREXC "
    "Status.excinfoptr Status.is_error Status.is_python_exc",
    "numba.core.cgutils": "Structure alloca_once_value for_range get_item_pointer get_or_insert_function if_unlikely "
    "int32_t intp_t is_not_null is_null raw_memmove unpack_tuple voidptr_t",
    "numba.core.codegen": "CodeLibrary CPUCodegen.magic_tuple JITCPUCodegen._customize_tm_options "
    "JITCodeLibrary._finalize_final_module JITCodeLibrary._optimize_final_module "
    "JITCodeLibrary._get_module_for_linking JITCodeLibrary.get_pointer_to_function",
    "numba.core.compiler": "CompileResult.entry_point CompileResult.fndesc CompileResult.library "
    "CompileResult.signature CompilerBase DefaultPassBuilder.define_nopython_pipeline StateDict",
    "numba.core.compiler_lock": "global_compiler_lock",
    "numba.core.compiler_machinery": "FunctionPass LoweringPass PassManager.add_pass_after register_pass",
    "numba.core.cpu": "CPUTargetOptions._nrt CPUTargetOptions.forceinline CPUTargetOptions.no_cfunc_wrapper "
    "CPUTargetOptions.no_cpython_wrapper",
    "numba.core.datamodel": "default_manager",
    "numba.core.dispatcher": "Dispatcher.compile Dispatcher.disable_compile Dispatcher.nopython_signatures",
    "numba.core.errors": "UnsupportedError",
    "numba.core.funcdesc": "FunctionDescriptor.llvm_func_name",
    "numba.core.imputils": "impl_ret_borrowed lower_getattr_generic lower_setattr_generic",
    "numba.core.inline_closurecall": "inline_closure_call",
    "numba.core.ir": "Arg Assign Block Const Expr FreeVar FunctionIR Global Inst Return SetItem StaticSetItem Stmt Var",
    "numba.core.ir_utils": "build_definitions get_definition guard",
    "numba.core.lowering": "Lower.decref Lower.init Lower.loadvar Lower.lower_inst",
    "numba.core.pythonapi": "_UnboxContext",
    "numba.core.registry": "cpu_target",
    "numba.core.serialize": "dumps",
    "numba.core.typed_passes": "NativeLowering.lowering_class NopythonTypeInference",
    "numba.core.typing": "Context Signature",
    "numba.core.typing.templates": "AbstractTemplate AttributeTemplate infer_getattr infer_global",
    "numba.core.untyped_passes": "IRProcessing MakeFunctionToJitFunction ReconstructSSA",
    "numba.extending": "NativeValue intrinsic lower_builtin models.OpaqueModel register_model unbox",
    "numba.misc.appdirs": "user_cache_dir",
    "numba.np.numpy_support": "as_dtype",
    "numba.np.random._constants": "fe_double fi_double ke_double ki_double we_double wi_double ziggurat_exp_r "
    "ziggurat_nor_inv_r ziggurat_nor_r",
}
_OF_A_DISPATCHER = ("_cache", "overloads", "py_func", "targetoptions")
_ARRAY_HEADER = ("meminfo", "parent", "nitems", "itemsize", "data", "shape", "strides")  # As `layout.py` writes it.


def requirements() -> list[str]:
    """The supported versions, as pip spells them."""
    return [
        f"{name}>={major}.{minor}.{patch},<{major}.{minor + 1}" for name, (major, minor, patch) in SUPPORTED.items()
    ]


def check_installation() -> None:
    """Raise `ImportError`, with the remedy, unless the installed Numba and llvmlite are ones that we can use."""
    found = []
    for name, (major, minor, patch) in SUPPORTED.items():
        try:
            version = importlib.import_module(name).__version__
        except Exception as error:
            raise _unusable(f"{name} cannot be imported ({error})") from error
        found.append(f"{name} {version}")
        in_series = re.match(rf"{major}\.{minor}\.(\d+)", version)
        if not in_series or int(in_series[1]) < patch:
            raise _unusable(f"found {name} {version}")
    if importlib.import_module("numba").config.DISABLE_JIT:
        raise ImportError(
            "mcmc-engine cannot run with Numba's compiler turned off, since its samplers exist only as machine code. "
            "Unset NUMBA_DISABLE_JIT, or remove disable_jit from .numba_config.yaml. To debug a model's functions in "
            "Python, pass jit=False to mc.Model."
        )
    if missing := _missing_names() or _missing_attributes():
        raise _unusable(f"found {' and '.join(found)} without {', '.join(missing)}", "--force-reinstall ")


def _unusable(finding: str, options: str = "") -> ImportError:
    quoted = " ".join(f'"{requirement}"' for requirement in requirements())
    return ImportError(
        f"mcmc-engine relies on the internals of {' and '.join(requirements())}, but {finding}. "
        f"Run: python -m pip install {options}{quoted}"
    )


def _missing_names() -> list[str]:
    missing = []
    for module_name, names in INTERNALS.items():
        try:
            module = importlib.import_module(module_name)
        except ImportError:
            missing.append(module_name)
            continue
        for name in names.split():
            try:
                attrgetter(name)(module)
            except AttributeError:
                missing.append(f"{module_name}.{name}")
    return missing


def _missing_attributes() -> list[str]:
    """Those that only an instance shows. Without them kernels would go uncached, or would misread memory."""
    numba, datamodel = importlib.import_module("numba"), importlib.import_module("numba.core.datamodel")
    dispatcher = numba.jit(lambda: None)
    missing = [f"Dispatcher.{name}" for name in _OF_A_DISPATCHER if not hasattr(dispatcher, name)]
    if getattr(datamodel.default_manager[numba.float64[::1]], "_fields", None) != _ARRAY_HEADER:
        missing.append(f"the array header ({', '.join(_ARRAY_HEADER)})")
    return missing
