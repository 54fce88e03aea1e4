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
from mcmc_engine.compiler.graph.elementwise import absolute, add_up, where
from mcmc_engine.compiler.graph.indexing import rearrange, reshape, take, transpose
from mcmc_engine.compiler.graph.leaves import INPUT, broadcast
from mcmc_engine.compiler.graph.maths import exp, log, sqrt
from mcmc_engine.compiler.graph.matrices import MatrixFunction, cholesky, matmul, solve, solve_lower, solve_upper
from mcmc_engine.compiler.graph.node import Node, make, ordered
from mcmc_engine.compiler.graph.reductions import sum_along, total
from mcmc_engine.compiler.graph.rewriting import substitute
from mcmc_engine.compiler.graph_code import GraphCode
from mcmc_engine.compiler.passes.gradient import gradient
from mcmc_engine.compiler.passes.work import work
from mcmc_engine.model.effects import Effect, column, times
from mcmc_engine.model.space import Space
from mcmc_kernels.rescaling import Parabolas
from mcmc_kernels.struct import Routine, fixed

OBSERVED_PARTS = 5

_LARGEST_LOG = 700.0
_FARTHEST_SHIFT = 5.0  # In sds. A slope with no curvature behind it could carry an effect off without limit.


def _key(role: str, name: str) -> str:
    """The name of an input. None of the user's has a slash."""
    return f"{role}/{name}"


def _input(role: str, name: str, shape: tuple[int, ...]) -> Node:
    return make(INPUT, (), shape, "f", _key(role, name))


def _divided(vector: Node, factor: Node, by: MatrixFunction = solve_lower) -> Node:
    """Undo `times`."""
    return vector / factor if factor.ndim == vector.ndim else reshape(by(factor, column(vector)), vector.shape)


def _diagonal(factor: Node, like: Node) -> Node:
    return factor if factor.ndim == like.ndim else rearrange(factor, lambda index: np.diagonal(index, 0, -2, -1))


class _Conditional:
    """The normal for an effect's noise. Its precision is `root @ root.T`, and its mean is `shift` over `root.T`."""

    def __init__(self, effect: Effect, variable: Node) -> None:
        self.effect, self.variable, self._shape = effect, variable, effect.prior.elements.shape
        name, _, loading, offset, weight = effect
        information, slope, centre = (_input(role, name, self._shape) for role in Parabolas.layout)
        slope = slope * (weight * weight)
        information = information * (weight * weight) + slope * slope * _FARTHEST_SHIFT**-2
        pull = slope - information * (offset - centre)
        self._is_scalar = len(self._shape) == 1
        if self._is_scalar:
            self.root = sqrt(1 + loading * loading * information)
            self._inverse_root = 1 / self.root
            self.shift = loading * pull * self._inverse_root
        else:
            self.root = cholesky(np.eye(self._shape[1]) + matmul(transpose(loading), column(information) * loading))
            self.shift = _divided(times(transpose(loading), pull), self.root)

    def _in_order(self, node: Node) -> Node:
        return take(node, self.effect.prior.elements)

    def _as_variable(self, node: Node) -> Node:
        places = np.argsort(self.effect.prior.elements, axis=None).reshape(self.variable.shape)
        return take(broadcast(node, self._shape), places)

    def value_and_log_jacobian(self, coordinates: Node) -> tuple[Node, Node]:
        prior, score = self.effect.prior, self._in_order(coordinates) + self.shift
        if self._is_scalar:
            noise = score * self._inverse_root
        else:
            noise = reshape(solve_upper(transpose(self.root), column(score)), self._shape)
        value = prior.mean + times(prior.root, noise)
        log_jacobian = total(log(absolute(_diagonal(prior.root, noise)))) - total(log(_diagonal(self.root, noise)))
        if prior.is_logarithmic:
            log_jacobian += total(where(absolute(value) < _LARGEST_LOG, value, -np.inf))
            value = exp(value)
        return self._as_variable(value), log_jacobian

    def _noise(self) -> Node:
        prior, value = self.effect.prior, self._in_order(self.variable)
        return _divided((log(value) if prior.is_logarithmic else value) - prior.mean, prior.root)

    def coordinates(self) -> Node:
        upper = self.root if self._is_scalar else transpose(self.root)
        return self._as_variable(times(upper, self._noise()) - self.shift)

    def observation(self, of_coordinates: Node) -> list[Node]:
        """The effect's prior sd, its place, its sd and weight there, and that sd times the gradient of the rest."""
        _, _, loading, offset, weight = self.effect
        noise = self._noise()
        of_noise = times(self.root, self._in_order(of_coordinates)) + noise
        if self._is_scalar:
            prior_sd, spread, pull = loading, loading * self._inverse_root, of_noise * self._inverse_root
        else:
            prior_sd = sqrt(reshape(sum_along(loading * loading, [2]), self._shape))
            half = solve_lower(self.root, transpose(loading))
            spread = sqrt(reshape(sum_along(half * half, [1]), self._shape))
            pull = spread * _divided(of_noise, transpose(loading), solve)
        parts = (prior_sd, offset + times(loading, noise), spread, weight, pull)
        return [broadcast(node, self._shape) for node in parts]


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
        conditionals = [_Conditional(effect, inputs[effect.name]) for effect in effects]

        def each(role: str) -> list[Node]:
            return [_input(role, name, inputs[name].shape) for name in self.names]

        values, log_jacobians = dict[Node, Node](), []
        for conditional, coordinates in zip(conditionals, each("trial"), strict=True):
            value, log_jacobian = substitute(conditional.value_and_log_jacobian(coordinates), values)
            values[conditional.variable] = value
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
        inverse = [*(conditional.coordinates() for conditional in conditionals), *observed]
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
            given[_key("trial", name)], given[_key("pull", name)] = trial, pull
            given[_key("adjoint", name)] = buffers.value_gradient[space.places[name]]
            for role in Parabolas.layout:
                given[_key(role, name)] = getattr(parabolas, role)[start : start + trial.size]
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
