"""Typed expressions on single numbers. A primitive says with these how it is emitted, and the loop IR holds them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from mcmc_engine.compiler.graph.kinds import Kind

Arithmetic = Literal["+", "-", "*", "/", "&", "|"]
Relation = Literal["<", "<=", ">", "==", "!="]


class Expression:
    kind: Kind

    def __add__(self, other: Expression) -> Expression:
        return Binary("+", self, other)

    def __sub__(self, other: Expression) -> Expression:
        return Binary("-", self, other)

    def __mul__(self, other: Expression) -> Expression:
        return Binary("*", self, other)

    def __truediv__(self, other: Expression) -> Expression:
        return Binary("/", self, other)

    def __and__(self, other: Expression) -> Expression:
        return Binary("&", self, other)

    def __or__(self, other: Expression) -> Expression:
        return Binary("|", self, other)

    def __neg__(self) -> Expression:
        return Negate(self)


def common_kind(first: Expression, second: Expression) -> Kind:
    """Nothing is converted unless a `Convert` says so."""
    if first.kind != second.kind:
        raise TypeError(f"operands of the kinds {first.kind} and {second.kind} cannot be mixed")
    return first.kind


@dataclass(eq=False, repr=False)
class Number(Expression):
    value: float

    def __post_init__(self) -> None:
        self.kind = "b" if isinstance(self.value, bool) else "i" if isinstance(self.value, int) else "f"


@dataclass(eq=False, repr=False)
class Negate(Expression):
    """The opposite of a number, or of a truth value."""

    operand: Expression

    def __post_init__(self) -> None:
        self.kind = self.operand.kind


@dataclass(eq=False, repr=False)
class Binary(Expression):
    operator: Arithmetic
    left: Expression
    right: Expression
    may_fuse: bool = True  # Whether a product and a sum may be rounded once, as one instruction.

    def __post_init__(self) -> None:
        self.kind = common_kind(self.left, self.right)


@dataclass(eq=False, repr=False)
class Compare(Expression):
    relation: Relation
    left: Expression
    right: Expression

    def __post_init__(self) -> None:
        common_kind(self.left, self.right)
        self.kind = "b"


@dataclass(eq=False, repr=False)
class Select(Expression):
    """Both values are computed, so there is no branch."""

    test: Expression
    chosen: Expression
    otherwise: Expression

    def __post_init__(self) -> None:
        self.kind = common_kind(self.chosen, self.otherwise)


@dataclass(eq=False, repr=False)
class Convert(Expression):
    operand: Expression
    kind: Kind


@dataclass(frozen=True)
class CFunction:
    """A function of floats in the C library."""

    name: str

    def __call__(self, *arguments: Expression) -> Call:
        return Call(self, arguments, "f")


@dataclass(frozen=True)
class Kernel:
    """A function of `mcmc_kernels`. Its annotations give the types that it is compiled for."""

    function: Callable[..., object]
    kind: Kind = "f"  # Of its result.
    inlined: bool = False  # A call would keep its loop from being vectorised.
    may_raise: bool = False  # If it does, the whole function returns at once.

    @property
    def name(self) -> str:
        return self.function.__name__

    def __call__(self, *arguments: Expression) -> Call:
        return Call(self, arguments, self.kind)


@dataclass(eq=False, repr=False)
class Call(Expression):
    callee: CFunction | Kernel
    arguments: tuple[Expression, ...]
    kind: Kind
