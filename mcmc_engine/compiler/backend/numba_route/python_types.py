"""The types that the numbers in a function have in Python, which Numba's own types do not tell apart.

To Numba, Python's `bool` and NumPy's are one type, and arithmetic on a narrow integer gives a wide one.
"""

import itertools
import operator
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.core import ir
from numba.core.ir_utils import get_definition, guard
from numba.np.numpy_support import as_dtype

from mcmc_kernels.native.codegen import Type

Classes = frozenset[type]  # Those that a number may have, or the elements of an array.

_IN_PYTHON = {np.bool_: bool, np.int64: int, np.float64: float}
_GIVE_PYTHON_NUMBERS = (bool, int, float, len, round, any, all, isinstance)
_ELEMENTWISE = (abs, divmod, pow, np.where, np.clip, operator.add, operator.sub, operator.mul, operator.pow)
_NOT_ARITHMETIC = (operator.contains, operator.is_, operator.is_not, operator.matmul, operator.imatmul)


class OuterList(np.ndarray):
    """The array that stands for a list from outside the function, which Numba would not take."""


class Operation(NamedTuple):
    """An operator, or a call of an elementwise function."""

    function: Callable[..., object]
    operands: Sequence[ir.Var]


def outer_value(function: ir.FunctionIR, variable: ir.Var) -> Any:
    """What a global, or an attribute of one, refers to."""
    value = guard(get_definition, function, variable)
    if getattr(value, "op", None) == "getattr":
        return getattr(outer_value(function, value.value), value.attr, None)
    return value.value if isinstance(value, ir.Global | ir.FreeVar) else None


def element_class(kind: Type) -> Any:
    """NumPy's class for a Numba type of numbers or of arrays, and None for any other."""
    element = kind.dtype if isinstance(kind, types.Array) else types.unliteral(kind)
    return as_dtype(element).type if isinstance(element, types.Integer | types.Float | types.Boolean) else None


def operation_of(function: ir.FunctionIR, value: ir.Inst) -> Operation | None:
    match getattr(value, "op", None):
        case "binop" if value.fn not in _NOT_ARITHMETIC:
            return Operation(value.fn, [value.lhs, value.rhs])
        case "inplace_binop" if value.fn not in _NOT_ARITHMETIC:
            return Operation(value.immutable_fn, [value.lhs, value.rhs])
        case "unary":
            return Operation(value.fn, [value.value])
        case "call" if not value.kws and not value.vararg:
            called = outer_value(function, value.func)
            if isinstance(called, np.ufunc) and len(value.args) == called.nin and not called.signature:
                return Operation(called, value.args)
            if any(called is other for other in _ELEMENTWISE):
                return Operation(operator.pow if called is pow else called, value.args)
    return None


