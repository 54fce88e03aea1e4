"""Translates the loop IR into LLVM's.

The loop IR is typed, so Numba's bytecode analysis and type inference, which would take most of the compile time, have
nothing to find. This way also says what Numba cannot: that no two buffers overlap, and that the running sums may be
reordered while all other arithmetic keeps its order.
"""

from collections.abc import Iterator, Sequence
from itertools import islice

from llvmlite import ir as llvm
from numba import types
from numba.core import cgutils
from numba.core.codegen import CodeLibrary
from numba.core.registry import cpu_target

from mcmc_engine.compiler.backend import ir
from mcmc_engine.compiler.backend.kernels import as_annotated
from mcmc_engine.compiler.graph.expressions import (
    Arithmetic,
    Binary,
    Call,
    CFunction,
    Compare,
    Convert,
    Expression,
    Kernel,
    Negate,
    Number,
    Relation,
    Select,
)
from mcmc_engine.compiler.graph.kinds import Kind

_FLOAT, _INT, _TRUTH, _BYTE = llvm.DoubleType(), llvm.IntType(64), llvm.IntType(1), llvm.IntType(8)
_STATUS, _ADDRESSES = llvm.IntType(32), cgutils.voidptr_t.as_pointer()
_IN_REGISTERS: dict[Kind, llvm.Type] = {"f": _FLOAT, "i": _INT, "b": _TRUTH}
_IN_MEMORY: dict[Kind, llvm.Type] = {"f": _FLOAT, "i": _INT, "b": _BYTE}
_ON_FLOATS = {"+": "fadd", "-": "fsub", "*": "fmul", "/": "fdiv"}
_ON_INTEGERS = {"+": "add", "-": "sub", "*": "mul", "&": "and_", "|": "or_"}
_FUSED, _REORDERED = ("contract",), ("contract", "reassoc", "nsz")
_MANY_BUFFERS = 100
_INTRINSICS = {"fabs", "sqrt", "floor", "rint", "exp", "log"}  # The C library's functions that LLVM has built in.


def symbol_of(kernel: Kernel) -> str:
    """What machine code calls a kernel that is not inlined. Unlike Numba's name, it is the same in every process."""
    return f"{kernel.function.__module__}.{kernel.name}"


