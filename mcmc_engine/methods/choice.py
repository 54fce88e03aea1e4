"""Builds the methods that `model.default` picks for parameters that the user gave none."""

from collections.abc import Iterable
from dataclasses import replace

from mcmc_engine.methods.base import Method, Names, Plan, require_density
from mcmc_engine.methods.metropolis import Metropolis
from mcmc_engine.methods.nuts import NUTS
from mcmc_engine.methods.slice import Slice
from mcmc_engine.methods.substitute import Substitute
from mcmc_engine.methods.sweep import plan_sweep
from mcmc_engine.model.default import BlockChoice, MethodKind
from mcmc_engine.model.model import Model

_METHODS: dict[MethodKind, type[Method]] = {
    MethodKind.NUTS: NUTS,
    MethodKind.SLICE: Slice,
    MethodKind.METROPOLIS: Metropolis,
}


def chosen_methods(blocks: Iterable[BlockChoice]) -> dict[Names, Method]:
    methods: dict[Names, Method] = {}
    for block in blocks:
        method = _METHODS[block.method]()
        methods[block.names] = Substitute(method, block.obstacle) if block.obstacle else method
    return methods


class Automatic(Method):
    """What `method=None` stands for."""

    def prepare(self, model: Model, names: Names) -> Plan:
        require_density(model, names)
        choice = model.default_choice()
        plans = {block: method.prepare(model, block) for block, method in chosen_methods(choice.blocks).items()}
        return replace(plan_sweep(plans) if choice.sweep else plans[names], jumps=True)
