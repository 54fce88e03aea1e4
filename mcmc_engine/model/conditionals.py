"""The normal that stands for an effect given its parents, and the maps between the effect and its standard score.

Its precision is `root @ root.T`, and its mean is `shift` over `root.T`.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np

from mcmc_engine.compiler.graph.assembly import combine
from mcmc_engine.compiler.graph.elementwise import absolute, add, add_up, multiply, where
from mcmc_engine.compiler.graph.indexing import rearrange, reshape, take, transpose
from mcmc_engine.compiler.graph.kinds import Kind
from mcmc_engine.compiler.graph.leaves import INPUT, as_node, broadcast, is_number, positions
from mcmc_engine.compiler.graph.maths import exp, log, sqrt
from mcmc_engine.compiler.graph.matrices import MatrixFunction, cholesky, matmul, solve, solve_lower, solve_upper
from mcmc_engine.compiler.graph.node import Node, make
from mcmc_engine.compiler.graph.reductions import sum_along, total
from mcmc_engine.model.effects import Effect, column, times
from mcmc_kernels.rescaling import Parabolas

_LARGEST_LOG = 700.0
_FARTHEST_SHIFT = 5.0  # In sds. A slope with no curvature behind it could carry an effect off without limit.
_SHORT_GROUP = 4  # Members. The code for each member's own array grows with the cube of this.

Vector = list[Node]  # An array over the groups for each member.
Matrix = list[Vector]


def input_key(role: str, name: str) -> str:
    """The name of an input. None of the user's has a slash."""
    return f"{role}/{name}"


def new_input(role: str, name: str, shape: tuple[int, ...], kind: Kind = "f") -> Node:
    return make(INPUT, (), shape, kind, input_key(role, name))


def _parabola(information: Node, slope: Node, centre: Node, offset: Node, weight: Node) -> tuple[Node, Node]:
    """The curvature of the rest of the density, and its slope where the noise is 0."""
    slope = slope * (weight * weight)
    information = information * (weight * weight) + slope * slope * _FARTHEST_SHIFT**-2
    return information, slope - information * (offset - centre)


class Conditional(ABC):
    def __init__(self, effect: Effect, variable: Node) -> None:
        self.effect, self.variable, self._shape = effect, variable, effect.prior.elements.shape
        self._fitted = [new_input(role, effect.name, self._shape) for role in Parabolas.layout]

    @abstractmethod
    def _from_scores(self, scores: Node) -> tuple[Node, Node]:
        """The variable or its log, and the log Jacobian."""

    @abstractmethod
    def _to_scores(self, value: Node) -> Node: ...

    @abstractmethod
    def _observe(self, value: Node, of_scores: Node) -> list[Node]:
        """The effect's prior sd, its place and its sd, and that sd times the gradient of the rest."""

    def value_and_log_jacobian(self, coordinates: Node) -> tuple[Node, Node]:
        value, log_jacobian = self._from_scores(self._in_order(coordinates))
        if self.effect.prior.is_logarithmic:
            log_jacobian += total(where(absolute(value) < _LARGEST_LOG, value, -np.inf))
            value = exp(value)
        return self._as_variable(value), log_jacobian

    def coordinates(self) -> Node:
        return self._as_variable(self._to_scores(self._value()))

    def observation(self, of_coordinates: Node) -> list[Node]:
        """What `_observe` gives, with the effect's weight before the last."""
        *parts, pull = self._observe(self._value(), self._in_order(of_coordinates))
        return [broadcast(node, self._shape) for node in (*parts, self.effect.weight, pull)]

    def _value(self) -> Node:
        value = self._in_order(self.variable)
        return log(value) if self.effect.prior.is_logarithmic else value

    def _in_order(self, node: Node) -> Node:
        return take(node, self.effect.prior.elements)

    def _as_variable(self, node: Node) -> Node:
        places = np.argsort(self.effect.prior.elements, axis=None).reshape(self.variable.shape)
        return take(broadcast(node, self._shape), places)


def _dot(first: Sequence[Node], second: Sequence[Node]) -> Node:
    """Over the length of the shorter."""
    return add_up(a * b for a, b in zip(first, second, strict=False) if not is_number(a, 0))


def _transposed(matrix: Matrix) -> Matrix:
    return [list(row) for row in zip(*matrix, strict=True)]


class _Root:
    """The lower Cholesky factor of `ridge * I + matrix.T @ diag(weights) @ matrix`."""

    def __init__(self, matrix: Matrix, weights: Sequence[Node], ridge: float) -> None:
        self.rows: Matrix = []  # Each ends at the diagonal.
        self.reciprocals: Vector = []  # Of that diagonal.
        columns = _transposed(matrix)
        for i, own in enumerate(columns):
            *before, square = (_dot(list(map(multiply, own, other)), weights) for other in columns[: i + 1])
            row = self.solve(before)
            self.rows.append([*row, sqrt(ridge + square - _dot(row, row))])
            self.reciprocals.append(1 / self.rows[i][i])

    def below(self, member: int) -> Vector:
        """A column, from the diagonal down."""
        return [row[member] for row in self.rows[member:]]

    def solve(self, vector: Sequence[Node]) -> Vector:
        solution = Vector()
        for entry, row, reciprocal in zip(vector, self.rows, self.reciprocals, strict=True):
            solution.append((entry - _dot(row, solution)) * reciprocal)
        return solution

    def solve_transposed(self, vector: Sequence[Node]) -> Vector:
        solution = Vector()
        for i in reversed(range(len(vector))):
            solution.insert(0, (vector[i] - _dot(self.below(i)[1:], solution)) * self.reciprocals[i])
        return solution


