"""A copy of a user's function whose surroundings are traced. Whatever could have an effect outside it refuses."""

import builtins
import dis
import operator
from collections.abc import Callable, Iterator
from functools import partial
from types import CodeType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any, NoReturn

import numba
import numpy as np

from mcmc_engine.compiler.frontend import dispatch, paths, registry, scalars
from mcmc_engine.compiler.frontend.array import Function, Standin, Traced, Value, node_of, unwrap, wrap
from mcmc_engine.compiler.frontend.complex_array import Complex, varies
from mcmc_engine.compiler.frontend.loops import ragged_rules, running, sequences, syntax, vectorize  # noqa: F401
from mcmc_engine.compiler.frontend.loops.lists import IndexedList
from mcmc_engine.compiler.frontend.masked import Masked
from mcmc_engine.compiler.frontend.paths import Untraceable, refuse
from mcmc_engine.compiler.functions import handlers
from mcmc_engine.compiler.functions.references import (
    Rebuilder,
    code_objects,
    is_library,
    python_function,
    record_fields,
)
from mcmc_engine.compiler.graph.kinds import DTYPES

_NUMERICAL = {"numpy", "scipy", "math", "cmath"}
_HARMLESS = {"mcmc_engine", "itertools", "functools", "operator", "_operator", "_functools", "typing", "collections"}
_WITH_EFFECTS = {"random", "io", "save", "savez", "savez_compressed", "savetxt", "load", "loadtxt", "genfromtxt"}
_WITH_EFFECTS |= {"seterr", "seterrcall"}
_PLAIN = (int, float, complex, str, bytes, slice, range, frozenset, np.generic, np.dtype, type(None), type(...))
_PLAIN_BUILTINS = "abs bool dict divmod enumerate filter iter list map next pow reversed set slice sorted str"
_NUMBERS = (True, 1, 1.0, np.True_, np.int64(1), np.float64(1))
_CHANGES = {"STORE_GLOBAL", "DELETE_GLOBAL", "STORE_ATTR", "DELETE_ATTR"}
_BACK_DOORS = {"__dict__", "__setattr__", "__delattr__", "__class__"}


class Library(Standin):
    """A numerical library's module or function."""

    def __init__(self, original: Value) -> None:
        self.original = original

    def __call__(self, *arguments: object, **keywords: object) -> Value:
        if getattr(self.original, "__name__", "") == "errstate" and {*keywords.values()} - {"ignore", "warn", None}:
            refuse("an `errstate` that does more than warn cannot be traced")
        result = dispatch.call(self.original, *arguments, **keywords)
        if (standin := registry.adapted(result)) is not None:
            return standin
        return Library(result) if registry.has_rules_for_methods(result) else result

    def __getattr__(self, name: str) -> Value:
        if name in _WITH_EFFECTS:
            return Forbidden(name)
        found = np.dtype(self.original) if name == "dtype" else getattr(self.original, name)
        return Library(found) if isinstance(self.original, np.ufunc) and callable(found) else _standin(found)

    def __getitem__(self, key: object) -> Value:
        if self.original is np.r_ and isinstance(key, tuple) and any(map(varies, key)):
            return dispatch.call(np.hstack, key)
        return wrap(self.original[unwrap(key)])

    def __eq__(self, other: object) -> bool:
        return bool(self.original == unwrap(other))

    def __hash__(self) -> int:
        return hash(self.original)


class Forbidden:
    """Anything that may keep state or act on the world. To name it is harmless, but any use ends the trace."""

    def __init__(self, name: str) -> None:
        self._name = name

    def _refuse(self, *_: object, **__: object) -> NoReturn:
        refuse(f"`{self._name}` may have effects or state, so it cannot be traced")

    __call__ = __getattr__ = __getitem__ = __setitem__ = __iter__ = __len__ = __bool__ = __contains__ = _refuse
    __enter__ = __exit__ = __eq__ = __hash__ = __next__ = _refuse


def _read_only(base: type, methods: str) -> type:
    def refusing(*_: object, **__: object) -> None:
        refuse(f"the function changes a {base.__mro__[-2].__name__} that outlives the call")

    return type(
        base.__mro__[-2].__name__, (base,), dict.fromkeys([*methods.split(), "__setitem__", "__delitem__"], refusing)
    )


_CONTAINERS: dict[type, type] = {
    list: _read_only(IndexedList, "append extend insert pop remove clear sort reverse __iadd__ __imul__"),
    dict: _read_only(dict, "update setdefault pop popitem clear __ior__"),
}


def _is_named_tuple(kind: type) -> bool:
    """With no methods of the user's, which would run outside the sandbox."""
    members = (getattr(item, "fget", item) for name, item in vars(kind).items() if not name.startswith("_"))
    return kind.__bases__ == (tuple,) and hasattr(kind, "_make") and not any(map(python_function, members))