class Lowering:
    """`module` defines the C function `entry`. The functions in `inlined` must be linked into it."""

    def __init__(self, function: ir.Function, entry: str) -> None:
        self._context = cpu_target.target_context
        self.module = self._context.create_module(entry)
        self.inlined: dict[str, CodeLibrary] = {}
        self.may_decline = False
        # Only a function's arguments can be declared not to overlap, so the entry unpacks them for another.
        pointers = [_IN_MEMORY[buffer.kind].as_pointer() for buffer, _ in function.parameters]
        body = llvm.Function(self.module, llvm.FunctionType(_STATUS, [*pointers, _ADDRESSES]), "body")
        body.linkage = "internal"
        if len(pointers) > _MANY_BUFFERS:  # Inlining would restate that for each pair of them.
            body.attributes.add("noinline")
        self._values: dict[str, llvm.Value] = {}  # For a buffer or a mutable variable, its address.
        *buffers, self._error = body.args
        for (buffer, _), argument in zip(function.parameters, buffers, strict=True):
            argument.add_attribute("noalias")
            self._values[buffer.name] = argument
        self._long_loops = self._fallible_calls = self._inlined_calls = 0  # So far.
        self._stack = llvm.IRBuilder(body.append_basic_block())
        self._builder = llvm.IRBuilder(start := body.append_basic_block())
        self._block(function.body)
        self._builder.ret(_STATUS(ir.Status.DONE.value))
        self._stack.position_at_end(body.entry_basic_block)
        self._stack.branch(start)
        self.entry = self._entry(entry, body)

    def _entry(self, name: str, body: llvm.Function) -> llvm.Function:
        function = llvm.Function(self.module, llvm.FunctionType(_STATUS, [_ADDRESSES, _ADDRESSES]), name)
        function.attributes.add("noinline")  # Or a caller in this module would have it compiled twice.
        builder, (table, error) = llvm.IRBuilder(function.append_basic_block()), function.args
        buffers = [
            builder.bitcast(builder.load(builder.gep(table, [_INT(k)])), buffer.type)
            for k, buffer in enumerate(body.args[:-1])
        ]
        builder.ret(builder.call(body, [*buffers, error]))
        return function

    def _block(self, statements: Sequence[ir.Statement]) -> None:
        for statement in statements:
            match statement:
                case ir.Store(target, value):
                    self._store(target, self._value(value))
                case ir.Accumulate(target, operator, value):
                    flags = _REORDERED if isinstance(target, ir.Variable) else _FUSED
                    self._store(target, self._binary(operator, target, value, flags))
                case ir.For():
                    self._for(statement)
                case ir.If(test, body, is_rare):
                    with self._builder.if_then(self._value(test), likely=not is_rare):
                        self._block(body)
                case ir.While():
                    self._while(statement)
                case ir.Allocate(buffer, size):
                    array = self._stack.alloca(llvm.ArrayType(_IN_MEMORY[buffer.kind], size))
                    array.align = 32
                    self._values[buffer.name] = self._stack.bitcast(array, _IN_MEMORY[buffer.kind].as_pointer())
                case ir.Return(status):
                    self.may_decline |= status is ir.Status.DECLINED
                    self._builder.ret(_STATUS(status.value))
                case _:
                    self._value(statement)

    def _for(self, loop: ir.For) -> None:
        builder, start, stop = self._builder, self._value(loop.start), self._value(loop.stop)
        long_loops, fallible_calls, inlined_calls = self._long_loops, self._fallible_calls, self._inlined_calls
        before, top = builder.block, builder.append_basic_block()
        builder.branch(top)
        builder.position_at_end(top)
        index = self._values[loop.counter.name] = builder.phi(_INT)
        self._block(loop.body)
        following = builder.add(index, _INT(1), flags=["nsw", "nuw"])
        index.add_incoming(start, before)
        index.add_incoming(following, builder.block)
        after = builder.append_basic_block()
        branch = builder.cbranch(builder.icmp_signed("<", following, stop), top, after)
        builder.position_at_end(after)
        # Copies of a long loop or of a draw gain nothing, and each would be optimised and compiled anew.
        if self._long_loops > long_loops or self._fallible_calls > fallible_calls:
            self._hint(branch, [["llvm.loop.unroll.disable"]])
        elif not isinstance(stop, llvm.Constant):
            hints: list[list[object]] = [["llvm.loop.unroll.runtime.disable"]]
            # `exp` and `log` are long chains of dependent steps, so two vectors at a time keep the processor busy.
            if self._inlined_calls > inlined_calls:
                hints.append(["llvm.loop.interleave.count", llvm.IntType(32)(2)])
            self._hint(branch, hints)
            self._long_loops += 1

    def _while(self, loop: ir.While) -> None:
        builder = self._builder
        top, body, after = (builder.append_basic_block() for _ in range(3))
        builder.branch(top)
        builder.position_at_end(top)
        builder.cbranch(self._value(loop.test), body, after)
        builder.position_at_end(body)
        self._block(loop.body)
        builder.branch(top)
        builder.position_at_end(after)
        self._long_loops += 1

    def _hint(self, branch: llvm.Instruction, hints: list[list[object]]) -> None:
        """A loop's metadata is a node of its own, which starts with itself."""
        node = self.module.add_metadata([branch.parent.name])
        node.operands = (node, *map(self.module.add_metadata, hints))
        branch.set_metadata("llvm.loop", node)

    def _address(self, element: ir.Load) -> llvm.Value:
        return self._builder.gep(self._values[element.buffer.name], [self._value(element.index)], inbounds=True)

    def _store(self, target: ir.Variable | ir.Load, value: llvm.Value) -> None:
        if isinstance(target, ir.Load):
            held = self._builder.zext(value, _BYTE) if target.kind == "b" else value
            self._builder.store(held, self._address(target))
        elif target.mutable:
            if target.name not in self._values:
                self._values[target.name] = self._stack.alloca(value.type)
            self._builder.store(value, self._values[target.name])
        else:
            self._values[target.name] = value

    def _value(self, expression: Expression) -> llvm.Value:
        builder = self._builder
        match expression:
            case ir.Variable(name, mutable=True):
                return builder.load(self._values[name])
            case ir.Variable(name) | ir.Buffer(name):
                return self._values[name]
            case Number(value):
                return _IN_REGISTERS[expression.kind](value)
            case ir.Load():
                loaded = builder.load(self._address(expression))
                return builder.icmp_unsigned("!=", loaded, _BYTE(0)) if expression.kind == "b" else loaded
            case Binary(operator, left, right, may_fuse):
                return self._binary(operator, left, right, _FUSED if may_fuse else ())
            case Negate(operand):
                negate = {"f": builder.fneg, "i": builder.neg, "b": builder.not_}[operand.kind]
                return negate(self._value(operand))
            case Compare(relation, left, right):
                return self._compare(relation, left, right)
            case Select(test, chosen, otherwise):
                return builder.select(self._value(test), self._value(chosen), self._value(otherwise))
            case Convert(operand, kind):
                return self._convert(operand, kind)
            case ir.Reinterpret(operand, kind):
                return builder.bitcast(self._value(operand), _IN_REGISTERS[kind])
            case Call(CFunction(name), arguments):
                symbol = f"llvm.{name}.f64" if name in _INTRINSICS else name
                return self._call_pure(symbol, _FLOAT, arguments)
            case Call(Kernel() as kernel, arguments):
                return self._call_kernel(kernel, arguments)
        raise TypeError(f"{expression!r} is no expression of the loop IR")

    def _binary(self, operator: Arithmetic, left: Expression, right: Expression, flags: Sequence[str]) -> llvm.Value:
        a, b = self._value(left), self._value(right)
        if left.kind == "f":
            return getattr(self._builder, _ON_FLOATS[operator])(a, b, flags=flags)
        return getattr(self._builder, _ON_INTEGERS[operator])(a, b)

    def _compare(self, relation: Relation, left: Expression, right: Expression) -> llvm.Value:
        a, b = self._value(left), self._value(right)
        if left.kind != "f":
            return self._builder.icmp_signed(relation, a, b)
        if relation == "!=":  # The one relation that holds for NaN.
            return self._builder.fcmp_unordered(relation, a, b)
        return self._builder.fcmp_ordered(relation, a, b)

    def _convert(self, operand: Expression, kind: Kind) -> llvm.Value:
        match operand.kind, kind:
            case "b", "f":
                return self._builder.uitofp(self._value(operand), _FLOAT)
            case "i", "f":
                return self._builder.sitofp(self._value(operand), _FLOAT)
            case "b", "i":
                return self._builder.zext(self._value(operand), _INT)
            case "f", "i":
                return self._call_pure("llvm.fptosi.sat.i64.f64", _INT, [operand])
        raise TypeError(f"there is no conversion from the kind {operand.kind} to {kind}")

    def _call_pure(self, symbol: str, result: llvm.Type, arguments: Sequence[Expression]) -> llvm.Value:
        """A function that has no effects."""
        values = [self._value(argument) for argument in arguments]
        if symbol not in self.module.globals:
            function = llvm.Function(self.module, llvm.FunctionType(result, [item.type for item in values]), symbol)
            function.attributes.add("readnone")
            function.attributes.add("nounwind")
        return self._builder.call(self.module.globals[symbol], values)

    def _call_kernel(self, kernel: Kernel, arguments: Sequence[Expression]) -> llvm.Value:
        """An array is passed as a buffer and its lengths. One that the kernel returns is copied to the last buffer."""
        compiled, convention = as_annotated(kernel.function), self._context.call_conv
        returned, wanted = compiled.signature.return_type, compiled.signature.args
        symbol = compiled.fndesc.llvm_func_name if kernel.inlined else symbol_of(kernel)
        if kernel.inlined:
            self.inlined[symbol] = compiled.library
            self._inlined_calls += 1
        callee = cgutils.get_or_insert_function(self.module, convention.get_function_type(returned, wanted), symbol)
        given = iter([self._value(argument) for argument in arguments])
        values = [self._argument(kind, given) for kind in wanted]
        status, result = convention.call_function(self._builder, callee, returned, wanted, values)
        if kernel.may_raise:
            self._fallible_calls += 1
            with self._builder.if_then(status.is_error, likely=False):
                self._builder.store(self._builder.bitcast(status.excinfoptr, cgutils.voidptr_t), self._error)
                in_python, in_kernel = _STATUS(ir.Status.RAISED_IN_PYTHON.value), _STATUS(ir.Status.RAISED.value)
                self._builder.ret(self._builder.select(status.is_python_exc, in_python, in_kernel))
        if isinstance(returned, types.Array):
            self._move_array(returned, result, next(given))
        return result

    def _argument(self, kind: types.Type, given: Iterator[llvm.Value]) -> llvm.Value:
        if isinstance(kind, types.Number | types.Boolean | types.CPointer):
            return next(given)
        if not isinstance(kind, types.Array):  # A struct, whose address is in a buffer.
            return self._builder.inttoptr(self._builder.load(next(given)), cgutils.voidptr_t)
        data, *shape = islice(given, 1 + kind.ndim)
        strides = [_INT(8)]
        for length in reversed(shape[1:]):
            strides.insert(0, self._builder.mul(length, strides[0]))
        array = self._context.make_array(kind)(self._context, self._builder)
        self._context.populate_array(array, data=data, shape=shape, strides=strides, itemsize=_INT(8), meminfo=None)
        return array._getvalue()

    def _move_array(self, kind: types.Array, value: llvm.Value, buffer: llvm.Value) -> None:
        """Copy an array that a kernel has made, and free it."""
        array = self._context.make_array(kind)(self._context, self._builder, value)
        cgutils.raw_memcpy(self._builder, buffer, array.data, array.nitems, array.itemsize)
        signature = llvm.FunctionType(llvm.VoidType(), [array.meminfo.type])
        release = cgutils.get_or_insert_function(self.module, signature, "NRT_MemInfo_release")
        self._builder.call(release, [array.meminfo])
