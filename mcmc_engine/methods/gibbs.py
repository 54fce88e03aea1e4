"""Gibbs sweeps."""

from collections.abc import Mapping
from typing import Literal

from mcmc_engine.errors import ModelError
from mcmc_engine.methods.base import Method, Names, Plan, require_density, require_method
from mcmc_engine.methods.choice import chosen_methods
from mcmc_engine.methods.derived import plan_block
from mcmc_engine.methods.supplied import plan_conditional
from mcmc_engine.methods.sweep import plan_sweep
from mcmc_engine.model.binding import Function
from mcmc_engine.model.data import unknown_name
from mcmc_engine.model.default import choose_steps
from mcmc_engine.model.model import Model
from mcmc_engine.model.steps.subject import Heat

Update = Method | Function


class Gibbs(Method):
    """Updates one block of parameters at a time, given the others. The whole sweep runs as compiled code.

    Parameters
    ----------
    steps
        For each name or tuple of names, in scan order: a method, or a function that takes `rng`, parameters and data
        by name and returns a draw from the exact conditional. The steps of the parameters that are left out are
        derived from the density: conjugate ones where it has that form, and otherwise Slice or NUTS.
    scan
        "systematic", or "random" to pick each of a sweep's updates at random.
    """

    def __init__(
        self, steps: Mapping[str | Names, Update] | None = None, *, scan: Literal["systematic", "random"] = "systematic"
    ) -> None:
        steps = {} if steps is None else steps
        if scan not in ("systematic", "random"):
            raise ValueError(f'scan must be "systematic" or "random"; got {scan!r}.')
        if not isinstance(steps, Mapping):
            raise TypeError('steps must be a dict, such as {"rate": draw_rate, ("a", "b"): mc.Slice()}.')
        self.steps: dict[Names, Update] = {
            key if isinstance(key, tuple) else (key,): step for key, step in steps.items()
        }
        self.scan = scan
        for step in self.steps.values():
            if isinstance(step, type) or not callable(step):
                require_method(step)

    def blocks(self, model: Model, names: Names, heat: Heat = Heat.NONE) -> dict[Names, Update]:
        """The steps, followed by derived or default ones for the parameters that they leave out."""
        for block in self.steps:
            for name in block:
                if name not in names:
                    raise ModelError(f"Gibbs has a step for {unknown_name(name, names, 'parameter')}")
            if not block or len(set(block)) < len(block):
                raise ModelError(f"A block names each of its parameters once; got {block}.")
        if left := tuple(name for name in names if not any(name in block for block in self.steps)):
            require_density(model, left)
        return {**self.steps, **chosen_methods(choose_steps(model, left, heat))}

    def prepare(self, model: Model, names: Names) -> Plan:
        return self.prepare_rung(model, names, Heat.NONE)

    def prepare_rung(self, model: Model, names: Names, heat: Heat) -> Plan:
        plans = {
            block: plan_block(model, block, step, heat)
            if isinstance(step, Method)
            else plan_conditional(model, block, step)
            for block, step in self.blocks(model, names, heat).items()
        }
        return plan_sweep(plans, at_random=self.scan == "random")
