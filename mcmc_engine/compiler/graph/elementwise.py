"""The record of an elementwise operation, with arithmetic, comparison, selection and conversion."""

import operator
from collections.abc import Callable, Iterable, Sequence
from dataclasses import KW_ONLY, dataclass
from enum import Enum, auto
from functools import partial, reduce
from typing import NamedTuple

import numpy as np

from mcmc_engine.compiler.graph.expressions import Binary, CFunction, Compare, Convert, Expression, Number, Select
from mcmc_engine.compiler.graph.kinds import Kind, Shape
from mcmc_engine.compiler.graph.leaves import (
    as_node,
    broadcast,
    core,
    finish,
    in_step,
    is_number,
    positions,
    widest,
    with_the_same_rows,
)
from mcmc_engine.compiler.graph.node import MissingRule, Node, Operand, Primitive, Reading, ReversePass, Share
from mcmc_engine.compiler.graph.ranges import UNBOUNDED, Range
from mcmc_engine.compiler.graph.uses import UNUSED, Use

# A list holds factors, which multiply the adjoint in turn, where their product could overflow or underflow.
Derivative = Node | float | list[Node | float]


class Typing(Enum):
    """The kind that an operation's arguments are converted to, and the kind of its result."""

    FLOAT = auto()  # Floats, giving a float.
    WIDEST = auto()  # The widest kind among them, giving the same.
    COMPARISON = auto()  # The widest kind among them, giving a truth value.
    LOGIC = auto()  # Truth values, giving one.


class Cusp(NamedTuple):
    """Where the result of an operation is finite and its derivative is not."""

    test: Callable[..., Node]  # Of the arguments.
    arguments: tuple[int, ...] = (0,)  # Those in which it is infinitely steep there.
    needs_zero: bool = False  # Whether the first argument is 0 there.
    two_sided: bool = False  # Whether the operation is defined on both sides of it.


class Pole(NamedTuple):
    """The derivative is infinite where this argument is 0, and any further test holds."""

    argument: int
    test: Callable[..., Node] | None = None  # Of the arguments.


def flat(result: Node, *arguments: Node) -> tuple[()]:
    """The derivatives of an operation that is piecewise constant."""
    return ()


@dataclass(eq=False, repr=False)
class Elementwise(Primitive):
    """An operation on each element of its arguments, which broadcast.

    Attributes
    ----------
    in_numpy
        The operation on arrays.
    emit
        The operation on the expressions for one element. It is None if `expand` leaves nothing to emit.
    derivatives
        Takes the result and the arguments, and gives a derivative, or a tuple with one for each argument. Without
        this, to differentiate the operation raises.
    emit_in_loop
        A form that vectorises, for loops over arrays.
    expand
        Takes the arguments, and gives the nodes that stand for the operation once it has been differentiated.
    simplify
        Takes the arguments, and gives a simpler node if there is one. It must hold for infinities and NaNs too.
    range_of
        Takes the node and the ranges of its arguments, and gives its own.
    unbounded_in
        The arguments that make the result infinite or NaN if they are infinite. Others may be absorbed, as by `exp`.
    """

    name: str
    in_numpy: Callable[..., np.ndarray]
    emit: Callable[..., Expression] | None
    derivatives: Callable[..., Derivative | tuple[Derivative, ...]] | None = None
    _: KW_ONLY
    typing: Typing = Typing.FLOAT
    emit_in_loop: Callable[..., Expression] | None = None
    expand: Callable[..., Node] | None = None
    simplify: Callable[..., Node | None] | None = None
    range_of: Callable[..., Range] | None = None
    cusp: Cusp | None = None
    pole: Pole | None = None
    unbounded_in: tuple[int, ...] = ()
    is_discontinuous: bool = False

    def __post_init__(self) -> None:
        super().__init__(self.name)

    def __call__(self, *operands: Operand) -> Node:
        nodes = [as_node(operand) for operand in operands]
        shapes = {node.shape for node in nodes} - {()}
        shape = np.broadcast_shapes(*shapes) if len(shapes) > 1 else next(iter(shapes), ())
        return broadcast(self._on_cores([core(node) for node in nodes]), shape)

    def _on_cores(self, args: list[Node]) -> Node:
        if self.typing is Typing.LOGIC:
            return self._finish([cast(node, "b") for node in args], "b")
        kind = "f" if self.typing is Typing.FLOAT else widest(args)
        if kind == "b":  # NumPy adds and multiplies truth values as `or` and `and`.
            return cast(self(*(cast(node, "i") for node in args)), "b")
        return self._finish([cast(node, kind) for node in args], "b" if self.typing is Typing.COMPARISON else kind)

    def _finish(self, args: list[Node], kind: Kind) -> Node:
        if self.simplify and (simpler := self.simplify(*args)):
            return simpler
        shapes = [node.shape for node in args]
        return finish(self, args, np.broadcast_shapes(*shapes) if any(shapes) else (), kind)

    def factors_of_derivatives(self, node: Node) -> list[tuple[Node, list[Node]]]:
        """Each argument that has a derivative, and the factors of that derivative."""
        if self.derivatives is None:
            raise MissingRule(self, "its gradient")
        found = self.derivatives(node, *node.args)
        derivatives = found if isinstance(found, tuple) else (found,)
        if not derivatives:
            return []
        return [
            (argument, [as_node(factor) for factor in (derivative if isinstance(derivative, list) else [derivative])])
            for argument, derivative in zip(node.args, derivatives, strict=True)
        ]

    def evaluate(self, node: Node, values: Sequence[np.ndarray]) -> np.ndarray:
        return self.in_numpy(*values)

    def rebuild(self, node: Node, args: Sequence[Node]) -> Node:
        return self(*args)

    def pull_back(self, node: Node, adjoint: Node, use: Use, chain: ReversePass) -> Iterable[Share]:
        return chain.through_elementwise(node, adjoint, use)

    def batch(self, node: Node, args: Sequence[Node], length: int) -> Node:
        return self(*args)

    def readings(self, node: Node) -> Iterable[Reading]:
        return [in_step(node, argument) for argument in node.args]

    def row_arguments(self, node: Node) -> list[Node]:
        return with_the_same_rows(node)

    def on_rows(self, node: Node, args: Sequence[Node], shape: Shape) -> Node:
        return self(*args)

    def bounds(self, node: Node, arguments: Sequence[Range]) -> Range:
        return self.range_of(node, *arguments) if self.range_of else UNBOUNDED


