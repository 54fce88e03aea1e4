"""Compiled code follows Python's rules for numbers, views and handlers, on each route, where no probe has been."""

import numba
import numpy as np
import pytest

from mcmc_engine.compiler.functions.request import Obstacle
from tests.tracing.programs import PROBED, check, code_on, function_of, grid

pytestmark = pytest.mark.filterwarnings("ignore::mcmc_engine.PerformanceWarning")

FLOATS = grid(x=[-30.5, -1.0, 0.0, 0.03, 2.5, 3.5, 1000.0, 1e20, -1e200], y=[-2.0, 0.0, 7.0])
INTEGERS = grid(k=[-(2**63), -(2**53) - 1, -7, -1, 0, 2, 70, 2**31 + 1, 2**53 + 1, 2**63 - 1], j=[-3, -1, 0, 2, 40])
POWERS = grid(k=[-7, -1, 0, 1, 2, 25, 70], j=[-3, -1, 0, 2, 40])
INDICES = grid(k=[0, 1, 2, 3], x=[-1.5, 0.1, 3.25, 200.0], idx=[[0, 1, 2], [2, 2, 0], [-1, 0, 5]])

# Each row names the routes that must take the program. The traced route may refuse any other, but may not be wrong.
# A semicolon starts a new line.
T, N, BOTH, NEITHER = ["traced"], ["numba"], ["traced", "numba"], []
ON_FLOATS = [
    (BOTH, "(math.exp(x) > 10) + (math.exp(x) > 20)"),
    (BOTH, "(x > 1) + (x > 3) + (y > 1)"),
    (BOTH, "(float(x) > 1) - (float(y) > 1) - (not x) + math.isfinite(y) + math.isfinite(x)"),
    (BOTH, "~(float(x) > 1) + 10 * ~(x > 1)"),
    (BOTH, "(max(x, 0) > -1) + (max(y, 0.0) > -1)"),
    (BOTH, "count_above(x, y) + 10 * count_above(float(x), float(y))"),
    (N, "(x > 1) - (y > 1)"),
    (T, "((x > 1) & ~(float(y) > 1)) + 10 * (int(y) ^ (x > 1)) + 100 * (int(y) | (float(x) > 1))"),
    (T, "any(v > x) + all(v < y)"),
    (T, "(x.item() > 1) + (v.tolist()[0] < y.item())"),
    (T, "isinstance(math.floor(y), int) + 2 * isinstance(max(x, 0.0), np.floating)"),
    (BOTH, "x / 10 ** math.floor(math.log10(abs(x)))"),
    (BOTH, "math.floor(x)"),
    (BOTH, "math.floor(x) % 7 + math.ceil(x) // 3 % 5"),
    (BOTH, "(int(x) + 1) - int(x) + (round(x) == round(x) + 1)"),
    (BOTH, "math.floor(x * np.inf)"),
    (BOTH, "x * C**3 / 2.6944e25 + x * AVOGADRO + 10**19 * y + C**-2 + math.log(AVOGADRO)"),
    (BOTH, "(10**19 + int(y)) % 7 + AVOGADRO % 1001"),
    (BOTH, "int(AVOGADRO) % 1001 + math.floor(AVOGADRO) % 7"),
    (T, "logpdf.gamma(float(y), math.floor(y) + 3, max(y, 0)) + logpdf.normal(math.floor(x), x, 1)"),
    (BOTH, "x // y"),
    (T, "np.arctan2(-math.floor(y), -1.0) + np.arctan2(0 - y, -1.0)"),
    (BOTH, "np.sum((v > x) ** 2 * 100 * 100)"),
    (T, "np.floor(np.log10(abs(x))) + math.floor(math.log2(2.0**29 + 0 * y))"),
    (T, "np.hypot(x * np.nan, np.inf)"),
    (T, "np.sum(np.array([1.0, 0.5]) ** (x * np.inf))"),
    (NEITHER, "np.exp(x > 0)"),
]
ON_INTEGERS = [
    (BOTH, "k // j % 1000 + k % j"),
    (BOTH, "k * j % 1000 + (k + j > k) + (k - j > 0)"),
    (BOTH, "int(k) * int(j) % 1000 + (-int(k) > 0)"),
    (BOTH, "divmod(int(k), int(j))[0] % 1000"),
    (BOTH, "np.fmod(k, j)"),
    (BOTH, "max(k, 0) * 4 % 10 + max(k, j) % 10"),
    (BOTH, "math.floor(k) % 10 + (int(k) == float(k))"),
    (T, "np.max(np.array([k, j])) % 10"),
    (T, "np.cumsum(np.array([k, j, 1, 1, 1, 1]))[-1] % 10"),
    (T, "np.mean(np.array([k, k]))"),
]
ON_POWERS = [
    (BOTH, "2**-k"),
    (BOTH, "k**j % 1000"),
    (BOTH, "int(k) ** int(j)"),
    (BOTH, "pow(3, int(k)) % 10"),
    (BOTH, "np.sum(2 ** (idx - k))"),
    (T, "2 ** max(k, -2)"),
    (T, "v[2 ** int(j) % 3] + k * 2 ** int(j) + np.sum(idx * 2 ** int(j))"),
    (N, "1 << int(k)"),
    (N, "len([0.0] * k)"),
    (BOTH, "LIST[1] ** int(j)"),
    (BOTH, "p = 1; for i in range(1, 26):;     p *= i + int(k); p / 1e20"),
    (BOTH, "p = 1; for i in range(1, 26):;     p *= i + k; p / 1e20"),
    (T, "p = 1; for i in range(1, 200):;     p *= i + int(abs(k)); math.log(p)"),
    (T, "scan(lambda c, t: (c * 1000, t), k, np.arange(8))[0] % 7"),
    (T, "scan(lambda c, t: (c * 1000, t), int(k), np.arange(8))[0] % 7"),
    (T, "scan(lambda c, t: ((c > 0) + (c > 1) + math.sin(t * k), t), 2.5, v)[0]"),
    (T, "scan(lambda c, t: (np.where((c > 0) & (t > 0), c, t * k) + t, t), 2.5, v)[0]"),
    (N, "applied(lambda n: 10**n, int(k))"),
]
ON_NARROW_TYPES = [
    (BOTH, "I8[k] * 2 + 1.0 * (I8[k] + I8[0] + I8[0]) + (U8[k] - 4) + -U8[k]"),
    (T, "np.sum(np.where(x > 0, I8, 0) * 2) + np.sum(I8 * (x > 0) * 2)"),
    (BOTH, "np.sum(I8 * int(x))"),
    (BOTH, "max(U8[k], 1) - 4"),
    (BOTH, "int(U8[k]) - int(U8[0])"),
    (BOTH, "math.sqrt(F32[k])"),
    (BOTH, "(U8[k].item() - U8[0].item()) * (1 - U8[k].item())"),
    (BOTH, "np.sum(U8[idx]) - 300"),
    (T, "sum(U8 + U8[0]) * x + v[I32[k] - 1] + U64[k] * x"),
    (T, "np.sum(F32 * (x > 0) * x) + F32[k] * x"),
    (N, "(F32[1] + math.exp(x / 100)) - F32[1] + (F32[k] == 0.1)"),
]
ON_VIEWS = [
    (T, "a = np.zeros((3, 2)); a[idx] = x; a[:, 0] @ v"),
    (T, "m = np.outer(v, v) * x; np.einsum('ii->i', m)[:] += 99; m.sum()"),
    (T, "m = np.eye(3); d = np.einsum('ii->i', m); m *= x; d.sum()"),
    (BOTH, "m = np.eye(3) * x; d = np.diag(m); m *= 2; d.sum()"),
    (T, "a = np.array(x); b = a; a += 1; c = np.where(x > 0, x, 0); d = c; c += 1; b + d"),
    (T, "a = np.zeros(()); b = a; a += x; c = x * 2; d = c; c += 1; b + d"),
    (T, "a = v * x; b = a[0, ...]; b += 1; c = a[:1].reshape(()); d = a[0]; a += 1; a.sum() + c + d"),
    (NEITHER, "m = np.outer(v, v); row = m[k]; row += x; m.sum()"),
    (NEITHER, "m = np.outer(v, v); row = m[k]; m *= x; row.sum()"),
    (T, "m = np.outer(v, v); row = m[k]; total = row.sum(); m *= x; total + m.sum()"),
    (NEITHER, "m = np.outer(v, idx).T * x; m.ravel()[0] = 9; m.sum()"),
    (NEITHER, "m = np.outer(v, idx).T * x; m.T.ravel()[0] = 9; m.sum()"),
    (NEITHER, "m = np.outer(v, idx).T * x; m.ravel('K')[1]"),
    (NEITHER, "m = np.zeros((2, 3), order='F'); m.ravel()[1] = x; m.sum()"),
    (T, "m = np.outer(v, v); m.ravel()[1] = x; m.T.ravel()[2] = 7; m.sum()"),
    (T, "a = v * x; np.ascontiguousarray(a[::2])[:] += 1; np.ascontiguousarray(a)[:] += 2; a.sum()"),
    (T, "a = v * x; np.real(np.float64(np.array(a.astype(float, copy=False), copy=False)))[:] += 1; a.sum()"),
    (T, "a = np.zeros(3); np.require(a, requirements='W')[:] += 1; np.array(a, copy=False)[:] += x; a.sum()"),
    (NEITHER, "a = np.zeros(3); b = a.view(); a += x; b.sum()"),
    (NEITHER, "a = v * x; np.diff(a, 0)[:] += 1; a.sum()"),
    (T, "a = np.array([3.0, 1, 2]); b = a[:2]; a.sort(); np.subtract.at(a, [0, 0], 1); b[0] * x"),
    (BOTH, "a = v * x; a[1:] += a[:-1]; np.add(a[1:], a[:-1], a[1:]); a[2]"),
    (BOTH, "m = np.zeros((2, 2)); m[0, 1] = x; m[1, 0] = 1; m += m.T; m[1, 0]"),
    (BOTH, "a = idx.copy(); a[0] = x**15; a[0] % 7"),
    (NEITHER, "a = idx.copy(); a += x; a.sum()"),
    (NEITHER, "a = np.zeros(3); scan(lambda c, t: (np.add(c, t, c), t), a, v); a.sum()"),
    (N, "v.flat[k] + applied(lambda a, n: a[n], v, idx[2])"),
    (T, "a = np.zeros(3); np.add.at(a, I32, v * x); a[0]"),
    (T, "np.interp(x, [0, 0.1, 0.1, 3.25, 3.25], [0, 1, 2, 3, 4])"),
    (T, "np.interp(x, [-1.5, 0.1, 3.25, 300], [1, -np.inf, 2, 3])"),
    (T, "np.interp(x, [-1.5, 0, 1, np.inf], np.append(v, k))"),
]
TABLES = [(ON_FLOATS, FLOATS), (ON_INTEGERS, INTEGERS), (ON_POWERS, POWERS), (ON_NARROW_TYPES + ON_VIEWS, INDICES)]
ROWS = [(routes, text.replace("; ", "\n"), points) for table, points in TABLES for routes, text in table]


