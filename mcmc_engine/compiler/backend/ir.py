"""The loop IR: typed statements over flat buffers, which stand between a graph and LLVM."""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import Enum, IntEnum
from typing import NamedTuple

import numpy as np

from mcmc_engine.compiler.graph.delegated import Task
from mcmc_engine.compiler.graph.expressions import Arithmetic, Call, Expression, common_kind
from mcmc_engine.compiler.graph.kinds import Kind


@dataclass
class Variable(Expression):
    """One that is not mutable is assigned in one place, and is read only later in the same block or inside it."""

    name: str
    kind: Kind
    mutable: bool = False


@dataclass
class Buffer(Expression):
    """Elements of one kind, which overlap no other buffer's. As an expression it is their address."""

    name: str
    kind: Kind


@dataclass(eq=False, repr=False)
class Load(Expression):
    buffer: Buffer
    index: Expression

    def __post_init__(self) -> None:
        if self.index.kind != "i":
            raise TypeError(f"an index must be an integer, not of the kind {self.index.kind}")
        self.kind = self.buffer.kind


@dataclass(eq=False, repr=False)
class Reinterpret(Expression):
    """The same 64 bits, as an integer or a float."""

    operand: Expression
    kind: Kind


@dataclass(eq=False, repr=False)
class Allocate:
    """Room on the stack."""

    buffer: Buffer
    size: int


@dataclass(eq=False, repr=False)
class Store:
    target: Variable | Load
    value: Expression

    def __post_init__(self) -> None:
        common_kind(self.target, self.value)


@dataclass(eq=False, repr=False)
class Accumulate:
    """`target += value`, or the like. Those into a variable may be reordered, unlike any other arithmetic."""

    target: Variable | Load
    operator: Arithmetic
    value: Expression

    def __post_init__(self) -> None:
        common_kind(self.target, self.value)


@dataclass(eq=False, repr=False)
class For:
    """It makes at least one pass, so `start` must be below `stop`."""

    counter: Variable
    start: Expression
    stop: Expression
    body: list[Statement] = field(default_factory=list)


@dataclass(eq=False, repr=False)
class If:
    test: Expression
    body: list[Statement] = field(default_factory=list)
    is_rare: bool = True  # Whether the code is laid out for a test that seldom holds.


@dataclass(eq=False, repr=False)
class While:
    test: Expression
    body: list[Statement] = field(default_factory=list)


@dataclass(eq=False, repr=False)
class Return:
    status: Status


Statement = Allocate | Store | Accumulate | For | If | While | Call | Return


class FromArgument(NamedTuple):
    name: str


class FromGenerator(NamedTuple):
    """The buffer holds the address of its stream."""

    name: str


class ToOutput(NamedTuple):
    position: int


class Data(NamedTuple):
    values: np.ndarray


class WorkSpace(NamedTuple):
    size: int


class ToTask(NamedTuple):
    """The buffer holds the address of a `Delegate` for this task."""

    task: Task
    input_size: int


class Service(Enum):
    """A buffer that the engine supplies for loops."""

    TAPE = "tape"
    TAPE_STATUS = "tape_status"
    LOOKOUTS = "lookouts"  # It holds the `id` of each.
    FAILURES = "failures"


Binding = FromArgument | FromGenerator | ToOutput | Data | WorkSpace | ToTask | Service


class Parameter(NamedTuple):
    buffer: Buffer
    binding: Binding  # What is to be passed for it. The compiled code does not depend on this.


class Status(IntEnum):
    DONE = 0
    DECLINED = 1  # The call is left to Python.
    RAISED = 2  # By a kernel, whose account of the exception is in `*error`.
    RAISED_IN_PYTHON = 3  # The exception is set on the thread.


class Function(NamedTuple):
    """Compiled, it is `int32_t function(void **buffers, void **error)` in C, and returns a `Status`."""

    name: str
    parameters: list[Parameter]
    body: list[Statement]