def is_elementwise(node: Node) -> bool:
    return isinstance(node.primitive, Elementwise)


def same_range(node: Node, x: Range) -> Range:
    return x


# Conversion and selection, which have rules of their own for kinds.


class _Conversion(Elementwise):
    def __init__(self, name: str, kind: Kind, dtype: type) -> None:
        super().__init__(
            name,
            lambda x: x.astype(dtype),
            lambda x: Convert(x, kind),
            flat,
            range_of=same_range,
            is_discontinuous=kind == "i",
        )
        self._kind = kind

    def _on_cores(self, args: list[Node]) -> Node:
        return self._finish(args, self._kind)


to_float = _Conversion("float", "f", float)
to_integer = _Conversion("int", "i", np.int64)


def cast(node: Node, kind: Kind) -> Node:
    if node.kind == kind:
        return node
    if kind == "b":
        return not_equal(node, 0)
    return to_float(node) if kind == "f" else to_integer(node)


class _Where(Elementwise):
    def _on_cores(self, args: list[Node]) -> Node:
        test, chosen, otherwise = args
        kind = widest([chosen, otherwise])
        return self._finish([cast(test, "b"), cast(chosen, kind), cast(otherwise, kind)], kind)

    def pull_back(self, node: Node, adjoint: Node, use: Use, chain: ReversePass) -> Iterable[Share]:
        """The adjoint selects and never multiplies, so a NaN in the other branch does no harm."""
        test, chosen, otherwise = node.args
        return [Share(chosen, where(test, adjoint, 0.0), UNUSED), Share(otherwise, where(test, 0.0, adjoint), UNUSED)]

    def readings(self, node: Node) -> Iterable[Reading]:
        """Where data make the choice, a row reads its own branch alone."""
        test, *branches = node.args
        if not test.is_constant:
            return super().readings(node)
        is_chosen, found = np.broadcast_to(test.value, node.shape).ravel(), []
        for branch, is_taken in zip(branches, (is_chosen, ~is_chosen), strict=True):
            places = np.broadcast_to(positions(branch.shape), node.shape).ravel()
            found.append(Reading(branch, np.flatnonzero(is_taken), places[is_taken]))
        return found


def _simpler_selection(test: Node, chosen: Node, otherwise: Node) -> Node | None:
    if chosen is otherwise or is_number(test, True):
        return chosen
    return otherwise if is_number(test, False) else None


where = _Where(
    "where",
    np.where,
    Select,
    simplify=_simpler_selection,
    range_of=lambda node, test, chosen, otherwise: chosen.either(otherwise),
)


# Arithmetic. `0 * x` and `x - x` are not simplified, since `x` may be infinite.


def _simpler_sum(a: Node, b: Node) -> Node | None:
    if is_number(a, 0):
        return b
    if is_number(b, 0):
        return a
    return a - b.args[0] if b.primitive is negative else None


def _simpler_product(a: Node, b: Node) -> Node | None:
    for factor, other in ((a, b), (b, a)):
        if is_number(factor, 1):
            return other
        if is_number(factor, -1):
            return -other
    return square(a) if a is b else None


def _can_cancel(node: Node) -> bool:
    """Two arrays can hold the same parameter in some element, as on the diagonal of `x[:, None] - x`."""
    return all(item.size > 1 and not item.is_constant for item in node.args)