@pytest.mark.parametrize(("routes", "body", "points"), ROWS, ids=[body for _, body, _ in ROWS])
def test_a_route_gives_what_python_does(routes, body, points):
    check(body, points, "traced", required="traced" in routes)
    if "numba" in routes:
        check(body, points, "numba")


@pytest.mark.parametrize("body", ["len(LIST * 2)", "sum(U8 + U8[0])", "(v * x)[0, ...]", "np.sqrt(U8[k])"])
def test_numba_refuses_what_it_would_get_wrong(body):
    with pytest.raises(Obstacle, match="line 4"):
        code_on("numba", function_of(body))


@pytest.mark.parametrize("route", ["traced", "numba"])
@pytest.mark.parametrize(
    "body",
    [
        "try:; \te = math.log(x); except Exception:; \te = 0.0; e",
        "try:; \te = math.log(x); except:; \te = 0.0; e",
        "e = 0.0; try:; \te = math.log(x); finally:; \treturn e; e",
        "log_or_zero(x)",
        "strict_log(x)",
        "e = 0.0; with contextlib.suppress(ValueError):; \te = math.log(x); e",
        "e = 0.0; with FORGIVING:; \te = math.log(x); e",
        "with np.errstate(divide='raise'):; \te = np.log(x); e",
    ],
)
def test_no_compiled_route_takes_a_handler(route, body):
    with pytest.raises(Obstacle):
        code_on(route, function_of(body.replace("; ", "\n").replace("\t", "    ")))


