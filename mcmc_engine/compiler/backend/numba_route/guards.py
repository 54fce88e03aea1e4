"""Two passes that make Numba's arithmetic Python's, or else leave the call to Python.

Numba's integers wrap and give 0 under negative powers, and it has one set of rules for Python's numbers and NumPy's.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import types
from numba.core import errors, ir
from numba.core.compiler import StateDict
from numba.core.compiler_machinery import FunctionPass, register_pass
from numba.core.ir_utils import build_definitions, get_definition, guard

from mcmc_engine.compiler.backend.numba_route import checks
from mcmc_engine.compiler.backend.numba_route.cleanup import GUARD
from mcmc_engine.compiler.backend.numba_route.python_types import (
    Operation,
    PythonTypes,
    element_class,
    operation_of,
    outer_value,
)
from mcmc_kernels.native.codegen import Type

_WIDE = {bool, int, float, np.int64, np.float64}
_COMPARISONS = (operator.lt, operator.le, operator.gt, operator.ge, operator.eq, operator.ne)
_FOLDED = (operator.add, operator.sub, operator.mul, operator.floordiv, operator.mod, operator.pow, operator.neg)
_LARGEST_EXPONENT = 1024
_SMALL_STEP = 2**10  # No loop has the time to add up enough of these to overflow.
_ROUNDINGS: tuple[object, ...] = (int, round, math.floor, math.ceil, math.trunc, np.int64)


class Pass(FunctionPass):
    """Numba's base class leaves the constructor abstract."""

    def __init__(self) -> None:
        super().__init__()


def _is_rounding(called: object) -> bool:
    return any(called is rounding for rounding in _ROUNDINGS)


def _is_huge(value: object) -> bool:
    return type(value) is int and not -(2**63) <= value < 2**63


def constant_of(function: ir.FunctionIR, variable: ir.Var) -> Any:
    """The Python integer that a variable always holds, or the float that a negative power of such integers gives."""
    definition = guard(get_definition, function, variable)
    operation = operation_of(function, definition)
    if not operation:
        value = definition.value if isinstance(definition, ir.Const) else outer_value(function, variable)
        return value if type(value) is int else None
    if operation.function not in _FOLDED:
        return None
    operands = []
    for operand in operation.operands:
        operands.append(constant_of(function, operand))
        if type(operands[-1]) is not int:
            return None
    if operation.function is operator.pow and abs(operands[1]) > _LARGEST_EXPONENT:
        return None
    try:
        return operation.function(*operands)
    except ArithmeticError:
        return None


@register_pass(mutates_CFG=False, analysis_only=False)
class FoldIntegers(Pass):
    """Does arithmetic on constant integers in Python. One that needs more than 64 bits becomes a float."""

    _name = "mcmc_engine_fold_integers"

    def run_pass(self, state: StateDict) -> bool:
        function = state.func_ir
        function._definitions = build_definitions(function.blocks)
        assignments = [item for block in function.blocks.values() for item in block.find_insts(ir.Assign)]
        constants = [(item, constant_of(function, item.target)) for item in assignments]
        state.huge_integers = {item.target.name for item, value in constants if _is_huge(value)}
        for assignment, value in constants:
            if _is_huge(value):
                assignment.value = ir.Const(float(value), assignment.loc)
            elif value is not None and operation_of(function, assignment.value):
                assignment.value = ir.Const(value, assignment.loc, use_literal_type=False)
        function._definitions = build_definitions(function.blocks)
        return True


