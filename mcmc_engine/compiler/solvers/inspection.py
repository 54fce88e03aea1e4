"""What a graph hands to solvers and black boxes, and whether the pullbacks of those are right."""

from collections.abc import Iterator, Sequence
from itertools import combinations

import numpy as np

from mcmc_engine.compiler.functions.request import Arguments
from mcmc_engine.compiler.graph.delegated import Delegated
from mcmc_engine.compiler.graph.elementwise import cast
from mcmc_engine.compiler.graph.evaluation import evaluate
from mcmc_engine.compiler.graph.leaves import INPUT
from mcmc_engine.compiler.graph.node import Node, ordered
from mcmc_engine.compiler.passes.gradient import gradient
from mcmc_engine.compiler.passes.loops.primitive import LOOP
from mcmc_engine.compiler.solvers.black_box import PULLBACK_CALLS, Invocation, PullbackInvocation
from mcmc_engine.compiler.solvers.problem import Problem
from mcmc_engine.errors import ModelError

PULLBACK_TOLERANCE = 0.01
_STEPS = (1e-5, 1e-3, 1e-7)  # Noise spoils the small ones, and curvature the large.
_MOST_ELEMENTS = 8  # Of each argument.


def tasks_in(roots: Sequence[Node]) -> Iterator[object]:
    """Those of the graph's delegated nodes, and those of their callbacks."""
    for node in ordered(roots):
        if isinstance(node.primitive, Delegated):
            yield node.attr
            if isinstance(node.attr, Problem):
                yield from tasks_in(node.attr.graph.results)
        elif node.primitive is LOOP:
            yield from tasks_in([*node.attr.following, node.attr.stop])
        elif isinstance(body := getattr(node.attr, "body", None), Node):
            yield from tasks_in([body])


def check_pullbacks(value: Node, arguments: Arguments) -> None:
    """Raise `ModelError` if a pullback disagrees with finite differences where the gradient of a scalar calls it."""
    sources = [node for node in ordered([value]) if node.primitive is INPUT and node.kind == "f"]
    calls: dict[PullbackInvocation, np.ndarray] = {}
    token = PULLBACK_CALLS.set(calls)
    try:
        evaluate(gradient(cast(value, "f"), sources), arguments)
    finally:
        PULLBACK_CALLS.reset(token)
    for task, inputs in calls.items():
        _check(task.invocation, inputs, task.flags)


def _check(task: Invocation, inputs: np.ndarray, flags: Sequence[bool]) -> None:
    rng, result = np.random.default_rng(0), task.values(inputs)
    if not np.isfinite(result).all():
        return
    adjoint = rng.uniform(0.5, 1.5, result.size) * rng.choice([-1, 1], result.size)
    claims, start = iter(task.adjoints(adjoint, result, inputs, flags)), 0
    for operand, is_active in zip(task.operands, flags, strict=True):
        size = int(np.prod(operand.shape))
        claimed = [next(claims) for _ in range(size)] if is_active else []
        for element in rng.permutation(len(claimed))[:_MOST_ELEMENTS]:
            found = _contradiction(task, inputs, start + element, adjoint, result, claimed[element])
            if found is not None:
                index = list(map(int, np.unravel_index(element, operand.shape)))
                raise ModelError(
                    f"{task.blame} disagrees with finite differences in argument {operand.position + 1}"
                    f"{f' at index {index}' if index else ''}: {claimed[element]:.6g} against {found:.6g}, where that "
                    f"is {inputs[start + element]:.6g}. It must return the gradient of `sum(adjoint * result)`."
                )
        start += size


def _contradiction(
    task: Invocation, inputs: np.ndarray, place: int, adjoint: np.ndarray, result: np.ndarray, claimed: float
) -> float | None:
    """The derivative in one input, if two steps agree on it far better than with what is claimed."""
    differences = []
    for relative_step in _STEPS:
        step = relative_step * (abs(inputs[place]) or 1.0)
        move = step * (np.arange(inputs.size) == place)
        try:
            rise, fall = task.values(inputs + move) - result, task.values(inputs - move) - result
        except Exception:  # The function need not be defined there.
            continue
        found, size = adjoint @ (rise - fall) / (2 * step), np.linalg.norm(rise - fall) / (2 * step)
        if abs(found - claimed) <= PULLBACK_TOLERANCE * size:
            return None
        differences.append((found, (abs(adjoint @ (rise + fall)) + 1e-15 * np.abs(result).sum()) / step))
    for (first, doubt), (second, other_doubt) in combinations(differences, 2):
        if abs(first - second) + doubt + other_doubt < 0.2 * min(abs(first - claimed), abs(second - claimed)):
            return float(first)
    return None
