"""Decides which method moves the parameters that the user gave none. `methods.choice` builds what is decided here."""

from collections.abc import Callable, Sequence
from enum import Enum
from typing import NamedTuple

from mcmc_engine.compiler.functions.request import Obstacle
from mcmc_engine.model.parts import ModelParts

FEW = 32  # Up to this many coordinates a sweep uses Slice, which minds no change of scale as other blocks move.


class MethodKind(Enum):
    """The values are the names that users know."""

    NUTS = "NUTS"
    SLICE = "Slice"
    METROPOLIS = "Metropolis"


class BlockChoice(NamedTuple):
    names: tuple[str, ...]
    method: MethodKind
    reason: str  # A sentence for users.
    obstacle: Obstacle | None = None  # What keeps it from a gradient, if NUTS would otherwise have been chosen.


class DefaultChoice(NamedTuple):
    blocks: tuple[BlockChoice, ...]  # In scan order. There are none if the model has no density.
    sweep: bool  # Whether they are the steps of a Gibbs sweep. If not, one block has every parameter.


def choose_default(model: ModelParts, find_staircases: Callable[[], Sequence[str]]) -> DefaultChoice:
    """For a whole model. Looking for staircases runs the gradient, so it is done only if NUTS could be used."""
    names = tuple(model.params)
    if not model.terms:
        return DefaultChoice((), sweep=False)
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


def choose_steps(model: ModelParts, names: Sequence[str], few: int = FEW) -> tuple[BlockChoice, ...]:
    """For a sweep: one block for the continuous parameters among these, and one for each integer one."""
    continuous = tuple(name for name in names if name in model.space.continuous)
    blocks = [_continuous_step(model, continuous, few)] if continuous else []
    reason = "Integers move one element at a time: exactly if the range is small, and by a random walk if not."
    blocks += [BlockChoice((name,), MethodKind.METROPOLIS, reason) for name in names if name in model.space.integers]
    return tuple(blocks)


def _continuous_step(model: ModelParts, names: tuple[str, ...], few: int) -> BlockChoice:
    size = model.space.block(names).size
    if size <= few:
        reason = f"For up to {few} coordinates Slice is quick, and it minds no change of scale as other blocks move."
        return BlockChoice(names, MethodKind.SLICE, reason)
    if obstacle := model.gradient_obstacle(names):
        return BlockChoice(names, MethodKind.SLICE, _without_gradient(obstacle), obstacle)
    return BlockChoice(names, MethodKind.NUTS, f"The block has {size} coordinates, and a gradient in them.")


def _without_gradient(obstacle: Obstacle) -> str:
    return f"NUTS needs a gradient, and there is none. {obstacle}"
