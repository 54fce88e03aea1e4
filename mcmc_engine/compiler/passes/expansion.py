"""The last rewriting, after differentiation: operations become the pieces that compile well and can be shared."""

from collections.abc import Sequence

from mcmc_engine.compiler.graph import build
from mcmc_engine.compiler.graph.build import apply, total, where
from mcmc_engine.compiler.graph.node import Node
from mcmc_engine.compiler.passes.folding import compared
from mcmc_kernels.maths.special import log1pmx_series

_FEWEST_FACTORS = 8


def _corner(op: str, args: Sequence[Node]) -> tuple[Node, Node]:
    """`softplus` or `logaddexp` as a maximum and an `e` between 0 and 1, of which `log1p(e)` is to be added."""
    if op == "softplus":
        return where(args[0] > 0, args[0], 0.0), apply("decay", args[0])
    return where(args[0] > args[1], *args), apply("decay", apply("gap", *args))


def _sum_of_logs(x: Node) -> Node:
    return build.finish("sum_log", [x], (), "f")


def _expand(node: Node, args: list[Node], exact: set[Node], operands: dict[Node, list[Node]]) -> Node | None:
    operands[node] = args
    if node.op in ("softplus", "logaddexp"):
        top, small = _corner(node.op, args)
        return top + apply("log1p", small)
    if node.op == "log1pmx":
        return log1pmx_series(args[0])
    if node.op == "expit":
        x, small = args[0], apply("decay", args[0])
        return (where(x.args[0] > 0, small, 1.0) if x.op == "negative" else where(x > 0, 1.0, small)) * (
            1 / (1 + small)
        )
    if node.op in ("multiply", "square") and node.kind == "f" and node in exact:
        return apply("rounded", args[0], args[-1])
    if node.op == "sum" and node.size == 1 and args[0].size > _FEWEST_FACTORS:
        op, inner = node.args[0].op, operands[node.args[0]]
        if op == "log":
            return _sum_of_logs(inner[0])
        if op in ("softplus", "logaddexp"):
            top, small = _corner(op, inner)
            return total(top) + _sum_of_logs(1 + small)
        if op == "log1p":
            x = inner[0]
            lost = (x - ((1 + x) - 1)) * (1 / (1 + x))
            return _sum_of_logs(1 + x) + total(where(abs(lost) < 1, lost, 0.0))
    return None


def expand(roots: Sequence[Node]) -> list[Node]:
    exact = compared(roots)
    operands: dict[Node, list[Node]] = {}
    return build.rewrite(roots, lambda node, args: _expand(node, args, exact, operands))