def _range_of_quotient(node: Node, a: Range, b: Range) -> Range:
    inverse = b.reciprocal(node.args[1].size)
    return a.times(inverse)._replace(poles=inverse.poles)


def sign_of(x: Node) -> Node:
    """1 or -1, and 0 for 0 and NaN."""
    return where(x > 0, 1.0, where(x < 0, -1.0, 0.0))


add = Elementwise(
    "add",
    np.add,
    operator.add,
    lambda y, a, b: (1.0, 1.0),
    typing=Typing.WIDEST,
    simplify=_simpler_sum,
    range_of=lambda node, a, b: a.plus(b, _can_cancel(node)),
    unbounded_in=(0, 1),
)
subtract = Elementwise(
    "subtract",
    np.subtract,
    operator.sub,
    lambda y, a, b: (1.0, -1.0),
    typing=Typing.WIDEST,
    simplify=lambda a, b: a if is_number(b, 0) else None,
    range_of=lambda node, a, b: a.plus(b.negated(), _can_cancel(node)),
    unbounded_in=(0, 1),
)
multiply = Elementwise(
    "multiply",
    np.multiply,
    operator.mul,
    lambda y, a, b: (b, a),
    typing=Typing.WIDEST,
    simplify=_simpler_product,
    range_of=lambda node, a, b: a.times(b),
    unbounded_in=(0, 1),
)
divide = Elementwise(
    "divide",
    np.divide,
    operator.truediv,
    lambda y, a, b: (1 / b, [-y, 1 / b]),
    simplify=lambda a, b: a if is_number(b, 1) else None,
    range_of=_range_of_quotient,
    pole=Pole(argument=1),
    unbounded_in=(0,),
)
negative: Elementwise = Elementwise(
    "negative",
    np.negative,
    operator.neg,
    lambda y, x: -1.0,
    typing=Typing.WIDEST,
    simplify=lambda x: x.args[0] if x.primitive is negative else None,
    range_of=lambda node, x: x.negated(),
    unbounded_in=(0,),
)
square = Elementwise(
    "square",
    np.square,
    lambda x: x * x,
    lambda y, x: 2 * x,
    typing=Typing.WIDEST,
    range_of=lambda node, x: x.magnitude().times(x.magnitude()),
    unbounded_in=(0,),
)
absolute = Elementwise(
    "absolute",
    np.absolute,
    CFunction("fabs"),
    lambda y, x: sign_of(x),
    range_of=lambda node, x: x.magnitude(),
    unbounded_in=(0,),
)


def add_up(nodes: Iterable[Node]) -> Node:
    return reduce(add, nodes, as_node(0.0))


# Comparison and logic.

_comparison = partial(Elementwise, typing=Typing.COMPARISON, is_discontinuous=True)
_logic = partial(Elementwise, typing=Typing.LOGIC)


def _simpler_logic(neutral: bool, a: Node, b: Node) -> Node | None:
    for test, other in ((a, b), (b, a)):
        if test.is_constant and test.size == 1:
            return other if test.value.item() == neutral else test
    return None


less = _comparison("less", np.less, partial(Compare, "<"))
less_equal = _comparison("less_equal", np.less_equal, partial(Compare, "<="))
equal = _comparison("equal", np.equal, partial(Compare, "=="))
not_equal = _comparison("not_equal", np.not_equal, partial(Compare, "!="))
logical_and = _logic("logical_and", np.logical_and, operator.and_, simplify=partial(_simpler_logic, True))
logical_or = _logic("logical_or", np.logical_or, operator.or_, simplify=partial(_simpler_logic, False))
logical_not: Elementwise = _logic(
    "logical_not", np.logical_not, operator.neg, simplify=lambda x: x.args[0] if x.primitive is logical_not else None
)


# What the compiler and the formulas of densities use to say more than NumPy can.

_ZERO = Number(0.0)

# A test that is nearly always false.
rarely = _logic("rarely", lambda test: test, lambda test: test)
# A value on which the result does not really depend.
detached = Elementwise("detached", lambda x: x, lambda x: x, flat, range_of=same_range)
# A product that is 0 wherever its first factor is, even if the second is infinite or NaN.
masked = Elementwise(
    "masked",
    lambda a, b: np.where(a == 0, 0.0, a * b),
    lambda a, b: Select(Compare("==", a, _ZERO), _ZERO, a * b),
    lambda y, a, b: (b, a),
    range_of=lambda node, a, b: a.times(b),
)
# A product that is never fused with an addition.
rounded_product = Elementwise("rounded_product", np.multiply, lambda a, b: Binary("*", a, b, may_fuse=False))
# A difference that is 0 between equal infinities.
gap = Elementwise(
    "gap", lambda a, b: np.where(a == b, 0.0, a - b), lambda a, b: Select(Compare("==", a, b), _ZERO, a - b)
)
