"""Builds the methods that `model.default` picks for parameters that the user gave none."""

from collections.abc import Iterable
from dataclasses import replace

from mcmc_engine.methods.base import Method, Names, Plan, Prepared, require_density
from mcmc_engine.methods.derived import Collapsed, plan_block, plan_derived, plan_summed
from mcmc_engine.methods.metropolis import Metropolis
from mcmc_engine.methods.nuts import NUTS
from mcmc_engine.methods.slice import Slice
from mcmc_engine.methods.substitute import Substitute
from mcmc_engine.methods.sweep import plan_sweep
from mcmc_engine.model.default import BlockChoice, MethodKind
from mcmc_engine.model.model import Model
from mcmc_engine.model.steps.subject import Heat

_METHODS: dict[MethodKind, type[Method]] = {
    MethodKind.NUTS: NUTS,
    MethodKind.SLICE: Slice,
    MethodKind.METROPOLIS: Metropolis,
}


def _chosen_method(block: BlockChoice) -> Method:
    if not isinstance(block.method, MethodKind):
        return Prepared(plan_derived(block.method))
    method = _METHODS[block.method]()
    method = Substitute(method, block.obstacle) if block.obstacle else method
    return Collapsed(method, block.collapsed) if block.collapsed else method


def chosen_methods(blocks: Iterable[BlockChoice]) -> dict[Names, Method]:
    return {block.names: _chosen_method(block) for block in blocks}


def plan_blocks(model: Model, blocks: Iterable[BlockChoice], heat: Heat = Heat.NONE) -> dict[Names, Plan]:
    """For a sweep."""
    return {names: plan_block(model, names, method, heat) for names, method in chosen_methods(blocks).items()}


class Automatic(Method):
    """What `method=None` stands for."""

    def prepare(self, model: Model, names: Names) -> Plan:
        require_density(model, names)
        blocks, is_sweep, summed = model.default_choice()
        if summed and (marginal := model.marginal()):
            return plan_summed(marginal, self.prepare(marginal.model, blocks[0].names))
        plan = plan_sweep(plan_blocks(model, blocks)) if is_sweep else _chosen_method(*blocks).prepare(model, names)
        return replace(plan, jumps=True)
