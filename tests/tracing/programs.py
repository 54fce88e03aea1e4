"""Functions made from text, whose body lies in a branch that no probe takes, and their comparison with Python."""

import contextlib
import itertools
import linecache
import math
import textwrap

import numpy as np

from mcmc_engine.compiler.backend.numba_route.code import NumbaCode
from mcmc_engine.compiler.backend.python_route import PythonCode
from mcmc_engine.compiler.compiled import Compiled
from mcmc_engine.compiler.functions.request import Obstacle, as_passed
from mcmc_engine.compiler.policy import IN_PYTHON
from mcmc_engine.compiler.scan import scan
from mcmc_engine.compiler.traced_route import TracedFunction
from mcmc_engine.distributions import logpdf


def applied(function, *arguments):
    return function(*arguments)


def count_above(a, b):
    return (a > 0) + (b > 0)


def log_or_zero(x):
    try:
        return math.log(x)
    except ValueError:
        return 0.0


@np.errstate(divide="raise")
def strict_log(x):
    return np.log(x)


class Forgiving:
    def __enter__(self):
        return self

    def __exit__(self, *error):
        return True


NAMES = {
    **{function.__name__: function for function in (applied, count_above, log_or_zero, strict_log)},
    "FORGIVING": Forgiving(),
    **{"np": np, "math": math, "contextlib": contextlib, "scan": scan, "logpdf": logpdf},
    "C": 299_792_458,
    "AVOGADRO": 602_214_076 * 10**15,
    "LIST": [2, 3, 5],
    "I8": np.array([100, -100, 27], np.int8),
    "U8": np.array([200, 3, 0], np.uint8),
    "I32": np.array([2, 0, 1], np.int32),
    "U64": np.array([5, 0, 2**63 + 2**11], np.uint64),
    "F32": np.array([0.1, 1e8, 3], np.float32),
}
PROBED = {"gate": 0.0, "x": 0.5, "y": 0.25, "k": 1, "j": 2, "v": [0.5, -0.25, 1.0], "idx": [0, 1, 2]}
_COUNT = itertools.count()


def function_of(body):
    """A function of everything in `PROBED`. The last line of `body` is an expression, which is returned."""
    *statements, result = textwrap.dedent(body).strip().split("\n")
    lines = ["if gate < 1:", "    return 0.0", *statements, f"return 0.0 + ({result})"]
    text = "\n    ".join([f"def program({', '.join(PROBED)}):", *lines])
    file, names = f"program_{next(_COUNT)}.py", dict(NAMES)
    linecache.cache[file] = (len(text), None, text.splitlines(keepends=True), file)
    exec(compile(text, file, "exec"), names)
    return names["program"]


def arguments_at(**values):
    return {name: np.array(values.get(name, value), np.asarray(value).dtype) for name, value in PROBED.items()}


def code_on(route, function):
    """What this route alone makes of the function. Raises `Obstacle` if it does not take it."""
    compiled = Compiled(function, "program", [arguments_at()], dtype=float, policy=IN_PYTHON)
    if route == "traced":
        return TracedFunction(compiled.request, compiled.probes).value
    return NumbaCode(compiled.request) if route == "numba" else PythonCode(function, compiled.request)


def in_python(function, arguments):
    with np.errstate(all="ignore"):
        return float(function(**{name: as_passed(value) for name, value in arguments.items()}))


def _outcome(call):
    try:
        return call()
    except Exception as error:
        return error


def _is_of_floats(error):
    """In place of these errors, compiled code is documented to go on with NaN or an infinity."""
    signs = ("math domain", "math range", "out of range'", "float division", "float floor division", "float mod")
    return any(sign in str(error) for sign in (*signs, "0.0 cannot be raised")) or str(error) == "division by zero"


def _is_of_a_mixed_type(error):
    """NumPy's truth values lack these, but `max(flag, x)` may have them in compiled code, where it has one type."""
    return isinstance(error, TypeError) and ("doesn't define" in str(error) or "boolean negative" in str(error))


def mismatches(code, function, points, tolerance=1e-11):
    """The points at which the code's result is neither Python's value nor Python's error."""
    found = []
    for point in points:
        arguments, out = arguments_at(gate=2.0, **point), np.zeros(())
        expected = _outcome(lambda: in_python(function, arguments))  # noqa: B023
        result = _outcome(lambda: code.bind(arguments, [out])() and float(out))  # noqa: B023
        if isinstance(result, Exception):
            same = type(result) is type(expected)
        elif isinstance(expected, Exception):
            overflows = type(expected) is OverflowError and math.isinf(result)
            same = overflows or _is_of_floats(expected) or _is_of_a_mixed_type(expected)
        else:
            same = np.isclose(result, expected, rtol=tolerance, atol=1e-300, equal_nan=True)
        if not same:
            found.append(f"{point}: {result!r}, where Python gives {expected!r}")
    return found


def check(body, points, route, required=True):
    """The route gives what Python does at every point. Unless it is `required`, it may refuse the function instead."""
    function = function_of(body)
    try:
        code = code_on(route, function)
    except Obstacle:
        if required:
            raise
        return False
    wrong = mismatches(code, function, points)
    assert not wrong, "\n".join([body, *wrong[:5]])
    return True


def grid(**values):
    return [dict(zip(values, point, strict=True)) for point in itertools.product(*values.values())]