class _Guards:
    """Rewrites the statements of one typed block."""

    def __init__(self, state: StateDict, classes: PythonTypes, block: ir.Block) -> None:
        self._state, self._function, self._classes, self._scope = state, state.func_ir, classes, block.scope
        self.body: list[ir.Stmt] = []

    def add(self, statement: ir.Stmt) -> None:
        self._place = statement.loc
        value: Any = statement.value if isinstance(statement, ir.Assign) else None
        operation = operation_of(self._function, value)
        if self._needs_digits_of_huge_integer(statement, operation):
            self._give_up()
        if operation and self._classes.is_numeric(operation):
            self._add_operation(statement, operation)
            return
        if getattr(value, "op", None) == "call" and value.args:
            self._check_call(statement, outer_value(self._function, value.func), value.args[0])
        elif getattr(value, "op", None) in ("getitem", "static_getitem"):
            self._check_index(value.value, value.index_var if value.op == "static_getitem" else value.index)
            self._check_view(statement)
        elif isinstance(statement, ir.SetItem | ir.StaticSetItem):
            self._check_store(statement)
        self.body.append(statement)

    def _type(self, variable: ir.Var) -> Type:
        return self._state.typemap[variable.name]

    def _is_array(self, variable: ir.Var) -> bool:
        return isinstance(self._type(variable), types.Array)

    def _kind(self, variable: ir.Var) -> str:
        element = element_class(self._type(variable))
        return np.dtype(element).kind if element else "O"

    def _variable(self, value: ir.Inst, kind: Type) -> ir.Var:
        variable = self._scope.redefine(GUARD, self._place)
        self._state.typemap[variable.name] = kind
        self.body.append(ir.Assign(value, variable, self._place))
        return variable

    def _global(self, value: object) -> ir.Var:
        return self._variable(ir.Global("guard", value, self._place), self._state.typingctx.resolve_value_type(value))

    def _call(self, function: Callable[..., object], *arguments: ir.Var) -> ir.Var:
        callee = self._global(function)
        call = ir.Expr.call(callee, list(arguments), (), self._place)
        kinds = tuple(types.unliteral(self._type(argument)) for argument in arguments)
        signature = self._state.typingctx.resolve_function_type(self._type(callee), kinds, {})
        self._state.calltypes[call] = signature
        return self._variable(call, signature.return_type)

    def _give_up(self) -> None:
        self._call(checks.require, self._variable(ir.Const(False, self._place), types.boolean))

    def _refuse(self, what: str) -> None:
        raise errors.UnsupportedError(f"{what} differs from Python's", loc=self._place)

    def _needs_digits_of_huge_integer(self, statement: ir.Stmt, operation: Operation | None) -> bool:
        """The float that stands for one is right only where Python would convert it."""
        huge = self._state.huge_integers
        assigns = isinstance(statement, ir.Assign)
        if (assigns and statement.target.name in huge) or huge.isdisjoint(item.name for item in statement.list_vars()):
            return False
        if operation:
            floats = [self._kind(item) == "f" and item.name not in huge for item in operation.operands]
            return not any(floats) and operation.function not in (operator.truediv, *_COMPARISONS)
        if assigns and getattr(statement.value, "op", None) == "phi":
            self._refuse("an integer of more than 64 bits")
        if assigns and getattr(statement.value, "op", None) == "call":
            called = outer_value(self._function, statement.value.func)
            return called is not checks.widened  # As the arguments of `float` and of `math`'s functions are.
        return True

    def _check_index(self, container: ir.Var, index: ir.Var | None) -> None:
        if isinstance(self._type(container), types.NumpyFlatType) and index is not None:
            self._call(checks.is_flat_index, container, index)

    def _check_view(self, statement: ir.Assign) -> None:
        """NumPy gives a view for `a[0, ...]`, and Numba a number."""
        container, signature = self._type(statement.value.value), self._state.calltypes.get(statement.value)
        if signature and isinstance(container, types.Array) and container.mutable:
            index = signature.args[1]
            has_ellipsis = types.ellipsis in (index if isinstance(index, types.BaseTuple) else [index])
            if has_ellipsis and not self._is_array(statement.target):
                self._refuse("a view with no axes")

    def _check_store(self, statement: ir.SetItem | ir.StaticSetItem) -> None:
        self._check_index(statement.target, getattr(statement, "index_var", statement.index))
        if self._kind(statement.target) in "iu" and isinstance(self._type(statement.value), types.Float):
            self._call(checks.fits_an_integer, statement.value)

    def _check_call(self, statement: ir.Assign, called: object, first: ir.Var) -> None:
        if _is_rounding(called) and not self._is_array(first):
            if self._kind(first) == "f" and self._kind(statement.target) == "i":
                self._call(checks.fits_an_integer, first)
            elif self._kind(first) == "i" and called is not int and called is not np.int64:
                self._call(checks.fits_a_float, first)  # Numba rounds it by way of one.
        if isinstance(called, np.ufunc) and len(statement.value.args) == called.nin + 1:
            *sources, out = statement.value.args
            statement.value.args = [*(self._apart_from(source, out) for source in sources), out]
        if called is sum and self._is_array(first) and not self._classes.of(first) <= {*_WIDE, np.bool_}:
            self._refuse("the sum of narrow numbers")

    def _add_operation(self, statement: ir.Assign, operation: Operation) -> None:
        function, operands = operation.function, list(operation.operands)
        arrays = list(filter(self._is_array, operands))
        if statement.value.op != "call" and arrays and all(map(self._classes.is_outer_list, arrays)):
            self._refuse("an operator on a list")
        results = self._classes.results(operation)
        is_unsigned = int in results and self._kind(statement.target) == "u"  # Where Python's may be negative.
        if not results or is_unsigned or (function is operator.invert and self._inverts_otherwise(operands[0])):
            self._give_up()
        elif function in checks.WRAPPING and results == {np.int64} and self._type(statement.target) == types.int64:
            statement.value = self._call(checks.WRAPPING[function], *operands)
            self.body.append(statement)
            return
        elif all(self._kind(item) in "biu" for item in operands):
            operands = self._checked_integers(statement, function, operands)
        if function in (operator.add, operator.sub, operator.mul, operator.truediv, *_COMPARISONS):
            operands = self._rounded_to_single(operands)
        in_place = statement.value.op == "inplace_binop" and self._is_array(operands[0])
        if in_place:
            operands[1] = self._apart_from(operands[1], operands[0])
        _replace_operands(statement.value, operands)
        self._check_python_integers(operation, results)
        narrow = results - _WIDE - {element_class(self._type(statement.target)), tuple}
        if narrow and not in_place:
            self._narrow(statement, narrow, surely=len(results) == 1)
        self.body.append(statement)

    def _inverts_otherwise(self, operand: ir.Var) -> bool:
        """`~` negates NumPy's truth values, and takes Python's as integers."""
        return (bool if self._kind(operand) == "b" else np.bool_) in self._classes.of(operand)

    def _checked_integers(
        self, statement: ir.Assign, function: Callable[..., object], operands: list[ir.Var]
    ) -> list[ir.Var]:
        on_arrays = any(map(self._is_array, operands))
        if function is np.fmod:
            return [self._call(checks.not_negative, operand) for operand in operands]
        if function is np.power or (function is operator.pow and on_arrays):
            exponent = constant_of(self._function, operands[1])
            if exponent is None or exponent < 0:
                return [operands[0], self._call(checks.not_negative, operands[1])]
        elif not on_arrays and function in checks.INTEGER_CHECKS and self._may_overflow(statement.target):
            self._call(checks.INTEGER_CHECKS[function], *operands)
        return operands

    def _may_overflow(self, result: ir.Var) -> bool:
        return self._kind(result) != "u" and not self._is_counter(result, set())

    def _is_counter(self, variable: ir.Var, seen: set[str]) -> bool:
        """Whether it starts far from overflow and moves by small steps. A check would slow its loop for nothing."""
        if variable.name in seen or self._is_step(variable):
            return True
        seen.add(variable.name)
        return all(self._counts(value, seen) for value in self._function._definitions[variable.name])

    def _counts(self, value: ir.Inst, seen: set[str]) -> bool:
        if isinstance(value, ir.Var):
            return self._is_counter(value, seen)
        if getattr(value, "op", None) == "phi":
            return all(self._is_counter(item, seen) for item in value.incoming_values if isinstance(item, ir.Var))
        if getattr(value, "op", None) == "call" and _is_rounding(outer_value(self._function, value.func)):
            return all(self._kind(argument) == "f" for argument in value.args)
        operation = operation_of(self._function, value)
        if not operation or operation.function not in (operator.add, operator.sub):
            return False
        a, b = operation.operands
        return (self._is_step(b) and self._is_counter(a, seen)) or (self._is_step(a) and self._is_counter(b, seen))

    def _is_step(self, variable: ir.Var) -> bool:
        value = constant_of(self._function, variable)
        return self._kind(variable) == "b" or (value is not None and abs(value) <= _SMALL_STEP)

    def _rounded_to_single(self, operands: list[ir.Var]) -> list[ir.Var]:
        """NumPy rounds a Python float that meets a float32."""
        if not any(self._classes.of(item) == {np.float32} for item in operands):
            return operands
        return [
            self._call(checks.held_as, item, self._global(np.float32)) if self._classes.of(item) == {float} else item
            for item in operands
        ]

    def _apart_from(self, source: ir.Var, target: ir.Var) -> ir.Var:
        kind, definition = self._type(source), guard(get_definition, self._function, source)
        is_new = operation_of(self._function, definition) and definition.op != "inplace_binop"
        if not self._is_array(source) or not kind.mutable or not kind.ndim or is_new:
            return source
        return self._call(checks.apart_from, source, target)

    def _check_python_integers(self, operation: Operation, results: frozenset[type]) -> None:
        """Python's integer must fit the narrow type that it meets, and is compared exactly with Python's float."""
        integers = [item for item in operation.operands if int in self._classes.of(item) and self._kind(item) == "i"]
        if operation.function in _COMPARISONS and any(float in self._classes.of(item) for item in operation.operands):
            for integer in integers:
                self._call(checks.fits_a_float, integer)
        for kind in sorted(results - _WIDE, key=str):
            if issubclass(kind, np.integer) and operation.function is not np.where:
                for integer in integers:
                    self._call(checks.unchanged_as, integer, self._global(kind))

    def _narrow(self, statement: ir.Assign, narrow: frozenset[type], surely: bool) -> None:
        """Numba's result is of a wider type than NumPy's."""
        if np.float16 in narrow or (np.uint64 in narrow and self._kind(statement.target) == "f"):
            self._refuse("the type of this result")
        result = self._variable(statement.value, self._type(statement.target))
        for kind in sorted(narrow, key=str):
            if kind is np.uint64:  # Numba's int64 is the same unless it is negative.
                result = self._call(checks.not_negative, result)
            elif surely or kind is not np.float32:
                result = self._call(checks.held_as if surely else checks.unchanged_as, result, self._global(kind))
        statement.value = result


def _replace_operands(expression: ir.Expr, operands: list[ir.Var]) -> None:
    if expression.op == "call":
        expression.args = operands
    elif expression.op != "unary":
        expression.lhs, expression.rhs = operands


@register_pass(mutates_CFG=False, analysis_only=False)
class GuardArithmetic(Pass):
    _name = "mcmc_engine_guard_arithmetic"

    def run_pass(self, state: StateDict) -> bool:
        function = state.func_ir
        function._definitions = build_definitions(function.blocks)
        classes = PythonTypes(function, state.typemap, getattr(state.func_id.func, "numpy_arguments", ()))
        for block in function.blocks.values():
            guards = _Guards(state, classes, block)
            for statement in block.body:
                guards.add(statement)
            block.body = guards.body
        function._definitions = build_definitions(function.blocks)
        return True
