"""Coordinates for the effects of a hierarchy, in which they stay about standard normal as their spread moves.

The rest of the density is taken to be a parabola in each effect, which warm-up fits. With the prior, that gives a
normal for the effect given its parents, and the coordinate is the standard score in that normal (Kleppe 2019). So it is
non-centred where the data are weak, and centred where they are strong. Any parabola leaves the sampler exact.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from mcmc_engine.compiler.functions.request import Arguments
from mcmc_engine.compiler.graph.assembly import pack
from mcmc_engine.compiler.graph.elementwise import add_up
from mcmc_engine.compiler.graph.indexing import reshape
from mcmc_engine.compiler.graph.node import Node, ordered
from mcmc_engine.compiler.graph.reductions import total
from mcmc_engine.compiler.graph.rewriting import substitute
from mcmc_engine.compiler.graph_code import GraphCode
from mcmc_engine.compiler.passes.gradient import gradient
from mcmc_engine.compiler.passes.work import work
from mcmc_engine.model.conditionals import conditional, input_key, new_input
from mcmc_engine.model.effects import Effect
from mcmc_engine.model.space import Space
from mcmc_kernels.rescaling import Parabolas
from mcmc_kernels.struct import Routine, fixed

OBSERVED_PARTS = 5


class Buffers(NamedTuple):
    """What the routines of a rescaling read and write, besides the parameters' values and the parabolas."""

    position: np.ndarray
    trial: np.ndarray
    trial_gradient: np.ndarray
    value_gradient: np.ndarray
    parent_gradient: np.ndarray  # Laid out like the values.
    log_jacobian: np.ndarray
    observation: np.ndarray  # `OBSERVED_PARTS` rows, each laid out like the parabolas.


class Routines(NamedTuple):
    forward: Routine  # From `trial` to the effects' values and `log_jacobian`.
    backward: Routine  # From `value_gradient` to the effects' part of `trial_gradient`, and `parent_gradient`.
    inverse: Routine  # From the values to the effects' part of `position`, and with `trial_gradient` to `observation`.


class Rescaling:
    """The compiled map between the effects of one block and their coordinates."""

    def __init__(
        self, space: Space, names: Sequence[str], effects: Sequence[Effect], inputs: Mapping[str, Node]
    ) -> None:
        self._space = space
        self.names = tuple(effect.name for effect in effects)
        self.block = space.block(names, self.names)
        sizes = [space.params[name].size for name in self.names]
        self.size, self.starts = sum(sizes), fixed(np.cumsum([0, *sizes[:-1]]), np.int64)
        conditionals = [conditional(effect, inputs[effect.name]) for effect in effects]

        def each(role: str) -> list[Node]:
            return [new_input(role, name, inputs[name].shape) for name in self.names]

        values, log_jacobians = dict[Node, Node](), []
        for item, coordinates in zip(conditionals, each("trial"), strict=True):
            value, log_jacobian = substitute(item.value_and_log_jacobian(coordinates), values)
            values[item.variable] = value
            log_jacobians.append(log_jacobian)
        forward = [add_up(log_jacobians), *values.values()]
        read = set(ordered(forward))
        self.parents = tuple(name for name in names if inputs.get(name) in read)
        # If so, the same coordinates give other values once another block has moved.
        self.follows_others = any(inputs.get(name) in read for name in space.params if name not in names)
        pulled = [total(adjoint * value) for adjoint, value in zip(each("adjoint"), values.values(), strict=True)]
        backward = gradient(add_up([forward[0], *pulled]), [*each("trial"), *(inputs[name] for name in self.parents)])
        observations = [item.observation(pull) for item, pull in zip(conditionals, each("pull"), strict=True)]
        observed = [reshape(pack(row), (self.size,)) for row in zip(*observations, strict=True)]
        inverse = [*(item.coordinates() for item in conditionals), *observed]
        self.work = work(forward) + work(backward)
        self._codes = [GraphCode("rescaling", results, space.size) for results in (forward, backward, inverse)]
        for code in self._codes:
            code.load()

    def bind(self, arguments: Arguments, parabolas: Parabolas, buffers: Buffers) -> Routines:
        """`arguments` holds views of a point's values, and the data."""
        space, given, start = self._space, dict(arguments), 0

        def of_effects(position: np.ndarray) -> list[np.ndarray]:
            return [position[self.block.coordinates[name]] for name in self.names]

        for name, trial, pull in zip(
            self.names, of_effects(buffers.trial), of_effects(buffers.trial_gradient), strict=True
        ):
            given[input_key("trial", name)], given[input_key("pull", name)] = trial, pull
            given[input_key("adjoint", name)] = buffers.value_gradient[space.places[name]]
            for role in Parabolas.layout:
                given[input_key(role, name)] = getattr(parabolas, role)[start : start + trial.size]
            start += trial.size
        outputs = (
            [buffers.log_jacobian, *(arguments[name] for name in self.names)],
            [
                *of_effects(buffers.trial_gradient),
                *(buffers.parent_gradient[space.places[name]] for name in self.parents),
            ],
            [*of_effects(buffers.position), *buffers.observation],
        )
        return Routines(*(code.bind(given, own) for code, own in zip(self._codes, outputs, strict=True)))
