"""Lets code that Numba compiles call the machine code of a graph of single numbers."""

from collections.abc import Callable, Sequence

from llvmlite import ir as llvm
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from mcmc_engine.compiler.backend import emission, ir, machine
from mcmc_engine.compiler.backend.broadcast import define
from mcmc_engine.compiler.backend.listing import Listing
from mcmc_engine.compiler.graph.leaves import as_node
from mcmc_engine.compiler.graph.node import Node
from mcmc_kernels.jit import inline
from mcmc_kernels.native.codegen import (
    WORD,
    Builder,
    Context,
    Definition,
    Signature,
    Type,
    TypingContext,
    Value,
    Values,
)

_FLOAT, _ADDRESSES = llvm.DoubleType(), cgutils.voidptr_t.as_pointer()
_ENTRY = llvm.FunctionType(cgutils.int32_t, [_ADDRESSES, _ADDRESSES])


def _on_stack(builder: Builder, kind: llvm.Type, count: int) -> Value:
    """Room that belongs to one call, so that any number of threads may run the code."""
    with builder.goto_entry_block():
        return builder.alloca(kind, count)


def callable_in_numba(result: Node, names: Sequence[str]) -> Callable[..., float]:
    """For compiled code: the result, as a function of the inputs with these names. All are single floats.

    The graph must be arithmetic alone, with no loop, draw or solver, so that its code cannot fail.
    """
    listing = Listing(emission.write("formula", [result], as_node(False), as_node(0.0), len(names)))
    addresses, _ = machine.load(listing)

    def generate(context: Context, builder: Builder, signature: Signature, arguments: Values) -> Value:
        given, output = dict(zip(names, cgutils.unpack_tuple(builder, arguments[0]), strict=True)), None
        table = _on_stack(builder, cgutils.voidptr_t, len(listing.function.parameters))
        for position, (_, binding) in enumerate(listing.function.parameters):
            match binding:
                case ir.FromArgument(name):
                    buffer = cgutils.alloca_once_value(builder, given[name])
                case ir.ToOutput():
                    buffer = output = _on_stack(builder, _FLOAT, 1)
                case ir.WorkSpace(size):
                    buffer = _on_stack(builder, _FLOAT, size)
                case ir.Data(values):  # The listing keeps them alive.
                    buffer = context.add_dynamic_addr(builder, values.ctypes.data, "data")
                case _:
                    raise TypeError(f"a graph that needs {binding} is more than arithmetic")
            builder.store(builder.bitcast(buffer, cgutils.voidptr_t), builder.gep(table, [WORD(position)]))
        entry = builder.bitcast(context.add_dynamic_addr(builder, addresses.in_c, "formula"), _ENTRY.as_pointer())
        builder.call(entry, [table, _ADDRESSES(None)])
        return builder.load(output)

    @intrinsic
    def run(typing_context: TypingContext, numbers: Type) -> Definition:
        return types.float64(types.UniTuple(types.float64, len(names))), generate

    variables = ", ".join(f"a{position}" for position in range(len(names)))
    return inline(define(variables, [f"return run(({variables},))"], run=run))
