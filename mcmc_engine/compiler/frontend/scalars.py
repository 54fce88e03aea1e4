"""Python's own numbers in a trace: what `math`, `float`, `int`, `round` and `.item()` give.

They differ from NumPy's. Their truth values are integers in arithmetic, and their integers never wrap, and give floats
under negative powers. So an integer is held as a float, which is exact below 2**53 and right to rounding above. Where
that is not enough, the call is left to Python.
"""

import math
import operator
from collections.abc import Callable, Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from mcmc_engine.compiler.frontend import functions as f
from mcmc_engine.compiler.frontend import paths
from mcmc_engine.compiler.frontend.array import Function, Move, Traced, Value, call, depends, node_of, wrap
from mcmc_engine.compiler.frontend.paths import EXACT, refuse
from mcmc_engine.compiler.frontend.storage import Storage
from mcmc_engine.compiler.graph.elementwise import cast, equal, not_equal, to_float, where
from mcmc_engine.compiler.graph.indexing import take
from mcmc_engine.compiler.graph.kinds import DTYPES, Kind
from mcmc_engine.compiler.graph.leaves import as_node, placeholder
from mcmc_engine.compiler.graph.node import Node, ordered

YES, NO = as_node(True), as_node(False)
UNKNOWN = placeholder((), "b")
_LARGEST_INDEX = 2.0**62


class TypedNumber(NamedTuple):
    """A scalar and its type, which may itself depend on the parameters, as that of `max(x, 0)` does."""

    node: Node  # A float or a truth value.
    python: Node  # Whether it is Python's, and not NumPy's.
    whole: Node  # Whether it is an integer or a truth value.
    bound: float = math.inf  # On its magnitude, whenever it is whole.

    @property
    def as_float(self) -> Node:
        return cast(self.node, "f")

    @property
    def inexact(self) -> Node:
        return NO if self.bound < EXACT else self.whole & (abs(self.as_float) >= EXACT)


def is_scalar(value: object) -> bool:
    """Whether this is one number, of a type that `TypedNumber` can stand for."""
    if isinstance(value, Traced):
        return not value.is_array and value.dtype in DTYPES.values()
    return type(value) in (bool, int, float, np.bool_, np.int64, np.float64)


def number_of(value: object) -> TypedNumber:
    if isinstance(value, Scalar):
        return value.number
    python = NO if isinstance(value, Traced | np.generic) else YES
    node = as_node(float(value)) if type(value) is int else node_of(value)
    if node.kind == "b":
        return TypedNumber(node, python, YES, 1.0)
    if node.kind == "f" and type(value) is not int:
        return TypedNumber(node, python, NO, 0.0)
    return TypedNumber(cast(node, "f"), python, YES, math.inf if node.value is None else abs(float(node.value)))


def value_of(number: TypedNumber) -> Value:
    """What the traced function gets for a number."""
    if number.python is NO and number.whole is NO:
        return wrap(number.node)
    if number.python is NO and number.whole is YES:
        return wrap(Scalar(number).node)
    if number.python is YES and number.node.is_constant and number.whole.is_constant:
        value = number.node.value.item()
        if number.whole is NO or number.node.kind == "b":
            return value
        if abs(value) < EXACT:
            return int(value)
    return Scalar(number)


def in_python(node: Node) -> Value:
    """A single value as the Python number of its kind."""
    return value_of(number_of(wrap(take(node, 0)))._replace(python=YES))


def rounded(how: Callable[[Node], Node], value: object) -> Value:
    """Python's integer for a number. There is none for NaN or an infinity."""
    number = number_of(value if is_scalar(value) else wrap(single(value)))
    if number.whole is YES:
        return value_of(number._replace(node=number.as_float, python=YES))
    paths.leave_to_python(~(abs(number.node) < math.inf))
    return value_of(TypedNumber(_without_negative_zero(how(number.node)), YES, YES))


def single(value: object) -> Node:
    """The node of an argument that must be one number. A Python integer stays a float."""
    node = value.number.node if isinstance(value, Scalar) else node_of(value)
    if node.ndim:
        refuse("an array is passed to a function of one number")
    return node


def _without_negative_zero(node: Node) -> Node:
    return where(equal(node, 0), 0.0, node)


def is_pythons(python: Node) -> bool:
    """Settle whose type a number has, by following both cases."""
    if UNKNOWN in ordered([python]):
        refuse("a variable of a loop may be Python's number or NumPy's, which differ here (start from `np.float64`)")
    return bool(python.value) if python.is_constant else paths.decide(python)


