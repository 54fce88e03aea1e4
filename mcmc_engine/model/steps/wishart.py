"""Wishart and inverse Wishart conditionals: a log-determinant, and terms that are linear in a matrix or its inverse."""

import numpy as np

from mcmc_engine.compiler.graph.elementwise import divide, multiply
from mcmc_engine.compiler.graph.indexing import reshape, take, transpose
from mcmc_engine.compiler.graph.leaves import core
from mcmc_engine.compiler.graph.maths import exp, log
from mcmc_engine.compiler.graph.matrices import cholesky, invert, slogdet
from mcmc_engine.compiler.graph.node import Node
from mcmc_engine.compiler.passes.linear_parts import Readers, linear_parts
from mcmc_engine.distributions.textbook import inverted, log_determinant, textbook_form
from mcmc_engine.model.state import State, scratch
from mcmc_engine.model.steps.base import BoundStep, DerivedStep, new_update
from mcmc_engine.model.steps.program import Program, Underivable
from mcmc_engine.model.steps.subject import Subject, arguments_of
from mcmc_engine.model.supports import Covariance
from mcmc_kernels.derived.wishart import WishartMatrix


def _weights(whole: Node, source: Node) -> dict[Node, Node]:
    """Of each node in which the total is linear."""
    readers, size = Readers([source]), source.shape[-1]

    def inversion(matrix: Node) -> tuple[Node, Node]:
        """In terms of the source, for it, its inverse, and multiples of those."""
        matrix = core(matrix)
        if matrix is invert(source):
            return source, -log_determinant(source)
        if matrix.primitive in (multiply, divide):
            inner, factor = (
                matrix.args[::-1] if matrix.primitive is multiply and matrix.args[0].size == 1 else matrix.args
            )
            if factor.size == 1 and factor not in readers:
                factor = take(factor if matrix.primitive is multiply else 1 / factor, 0)
                inverse, log_volume = inversion(inner)
                return inverse / factor, log_volume + size * log(factor)
        return inverted(matrix)

    def opening(node: Node) -> Node | None:
        if node is log(take(slogdet(source), 0) * exp(log_determinant(source))):
            return log_determinant(source)
        return textbook_form(node, inversion)

    return dict(linear_parts(whole, readers, opening).parts)


class WishartStep(DerivedStep):
    def __init__(self, subject: Subject, name: str) -> None:
        whole, source = subject.total([name]), subject.input(name)
        if whole is None or not isinstance(subject.space.params[name], Covariance):
            raise Underivable
        weights, size = _weights(whole, source), source.shape[-1]
        self.names, self._is_inverse = (name,), invert(source) in weights
        linear = invert(source) if self._is_inverse else source
        if weights.keys() != {slogdet(source), linear}:
            raise Underivable
        power, matrix = 2 * take(weights[slogdet(source)], 1), -(weights[linear] + transpose(weights[linear]))
        df, scale = (-power - size - 1, matrix) if self._is_inverse else (power + size + 1, invert(matrix))
        self._program = Program([reshape(df, (1,)), cholesky(scale)])
        self.name = "inverse Wishart" if self._is_inverse else "Wishart"
        self.reason = f"Given the rest, it is {self.name}."

    def bind(self, state: State) -> BoundStep:
        bound = self._program.bind(arguments_of(state))
        (df, root), update = bound.outputs, new_update(state, self.names, bound.routines)
        work, product, drawn = scratch((3, *root.shape))
        routine = WishartMatrix(
            update=update, is_inverse=self._is_inverse, df=df, root=root, work=work, product=product, drawn=drawn
        )

        def log_density(elements: np.ndarray) -> float:
            x, scale = state.values[self.names[0]], root @ root.T
            power = -df[0] - len(x) - 1 if self._is_inverse else df[0] - len(x) - 1
            ratio = np.linalg.solve(x, scale) if self._is_inverse else np.linalg.solve(scale, x)
            return 0.5 * (power * np.linalg.slogdet(x)[1] - np.trace(ratio))

        return BoundStep(routine, update, log_density)
