"""Translates generated source into LLVM's IR, as a routine with Numba's calling convention.

The source is a small, fully typed subset of Python, so Numba's bytecode analysis and type inference, which would
take most of the compile time, have nothing to find. This way also says what Numba cannot: that no two buffers overlap,
and that the running sums may be reordered while all other arithmetic keeps its order.
"""

import ast
import math
from collections.abc import Iterator
from itertools import islice
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target

from mcmc_engine.distributions import rng_calls
from mcmc_kernels.fallback import Undecided
from mcmc_kernels.maths import integers, linear, special, vectorised
from mcmc_kernels.random import continuous, counts, indices, polya_gamma, vectors

RUNNING = "acc"  # Only a variable whose name starts so may carry a value from one pass of a loop to the next.

_FLOAT, _INT, _TRUTH, _BYTE = ir.DoubleType(), ir.IntType(64), ir.IntType(1), ir.IntType(8)
_ELEMENTS = {"floats": _FLOAT, "ints": _INT, "flags": _BYTE}
_ARITHMETIC = {ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Div: "div", ast.BitAnd: "and_", ast.BitOr: "or_"}
_COMPARISONS = {ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.Eq: "==", ast.NotEq: "!="}
_INTRINSICS = {"abs": "fabs", "sqrt": "sqrt", "floor": "floor", "rint": "rint", "exp": "exp", "log": "log"}
_INLINED = {"vector_exp", "vector_log", "vector_log1p", "decay"}
_ANNOTATIONS = {float: types.float64, int: types.int64, Any: types.CPointer(types.float64)}

_MATHS = (integers, linear, special, vectorised)
KERNEL_MODULES = (*_MATHS, continuous, counts, indices, polya_gamma, vectors)
_DRAW = "draw_"
# Any other function that the source calls is the C library's.
KERNELS = {
    name: item
    for module in KERNEL_MODULES
    for name, item in vars(module).items()
    if hasattr(item, "py_func") and item.py_func.__module__ == module.__name__
    if module in _MATHS or name.startswith(_DRAW)
}
SYMBOL = "mcmc_engine_"


def kernel_named(name: str) -> Any:
    """Numba's result for a kernel, compiled or loaded with the types that its annotations give."""
    kernel = KERNELS[name]
    if name.startswith(_DRAW):
        return rng_calls.loaded(kernel).compiled
    kinds = tuple(_ANNOTATIONS[kind] for key, kind in kernel.py_func.__annotations__.items() if key != "return")
    kernel.compile(kinds)
    return kernel.overloads[kinds]


def kernels_called(text: str) -> set[str]:
    """The kernels whose symbols the machine code of this source needs."""
    return {name for name in KERNELS.keys() - _INLINED if f" {name}(" in text}


