"""The rule for each function of NumPy, SciPy and `math` that can be traced on values that depend on parameters."""

import builtins
import inspect
import math
import sys
from collections.abc import Callable, Sequence
from functools import cache, partial, reduce
from typing import Any

import numpy

from mcmc_engine.compiler.frontend import functions as f
from mcmc_engine.compiler.frontend import linalg, paths, scalars
from mcmc_engine.compiler.frontend.array import Traced, call, depends, node_of, unwrap, wrap
from mcmc_engine.compiler.frontend.paths import refuse
from mcmc_engine.compiler.frontend.special import SPECIAL
from mcmc_engine.compiler.graph import build
from mcmc_engine.compiler.graph.build import apply, cast, where
from mcmc_engine.compiler.graph.node import DTYPES, Node, kind_of, positions
from mcmc_engine.compiler.graph.operations import OPERATIONS
from mcmc_engine.distributions import scipy_stats as distributions

np: Any = numpy  # Untyped, since mypy takes minutes to find a common type for a table of its functions.
Rule = Callable[..., Any]


def _on_nodes(function: Rule, *arrays: str) -> Rule:
    """The named arguments become nodes, and the rest must depend on data alone. With no names, all become nodes."""
    if not arrays:
        return lambda *arguments: function(*map(node_of, arguments))
    signature = inspect.signature(function)

    def rule(*arguments: Any, **keywords: Any) -> Any:
        given = signature.bind(*arguments, **keywords).arguments
        return function(**{k: node_of(v) if k in arrays and v is not None else unwrap(v) for k, v in given.items()})

    return rule


def _with_dtype(rule: Rule) -> Rule:
    def converting(a: Any, *rest: Any, dtype: Any = None, **more: Any) -> Node:
        if dtype is None:
            return rule(a, *rest, **more)
        return cast(rule(wrap(_converted(a, dtype)), *rest, **more), kind_of(np.dtype(unwrap(dtype))))

    return converting


def _joining(function: Any) -> Rule:
    def rule(arrays: Any, *arguments: Any, **keywords: Any) -> Node:
        return build.combine([node_of(item) for item in arrays], lambda codes: function(codes, *arguments, **keywords))

    return rule


def _filling(function: Any) -> Rule:
    return lambda array, k=0: build.combine([node_of(array)], lambda codes: function(codes[0], k))


def _converted(value: Any, dtype: Any = None, *, copy: bool | None = True) -> Any:
    dtype = None if dtype is None else np.dtype(unwrap(dtype))
    if not copy and isinstance(value, Traced) and value.is_array and (dtype is None or dtype == value.dtype):
        return value
    if not depends(value):
        return np.array(unwrap(value), dtype)
    if dtype is None:
        return node_of(value)
    if dtype not in DTYPES.values():
        refuse(f"conversion to {dtype} cannot be traced")
    if isinstance(value, Traced):
        return value.as_kind(kind_of(dtype))
    return paths.checked_cast(node_of(value), kind_of(dtype))


def _contiguous(a: Any, dtype: Any = None) -> Traced:
    array = call(np.atleast_1d, call(np.asarray, a, dtype))
    return array.rearranged(np.ascontiguousarray, by_layout=True)


def _numpy_scalar(dtype: type, value: Any) -> Any:
    """`np.float64` or `np.int64`, which convert an array too."""
    array = call(np.asarray, value, dtype)
    return array if array.ndim else array[()]


def _item(a: Traced, *index: Any) -> Any:
    if not index and a.size != 1:
        raise ValueError("can only convert an array of size 1 to a Python scalar")
    if len(index) == 1 and isinstance(index[0], tuple):
        index = index[0]
    return scalars.in_python(node_of(a[index] if len(index) > 1 else a.reshape(-1)[index or 0]))


def einsum_gives_view(subscripts: Any, operands: Sequence[Any]) -> bool:
    """As it does in `np.einsum("ii->i", matrix)[:] += 1`."""
    if not isinstance(subscripts, str) or len(operands) != 1 or not isinstance(operands[0], Traced):
        return False
    example = np.zeros(operands[0].shape, np.int8)
    return bool(np.may_share_memory(np.einsum(subscripts, example), example))


def _einsum(subscripts: str, *operands: Any, optimize: Any = False) -> Any:
    if einsum_gives_view(subscripts, operands):
        return operands[0].rearranged(partial(np.einsum, subscripts))
    return linalg.einsum(subscripts, list(map(node_of, operands)))


def _diag(v: Any, k: int = 0) -> Any:
    return call(np.diagonal, v, k) if node_of(v).ndim == 2 else _filling(np.diag)(v, k)


