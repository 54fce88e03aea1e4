"""Frees a function's arrays when it leaves a call to Python. Numba leaks them at an exception, and this one recurs."""

from llvmlite.ir import Ret
from numba import types
from numba.core import ir, lowering
from numba.core.compiler_machinery import register_pass
from numba.core.typed_passes import NativeLowering

GUARD = "$guard"  # How the name of each variable that `guards` adds starts.


class _Lower(lowering.Lower):
    def init(self) -> None:
        super().init()
        models, kinds = self.context.data_model_manager, self.fndesc.typemap
        self._owners = {name for name, kind in kinds.items() if models[kind].contains_nrt_meminfo()}
        self._singly_assigned_vars -= self._owners  # Each then has a slot, which is empty unless the variable is alive.

    def lower_inst(self, statement: ir.Stmt) -> None:
        before = len(self.function.blocks)
        super().lower_inst(statement)
        if self._may_give_up(statement):
            for block in self.function.blocks[before:]:
                if isinstance(block.terminator, Ret):
                    with self.builder.goto_block(block):
                        for name in sorted(self._owners & self.varmap.keys()):
                            self.decref(self.typeof(name), self.loadvar(name))

    def _may_give_up(self, statement: ir.Stmt) -> bool:
        """Whether this calls a check, or a helper that may hold one."""
        if not isinstance(statement, ir.Assign) or getattr(statement.value, "op", None) != "call":
            return False
        callee = statement.value.func.name
        return callee.startswith(GUARD) or isinstance(self.typeof(callee), types.Dispatcher)


@register_pass(mutates_CFG=True, analysis_only=False)
class LowerWithCleanup(NativeLowering):
    _name = "mcmc_engine_lower_with_cleanup"

    @property
    def lowering_class(self) -> type:
        return _Lower
