"""What the calls of SciPy's root finders mean as problems. A result that is returned is a success."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from mcmc_engine.compiler.frontend.array import Function, Value
from mcmc_engine.compiler.solvers.call import PYTHON_FLOAT, Call, InScipy, Result, Unsupported, floats, require_few
from mcmc_engine.compiler.solvers.problem import TIGHTER
from mcmc_engine.compiler.solvers.roots import BracketedRoot, NewtonRoot, SystemRoot

BRACKETING = ("brentq", "brenth", "bisect", "ridder", "toms748")
_DERIVATIVES = {"secant": 0, "newton": 1, "halley": 2}
_LEAST_ITERATIONS = 50
# How far SciPy puts a secant's second point from the first, for a single guess and for an array of them.
_SECANT_STEP, _SECANT_STEPS = 1e-4, 2.0 ** (-52 * 0.33)
_DIFFERENCE_STEP = 2.0**-26


def _report(call: Call, position: int | None, root: Value) -> Result:
    return Result(call, position, root=root, converged=True, flag="converged")


def _in_bracket(call: Call, method: str, function: Function, ends: Sequence[Value], in_scipy: InScipy) -> Value:
    problem = BracketedRoot(
        callback=call.callback(lambda x: [function(x)], [PYTHON_FLOAT], ()),
        atol=float(call.setting("xtol", 2e-12)),
        rtol=float(call.setting("rtol", 0.0)),
        interpolates=method != "bisect",
    )
    return call.solve(problem, [floats(end).reshape(()) for end in ends], in_scipy)[0].item()


def _from_guess(call: Call, values: Function, derivatives: int, tolerance: str, in_scipy: InScipy) -> Value:
    """`values` gives those of the function and its derivatives. `tolerance` names the absolute one."""
    first = floats(call.given["x0"])
    problem = NewtonRoot(
        callback=call.callback(values, [first.shape], first.shape, 1 + derivatives),
        size=first.size,
        atol=float(call.setting(tolerance, 1.48e-8)),
        rtol=float(call.setting("rtol", 0.0)) if first.size == 1 else 0.0,
        derivatives=derivatives,
        most_iterations=max(int(call.setting("maxiter", 0)), _LEAST_ITERATIONS),
    )
    if derivatives:
        guesses = [first]
    elif first.size == 1 and call.given["x1"] is not None:
        guesses = [first, floats(call.given["x1"])]
    else:
        step = _SECANT_STEP if first.size == 1 else _SECANT_STEPS
        guesses = [first, first * (1 + step) + np.where(first >= 0, step, -step)]
    return call.solve(problem, guesses, in_scipy).reshape(first.shape)[()]


def bracketing(call: Call) -> Value:
    call.refuse_all_but("f a b args k xtol rtol maxiter full_output disp")
    given = call.given

    def in_scipy(factor: float) -> Value:
        return call.in_scipy(full_output=False, disp=True)

    root = _in_bracket(call, call.name, lambda x: given["f"](x, *call.extra), [given["a"], given["b"]], in_scipy)
    return (root, _report(call, 1, root)) if given["full_output"] else root


def newton(call: Call) -> Value:
    call.refuse_all_but("func x0 fprime args tol maxiter fprime2 x1 rtol full_output disp")
    given, is_array = call.given, floats(call.given["x0"]).size > 1
    if is_array and given["full_output"]:
        raise Unsupported("`full_output` and an array of guesses")
    names = ["func"] if given["fprime"] is None else ["func", "fprime", "fprime2"]
    functions = [given[name] for name in names if given[name] is not None]

    def in_scipy(factor: float) -> Value:
        root, report, *_ = call.in_scipy(full_output=True, disp=True)
        return root if not is_array or report.all() else None

    def values(x: Value) -> list[Value]:
        return [function(x, *given["args"]) for function in functions]

    root = _from_guess(call, values, len(functions) - 1, "tol", in_scipy)
    return (root, _report(call, 1, root)) if given["full_output"] else root


def _with_difference(function: Callable[[Value], Value], x: Value) -> list[Value]:
    value, moved = function(x), x + _DIFFERENCE_STEP * np.where(x >= 0, 1, -1) * np.maximum(1, abs(x))
    return [value, (function(moved) - value) / (moved - x)]


def _default_method(given: dict[str, Value]) -> str:
    if given["bracket"] is not None:
        return "brentq"
    if given["fprime"]:
        return "halley" if given["fprime2"] else "newton"
    return "newton" if given["x1"] is None else "secant"


def root_scalar(call: Call) -> Value:
    call.refuse_all_but("f args method bracket fprime fprime2 x0 x1 xtol rtol maxiter")
    given: dict[str, Value] = call.given | ({"fprime": True} if call.given["fprime2"] is True else {})
    method = (given["method"] or _default_method(given)).lower()
    are_returned = given["fprime"] is True  # The derivatives, by the function itself.

    def values(count: int, x: Value) -> Sequence[Value]:
        if are_returned:
            return given["f"](x, *call.extra)[:count]
        return [given[name](x, *call.extra) for name in ("f", "fprime", "fprime2")[:count]]

    def value(x: Value) -> Value:
        return values(1, x)[0]

    def in_scipy(factor: float) -> Value:
        result = call.in_scipy()
        return result.root if result.converged else None

    if method in BRACKETING:
        return _report(call, None, _in_bracket(call, method, value, given["bracket"][:2], in_scipy))
    derivatives = _DERIVATIVES[method]
    is_differenced = derivatives and not given["fprime"]
    function = partial(_with_difference, value) if is_differenced else partial(values, 1 + derivatives)
    return _report(call, None, _from_guess(call, function, derivatives, "xtol", in_scipy))


def fsolve(call: Call) -> Value:
    """The Jacobian comes from the graph, so whatever describes it is left unread."""
    call.refuse_all_but("func x0 args full_output xtol maxfev factor fprime col_deriv band epsfcn")
    given, first = call.given, floats(call.given["x0"]).reshape(-1)
    require_few(first.size)
    xtol = float(call.setting("xtol", None))
    problem = SystemRoot(
        callback=call.callback(lambda x: [given["func"](x, *call.extra)], [first.shape], first.shape),
        size=first.size,
        atol=1e-6 * xtol,
        rtol=xtol,
        first_radius=float(call.setting("factor", None)),
        most_steps=max(int(call.setting("maxfev", 0)), 100 * (first.size + 1)),
    )

    def in_scipy(factor: float) -> Value:
        root, _, status, _ = call.in_scipy(full_output=True, xtol=factor * xtol)
        return root if status == 1 or factor == TIGHTER else None

    root = call.solve(problem, [first], in_scipy)
    return (root, Result(call, 1), 1, "The solution converged.") if given["full_output"] else root
