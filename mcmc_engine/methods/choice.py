"""Picks methods for parameters that the user gave none."""

from mcmc_engine.methods.base import Method, Names, Plan, require_density
from mcmc_engine.methods.metropolis import Metropolis
from mcmc_engine.methods.nuts import NUTS
from mcmc_engine.methods.slice import Slice
from mcmc_engine.methods.substitute import Substitute
from mcmc_engine.methods.sweep import plan_sweep
from mcmc_engine.model.model import Model

_FEW = 32  # Up to this many coordinates a sweep uses Slice, which minds no change of scale as other blocks move.


def default_blocks(model: Model, names: Names, few: int = _FEW) -> dict[Names, Method]:
    """One block for the continuous parameters among these, and one for each integer one."""
    blocks: dict[Names, Method] = {}
    if continuous := tuple(name for name in names if name in model.space.continuous):
        if model.space.block(continuous).size <= few:
            blocks[continuous] = Slice()
        elif obstacle := model.gradient_obstacle(continuous):
            blocks[continuous] = Substitute(Slice(), obstacle)
        else:
            blocks[continuous] = NUTS()
    return blocks | {(name,): Metropolis() for name in names if name in model.space.integers}


class Automatic(Method):
    """What `method=None` stands for."""

    def prepare(self, model: Model, names: Names) -> Plan:
        require_density(model, names)
        if model.space.integers:
            return plan_sweep(
                {block: step.prepare(model, block) for block, step in default_blocks(model, names).items()}
            )
        if obstacle := model.gradient_obstacle(names):
            return Substitute(Metropolis(), obstacle).prepare(model, names)
        return (Slice() if model.staircases() else NUTS()).prepare(model, names)
