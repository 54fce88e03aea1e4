"""A call of one of SciPy's solvers in a trace: its callback is traced once, on placeholders."""

import math
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from mcmc_engine.compiler.frontend import concrete, paths, registry, scalars
from mcmc_engine.compiler.frontend.array import Function, Value, depends, node_of, wrap
from mcmc_engine.compiler.frontend.paths import Untraceable, refuse
from mcmc_engine.compiler.graph.elementwise import cast
from mcmc_engine.compiler.graph.indexing import reshape
from mcmc_engine.compiler.graph.kinds import Shape
from mcmc_engine.compiler.graph.leaves import broadcast, placeholder
from mcmc_engine.compiler.graph.node import Node
from mcmc_engine.compiler.solvers.call import PYTHON_FLOAT, Call, InScipy, Unsupported, Variable, shape_of
from mcmc_engine.compiler.solvers.callbacks import Callback, closed
from mcmc_engine.compiler.solvers.problem import Problem, solve
from mcmc_engine.compiler.solvers.reference import checked
from mcmc_engine.compiler.solvers.translations import translation_of


class _OnData(Exception):
    """Nothing in a call depends on a parameter."""


class _Steps:
    """The solution at a solver's own steps, whose number depends on the parameters. Only the last can be read."""

    def __init__(self, final: Value, axis: int) -> None:
        self._final, self._axis = final, axis  # That of the steps.

    def __getitem__(self, key: Value) -> Value:
        items = list(key) if isinstance(key, tuple) else [key]
        if len(items) == self._axis == 1 and key is not ...:
            final = self._final[key]
            return _Steps(final, final.ndim)
        step = items.pop(self._axis) if len(items) > self._axis else None
        if not isinstance(step, int | np.integer) or step != -1:
            self._refuse()
        return self._final[tuple(items)]

    def __getattr__(self, name: str) -> Value:
        return _Steps(self._final, self._final.ndim - self._axis) if name == "T" else self._refuse()

    def _refuse(self, *_: object, **__: object) -> Value:
        refuse("without `t_eval`, only the last column of `y` from `solve_ivp` can be traced")

    __array__ = __iter__ = __len__ = _refuse


def _fitted(value: object, shape: Shape) -> Node:
    node = cast(node_of(value), "f")
    return reshape(node, shape) if node.size == math.prod(shape) else broadcast(node, shape)


class TracedCall(Call):
    _parameters: list[Node]
    _is_solved = False

    def callback(self, function: Function, variables: Sequence[Variable], shape: Shape, count: int = 1) -> Callback:
        slots = [placeholder(shape_of(variable)) for variable in variables]
        # A column for a vectorised function is still a vector to the solver.
        vectors = [placeholder((slot.size,)) if slot.ndim > len(shape) else slot for slot in slots]

        def run() -> list[Node]:
            nodes = [reshape(vector, slot.shape) for vector, slot in zip(vectors, slots, strict=True)]
            pairs = zip(variables, nodes, strict=True)
            results = function(
                *(scalars.in_python(node) if kind == PYTHON_FLOAT else wrap(node) for kind, node in pairs)
            )
            if paths.current().drawn is not None:
                refuse(f"the function that `{self.name}` is given draws random numbers")
            return [_fitted(result, shape) for result in results]

        callback, self._parameters = closed(*paths.explore(run, paths.current().recording), vectors)
        return callback

    def solve(self, problem: Problem, operands: Sequence[Value], in_scipy: InScipy) -> Value:
        if not (self._is_solved or self._parameters or depends(operands)):
            raise _OnData
        self._is_solved = True
        return wrap(solve(problem, paths.condition(), [*map(node_of, operands), *self._parameters]))

    def untranslated(self, description: str, pick: Callable[[Value], Value]) -> Value:
        refuse(f"`{description}` in the result of `{self.name}` cannot be traced")

    def steps_ending_in(self, final: Value) -> Value:
        return _Steps(final, 1)

    def interpolate(self, times: Value, outside: Value, translated: Callable[[], Value]) -> Value:
        if not depends(outside) and np.any(outside):
            refuse("the dense output of `solve_ivp` cannot be traced outside its span")
        paths.leave_to_python(node_of(outside))
        return translated()


def _traced(solver: Function, /, *arguments: object, **keywords: object) -> Value:
    translation = translation_of(solver)
    assert translation
    try:
        try:
            return translation(TracedCall(solver, arguments, keywords))
        except Unsupported as unsupported:
            refuse(f"`{solver.__name__}` with {unsupported} cannot be traced")
    except _OnData:
        return concrete.run(partial(checked, solver), arguments, keywords)
    except Untraceable as refusal:
        if depends([*arguments, *keywords.values()]):
            raise
        try:  # Anything may be done with data alone, but only a run shows what the callback reads.
            return concrete.run(partial(checked, solver), arguments, keywords)
        except (Exception, Untraceable):
            raise refusal from None


def _rule_for(function: object, operands: Sequence[object]) -> registry.Rule | None:
    return partial(_traced, function) if translation_of(function) else None  # type: ignore[arg-type]


registry.INTERCEPTORS.append(_rule_for)
