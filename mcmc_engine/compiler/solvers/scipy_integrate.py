"""What the calls of `solve_ivp`, `odeint` and `quad` mean as problems. A result that is returned is a success."""

from dataclasses import replace
from functools import cache

import numpy as np

from mcmc_engine.compiler.frontend.array import Value, depends, unwrap
from mcmc_engine.compiler.solvers.call import PYTHON_FLOAT, Call, Result, Unsupported, floats, require_few
from mcmc_engine.compiler.solvers.integral import LEAST_INTERVALS, Integral
from mcmc_engine.compiler.solvers.ode import LEAST_RTOL, MOST_STEPS, InitialValueProblem
from mcmc_engine.compiler.solvers.problem import TIGHTER

# For each of SciPy's methods, our explicit one, and whether Radau IIA runs in its place or after it.
_METHODS = {
    "RK23": ("RK23", False),
    "RK45": ("RK45", False),
    "DOP853": ("DOP853", False),
    "Radau": (None, True),
    "BDF": (None, True),
    "LSODA": ("RK45", True),
}
_ODEINT_TOLERANCE = 1.49012e-8
_PATIENT_STEPS = 10**5
_LEAST_EPSREL = 1e-13
_UNEVEN_SHARE = (3 - 5**0.5) / 2


def _for_each(tolerance: Value, size: int) -> tuple[float, ...]:
    return tuple(np.broadcast_to(floats(tolerance), size).tolist())


def _tolerances(problem: InitialValueProblem, factor: float) -> dict[str, Value]:
    rtol = np.maximum(factor * np.array(problem.rtol), LEAST_RTOL)
    return {"rtol": rtol if np.ptp(rtol) else rtol[0], "atol": factor * np.array(problem.atol)}


def solve_ivp(call: Call) -> Value:
    """The Jacobian comes from the graph, so whatever describes it is left unread."""
    call.refuse_all_but(
        "fun t_span y0 method t_eval dense_output vectorized args rtol atol first_step max_step "
        "jac jac_sparsity lband uband"
    )
    given, method = call.given, call.setting("method", None)
    if (method := getattr(method, "__name__", method)) not in _METHODS:
        raise Unsupported("a method of your own")
    (start, end), initial = map(floats, given["t_span"]), floats(given["y0"])
    extra, size = () if given["args"] is None else tuple(given["args"]), initial.size
    explicit, implicit = _METHODS[method]
    if implicit or depends([start, initial]):
        require_few(size)
    variables = [(), (size, 1) if given["vectorized"] else (size,)]
    problem = InitialValueProblem(
        callback=call.callback(lambda t, y: [given["fun"](t, y, *extra)], variables, (size,)),
        times=1,
        explicit=explicit,
        implicit=implicit,
        rtol=_for_each(call.setting("rtol", 1e-3), size),
        atol=_for_each(call.setting("atol", 1e-6), size),
        first_step=float(call.setting("first_step", 0.0)),
        max_step=float(call.setting("max_step", np.inf)),
    )

    @cache
    def in_scipy(factor: float) -> Value:
        result = call.in_scipy(**_tolerances(problem, factor))
        return result if result.success else None

    def solution(times: Value, pick: Value) -> Value:
        """A column for each time. `pick` takes the same from SciPy's result."""
        if not times.size:
            raise Unsupported("no times")
        operands = [start, end, initial, times.reshape(-1)]
        rows = call.solve(
            replace(problem, times=times.size), operands, lambda factor: (found := in_scipy(factor)) and pick(found).T
        )
        return rows.reshape(times.size, size).T

    def dense(t: Value) -> Value:
        times = floats(t)

        def translated() -> Value:
            return solution(times, lambda found: found.sol(times)).reshape(size, *times.shape)

        return call.interpolate(times, (times - start) * (end - times) < 0, translated)

    fields: dict[str, Value] = {"success": True, "status": 0, "sol": dense if given["dense_output"] else None}
    if given["t_eval"] is None:
        return Result(call, y=call.steps_ending_in(solution(end, lambda found: found.y[:, -1])[:, 0]), **fields)
    times = floats(given["t_eval"])
    return Result(call, t=times, y=solution(times, lambda found: found.y), **fields)


