"""Follows what a user's function refers to: globals, closures, defaults and helpers, to any depth."""

import copy
import dataclasses
import dis
import functools
import inspect
import random
import sys
import sysconfig
from abc import ABC, ABCMeta
from collections.abc import Callable, Iterator
from types import CellType, CodeType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from mcmc_engine import large
from mcmc_engine.compiler.functions.annotations import members_of, signature
from mcmc_engine.compiler.functions.bound import Bound
from mcmc_kernels.native.dispatchers import Dispatcher

# Their functions are known to the compilers by identity, so they are never rebuilt.
_LIBRARIES = {"numpy", "scipy", "numba", "mcmc_engine", "mcmc_kernels"}
_INSTALLED = (sysconfig.get_path("purelib"), sysconfig.get_path("platlib"))
# A class that has one of these may not survive being copied or subclassed.
_SPECIAL = {"__del__", "__getattr__", "__getattribute__", "__init_subclass__", "__slots__"}
_MODULE_ATTRIBUTES = ("__builtins__", "__name__", "__package__", "__file__", "__loader__", "__spec__")
_GENERATORS = (np.random.Generator, np.random.RandomState, random.Random)


def is_library(value: object) -> bool:
    """Whether a module or function belongs to Python, the numerical libraries or the engine, and not to the user."""
    name = value.__name__ if isinstance(value, ModuleType) else getattr(value, "__module__", None) or ""
    root = name.partition(".")[0]
    if root in sys.stdlib_module_names:  # A user's own statistics.py shares a name with Python's, but not its folder.
        return (getattr(sys.modules.get(root), "__file__", None) or sys.base_prefix).startswith(sys.base_prefix)
    return root in _LIBRARIES


def code_objects(code: CodeType) -> Iterator[CodeType]:
    """`code`, and that of the functions, lambdas and comprehensions inside it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from code_objects(constant)


def _cells(function: FunctionType) -> dict[str, object]:
    cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
    return {name: cell.cell_contents for name, cell in cells if cell != CellType()}


@functools.lru_cache(maxsize=1024)
def _instructions(code: CodeType) -> tuple[tuple[str, Any], ...]:
    """Each operation and its argument. Every run asks again, and disassembly is slow."""
    return tuple((instruction.opname, instruction.argval) for instruction in dis.get_instructions(code))


def referenced(function: FunctionType) -> Iterator[tuple[str, object]]:
    """Each outer name and dotted name that the function reads, with its value. Attributes of modules are followed."""
    scopes = {"LOAD_GLOBAL": function.__globals__, "LOAD_DEREF": _cells(function)}
    for code in code_objects(function.__code__):
        name, value = "", None
        for operation, argument in _instructions(code):
            if operation in scopes and argument in scopes[operation]:
                name, value = argument, scopes[operation][argument]
            elif operation in ("LOAD_ATTR", "LOAD_METHOD") and isinstance(value, ModuleType):
                name, value = f"{name}.{argument}", getattr(value, argument, None)
            else:
                value = value if operation == "EXTENDED_ARG" else None
                continue
            yield name, value
    for parameter in signature(function, follow_wrapped=False).parameters.values():
        if parameter.default is not parameter.empty:
            yield parameter.name, parameter.default


def python_function(value: object) -> FunctionType | None:
    """The user's own Python function behind a function, an `@njit` function, a partial or a method."""
    if isinstance(value, FunctionType):
        return None if is_library(value) else value
    if isinstance(value, Dispatcher):
        return python_function(value.py_func)
    if isinstance(value, functools.partial):
        return python_function(value.func)
    if isinstance(value, Bound):
        return python_function(value.function)
    if isinstance(value, MethodType):
        return python_function(value.__func__)
    return None


def reachable(function: object, seen: set[FunctionType] | None = None) -> Iterator[tuple[str, object]]:
    """`referenced`, for the function and every helper that it reaches."""
    seen = set() if seen is None else seen
    if isinstance(function, Bound):
        for name, value in function.objects.items():
            yield name, value
            yield from reachable(value, seen)
    plain = python_function(function)
    if plain and plain not in seen:
        seen.add(plain)
        for name, value in referenced(plain):
            yield name, value
            yield from reachable(value, seen)