_COMPARISONS: dict[object, Callable[[Node, Node], Node]] = {
    np.less: operator.lt,
    np.less_equal: operator.le,
    np.greater: operator.gt,
    np.greater_equal: operator.ge,
    np.equal: equal,
    np.not_equal: lambda a, b: not_equal(a, b),
}
_LOGIC = (np.bitwise_and, np.bitwise_or, np.bitwise_xor)
# Each operation on floats, and a bound on its result for integers.
_ARITHMETIC: dict[object, tuple[Callable[..., Node], Callable[..., float]]] = {
    np.add: (operator.add, operator.add),
    np.subtract: (operator.sub, operator.add),
    np.multiply: (operator.mul, lambda a, b: a * b if a and b else 0.0),
    np.divide: (operator.truediv, lambda a, b: 0.0),
    np.floor_divide: (f.floor_divide, lambda a, b: a),
    np.remainder: (f.remainder, lambda a, b: b),
    np.power: (f.power, lambda a, b: max(a, 1.0) ** b if max(a, b) < 64 or (a < EXACT and b < 4) else math.inf),
    np.negative: (operator.neg, float),
    np.positive: (lambda x: x, float),
    np.absolute: (abs, float),
    np.invert: (lambda x: -1 - x, lambda a: a + 1),
}


def integer(node: Node, bound: float, python: Node = YES) -> Value:
    """What the traced function gets for an integer whose magnitude is at most `bound`."""
    return value_of(TypedNumber(cast(node, "f"), python, YES, bound))


def _as_integer(number: TypedNumber) -> Node | None:
    """Its node as an integer, if that is at hand."""
    node = number.node
    if number.whole is not YES or number.bound > _LARGEST_INDEX:
        return None
    if node.primitive is to_float:
        node = node.args[0]
    return cast(node, "i") if node.kind != "f" or (node.is_constant and number.bound < EXACT) else None


def _on_integers(function: Function, operands: Sequence[TypedNumber], python: Node) -> TypedNumber | None:
    """Arithmetic on indices stays in integers, where the passes over loops can follow it."""
    on_nodes, bound_of = _ARITHMETIC[function]
    nodes = [node for operand in operands if (node := _as_integer(operand))]
    divides = function in (np.floor_divide, np.remainder)
    if len(nodes) < len(operands) or not (divides or function in (np.add, np.subtract, np.multiply, np.negative)):
        return None
    bound = bound_of(*(operand.bound for operand in operands))
    if bound > _LARGEST_INDEX or (divides and not (nodes[1].is_constant and nodes[1].value)):
        return None
    return TypedNumber(cast(on_nodes(*nodes), "f"), python, YES, bound)


def _arithmetic(function: Function, operands: Sequence[TypedNumber], python: Node) -> TypedNumber:
    if exact := _on_integers(function, operands, python):
        return exact
    on_floats, bound = _ARITHMETIC[function]
    node = on_floats(*(operand.as_float for operand in operands))
    whole = reduce(operator.and_, (operand.whole for operand in operands))
    if whole is NO or function is np.divide:
        return TypedNumber(node, python, NO, 0.0)
    result, last = TypedNumber(node, python, whole, bound(*(operand.bound for operand in operands))), operands[-1]
    # NumPy's integers would wrap, or refuse one of Python's that is too large.
    doubt = NO if python is YES else result.inexact | operands[0].inexact | last.inexact
    if function in (np.multiply, np.power) and result.bound >= EXACT:
        doubt |= equal(abs(node), math.inf)
    if function in (np.add, np.subtract, np.floor_divide, np.remainder):
        doubt |= operands[0].inexact | last.inexact
    if function in (np.floor_divide, np.remainder):
        doubt |= equal(last.as_float, 0)
    if function is np.power:
        negative = last.as_float < 0
        doubt |= last.inexact | (NO if python is YES else negative)
        result = result._replace(whole=whole & ~negative)
    paths.leave_to_python(whole & doubt)
    if whole is YES and function in (np.subtract, np.multiply, np.floor_divide, np.remainder, np.negative):
        return result._replace(node=_without_negative_zero(node))
    return result


def operate(function: Function, *values: object) -> Value:
    """An operator, given as NumPy's function, of which at least one operand is a `Scalar`."""
    if any(isinstance(value, list | tuple) for value in values):
        refuse("an operator between a number and a list cannot be traced")
    if not all(map(is_scalar, values)):
        return call(function, *values)
    operands = [number_of(value) for value in values]
    python = reduce(operator.and_, (operand.python for operand in operands))
    if python is NO and all(operand.whole.is_constant for operand in operands):
        return call(function, *values)
    paths.spend()
    if function in _COMPARISONS:
        a, b = operands
        if (inexact := a.inexact | b.inexact) is not NO:
            paths.leave_to_python(inexact & (abs(a.as_float) >= EXACT) & (abs(b.as_float) >= EXACT))
        return value_of(TypedNumber(_COMPARISONS[function](a.as_float, b.as_float), python, YES, 1.0))
    truth_values = all(operand.node.kind == "b" for operand in operands)
    if function in _LOGIC:
        return value_of(number_of(call(function, *values))._replace(python=python))
    if function is np.invert and operands[0].whole is not YES:
        refuse("bits of integers cannot be traced")
    if truth_values:
        if not is_pythons(python):
            return call(function, *values)
        python = YES
    return value_of(_arithmetic(function, operands, python))


