"""The loop IR is typed, its listing means what its machine code does, and that code is a plain C function."""

import ctypes
import math

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from mcmc_engine.compiler.backend import ir, machine
from mcmc_engine.compiler.backend.listing import Listing
from mcmc_engine.compiler.graph.expressions import Binary, CFunction, Compare, Convert, Negate, Number, Select

X, OUT, ROW = ir.Buffer("x", "f"), ir.Buffer("out", "f"), ir.Variable("i", "i")


def listing_of(*body):
    parameters = [ir.Parameter(X, ir.FromArgument("x")), ir.Parameter(OUT, ir.ToOutput(0))]
    return Listing(ir.Function("f", parameters, list(body)))


def call_in_c(listing, x, out):
    addresses, _ = machine.load(listing)
    function = ctypes.CFUNCTYPE(ctypes.c_int32, *[ctypes.POINTER(ctypes.c_void_p)] * 2)(addresses.in_c)
    return function((ctypes.c_void_p * 2)(x.ctypes.data, out.ctypes.data), ctypes.byref(ctypes.c_void_p()))


def call_in_python(listing, x, out):
    names = {"floats": None, "fabs": math.fabs, "rounded": float, "LEFT_TO_PYTHON": 1}
    exec(listing.text, names)
    return names["f"](x, out) or 0


@pytest.mark.parametrize("call", [call_in_c, call_in_python])
def test_a_function_takes_a_table_of_buffers_and_returns_a_status(call):
    total, term = ir.Variable("total", "f", mutable=True), ir.Load(X, ROW)
    checked = [ir.If(Compare("<", term, Number(0.0)), [ir.Return(ir.Status.DECLINED)]), ir.Accumulate(total, "+", term)]
    loop = ir.For(ROW, Number(1), Number(4), checked)
    listing = listing_of(ir.Store(total, Number(0.5)), loop, ir.Store(ir.Load(OUT, Number(0)), total))
    out = np.zeros(1)
    assert (call(listing, np.array([-1.0, 2, 4, 8]), out), out[0]) == (0, 14.5)
    assert (call(listing, np.array([1.0, 2, -4, 8]), out), out[0]) == (1, 14.5)


@pytest.mark.parametrize(
    "build",
    [
        lambda: Number(1.0) + ROW,
        lambda: Compare("<", ROW, Number(1.0)),
        lambda: Select(Number(True), ROW, Number(1.0)),
        lambda: ir.Load(X, Number(1.0)),
        lambda: ir.Store(ir.Load(OUT, ROW), ROW),
        lambda: ir.Accumulate(ROW, "+", Number(1.0)),
    ],
)
def test_kinds_are_never_mixed(build):
    with pytest.raises(TypeError):
        build()


def larger(numbers):
    relations = st.builds(Compare, st.sampled_from(["<", "<=", ">", "==", "!="]), numbers, numbers)
    tests = relations | st.builds(Negate, relations)
    tests |= st.builds(Binary, st.sampled_from("&|"), tests, tests)
    return st.one_of(
        st.builds(Binary, st.sampled_from("+-*"), numbers, numbers, st.booleans()),
        st.builds(Negate, numbers),
        st.builds(Select, tests, numbers, numbers),
        st.builds(Convert, tests, st.just("f")),
        st.builds(CFunction("fabs"), numbers),
    )


LEAVES = st.sampled_from([Number(-2.0), Number(0.5), *(ir.Load(X, Number(k)) for k in range(3))])
A, B, C = (ir.Load(X, Number(k)) for k in range(3))


@settings(max_examples=20)
@example([A - (B - C), A - (B + C), A * (B + C), (A + B) * C, (A - B) - C, -(A + B), A - B * C, (A - B) * (B - C)])
@given(st.lists(st.recursive(LEAVES, larger, max_leaves=12), min_size=8, max_size=8))
def test_the_listing_read_as_python_gives_what_the_machine_code_gives(expressions):
    listing = listing_of(*(ir.Store(ir.Load(OUT, Number(k)), item) for k, item in enumerate(expressions)))
    x, found, expected = np.array([3.0, -1.0, 0.5]), np.zeros(8), np.zeros(8)  # Small, so that nothing is rounded.
    call_in_c(listing, x, found)
    call_in_python(listing, x.tolist(), expected)
    np.testing.assert_array_equal(found, expected)