def odeint(call: Call) -> Value:
    call.refuse_all_but(
        "func y0 t args tfirst full_output rtol atol tcrit h0 hmax mxstep "
        "Dfun col_deriv ml mu ixpr mxhnil mxordn mxords printmessg"
    )
    given, initial, times = call.given, floats(call.given["y0"]).reshape(-1), floats(call.given["t"]).reshape(-1)
    size, success = initial.size, "Integration successful."
    require_few(size)

    def derivative(t: Value, y: Value) -> list[Value]:
        return [given["func"](*((t, y) if given["tfirst"] else (y, t)), *call.extra)]

    problem = InitialValueProblem(
        callback=call.callback(derivative, [PYTHON_FLOAT, (size,)], (size,)),
        times=times.size,
        explicit="RK45",
        implicit=True,
        rtol=_for_each(call.setting("rtol", _ODEINT_TOLERANCE), size),
        atol=_for_each(call.setting("atol", _ODEINT_TOLERANCE), size),
        first_step=abs(float(call.setting("h0", 0.0))),
        max_step=float(call.setting("hmax", 0.0)) or np.inf,
        most_steps=max(MOST_STEPS, int(call.setting("mxstep", 0)) * times.size),
        critical=tuple(floats(call.setting("tcrit", ())).ravel().tolist()),
    )

    def in_scipy(factor: float) -> Value:
        patience = {} if factor > TIGHTER else {"mxstep": _PATIENT_STEPS}
        rows, report = call.in_scipy(full_output=True, **_tolerances(problem, factor), **patience)
        return rows if report["message"] == success else None

    rows = call.solve(problem, [times[0], times[-1], initial, times], in_scipy).reshape(times.size, size)
    return (rows, Result(call, 1, message=success)) if given["full_output"] else rows


def quad(call: Call) -> Value:
    call.refuse_all_but("func a b args full_output epsabs epsrel limit points maxp1 limlst")
    given = call.given
    if not callable(given["func"]) or isinstance(unwrap(given["func"]), tuple):
        raise Unsupported("a low-level callable")
    first, second = floats(given["a"]).reshape(()), floats(given["b"]).reshape(())
    points = [] if given["points"] is None else list(floats(given["points"]).reshape(-1))
    problem = Integral(
        callback=call.callback(lambda x: [given["func"](x, *call.extra)], [PYTHON_FLOAT], ()),
        points=len(points),
        epsabs=max(float(call.setting("epsabs", None)), 0.0),
        epsrel=float(call.setting("epsrel", None)),
        most_intervals=max(LEAST_INTERVALS, 2 * int(call.setting("limit", None))),
    )

    def in_scipy(factor: float) -> Value:
        tolerances = {"epsabs": factor * problem.epsabs, "epsrel": max(factor * problem.epsrel, _LEAST_EPSREL)}
        patience: dict[str, Value] = {} if factor > TIGHTER else {"limit": problem.most_intervals, "epsabs": 0.0}
        if patience and np.isfinite(second - first):  # Other intervals, so that it does not repeat a mistake at a jump.
            patience["points"] = [*points, first + _UNEVEN_SHARE * (second - first)]
        value, error, _, *complaint = call.in_scipy(full_output=True, **tolerances | patience)
        has_found_nothing = abs(value) <= problem.epsabs  # As when it steps over a peak.
        return None if has_found_nothing or (complaint and factor > TIGHTER) else [value, error]

    outputs = call.solve(problem, [first, second, *points], in_scipy)
    value, error = outputs[0].item(), outputs[1].item()
    return (value, error, Result(call, 2)) if given["full_output"] else (value, error)