def _full(shape: Any, fill_value: Any, dtype: Any = None) -> Node:
    return build.broadcast(node_of(wrap(_converted(fill_value, dtype))), np.broadcast_shapes(unwrap(shape)))


def _full_like(a: Any, fill_value: Any, dtype: Any = None, *, shape: Any = None) -> Any:
    node = node_of(a)
    if dtype is None:
        dtype = a.dtype if isinstance(a, Traced) else DTYPES[node.kind]
    return call(np.full, node.shape if shape is None else shape, fill_value, dtype)


def _take(a: Any, indices: Any, axis: int | None = None) -> Any:
    array = wrap(_converted(a, copy=False))
    taken = array.ravel()[indices] if axis is None else array[(slice(None),) * (axis % array.ndim) + (indices,)]
    return taken.copy()


def _clip(a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Node:
    low, high = min if a_min is None else a_min, max if a_max is None else a_max
    return f.clip(node_of(a), *(None if bound is None else node_of(bound) for bound in (low, high)))


def _block(arrays: Any) -> Node:
    rows = [call(np.hstack, row) for row in arrays if isinstance(row, list)]
    return node_of(call(np.vstack, rows) if rows else call(np.hstack, arrays))


def _select(condlist: Any, choicelist: Any, default: Any = 0) -> Node:
    result = node_of(default)
    for test, choice in reversed(list(zip(condlist, choicelist, strict=True))):
        result = where(node_of(test), node_of(choice), result)
    return result


def _add_at(a: Traced, indices: Any, b: Any) -> None:
    a[...] = wrap(a.node + build.scatter(a.shape, [(node_of(b), positions(a.shape)[unwrap(indices)])]))


def _fill_diagonal(a: Traced, val: Any) -> None:
    a[(np.arange(min(a.shape)),) * a.ndim] = val


def _ufunc_outer(function: Any, a: Any, b: Any) -> Any:
    left = node_of(a)
    return call(function, wrap(build.reshape(left, left.shape + (1,) * node_of(b).ndim)), b)


def _trunc(x: Node) -> Node:
    return where(x < 0, f.ceil(x), apply("floor", x))


_ELEMENTWISE: dict[Any, Rule] = {
    **{getattr(np, name): partial(apply, name) for name in OPERATIONS if isinstance(getattr(np, name, 0), np.ufunc)},
    np.where: where,
    np.greater: lambda a, b: a > b,
    np.greater_equal: lambda a, b: a >= b,
    np.positive: lambda x: x,
    np.reciprocal: f.reciprocal,
    np.power: f.power,
    np.float_power: lambda x, p: f.power(cast(x, "f"), p),
    np.absolute: f.absolute,
    np.fabs: abs,
    np.sign: f.sign,
    np.maximum: f.maximum,
    np.minimum: f.minimum,
    np.fmax: lambda a, b: where((a >= b) | f.isnan(b), a, b),
    np.fmin: lambda a, b: where((a <= b) | f.isnan(b), a, b),
    np.fmod: f.fmod,
    np.remainder: f.remainder,
    np.floor_divide: f.floor_divide,
    np.floor: f.rounding(partial(apply, "floor")),
    np.ceil: f.rounding(f.ceil),
    np.trunc: f.rounding(_trunc),
    np.round: f.rounding(partial(apply, "rint")),
    np.exp2: lambda x: apply("power", 2.0, x),
    np.log2: partial(f.log_to_base, 2),
    np.log10: partial(f.log_to_base, 10),
    np.hypot: f.hypot,
    np.sinc: lambda x: where(f.equal(x, 0), 1.0, apply("sin", math.pi * x) / (math.pi * x)),
    np.heaviside: lambda x, at_zero: where(f.equal(x, 0), at_zero, (f.sign(x) + 1) * 0.5),
    **dict.fromkeys([np.deg2rad, np.radians], lambda x: x * (math.pi / 180)),
    **dict.fromkeys([np.rad2deg, np.degrees], lambda x: x * (180 / math.pi)),
    np.isnan: f.isnan,
    np.isinf: lambda x: f.equal(abs(x), np.inf),
    np.isfinite: lambda x: abs(x) < np.inf,
    np.isneginf: lambda x: f.equal(x, -np.inf),
    np.isposinf: lambda x: f.equal(x, np.inf),
    np.logical_xor: lambda a, b: apply("not_equal", cast(a, "b"), cast(b, "b")),
    np.bitwise_and: f.on_truth_values("logical_and"),
    np.bitwise_or: f.on_truth_values("logical_or"),
    np.bitwise_xor: f.on_truth_values("not_equal"),
    np.invert: f.on_truth_values("logical_not"),
}
_REDUCTIONS: dict[Any, Rule] = {
    np.sum: f.total,
    np.prod: partial(f.reduction, "prod"),
    **dict.fromkeys([np.max, np.amax], f.largest),
    **dict.fromkeys([np.min, np.amin], f.smallest),
    np.any: f.any_of,
    np.all: f.all_of,
    np.mean: f.mean,
    np.var: f.var,
    np.cumsum: partial(f.running, "add"),
    np.cumprod: partial(f.running, "multiply"),
    np.trace: f.trace,
    np.nansum: lambda a, axis=None: f.total(where(f.isnan(a), 0, a), axis),
    np.argmax: partial(f.place_of, f.largest),
    np.argmin: partial(f.place_of, f.smallest),
    np.sort: f.sort,
    np.linalg.cholesky: linalg.cholesky,
}
_MATH_NAMES = {f"a{name}": f"arc{name}" for name in ("sin", "cos", "tan", "tan2", "sinh", "cosh", "tanh")}
_MATH_NAMES["pow"] = "float_power"


def _math_rules() -> dict[Any, Rule]:
    same = "exp expm1 exp2 log1p log2 log10 sqrt cbrt sin cos tan sinh cosh tanh fabs hypot isnan isinf isfinite"
    names = {name: name for name in [*same.split(), "radians", "degrees"]} | _MATH_NAMES
    rules = {getattr(math, name): _ELEMENTWISE[getattr(np, other)] for name, other in names.items()}
    rules |= {math.lgamma: SPECIAL["gammaln"], math.fmod: partial(apply, "fmod")}
    rules |= {getattr(math, name): SPECIAL[name] for name in ("erf", "erfc", "gamma")}
    rules[math.log] = lambda x, base=None: f.log(x) if base is None else f.log(x) / f.log(base)
    return {function: partial(_of_numbers, rule) for function, rule in rules.items()}


def _of_numbers(rule: Rule, *arguments: Any) -> Any:
    """A function of `math` takes numbers as floats, and gives one of Python's."""
    return scalars.in_python(rule(*(cast(scalars.single(argument), "f") for argument in arguments)))


def _rounding(how: Callable[[Node], Node]) -> Rule:
    return lambda x: scalars.rounded(how, x)


RULES: dict[Any, Rule] = {
    **{function: _on_nodes(rule) for function, rule in _ELEMENTWISE.items()},
    **_math_rules(),
    **{function: _with_dtype(_on_nodes(rule, "a")) for function, rule in _REDUCTIONS.items()},
    **{function: _joining(function) for function in (np.concatenate, np.stack, np.hstack, np.vstack, np.column_stack)},
    **{function: _filling(function) for function in (np.tril, np.triu)},
    np.diag: _diag,
    **dict.fromkeys([np.array, np.copy], _converted),
    **dict.fromkeys([np.asarray, np.asanyarray], partial(_converted, copy=False)),
    np.ascontiguousarray: _contiguous,
    **{dtype: partial(_numpy_scalar, dtype) for dtype in (np.float64, np.int64)},
    np.ndarray.item: _item,
    **dict.fromkeys([np.zeros_like, np.empty_like], lambda a, *rest, **more: _full_like(a, 0, *rest, **more)),
    np.ones_like: lambda a, *rest, **more: _full_like(a, 1, *rest, **more),
    np.full_like: _full_like,
    np.full: _full,
    np.shape: lambda a: node_of(a).shape,
    np.ndim: lambda a: node_of(a).ndim,
    np.size: lambda a, axis=None: np.size(positions(node_of(a).shape), axis),
    np.isscalar: lambda a: isinstance(a, Traced) and not a.is_array,
    np.append: lambda arr, values, axis=None: build.combine(
        [node_of(arr), node_of(values)], lambda codes: np.append(codes[0], codes[1], axis)
    ),
    np.insert: lambda arr, obj, values, axis=None: build.combine(
        [node_of(arr), cast(node_of(values), node_of(arr).kind)],
        lambda codes: np.insert(codes[0], unwrap(obj), codes[1], axis),
    ),
    np.pad: lambda array, pad_width: build.combine([node_of(array)], lambda codes: np.pad(codes[0], unwrap(pad_width))),
    np.block: _block,
    np.select: _select,
    np.take: _take,
    np.convolve: _on_nodes(f.convolve, "a", "v"),
    np.linspace: _on_nodes(f.linspace, "start", "stop"),
    np.trapezoid: _on_nodes(f.trapezoid, "y", "x", "dx"),
    np.interp: _on_nodes(f.interp, "x", "fp"),
    np.isclose: _on_nodes(f.isclose, "a", "b"),
    np.allclose: lambda *arguments, **keywords: f.all_of(RULES[np.isclose](*arguments, **keywords)),
    np.linalg.multi_dot: lambda arrays: reduce(linalg.dot, map(node_of, arrays)),
    np.kron: _on_nodes(linalg.kron),
    np.vdot: _on_nodes(lambda a, b: f.total(a * build.reshape(b, a.shape))),
    np.linalg.matrix_power: _on_nodes(linalg.matrix_power, "a"),
    np.clip: _clip,
    np.add.at: _add_at,
    np.fill_diagonal: _fill_diagonal,
    np.std: lambda *arguments, **keywords: apply("sqrt", RULES[np.var](*arguments, **keywords)),
    np.count_nonzero: lambda a, axis=None: f.total(cast(node_of(a), "b"), axis),
    np.average: _on_nodes(f.average, "a", "weights"),
    np.diff: _on_nodes(f.diff, "a", "prepend", "append"),
    np.bincount: _on_nodes(f.bincount, "x", "weights"),
    np.polyval: _on_nodes(f.polyval),
    np.i0: _on_nodes(SPECIAL["i0"]),
    np.matmul: _on_nodes(linalg.matmul),
    np.dot: _on_nodes(linalg.dot),
    np.inner: _on_nodes(linalg.inner),
    np.outer: _on_nodes(linalg.outer),
    np.tensordot: _on_nodes(linalg.tensordot, "a", "b"),
    np.einsum: _einsum,
    np.linalg.norm: _on_nodes(f.norm, "x"),
    **{getattr(np.linalg, name): _on_nodes(getattr(linalg, name)) for name in ("solve", "inv", "det", "slogdet")},
    np.add.reduce: lambda a, axis=0: f.total(node_of(a), axis),
    np.multiply.reduce: lambda a, axis=0: f.reduction("prod", node_of(a), axis),
    np.maximum.reduce: lambda a, axis=0: f.largest(node_of(a), axis),
    np.minimum.reduce: lambda a, axis=0: f.smallest(node_of(a), axis),
    np.logaddexp.reduce: lambda a, axis=0, keepdims=False: f.logsumexp(node_of(a), axis, None, keepdims),
    np.add.accumulate: lambda a, axis=0: f.running("add", node_of(a), axis),
    **{function.outer: partial(_ufunc_outer, function) for function in (np.add, np.subtract, np.multiply, np.divide)},
    **{function.outer: partial(_ufunc_outer, function) for function in (np.minimum, np.maximum)},
    float: partial(_of_numbers, lambda x: x),
    **dict.fromkeys([int, math.trunc], _rounding(_trunc)),
    math.floor: _rounding(partial(apply, "floor")),
    math.ceil: _rounding(f.ceil),
    builtins.round: _rounding(partial(apply, "rint")),
    builtins.max: partial(scalars.extreme, max),
    builtins.min: partial(scalars.extreme, min),
}


@cache
def _special_rules() -> dict[Any, Rule]:
    from scipy import special

    return {
        **{getattr(special, name): _on_nodes(rule) for name, rule in SPECIAL.items()},
        special.logsumexp: _on_nodes(f.logsumexp, "a", "b"),
        special.softmax: _on_nodes(f.softmax, "x"),
        special.log_softmax: _on_nodes(f.log_softmax, "x"),
    }


@cache
def _linalg_rules() -> dict[Any, Rule]:
    from scipy import linalg as scipy

    def cho_solve(pair: Any, b: Any, check_finite: bool = True) -> Node:
        return linalg.cho_solve(node_of(pair[0]), pair[1], node_of(b))

    def block_diag(*arrays: Any) -> Node:
        return _joining(lambda codes: scipy.block_diag(*codes))(arrays)

    return {
        scipy.cholesky: _on_nodes(linalg.scipy_cholesky, "a"),
        scipy.cho_factor: _on_nodes(linalg.cho_factor, "a"),
        scipy.cho_solve: cho_solve,
        scipy.solve_triangular: _on_nodes(linalg.solve_triangular, "a", "b"),
        scipy.solve: _on_nodes(linalg.solve, "a", "b"),
        scipy.block_diag: block_diag,
        scipy.toeplitz: _on_nodes(lambda c: build.rearrange(c, scipy.toeplitz)),
        scipy.inv: _on_nodes(linalg.inv),
        scipy.det: _on_nodes(linalg.det),
        scipy.norm: RULES[np.linalg.norm],
    }


def rule_for(function: Any) -> Rule | None:
    """SciPy's rules are looked at only if the user has imported SciPy, which takes long."""
    for module, rules in (
        ("numpy", lambda: RULES),
        ("scipy.special", _special_rules),
        ("scipy.linalg", _linalg_rules),
    ):
        if module in sys.modules and function in rules():
            return rules()[function]
    return distributions.rule(function)
