"""Makes a routine of a generated C function, by a few instructions in the same module.

A kernel could call the function by its address. But that second indirect call would add a tenth to a quick Gibbs sweep.
"""

from llvmlite import ir as llvm
from numba import types
from numba.core import callconv
from numba.core.registry import cpu_target

from mcmc_engine.compiler.backend.ir import Status
from mcmc_kernels.calls import CompiledCall
from mcmc_kernels.fallback import Undecided
from mcmc_kernels.native.structs import load_field


def add_routine(function: llvm.Function, name: str) -> None:
    """Define the code of a `CompiledCall` whose table holds the addresses of the function's buffers."""
    context, call_type = cpu_target.target_context, CompiledCall._numba_type_
    convention = context.call_conv
    routine = llvm.Function(function.module, convention.get_function_type(types.none, [call_type]), name)
    builder, (_, exception, call) = llvm.IRBuilder(routine.append_basic_block()), routine.args
    table = load_field(context, builder, call_type, call, "table")
    buffers = context.make_array(CompiledCall.layout["table"].numba_type)(context, builder, table).data
    addresses = function.args[0].type
    status = builder.call(function, [builder.bitcast(buffers, addresses), builder.bitcast(exception, addresses)])
    with builder.if_then(builder.icmp_signed("==", status, status.type(Status.DONE.value)), likely=True):
        convention.return_native_none(builder)
    with builder.if_then(builder.icmp_signed("==", status, status.type(Status.DECLINED.value))):
        convention.return_user_exc(builder, Undecided, ())
    builder.ret(callconv.RETCODE_USEREXC)
