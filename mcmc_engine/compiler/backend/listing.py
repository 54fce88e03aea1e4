"""Prints the loop IR in Python's syntax, for `model.source` and for the key of the cache.

Nothing reads the text back. But two functions with the same text share their machine code, so it must show all that
lowering looks at.
"""

from collections.abc import Iterator, Sequence

from mcmc_engine.compiler.backend import ir
from mcmc_engine.compiler.graph.expressions import (
    Binary,
    Call,
    Compare,
    Convert,
    Expression,
    Kernel,
    Negate,
    Number,
    Select,
)
from mcmc_engine.compiler.graph.kinds import Kind

_BUFFERS: dict[Kind, str] = {"f": "floats", "i": "ints", "b": "flags"}
_SCALARS: dict[Kind, str] = {"f": "float", "i": "int", "b": "bool"}
_SELECTION, _NOT, _COMPARISON, _SIGN = 1, 2, 3, 8  # Python's precedences, from the loosest.
_PRECEDENCE = {"|": 4, "&": 5, "+": 6, "-": 6, "*": 7, "/": 7}
_INDENT = "    "


class Listing:
    """The `text` of a function, and the `kernels` that it calls."""

    def __init__(self, function: ir.Function) -> None:
        self.function = function
        self.kernels: dict[Kernel, None] = {}
        declared = [f"{_INDENT}{buffer.name}: {_BUFFERS[buffer.kind]}," for buffer, _ in function.parameters]
        self.text = "\n".join([f"def {function.name}(", *declared, "):", *self._block(function.body), ""])

    def _block(self, statements: Sequence[ir.Statement]) -> Iterator[str]:
        for statement in statements:
            yield _INDENT + self._line(statement)
            if isinstance(statement, ir.For | ir.If | ir.While):
                yield from (_INDENT + line for line in self._block(statement.body))

    def _line(self, statement: ir.Statement) -> str:
        show = self._expression
        match statement:
            case ir.Store(target, value):
                return f"{show(target)} = {show(value)}"
            case ir.Accumulate(target, operator, value):
                return f"{show(target)} {operator}= {show(value)}"
            case ir.For(counter, Number(0), stop):
                return f"for {counter.name} in range({show(stop)}):"
            case ir.For(counter, start, stop):
                return f"for {counter.name} in range({show(start)}, {show(stop)}):"
            case ir.If(test, _, is_rare):
                return f"if {show(test)}:" if is_rare else f"if usually({show(test)}):"
            case ir.While(test):
                return f"while {show(test)}:"
            case ir.Allocate(buffer, size):
                return f"{buffer.name} = {_BUFFERS[buffer.kind]}({size})"
            case ir.Return(status):
                return "return LEFT_TO_PYTHON" if status is ir.Status.DECLINED else "return"
        return show(statement)

    def _expression(self, expression: Expression, context: int = 0) -> str:
        """In parentheses, if it binds less tightly than `context` needs."""
        show = self._expression
        match expression:
            case ir.Variable(name) | ir.Buffer(name):
                return name
            case Number(value):
                return repr(value)
            case ir.Load(buffer, index):
                return f"{buffer.name}[{show(index)}]"
            case Convert(operand, kind):
                return f"{_SCALARS[kind]}({show(operand)})"
            case ir.Reinterpret(operand, kind):
                return f"bits_as_{_SCALARS[kind]}({show(operand)})"
            case Call(callee, arguments):
                if isinstance(callee, Kernel):
                    self.kernels[callee] = None
                return f"{callee.name}({', '.join(map(show, arguments))})"
            case Binary(operator, left, right, may_fuse):
                own = _PRECEDENCE[operator]
                text = f"{show(left, own)} {operator} {show(right, own + 1)}"
                if not may_fuse:
                    return f"rounded({text})"
            case Negate(operand) if operand.kind == "b":
                own, text = _NOT, f"not {show(operand, _NOT)}"
            case Negate(operand):
                own, text = _SIGN, f"-{show(operand, _SIGN)}"
            case Compare(relation, left, right):
                own = _COMPARISON
                text = f"{show(left, own + 1)} {relation} {show(right, own + 1)}"
            case Select(test, chosen, otherwise):
                own = _SELECTION
                text = f"{show(chosen, own + 1)} if {show(test, own + 1)} else {show(otherwise, own)}"
            case _:
                raise TypeError(f"{expression!r} is no expression of the loop IR")
        return f"({text})" if own < context else text