def _standin(value: Value) -> Value:
    """What a traced function finds in place of a value from outside it."""
    if type(value) in _CONTAINERS:
        return _CONTAINERS[type(value)](value)
    if (standin := registry.adapted(value)) is not None:
        return standin
    if type(value) is np.ndarray:
        return wrap(np.broadcast_to(value, value.shape))
    if isinstance(value, (*_PLAIN, tuple)):
        return value
    if isinstance(value, MethodType) and not is_library(value):
        return Forbidden(f"{type(value.__self__).__name__}.{value.__name__}")
    if (fields := record_fields(value)) and not callable(value):
        return SimpleNamespace(**fields)
    if value is numba or value is numba.prange:
        return SimpleNamespace(prange=sequences.traced_range) if value is numba else sequences.traced_range
    if isinstance(value, type) and (issubclass(value, BaseException) or _is_named_tuple(value)):
        return value
    owner = value if isinstance(value, type | FunctionType) or hasattr(value, "__module__") else type(value)
    home = value.__name__ if isinstance(value, ModuleType) else owner.__module__ or type(value).__module__
    root, *below = home.split(".")
    if value is float or value is int or value is complex:
        return Library(value)
    if root in _NUMERICAL and not _WITH_EFFECTS & {*below, getattr(value, "__name__", "")}:
        return Library(value)
    if root == "pandas" and hasattr(value, "to_numpy"):
        return value.copy()
    if root in _HARMLESS and isinstance(value, ModuleType | type | FunctionType | type(len)):
        return value
    return Forbidden(getattr(value, "__name__", type(value).__name__))


def _isinstance(value: object, kinds: object) -> bool:
    if isinstance(value, scalars.Scalar) and not any(isinstance(number, unwrap(kinds)) for number in _NUMBERS):
        return False  # With no need to settle which of them it is.
    if isinstance(value, Traced | Complex):
        value = np.empty(0, value.dtype) if value.is_array else value.example()
    return isinstance(value.original if isinstance(value, Library) else value, unwrap(kinds))


def _sum(items: Value, *rest: object, **keywords: object) -> Value:
    """The sum of a traced array is one operation, with no loop. Unlike NumPy's, it does not widen a narrow type."""
    if isinstance(items, Masked) and items.dtype in DTYPES.values() and not rest and not keywords:
        return np.sum(items, axis=0)
    if sequences.is_packed(items) and not keywords:
        return running.reduced(operator.add, items, rest[0] if rest else 0)
    if isinstance(items, Traced) and items.size and items.dtype in DTYPES.values() and not rest and not keywords:
        return np.sum(items, axis=0)
    return sum(items, *rest, **keywords)


def _folding(builtin: Function, function: Function) -> Function:
    """`any` or `all` of a traced vector as one operation, with no branch."""

    def folded(items: Value) -> Value:
        if (isinstance(items, Traced) and items.ndim == 1) or sequences.is_packed(items):
            return scalars.in_python(node_of(function(items)))
        return builtin(items)

    return folded


def _import(name: str, *arguments: Value) -> Any:
    # NumPy's C code imports through the builtins of whichever frame called it, with an empty list of names.
    module = builtins.__import__(name, *arguments)
    return module if len(arguments) > 2 and isinstance(arguments[2], list) else _standin(module)


_BUILTINS = {
    **{name: _standin(value) for name, value in vars(builtins).items()},
    **{
        name: getattr(builtins, name)
        for name in [*_PLAIN_BUILTINS.split(), "tuple", "zip", "callable", "hasattr", "getattr"]
    },
    **{name: Library(getattr(builtins, name)) for name in ("max", "min", "round")},
    **{name: _folding(getattr(builtins, name), getattr(np, name)) for name in ("any", "all")},
    "sum": _sum,
    "range": sequences.traced_range,
    "len": sequences.length_of,
    syntax.RUNTIME: running,
    "isinstance": _isinstance,
    "__import__": _import,
}


running.SUMS.append(_sum)


def _hazards(code: CodeType) -> Iterator[tuple[str, int]]:
    """What no stand-in would notice: assignment outside the function, and handlers for errors that we never raise."""
    if line := handlers.handler_line(code):
        yield "a handler of exceptions cannot be traced", line
    for inner in code_objects(code):
        for this in dis.get_instructions(inner):
            line = (this.positions and this.positions.lineno) or inner.co_firstlineno
            if this.opname in _CHANGES or (this.opname == "STORE_DEREF" and this.argval in code.co_freevars):
                yield "the function changes a variable that outlives the call", line
            if this.opname in ("LOAD_ATTR", "LOAD_METHOD") and this.argval in _BACK_DOORS:
                yield f"`{this.argval}` may change an object that outlives the call", line


def _checked(recording: paths.Recording, function: FunctionType) -> Callable[..., object]:
    if hazard := next(_hazards(function.__code__), None):
        reason, line = hazard

        def refusing(*_: object, **__: object) -> NoReturn:
            raise Untraceable(reason, [(function.__code__.co_filename, line)])

        return refusing
    if recording.rewrites_loops and (code := syntax.with_loops_as_calls(function.__code__)):
        function.__code__, recording.has_rewritten = code, True
    vars(function).update({name: _standin(item) for name, item in vars(function).items() if name[0] != "_"})
    return function


def sandboxed(function: Function, recording: paths.Recording) -> Function:
    return Rebuilder(partial(_checked, recording), _standin, _BUILTINS)(function)