class PythonTypes:
    """Follows classes through a typed function. Where it cannot tell, a number may be either Python's or NumPy's."""

    def __init__(self, function: ir.FunctionIR, typemap: dict[str, Type], numpy_arguments: Collection[str]) -> None:
        self._function, self._typemap, self._numpy_arguments = function, typemap, numpy_arguments
        self._classes: dict[str, Classes] = defaultdict(frozenset)
        assignments = [item for block in function.blocks.values() for item in block.find_insts(ir.Assign)]
        numeric = [item for item in assignments if element_class(typemap.get(item.target.name))]
        changed = True
        while changed:
            changed = False
            for assignment in numeric:
                found = self._assigned(assignment)
                if not found <= self._classes[assignment.target.name]:
                    self._classes[assignment.target.name] |= found
                    changed = True

    def of(self, variable: ir.Var) -> Classes:
        return self._classes[variable.name]

    def is_numeric(self, operation: Operation) -> bool:
        return all(element_class(self._typemap[operand.name]) for operand in operation.operands)

    def is_outer_list(self, variable: ir.Var) -> bool:
        return isinstance(outer_value(self._function, variable), OuterList)

    def results(self, operation: Operation) -> Classes:
        """What the operation gives on examples of its operands. There is nothing if it raises on all of them."""
        found = set()
        for examples in itertools.product(*map(self._examples, operation.operands)):
            try:
                with np.errstate(all="ignore"):
                    result = operation.function(*examples)
            except (TypeError, ValueError):
                continue
            found.add(result.dtype.type if isinstance(result, np.ndarray) else type(result))
        return frozenset(found)

    def _examples(self, variable: ir.Var) -> list[object]:
        kind = self._typemap[variable.name]
        if isinstance(kind, types.Array):
            return [np.ones(1, element) for element in self.of(variable)]
        is_two = isinstance(kind, types.IntegerLiteral) and kind.literal_value == 2  # `** 2` has rules of its own.
        return [element(2 if is_two else 1) for element in self.of(variable)]

    def _assigned(self, assignment: ir.Assign) -> Classes:
        value, kind = assignment.value, self._typemap[assignment.target.name]
        in_numpy = frozenset([element_class(kind)])
        in_python = frozenset(_IN_PYTHON.get(item, item) for item in in_numpy)
        is_array = isinstance(kind, types.Array)
        if isinstance(value, ir.Var):
            return self.of(value)
        if getattr(value, "op", None) == "phi":
            return frozenset().union(*(self.of(item) for item in value.incoming_values if isinstance(item, ir.Var)))
        if is_array and getattr(value, "op", None) == "inplace_binop":
            return self.of(value.lhs)
        if (operation := operation_of(self._function, value)) and self.is_numeric(operation):
            return self.results(operation)
        if getattr(value, "op", None) in ("getitem", "static_getitem"):
            return self._elements(value.value) or in_numpy | in_python
        if is_array:
            return in_numpy
        if self._picks_an_argument(value):
            return frozenset().union(*map(self.of, value.args))
        match self._is_pythons(assignment):
            case None:
                return in_numpy | in_python
            case True:
                return frozenset(type(item(0).item()) for item in in_numpy)
        return in_numpy

    def _picks_an_argument(self, value: ir.Inst) -> bool:
        if getattr(value, "op", None) != "call" or len(value.args) < 2:
            return False
        called = outer_value(self._function, value.func)
        return called is max or called is min

    def _elements(self, container: ir.Var) -> Classes:
        if not isinstance(self._typemap[container.name], types.Array):
            return frozenset()
        if self.is_outer_list(container):
            return frozenset(_IN_PYTHON.get(item, item) for item in self.of(container))
        return self.of(container) or frozenset([element_class(self._typemap[container.name])])

    def _is_pythons(self, assignment: ir.Assign) -> bool | None:
        value = assignment.value
        if isinstance(value, ir.Arg):
            return False if value.name in self._numpy_arguments else None
        if isinstance(value, ir.Const | ir.Global | ir.FreeVar):
            return not isinstance(value.value, np.generic)
        if value.op == "binop":
            return True if value.fn in (operator.contains, operator.is_, operator.is_not) else None
        if value.op == "pair_first":
            return self._iterates_python(value.value)
        if value.op != "call":
            return None
        callee, called = self._typemap[value.func.name], outer_value(self._function, value.func)
        if isinstance(callee, types.BoundFunction) and element_class(callee.this):
            return getattr(guard(get_definition, self._function, value.func), "attr", None) == "item"
        home = (getattr(called, "__module__", None) or "").partition(".")[0]
        if home == "math" or any(called is other for other in _GIVE_PYTHON_NUMBERS):
            return True
        return False if home == "numpy" else None

    def _iterates_python(self, pair: ir.Var) -> bool | None:
        iterator = guard(get_definition, self._function, pair).value
        if isinstance(self._typemap[iterator.name], types.RangeIteratorType):
            return True
        items = getattr(guard(get_definition, self._function, iterator), "value", None)
        if isinstance(self._typemap[iterator.name], types.ArrayIterator) and isinstance(items, ir.Var):
            return self.is_outer_list(items)
        return None
