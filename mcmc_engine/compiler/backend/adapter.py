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
from mcmc_kernels.native.codegen import WORD
from mcmc_kernels.native.layout import DATA_WORD


def add_routine(function: llvm.Function, name: str, may_decline: bool) -> None:
    """Define the code of a `CompiledCall` whose table holds the addresses of the function's buffers."""
    convention, call_type = cpu_target.target_context.call_conv, CompiledCall._numba_type_
    routine = llvm.Function(function.module, convention.get_function_type(types.none, [call_type]), name)
    builder, (_, exception, call) = llvm.IRBuilder(routine.append_basic_block()), routine.args
    addresses = function.args[0].type
    words = builder.bitcast(call, addresses.as_pointer())
    table = builder.load(builder.gep(words, [WORD(CompiledCall.layout["table"].offset + DATA_WORD)]))
    status = builder.call(function, [table, builder.bitcast(exception, addresses)])

    def status_is(expected: Status) -> llvm.Value:
        return builder.icmp_signed("==", status, status.type(expected.value))

    if may_decline:
        with builder.if_then(status_is(Status.DECLINED), likely=False):
            convention.return_user_exc(builder, Undecided, ())
    raised = builder.select(status_is(Status.RAISED), callconv.RETCODE_USEREXC, callconv.RETCODE_EXC)
    builder.ret(builder.select(status_is(Status.DONE), callconv.RETCODE_NONE, raised))