class Lowering:
    """`module` defines `entry(call)`, whose table holds the address of each buffer. `inlined` must be linked in."""

    def __init__(self, text: str, entry: str, table_offset: int) -> None:
        self._context = cpu_target.target_context
        self.module = self._context.create_module(entry)
        self.inlined: dict[str, Any] = {}
        (definition,) = ast.parse(text).body
        assert isinstance(definition, ast.FunctionDef)
        declared = definition.args.args
        kinds = [_ELEMENTS[ast.unparse(item.annotation or item)].as_pointer() for item in declared]
        # The body returns a status too, and takes the convention's own arguments before its buffers.
        bare = self._context.call_conv.get_function_type(types.none, [])
        body = ir.Function(self.module, ir.FunctionType(bare.return_type, [*bare.args, *kinds]), "body")
        body.linkage = "internal"
        buffers = self._context.call_conv.get_arguments(body)
        for argument in buffers:
            argument.add_attribute("noalias")
        self._values = {item.arg: argument for item, argument in zip(declared, buffers, strict=True)}
        self._running: dict[str, Any] = {}
        self._long_loops = 0  # So far, whose lengths are known only at run time.
        self._stack = ir.IRBuilder(body.append_basic_block())
        self._builder = ir.IRBuilder(start := body.append_basic_block())
        self._block(definition.body)
        self._context.call_conv.return_native_none(self._builder)
        self._stack.position_at_end(body.entry_basic_block)
        self._stack.branch(start)
        self._entry(entry, body, table_offset)

    def _entry(self, name: str, body: Any, table_offset: int) -> None:
        convention = self._context.call_conv
        function = ir.Function(self.module, convention.get_function_type(types.none, [types.voidptr]), name)
        builder = ir.IRBuilder(function.append_basic_block())

        def pointer(base: Any, word: int, kind: Any) -> Any:
            return builder.load(builder.gep(builder.bitcast(base, kind.as_pointer()), [_INT(word)]))

        table = pointer(convention.get_arguments(function)[0], table_offset, _INT.as_pointer())
        buffers = [pointer(table, k, x.type) for k, x in enumerate(convention.get_arguments(body))]
        builder.ret(builder.call(body, [*function.args[:-1], *buffers]))

    def _block(self, statements: list[ast.stmt]) -> None:
        for statement in statements:
            match statement:
                case ast.Assign([ast.Name(name)], ast.Call(ast.Name(kind), [ast.Constant(size)])) if kind in _ELEMENTS:
                    array = self._stack.alloca(ir.ArrayType(_ELEMENTS[kind], size))
                    array.align = 32
                    self._values[name] = self._stack.bitcast(array, _ELEMENTS[kind].as_pointer())
                case ast.Assign([target], value):
                    self._store(target, self._value(value))
                case ast.AugAssign(target, operator, value):
                    flags = ("contract", "reassoc", "nsz") if isinstance(target, ast.Name) else ("contract",)
                    self._store(target, self._binary(operator, self._value(target), self._value(value), flags))
                case ast.For(counter, ast.Call(args=bounds), body):
                    self._for(counter, [_INT(0), *map(self._value, bounds)][-2:], body)
                case ast.If(test, [ast.Raise()]):
                    with self._builder.if_then(self._value(test), likely=False):
                        self._context.call_conv.return_user_exc(self._builder, Undecided, ())
                case ast.Expr(value):
                    self._value(value)
                case ast.If(test, body):
                    with self._builder.if_then(self._value(test), likely=False):
                        self._block(body)
                case _:
                    raise NotImplementedError(ast.unparse(statement))

    def _for(self, counter: ast.expr, bounds: list[Any], body: list[ast.stmt]) -> None:
        """No generated loop is empty, so the test comes last."""
        builder, before, long_loops = self._builder, self._builder.block, self._long_loops
        loop = builder.append_basic_block()
        builder.branch(loop)
        builder.position_at_end(loop)
        index = builder.phi(_INT)
        self._store(counter, index)
        self._block(body)
        following = builder.add(index, _INT(1), flags=["nsw", "nuw"])
        index.add_incoming(bounds[0], before)
        index.add_incoming(following, builder.block)
        after = builder.append_basic_block()
        branch = builder.cbranch(builder.icmp_signed("<", following, bounds[1]), loop, after)
        builder.position_at_end(after)
        # Copies of a long loop or of a draw gain nothing, and each would be optimised and compiled anew.
        if self._long_loops > long_loops or _DRAW in ast.unparse(body[-1]):
            self._hint(branch, ["llvm.loop.unroll.disable"])
        elif not isinstance(bounds[1], ir.Constant):
            # `exp` and `log` are long chains of dependent steps, so two vectors at a time keep the processor busy.
            chains = any(getattr(item, "id", None) in _INLINED for line in body for item in ast.walk(line))
            paired = [["llvm.loop.interleave.count", ir.IntType(32)(2)]] if chains else []
            self._hint(branch, ["llvm.loop.unroll.runtime.disable"], *paired)
            self._long_loops += 1

    def _hint(self, branch: Any, *hints: list[Any]) -> None:
        """A loop's metadata is a node of its own, which starts with itself."""
        node = self.module.add_metadata([branch.parent.name])
        node.operands = (node, *map(self.module.add_metadata, hints))
        branch.set_metadata("llvm.loop", node)

    def _address(self, node: Any) -> Any:
        return self._builder.gep(self._values[node.value.id], [self._value(node.slice)], inbounds=True)

    def _store(self, target: ast.expr, value: Any) -> None:
        if isinstance(target, ast.Name) and target.id.startswith(RUNNING):
            if target.id not in self._running:
                self._running[target.id] = self._stack.alloca(value.type)
            self._builder.store(value, self._running[target.id])
        elif isinstance(target, ast.Name):
            self._values[target.id] = value
        else:
            self._builder.store(
                self._builder.zext(value, _BYTE) if value.type == _TRUTH else value, self._address(target)
            )

    def _binary(self, operator: ast.operator, a: Any, b: Any, flags: tuple[str, ...] = ("contract",)) -> Any:
        name = _ARITHMETIC[type(operator)]
        if a.type == _FLOAT:
            return getattr(self._builder, f"f{name}")(a, b, flags=flags)
        return getattr(self._builder, name)(a, b)

    def _value(self, node: ast.expr) -> Any:
        builder = self._builder
        match node:
            case ast.Constant(value):
                return {bool: _TRUTH, int: _INT, float: _FLOAT}[type(value)](value)
            case ast.Name("inf" | "nan" as name):
                return _FLOAT(getattr(math, name))
            case ast.Name(name):
                return builder.load(self._running[name]) if name in self._running else self._values[name]
            case ast.Subscript():
                loaded = builder.load(self._address(node))
                return builder.icmp_unsigned("!=", loaded, _BYTE(0)) if loaded.type == _BYTE else loaded
            case ast.BinOp(left, operator, right):
                return self._binary(operator, self._value(left), self._value(right))
            case ast.UnaryOp(operator, operand):
                x = self._value(operand)
                return (
                    builder.not_(x)
                    if isinstance(operator, ast.Not)
                    else builder.fneg(x)
                    if x.type == _FLOAT
                    else builder.neg(x)
                )
            case ast.Compare(left, [comparison], [right]):
                a, b, symbol = self._value(left), self._value(right), _COMPARISONS[type(comparison)]
                if a.type != _FLOAT:
                    return builder.icmp_signed(symbol, a, b)
                return (builder.fcmp_unordered if symbol == "!=" else builder.fcmp_ordered)(symbol, a, b)
            case ast.IfExp(test, chosen, otherwise):
                return builder.select(self._value(test), self._value(chosen), self._value(otherwise))
            case ast.Call(ast.Name("rounded"), [ast.BinOp(left, operator, right)]):
                return self._binary(operator, self._value(left), self._value(right), ())
            case ast.Call(ast.Name(name), arguments):
                return self._call(name, [self._value(argument) for argument in arguments])
        raise NotImplementedError(ast.unparse(node))

    def _call(self, name: str, arguments: list[Any]) -> Any:
        builder, kind = self._builder, arguments[0].type
        if name == "float":
            return (builder.uitofp if kind == _TRUTH else builder.sitofp)(arguments[0], _FLOAT)
        if name == "int" and kind == _TRUTH:
            return builder.zext(arguments[0], _INT)
        if name == "int":
            return builder.call(self._declared("llvm.fptosi.sat.i64.f64", _INT, 1), arguments)
        if name in _INTRINSICS:
            return builder.call(self._declared(f"llvm.{_INTRINSICS[name]}.f64", _FLOAT, 1), arguments)
        if name in KERNELS:
            return self._call_kernel(name, arguments)
        return builder.call(self._declared(name.replace("arc", "a"), _FLOAT, len(arguments)), arguments)

    def _declared(self, name: str, result: Any, count: int) -> Any:
        if name not in self.module.globals:
            function = ir.Function(self.module, ir.FunctionType(result, [_FLOAT] * count), name)
            function.attributes.add("readnone")
            function.attributes.add("nounwind")
        return self.module.globals[name]

    def _call_kernel(self, name: str, arguments: list[Any]) -> Any:
        compiled, convention = kernel_named(name), self._context.call_conv
        signature = compiled.signature
        # A call would keep its loop from being vectorised. Any other kernel is used as it was compiled.
        symbol = compiled.fndesc.llvm_func_name if name in _INLINED else SYMBOL + name
        if name in _INLINED:
            self.inlined[symbol] = compiled.library
        kind = convention.get_function_type(signature.return_type, signature.args)
        callee = cgutils.get_or_insert_function(self.module, kind, symbol)
        if name.startswith(_DRAW):
            return self._draw(callee, signature, arguments)
        return convention.call_function(self._builder, callee, signature.return_type, signature.args, arguments)[1]

    def _draw(self, callee: Any, signature: Any, arguments: list[Any]) -> Any:
        """The first buffer holds the stream's address.

        An array is passed as a buffer and its lengths. One that the kernel returns is copied to the last buffer.
        """
        builder, context, gives = self._builder, self._context, signature.return_type
        given = iter(arguments[1:])
        values = [builder.inttoptr(builder.load(arguments[0]), cgutils.voidptr_t)]
        for kind in signature.args[1:]:
            values.append(self._array(kind, given) if isinstance(kind, types.Array) else next(given))
        status, result = context.call_conv.call_function(builder, callee, gives, signature.args, values)
        with builder.if_then(status.is_error, likely=False):
            context.call_conv.return_status_propagate(builder, status)
        if isinstance(gives, types.Array):
            made = context.make_array(gives)(context, builder, result)
            cgutils.raw_memcpy(builder, next(given), made.data, made.nitems, made.itemsize)
            release = ir.FunctionType(ir.VoidType(), [made.meminfo.type])
            builder.call(cgutils.get_or_insert_function(self.module, release, "NRT_MemInfo_release"), [made.meminfo])
        return result

    def _array(self, kind: Any, given: Iterator[Any]) -> Any:
        data, *shape = islice(given, 1 + kind.ndim)
        strides = [*(self._builder.mul(length, _INT(8)) for length in shape[1:]), _INT(8)]  # Of a vector or a matrix.
        array = self._context.make_array(kind)(self._context, self._builder)
        self._context.populate_array(array, data=data, shape=shape, strides=strides, itemsize=_INT(8), meminfo=None)
        return array._getvalue()