def test_errors_that_are_ignored_are_still_traced():
    check("with np.errstate(divide='ignore'):\n    e = np.log(abs(x))\ne", FLOATS, "traced")


@pytest.mark.parametrize("body", ["v[k + 777]", "v[idx + k].sum()", "scan(lambda c, t: (c + v[t], c), x, idx)[0]"])
def test_indices_are_checked_though_numba_is_told_not_to(body, monkeypatch):
    monkeypatch.setattr(numba.config, "BOUNDSCHECK", 0)
    check(body, INDICES, "numba")
    assert numba.config.BOUNDSCHECK == 0


EDGES = np.array([0, -0.0, np.inf, -np.inf, np.nan, 1, -1, 0.5, -2.5, 3, 1e-20, 5e-324, 1e160, -1.7e308, 709.9, -745])
UNARY = "exp exp2 expm1 log log2 log10 log1p sqrt cbrt square reciprocal sign floor ceil trunc rint tanh arcsinh sinc"
BINARY = "power float_power hypot arctan2 logaddexp maximum minimum fmax fmin fmod remainder floor_divide heaviside"


def test_elementwise_functions_at_the_edges(subject):
    def function(a, b):
        results = [getattr(np, name)(a) for name in UNARY.split()]
        return np.stack(results + [getattr(np, name)(a, b) for name in BINARY.split()])

    a, b = (values.ravel() for values in np.meshgrid(EDGES, EDGES))
    item = subject(function, {"a": np.full(a.size, 0.6), "b": np.full(a.size, 1.3)})
    assert item.traced
    for name, found, expected in zip(
        f"{UNARY} {BINARY}".split(), item.value(a=a, b=b), item.python(a=a, b=b), strict=True
    ):
        np.testing.assert_allclose(found, expected, rtol=1e-12, atol=1e-305, err_msg=name)


def test_python_numbers_keep_their_gradient(subject):
    item = subject(function_of("x * 10 ** math.floor(y) + float(x) ** 2 * round(y - 0.2) ** 40 / 1e19"), PROBED)
    item.check(gate=np.array(2.0), y=np.array(-2.5))