def extreme(builtin: Function, *arguments: Value) -> Value:
    """Python's `max` and `min`, which keep the earlier item, with its type, unless a later one beats it."""
    items = list(arguments[0] if len(arguments) == 1 else arguments)
    if not depends(items) or not all(map(is_scalar, items)):
        return builtin(items)
    if len({number_of(item).node.kind for item in items}) > 1:
        return builtin(items)
    beats = operator.gt if builtin is max else operator.lt
    best = items[0]
    for item in items[1:]:
        best = _chosen(node_of(beats(item, best)), item, best)
    return best


def _chosen(test: Node, first: object, second: object) -> Value:
    a, b = number_of(first), number_of(second)
    if a.python is NO and b.python is NO and a.whole is YES and b.whole is YES:
        return wrap(where(test, node_of(first), node_of(second)))
    python, whole = where(test, a.python, b.python), where(test, a.whole, b.whole)
    return value_of(TypedNumber(where(test, a.node, b.node), python, whole, max(a.bound, b.bound)))


def _operator(function: Function) -> Value:
    return lambda *operands: operate(function, *operands)


def _operators(function: Function) -> tuple[Function, Function, Function]:
    return _operator(function), lambda self, other: operate(function, other, self), _operator(function)


class Scalar(Traced):
    """A number that is, or may be, Python's. To NumPy's functions it is the scalar that they would convert it to."""

    def __init__(self, number: TypedNumber) -> None:
        is_integer = number.whole is YES and number.node.kind == "f"
        super().__init__(Storage(number.node, DTYPES["i"] if is_integer else None))
        self.number = number

    @property
    def node(self) -> Node:
        return self.as_index() if self.dtype == np.int64 else self.number.node

    @property
    def value(self) -> None:
        """A number that is known, and of a known type, is never a `Scalar`."""

    @property
    def varies(self) -> bool:
        return True

    def as_index(self) -> Node:
        if self.number.whole is NO or self.number.node.kind == "b":
            return self.number.node
        if self.number.node.primitive is to_float and self.number.node.args[0].kind == "i":
            return self.number.node.args[0]
        paths.leave_to_python(~self.number.whole | self.number.inexact)
        return cast(self.number.node, "i")

    def as_kind(self, kind: Kind) -> Node:
        return cast(self.number.node, kind) if kind != "i" else super().as_kind(kind)

    def astype(self, dtype: DTypeLike, copy: bool = True) -> Value:
        return super().astype(dtype)  # Always a copy, which is NumPy's.

    def rearranged(self, how: Move, by_layout: bool = False) -> Value:
        return Traced(Storage(self.node)).rearranged(how, by_layout)

    def example(self) -> Value:
        """A value of the same type."""
        whole = self.number.whole
        is_whole = bool(whole.value) if whole.is_constant else paths.decide(whole)
        one = np.True_ if self.number.node.kind == "b" else np.int64(1) if is_whole else np.float64(1)
        return one.item() if is_pythons(self.number.python) else one

    __add__, __radd__, __iadd__ = _operators(np.add)
    __sub__, __rsub__, __isub__ = _operators(np.subtract)
    __mul__, __rmul__, __imul__ = _operators(np.multiply)
    __truediv__, __rtruediv__, __itruediv__ = _operators(np.divide)
    __floordiv__, __rfloordiv__, __ifloordiv__ = _operators(np.floor_divide)
    __mod__, __rmod__, __imod__ = _operators(np.remainder)
    __pow__, __rpow__, __ipow__ = _operators(np.power)
    __and__, __rand__, __iand__ = _operators(np.bitwise_and)
    __or__, __ror__, __ior__ = _operators(np.bitwise_or)
    __xor__, __rxor__, __ixor__ = _operators(np.bitwise_xor)
    __lt__, __le__, __gt__, __ge__ = map(_operator, (np.less, np.less_equal, np.greater, np.greater_equal))
    __eq__, __ne__ = _operator(np.equal), _operator(np.not_equal)
    __neg__, __pos__, __abs__, __invert__ = map(_operator, (np.negative, np.positive, np.absolute, np.invert))
