"""Calls from a kernel to code that is known only at run time: a routine, another kernel, or a Python object."""

from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from mcmc_kernels.native.codegen import (
    WORD,
    Builder,
    Context,
    Definition,
    Signature,
    Type,
    TypingContext,
    Value,
    Values,
    call_address,
)
from mcmc_kernels.native.dispatchers import Dispatcher, address_of, specialise
from mcmc_kernels.native.structs import StructType, load_field


def kernel_address(function: Dispatcher, signature: Signature) -> int:
    """Compile (or load) a function with this signature. The address is valid for as long as the function lives."""
    compiled = specialise(function, signature.args)
    if compiled.signature.return_type != signature.return_type:
        raise TypeError(f"{function.__name__} must return {signature.return_type}, to be called by its address")
    return address_of(compiled)


def code_address(function: Dispatcher, argument: StructType) -> int:
    """That of a routine's code, which takes the routine and returns nothing."""
    return kernel_address(function, types.none(argument))


def _light(context: Context, builder: Builder, kind: Type, value: Value) -> Value:
    """A vector with constants in its header wherever they will do, so that its caller need not keep those words."""
    if kind != types.float64[::1]:
        return value
    vector = context.make_array(kind)(context, builder, value)
    vector.meminfo, vector.parent = vector.meminfo.type(None), vector.parent.type(None)
    vector.itemsize, vector.strides = WORD(8), cgutils.pack_array(builder, [WORD(8)])
    vector.shape = cgutils.pack_array(builder, [vector.nitems])
    return vector._getvalue()


@intrinsic
def call_kernel(typing_context: TypingContext, address: Type, gives: Type, arguments: Type) -> Definition:
    """Call the kernel at `address` with a tuple of arguments. `gives` is a scalar type of NumPy's, or None."""
    result = types.none if gives == types.none else gives.instance_type

    def generate(context: Context, builder: Builder, signature: Signature, values: Values) -> Value:
        pairs = zip(arguments, cgutils.unpack_tuple(builder, values[2]), strict=True)
        unpacked = [_light(context, builder, kind, value) for kind, value in pairs]
        return call_address(context, builder, values[0], result(*arguments), unpacked)

    return result(types.int64, gives, arguments), generate


@intrinsic
def invoke(typing_context: TypingContext, routine: StructType) -> Definition:
    """Run a `Routine` from a kernel, by its address. Its exceptions pass through with their arguments."""

    def generate(context: Context, builder: Builder, signature: Signature, arguments: Values) -> Value:
        address = load_field(context, builder, routine, arguments[0], "code")
        call_address(context, builder, address, signature, arguments)
        return context.get_dummy_value()

    return types.none(routine), generate


@intrinsic
def raises(typing_context: TypingContext, routine: StructType) -> Definition:
    """Run a `Routine`, and say whether it raised. An exception that came from Python itself passes through."""

    def generate(context: Context, builder: Builder, signature: Signature, arguments: Values) -> Value:
        convention, address = context.call_conv, load_field(context, builder, routine, arguments[0], "code")
        function = builder.inttoptr(address, convention.get_function_type(types.none, [routine]).as_pointer())
        status, _ = convention.call_function(builder, function, types.none, [routine], arguments)
        with cgutils.if_unlikely(builder, status.is_python_exc):
            convention.return_status_propagate(builder, status)
        return status.is_error

    return types.boolean(routine), generate


@intrinsic
def call_python(typing_context: TypingContext, identity: Type) -> Definition:
    """Take the GIL and call the object with this `id`. An exception stays set on the thread, traceback and all."""

    def generate(context: Context, builder: Builder, signature: Signature, arguments: Values) -> Value:
        python = context.get_python_api(builder)
        gil = python.gil_ensure()
        result = python.call_function_objargs(builder.inttoptr(arguments[0], python.pyobj), [])
        python.decref(result)
        python.gil_release(gil)
        with cgutils.if_unlikely(builder, cgutils.is_null(builder, result)):
            context.call_conv.return_exc(builder)
        return context.get_dummy_value()

    return types.none(types.int64), generate
