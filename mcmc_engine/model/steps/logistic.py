"""Finds logistic terms however they were written, and gives each as a `softplus`."""

from mcmc_engine.compiler.graph.elementwise import add, cast, divide, multiply, negative, subtract, where
from mcmc_engine.compiler.graph.leaves import core, is_number
from mcmc_engine.compiler.graph.maths import exp, expit, log, log1p, logaddexp, softplus
from mcmc_engine.compiler.graph.node import Node
from mcmc_engine.compiler.passes.intervals import Intervals
from mcmc_engine.compiler.passes.linear_parts import Readers


def _beside(node: Node, number: float) -> Node | None:
    """The other argument, if one of two is this number."""
    first, second = node.args
    return second if is_number(first, number) else first if is_number(second, number) else None


def _exponent_in_sum(node: Node) -> Node | None:
    """The `u` in `1 + exp(u)`."""
    other = _beside(node, 1) if node.primitive is add else None
    return other.args[0] if other and other.primitive is exp else None


def _log_odds(node: Node) -> Node | None:
    if node.primitive is expit:
        return node.args[0]
    if node.primitive is divide and (exponent := _exponent_in_sum(node.args[1])):
        if is_number(node.args[0], 1):
            return -exponent
        return exponent if node.args[0] is exp(exponent) else None
    return None


def _log_of_chance(chance: Node, is_complement: bool, readers: Readers, intervals: Intervals) -> Node | None:
    """Where an indicator switches the chance off, the term is a constant and is left out."""
    chance = core(chance)
    if log_odds := _log_odds(chance):
        return -softplus(log_odds) if is_complement else log_odds - softplus(log_odds)
    if chance.primitive is multiply:
        for switch, rest in (chance.args, chance.args[::-1]):
            if switch not in readers and intervals.is_binary(switch):
                inner = _log_of_chance(rest, is_complement, readers, intervals)
                return inner and where(cast(switch, "b"), inner, 0.0)
    return None


def as_softplus(node: Node, readers: Readers, intervals: Intervals) -> Node | None:
    if node.primitive is logaddexp:
        other = _beside(node, 0)
        return other and softplus(other)
    if node.primitive not in (log, log1p):
        return None
    (inner,) = node.args
    if node.primitive is log1p:
        inner = 1 - inner.args[0] if inner.primitive is negative else 1 + inner
    if exponent := _exponent_in_sum(inner):
        return softplus(exponent)
    is_complement = inner.primitive is subtract and is_number(inner.args[0], 1)
    return _log_of_chance(inner.args[1] if is_complement else inner, is_complement, readers, intervals)
