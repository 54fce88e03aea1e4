"""Decides which method moves the parameters that the user gave none. `methods.choice` builds what is decided here."""

from collections.abc import Callable, Sequence
from enum import Enum
from typing import NamedTuple

from mcmc_engine.compiler.functions.request import Obstacle
from mcmc_engine.model.parts import ModelParts
from mcmc_engine.model.steps.base import DerivedStep
from mcmc_engine.model.steps.derivation import Derivation
from mcmc_engine.model.steps.local import LocalDensity
from mcmc_engine.model.steps.subject import Heat

FEW = 32  # Up to this many coordinates a sweep uses Slice, which minds no change of scale as other blocks move.

_BY_ELEMENTS = "Integers move one element at a time: exactly if the range is small, and by a random walk if not."
_REFUTED = "The step that was derived could not be confirmed by differences of the density."


class MethodKind(Enum):
    """The values are the names that users know."""

    NUTS = "NUTS"
    SLICE = "Slice"
    METROPOLIS = "Metropolis"


class BlockChoice(NamedTuple):
    names: tuple[str, ...]
    method: MethodKind | DerivedStep
    reason: str  # A sentence for users.
    obstacle: Obstacle | None = None  # What keeps it from a gradient, if NUTS would otherwise have been chosen.
    collapsed: LocalDensity | None = None  # What the method sees, if the block's last parameter is integrated out.

    @property
    def name(self) -> str:
        return self.method.value if isinstance(self.method, MethodKind) else self.method.name


class DefaultChoice(NamedTuple):
    blocks: tuple[BlockChoice, ...]  # In scan order. There are none if the model has no density.
    sweep: bool  # Whether they are the steps of a Gibbs sweep. If not, one block has every parameter,
    summed: tuple[DerivedStep, ...] = ()  # but for those that are summed out, and then drawn by these.


def choose_default(model: ModelParts, find_staircases: Callable[[], Sequence[str]]) -> DefaultChoice:
    """For a whole model, with nothing summed out.

    Looking for staircases runs the gradient, so it is done only if NUTS could be used.
    """
    names = tuple(model.params)
    if not model.terms:
        return DefaultChoice((), sweep=False)
    if not model.space.continuous and (summation := Derivation.of(model).summation):
        return DefaultChoice(tuple(map(_derived, summation.draws)), sweep=True)
    if model.space.integers:
        return DefaultChoice(choose_steps(model, names), sweep=True)
    if obstacle := model.gradient_obstacle(names):
        block = BlockChoice(names, MethodKind.METROPOLIS, _without_gradient(obstacle), obstacle)
    elif staircases := find_staircases():
        reason = f"The density moves in jumps with {', '.join(staircases)}, which no gradient shows."
        block = BlockChoice(names, MethodKind.SLICE, reason)
    else:
        block = BlockChoice(names, MethodKind.NUTS, "Every parameter is continuous, and the density has a gradient.")
    return DefaultChoice((block,), sweep=False)


def choose_steps(
    model: ModelParts, names: Sequence[str], heat: Heat = Heat.NONE, few: int = FEW
) -> tuple[BlockChoice, ...]:
    """For a sweep: a block of the continuous parameters with no derived step, those steps, and other integers."""
    derivation = Derivation.of(model, heat)
    derived = derivation.steps(tuple(names))
    left = [name for name in names if not any(name in step.names for step in derived)]
    continuous = tuple(name for name in left if name in model.space.continuous)
    blocks = [continuous_step(model, continuous, few)] if continuous else []
    if blocks and blocks[0].method is MethodKind.SLICE and (local := derivation.collapsed(continuous, derived)):
        assert local.integrated
        (name,), derived = local.integrated.names, [step for step in derived if step is not local.integrated]
        reason = (
            f"{blocks[0].reason} It moves with {name} integrated out, and then that is drawn: {local.integrated.name}."
        )
        blocks[0] = blocks[0]._replace(names=(*continuous, name), reason=reason, collapsed=local)
    blocks += map(_derived, derived)
    blocks += [BlockChoice((name,), MethodKind.METROPOLIS, _BY_ELEMENTS) for name in left if name not in continuous]
    return tuple(
        block if derivation.refuted.isdisjoint(block.names) else block._replace(reason=f"{_REFUTED} {block.reason}")
        for block in blocks
    )


def _derived(step: DerivedStep) -> BlockChoice:
    return BlockChoice(step.names, step, step.reason)


def continuous_step(model: ModelParts, names: tuple[str, ...], few: int) -> BlockChoice:
    size = model.space.block(names).size
    if size <= few:
        reason = f"For up to {few} coordinates Slice is quick, and it minds no change of scale as other blocks move."
        return BlockChoice(names, MethodKind.SLICE, reason)
    if obstacle := model.gradient_obstacle(names):
        return BlockChoice(names, MethodKind.SLICE, _without_gradient(obstacle), obstacle)
    return BlockChoice(names, MethodKind.NUTS, f"The block has {size} coordinates, and a gradient in them.")


def _without_gradient(obstacle: Obstacle) -> str:
    return f"NUTS needs a gradient, and there is none. {obstacle}"