def outside_randomness(function: object) -> str | None:
    """The name of a source of random numbers that the function uses, other than its `rng` argument."""
    for name, value in reachable(function):
        owner = getattr(value, "__self__", None) if inspect.isroutine(value) else value
        if isinstance(owner, _GENERATORS) or value is np.random.default_rng or value is np.random.seed:
            return name
    return None


def record_fields(value: object) -> dict[str, object]:
    """The fields of a dataclass's instance or a `SimpleNamespace`. Anything else has none."""
    record = type(value) is SimpleNamespace or dataclasses.is_dataclass(type(value))
    return dict(getattr(value, "__dict__", {})) if record else {}


def _classes(kind: type) -> list[type]:
    return [base for base in kind.__mro__ if base not in (object, ABC)]


def is_plain_object(value: object) -> bool:
    """Whether this is an instance of the user's own class, which is no more than its attributes and methods."""
    kind: Any = type(value)
    if kind is object or kind.__new__ is not object.__new__ or type(kind) not in (type, ABCMeta):
        return False
    members = (item for base in _classes(kind) for name, item in vars(base).items() if not name.startswith("__"))
    has_methods = callable(value) or any(hasattr(type(item), "__get__") for item in members)
    if dataclasses.is_dataclass(kind) and not has_methods:
        return False  # A mere record keeps its class, and so still equals those that the function makes.
    return hasattr(value, "__dict__") and not any(
        is_library(base)
        or (getattr(sys.modules.get(base.__module__), "__file__", None) or "").startswith(_INSTALLED)
        or _SPECIAL & vars(base).keys()
        for base in _classes(kind)
    )


def is_sparse(value: object) -> bool:
    return "scipy.sparse" in sys.modules and sys.modules["scipy.sparse"].issparse(value)


def _holds_scipy_data(value: object) -> bool:
    """Whether this is a sparse matrix or an interpolator."""
    homes = (str(base.__module__) for base in type(value).__mro__)
    return is_sparse(value) or any(home.startswith("scipy.interpolate.") for home in homes)


class _CopiedModule(ModuleType):
    """A module, with copies of the attributes that a function reads."""

    def __init__(self, original: ModuleType, read: dict[str, object]) -> None:
        super().__init__(original.__name__)
        source, earlier = getattr(original, "_copied_from", (original, {}))
        vars(self).update(vars(original) | read | {"_copied_from": (source, earlier | read)})

    def __reduce__(self) -> tuple[object, ...]:
        """Pickle would send a module's name alone, and another process would miss what a script has set in it."""
        source, read = self._copied_from
        if (getattr(source, "__file__", None) or "").startswith(_INSTALLED):
            return _CopiedModule, (source, {})
        return _CopiedModule, (source, read)


def _globals_used(function: FunctionType) -> dict[str, object]:
    """Only these are copied, or a model would keep alive everything in its script, earlier models included."""
    instructions = (item for code in code_objects(function.__code__) for item in dis.get_instructions(code))
    used = {item.argval for item in instructions if item.opname.endswith(("_GLOBAL", "_NAME"))}
    if not used.isdisjoint({"globals", "eval", "exec"}):
        return dict(function.__globals__)
    return {name: function.__globals__[name] for name in (*_MODULE_ATTRIBUTES, *used) if name in function.__globals__}


