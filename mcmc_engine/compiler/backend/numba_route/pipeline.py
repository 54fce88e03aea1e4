"""Numba's pipeline for a user's function, with passes added.

A returned dict becomes a tuple, since a real one takes seconds to compile. Registered functions such as `scan` are
inlined, since Numba cannot pass a closure to a function. The others hold Numba to Python's rules.
"""

import numpy as np
from numba.core import ir
from numba.core.compiler import CompilerBase, DefaultPassBuilder, StateDict
from numba.core.compiler_machinery import PassManager, register_pass
from numba.core.dispatcher import Dispatcher
from numba.core.inline_closurecall import inline_closure_call
from numba.core.ir_utils import build_definitions, get_definition, guard
from numba.core.typed_passes import NativeLowering, NopythonTypeInference
from numba.core.untyped_passes import IRProcessing, MakeFunctionToJitFunction, ReconstructSSA

from mcmc_engine.compiler.backend.numba_route.checks import diag, widened
from mcmc_engine.compiler.backend.numba_route.cleanup import LowerWithCleanup
from mcmc_engine.compiler.backend.numba_route.guards import FoldIntegers, GuardArithmetic, Pass
from mcmc_engine.compiler.backend.numba_route.python_types import outer_value
from mcmc_engine.compiler.backend.overloads import inlined_body
from mcmc_engine.compiler.functions.references import python_function
from mcmc_kernels.jit import user_code


def _entries(function: ir.FunctionIR, value: ir.Inst) -> dict[str, ir.Var] | None:
    """The variables in `{"a": x}` or `dict(a=x)`, by key."""
    if getattr(value, "op", None) == "build_map":
        keys = [guard(get_definition, function, key) for key, _ in value.items]
        if keys and all(isinstance(key, ir.Const) for key in keys):
            return {key.value: variable for key, (_, variable) in zip(keys, value.items, strict=True)}
    elif getattr(value, "op", None) == "call" and value.kws and not value.args:
        called = getattr(guard(get_definition, function, value.func), "value", None)
        return dict(value.kws) if called is dict else None
    return None


@register_pass(mutates_CFG=False, analysis_only=False)
class _ReturnTuples(Pass):
    """Rewrites `return {...}` to return the values in the sorted order of their keys."""

    _name = "mcmc_engine_return_tuples"

    def run_pass(self, state: StateDict) -> bool:
        function = state.func_ir
        for block in function.blocks.values():
            if isinstance(block.terminator, ir.Return):
                returned = getattr(guard(get_definition, function, block.terminator.value), "value", None)
                for statement in block.find_insts(ir.Assign):
                    temporary = statement.target == returned and statement.target.is_temp
                    if temporary and (entries := _entries(function, statement.value)):
                        statement.value = ir.Expr.build_tuple([entries[key] for key in sorted(entries)], statement.loc)
        function._definitions = build_definitions(function.blocks)
        return True


@register_pass(mutates_CFG=True, analysis_only=False)
class _InlineRegistered(Pass):
    _name = "mcmc_engine_inline_registered"

    def run_pass(self, state: StateDict) -> bool:
        function = state.func_ir
        for block in function.blocks.values():
            for k, statement in enumerate(block.body):
                is_call = isinstance(statement, ir.Assign) and getattr(statement.value, "op", None) == "call"
                if is_call and (body := inlined_body(outer_value(function, statement.value.func))):
                    inline_closure_call(function, body.__globals__, block, k, body)
                    return self.run_pass(state)
        return True


@register_pass(mutates_CFG=False, analysis_only=False)
class _KeepViews(Pass):
    _name = "mcmc_engine_keep_views"

    def run_pass(self, state: StateDict) -> bool:
        function = state.func_ir
        for block in function.blocks.values():
            for statement in block.find_insts(ir.Assign):
                if outer_value(function, statement.target) is np.diag:
                    statement.value = ir.Global("diag", diag, statement.loc)
        function._definitions = build_definitions(function.blocks)
        return True


@register_pass(mutates_CFG=False, analysis_only=False)
class _WidenArguments(Pass):
    """Python's functions of a narrow number give Python's numbers. Numba's would keep the narrow type."""

    _name = "mcmc_engine_widen_arguments"

    def run_pass(self, state: StateDict) -> bool:
        function = state.func_ir
        for block in function.blocks.values():
            for statement in list(block.find_insts(ir.Assign)):
                call = statement.value
                if getattr(call, "op", None) == "call" and _takes_numbers(outer_value(function, call.func)):
                    call.args = [_widened_before(block, statement, argument) for argument in call.args]
        function._definitions = build_definitions(function.blocks)
        return True


def _takes_numbers(called: object) -> bool:
    return any(called is other for other in (int, float, range)) or getattr(called, "__module__", None) == "math"


def _widened_before(block: ir.Block, statement: ir.Assign, argument: ir.Var) -> ir.Var:
    place = statement.loc
    callee, result = (block.scope.redefine("$widened", place) for _ in range(2))
    position = next(k for k, item in enumerate(block.body) if item is statement)
    block.body[position:position] = [
        ir.Assign(ir.Global("widened", widened, place), callee, place),
        ir.Assign(ir.Expr.call(callee, [argument], (), place), result, place),
    ]
    return result


@register_pass(mutates_CFG=False, analysis_only=False)
class _AdoptInnerFunctions(Pass):
    """Numba compiles a function that is defined inside another, and passed on, with none of our checks."""

    _name = "mcmc_engine_adopt_inner_functions"

    def run_pass(self, state: StateDict) -> bool:
        for block in state.func_ir.blocks.values():
            for statement in block.find_insts(ir.Assign):
                value = statement.value.value if isinstance(statement.value, ir.Global) else None
                if isinstance(value, Dispatcher) and not value.targetoptions.get("boundscheck"):
                    inner = python_function(value)
                    statement.value.value = user_code(inner, pipeline=HelperPipeline) if inner else value
        return True


class HelperPipeline(CompilerBase):
    """For a function that the user's function calls."""

    def passes(self) -> PassManager:
        passes = DefaultPassBuilder.define_nopython_pipeline(self.state)
        passes.add_pass_after(_InlineRegistered, IRProcessing)
        passes.add_pass_after(_AdoptInnerFunctions, MakeFunctionToJitFunction)
        passes.add_pass_after(FoldIntegers, ReconstructSSA)
        passes.add_pass_after(_KeepViews, FoldIntegers)
        passes.add_pass_after(_WidenArguments, _KeepViews)
        passes.add_pass_after(GuardArithmetic, NopythonTypeInference)
        passes.passes = [(LowerWithCleanup if step is NativeLowering else step, text) for step, text in passes.passes]
        return passes

    def define_pipelines(self) -> list[PassManager]:
        passes = self.passes()
        passes.finalize()
        return [passes]


class UserPipeline(HelperPipeline):
    def passes(self) -> PassManager:
        passes = super().passes()
        passes.add_pass_after(_ReturnTuples, IRProcessing)
        return passes