class _ByMembers(Conditional):
    """For single numbers and short groups. All is arithmetic on arrays over the groups, which fuses and vectorises."""

    def __init__(self, effect: Effect, variable: Node) -> None:
        super().__init__(effect, variable)
        self._mean, self._prior_root = self._members(effect.prior.mean), self._entries(effect.prior.root)
        by_member = zip(*map(self._members, [*self._fitted, effect.offset, effect.weight]), strict=True)
        information, pull = zip(*(_parabola(*parts) for parts in by_member), strict=True)
        self._loading = self._entries(effect.loading)
        self._root = _Root(self._loading, information, ridge=1.0)
        self._shift = self._root.solve([_dot(own, pull) for own in _transposed(self._loading)])

    def _members(self, node: Node) -> Vector:
        if len(self._shape) == 1:
            return [node]
        return [take(broadcast(node, self._shape), index) for index in positions(self._shape).T]

    def _entries(self, node: Node) -> Matrix:
        if node.ndim == len(self._shape):  # It is the diagonal.
            diagonal = self._members(node)
            return [
                [entry if j == i else as_node(0.0) for j in range(len(diagonal))] for i, entry in enumerate(diagonal)
            ]
        shape = (*self._shape, self._shape[1])
        return [[take(broadcast(node, shape), index) for index in row] for row in np.moveaxis(positions(shape), 0, -1)]

    def _joined(self, vector: Vector) -> Node:
        members = [broadcast(member, self._shape[:1]) for member in vector]
        return members[0] if len(self._shape) == 1 else combine(members, lambda codes: np.stack(codes, axis=-1))

    def _from_scores(self, scores: Node) -> tuple[Node, Node]:
        noise = self._root.solve_transposed(list(map(add, self._members(scores), self._shift)))
        value = [self._mean[i] + _dot(row[: i + 1], noise) for i, row in enumerate(self._prior_root)]
        logs = [
            total(log(absolute(row[i]))) - total(log(self._root.rows[i][i])) for i, row in enumerate(self._prior_root)
        ]
        return self._joined(value), add_up(logs)

    def _noise(self, value: Node) -> Vector:
        noise = Vector()
        for i, member in enumerate(self._members(value)):
            noise.append((member - self._mean[i] - _dot(self._prior_root[i], noise)) / self._prior_root[i][i])
        return noise

    def _to_scores(self, value: Node) -> Node:
        noise = self._noise(value)
        return self._joined([_dot(self._root.below(i), noise[i:]) - shift for i, shift in enumerate(self._shift)])

    def _observe(self, value: Node, of_scores: Node) -> list[Node]:
        noise, loading, slopes = self._noise(value), self._loading, self._members(of_scores)
        of_noise = [_dot(row, slopes) + member for row, member in zip(self._root.rows, noise, strict=True)]
        place = self.effect.offset + self._joined([_dot(row, noise) for row in loading])
        if len(self._shape) == 1:
            ((scale,),), (reciprocal,) = loading, self._root.reciprocals
            return [scale, place, scale * reciprocal, of_noise[0] * reciprocal]
        prior_sd = self._joined([sqrt(_dot(row, row)) for row in loading])
        spread = self._joined([sqrt(_dot(half, half)) for half in map(self._root.solve, loading)])
        gram = _Root(loading, [as_node(1.0)] * len(loading), ridge=0.0)  # To solve by the loading's transpose.
        solution = gram.solve_transposed(gram.solve(of_noise))
        return [prior_sd, place, spread, spread * self._joined([_dot(row, solution) for row in loading])]


def _divided(vector: Node, factor: Node, by: MatrixFunction = solve_lower) -> Node:
    """Undo `times`."""
    return vector / factor if factor.ndim == vector.ndim else reshape(by(factor, column(vector)), vector.shape)


def _diagonal(factor: Node) -> Node:
    """Of each group's factor, which may be given as just that."""
    return factor if factor.ndim == 2 else rearrange(factor, lambda index: np.diagonal(index, 0, -2, -1))


class _ByMatrices(Conditional):
    """For longer groups."""

    def __init__(self, effect: Effect, variable: Node) -> None:
        super().__init__(effect, variable)
        loading, (information, slope, centre) = effect.loading, self._fitted
        information, pull = _parabola(information, slope, centre, effect.offset, effect.weight)
        self._root = cholesky(np.eye(self._shape[1]) + matmul(transpose(loading), column(information) * loading))
        self._shift = _divided(times(transpose(loading), pull), self._root)

    def _from_scores(self, scores: Node) -> tuple[Node, Node]:
        prior = self.effect.prior
        noise = reshape(solve_upper(transpose(self._root), column(scores + self._shift)), self._shape)
        log_jacobian = total(log(absolute(_diagonal(prior.root)))) - total(log(_diagonal(self._root)))
        return prior.mean + times(prior.root, noise), log_jacobian

    def _noise(self, value: Node) -> Node:
        return _divided(value - self.effect.prior.mean, self.effect.prior.root)

    def _to_scores(self, value: Node) -> Node:
        return times(transpose(self._root), self._noise(value)) - self._shift

    def _observe(self, value: Node, of_scores: Node) -> list[Node]:
        loading, noise = self.effect.loading, self._noise(value)
        prior_sd = sqrt(reshape(sum_along(loading * loading, [2]), self._shape))
        half = solve_lower(self._root, transpose(loading))
        spread = sqrt(reshape(sum_along(half * half, [1]), self._shape))
        pull = spread * _divided(times(self._root, of_scores) + noise, transpose(loading), solve)
        return [prior_sd, self.effect.offset + times(loading, noise), spread, pull]


def conditional(effect: Effect, variable: Node) -> Conditional:
    is_short = effect.prior.elements[0].size <= _SHORT_GROUP
    return _ByMembers(effect, variable) if is_short else _ByMatrices(effect, variable)