class Rebuilder:
    """Copies a function with everything that it reaches, so that later changes to those cannot affect the copy.

    `helper` says what each copied function becomes, and `constant` what any other value becomes. An `@njit` function
    is rebuilt from its Python source, or it would escape our bounds checks and floating-point flags. `builtins`
    replaces Python's own.
    """

    def __init__(
        self,
        helper: Callable[[FunctionType], object] = lambda function: function,
        constant: Callable[[object], object] = lambda value: value,
        builtins: dict[str, object] | None = None,
    ) -> None:
        self._helper, self._constant = helper, constant
        self._scope = {"__builtins__": builtins} if builtins else {}
        self._done: dict[FunctionType, object] = {}
        self._records: dict[int, object] = {}
        self._deep_copies: dict[int, object] = {}
        self._subclasses: dict[type, type] = {}

    def __call__(self, value: Any, names: frozenset[str] = frozenset()) -> Any:
        if type(value) in (int, float):  # A long list of them needs none of the tests below.
            return self._constant(value)
        if isinstance(value, functools.partial):
            keywords = {name: self(item) for name, item in value.keywords.items()}
            return functools.partial(self(value.func), *map(self, value.args), **keywords)
        if type(value) is np.vectorize and callable(value.pyfunc):
            settings = value.otypes, None, value.excluded, value.cache, value.signature
            return self._constant(np.vectorize(self(value.pyfunc), *settings))
        if isinstance(value, Bound):
            objects = {name: self(item) for name, item in value.objects.items()}
            original = value.original and self(value.original)
            return dataclasses.replace(value, function=self(value.function), objects=objects, original=original)
        if isinstance(value, FunctionType | Dispatcher) and (plain := python_function(value)):
            return self._done.get(plain) or self._function(plain)
        if isinstance(value, ModuleType) and not is_library(value):
            read = {name: self(vars(value)[name], names - {name}) for name in names & vars(value).keys()}
            return _CopiedModule(value, read)
        if type(value) in (tuple, list):
            return self._constant(type(value)(self(item) for item in value))
        if type(value) is dict:
            return self._constant({self._key(key): self(item) for key, item in value.items()})
        if isinstance(value, tuple) and hasattr(value, "_make"):
            return self._constant(value._make(map(self, value)))
        if type(value) is MethodType and python_function(value) and is_plain_object(value.__self__):
            return MethodType(self(value.__func__), self(value.__self__))
        if is_plain_object(value):
            return self._object(value)
        if fields := record_fields(value):
            if id(value) not in self._records:  # Registered first, since a field may lead back to its record.
                self._records[id(value)] = twin = copy.copy(value)
                vars(twin).update({name: self(item) for name, item in fields.items()})
            value = self._records[id(value)]
        elif isinstance(value, np.ndarray):
            value = value if large.is_held(value) else large.held(value.copy(order="K"))
        elif _holds_scipy_data(value.__self__ if type(value) is MethodType else value):
            value = copy.deepcopy(value, self._deep_copies)
        elif hasattr(type(value), "to_numpy") and hasattr(value, "copy"):
            value = value.copy()
        return self._constant(value)

    def _key(self, key: object) -> object:
        """The copy of an object must find what the object found."""
        if type(key) is tuple:
            return tuple(map(self._key, key))
        return self(key) if is_plain_object(key) else key

    def _object(self, value: object) -> object:
        kind = self._subclass(type(value))
        if id(value) not in self._records:  # Registered first, since an attribute may lead back to its object.
            twin: object = object.__new__(kind)
            self._records[id(value)] = twin
            vars(twin).update({name: self(item) for name, item in vars(value).items()})
        return self._records[id(value)]

    def _subclass(self, kind: type) -> type:
        """A class that overrides each method and class attribute with its copy."""
        if kind not in self._subclasses:
            twin = self._subclasses[kind] = type(kind.__name__, (kind,), {"__module__": kind.__module__})
            members = {name: item for base in reversed(_classes(kind)) for name, item in members_of(base).items()}
            for name, item in members.items():
                if type(item) is property:
                    setattr(twin, name, item.getter(self(item.fget)))
                elif type(item) is staticmethod:
                    setattr(twin, name, staticmethod(self(item.__func__)))
                elif python_function(item) or not name.startswith(("__", "_abc_")):
                    setattr(twin, name, self(item))
        return self._subclasses[kind]

    def _function(self, function: FunctionType) -> object:
        code = function.__code__
        names = frozenset(name for inner in code_objects(code) for name in inner.co_names)
        namespace, cells = _globals_used(function) | self._scope, {name: CellType() for name in code.co_freevars}
        twin = FunctionType(code, namespace, function.__name__, None, tuple(cells.values()))
        twin.__defaults__ = function.__defaults__ and tuple(self(item) for item in function.__defaults__)
        twin.__kwdefaults__ = self(function.__kwdefaults__)
        vars(twin).update(vars(function))
        # Registered before its references are filled in, since they may lead back to it.
        result = self._done[function] = self._helper(twin)
        read = {name for name, _ in referenced(function)}
        namespace.update({name: self(namespace[name], names) for name in read & namespace.keys()})
        for name, value in _cells(function).items():
            cells[name].cell_contents = self(value, names)
        return result
