"""The second route: give the function to Numba as it is written."""

import contextlib
import functools
import inspect
import re
import warnings
from collections.abc import Callable, Iterator, Sequence
from types import FunctionType
from typing import Any, cast

import numba
import numpy as np
from numba import types
from numba.core.compiler_lock import global_compiler_lock
from numba.core.dispatcher import Dispatcher
from numba.extending import overload

from mcmc_engine.compiler.backend.fallback import Fallback
from mcmc_engine.compiler.backend.numba_route.pipeline import HelperPipeline, UserPipeline
from mcmc_engine.compiler.backend.numba_route.python_types import OuterList
from mcmc_engine.compiler.functions import handlers
from mcmc_engine.compiler.functions.bound import Bound
from mcmc_engine.compiler.functions.probing import with_fresh_rng
from mcmc_engine.compiler.functions.references import Rebuilder
from mcmc_engine.compiler.functions.request import (
    WRONG_SHAPE,
    Arguments,
    Obstacle,
    Request,
    first_line,
    users_line,
)
from mcmc_kernels.calls import CompiledCall, argument_type, bind_table
from mcmc_kernels.fallback import Undecided
from mcmc_kernels.faults import WrongShape
from mcmc_kernels.jit import user_code
from mcmc_kernels.native.codegen import Type
from mcmc_kernels.native.layout import table_reader
from mcmc_kernels.native.routines import code_address
from mcmc_kernels.struct import Routine


def store(out: np.ndarray, value: object) -> None:
    """In compiled code, `out[...] = value` without broadcasting, at a fraction of that statement's compile time."""


@overload(store, strict=False)
def _store(out: Type, value: Type) -> Callable[..., None]:
    def scalar(out: np.ndarray, value: float) -> None:
        out[()] = value

    def sequence(out: np.ndarray, value: np.ndarray) -> None:
        if len(value) != len(out):
            raise WrongShape(WRONG_SHAPE)
        for i in range(len(out)):
            out[i] = value[i]

    def array(out: np.ndarray, value: np.ndarray) -> None:
        if value.shape != out.shape:
            raise WrongShape(WRONG_SHAPE)
        for index in np.ndindex(out.shape):
            out[index] = value[index]

    if isinstance(value, types.Array) and value.ndim != 1:
        return array
    return sequence if out.ndim else scalar


def _as_array(value: Any) -> object:
    """Numba takes no outer list, but does take the array that it stands for."""
    numeric = type(value) is list and value and all(isinstance(item, int | float | np.number) for item in value)
    if not numeric or any(type(item) is int and abs(item) >= 2**53 for item in value):
        return value
    return np.array(value).view(OuterList)


def _helper(function: FunctionType) -> Dispatcher:
    if line := handlers.handler_line(function.__code__):
        place = users_line([(function.__code__.co_filename, line)])
        raise Obstacle(f"a handler of exceptions cannot be compiled, at {place}")
    return user_code(function, pipeline=HelperPipeline)


@contextlib.contextmanager
def bounds_checked() -> Iterator[None]:
    """`NUMBA_BOUNDSCHECK=0` would override our request for checks. Nothing else compiles while it is set aside."""
    with global_compiler_lock:
        setting, numba.config.BOUNDSCHECK = numba.config.BOUNDSCHECK, None
        try:
            yield
        finally:
            numba.config.BOUNDSCHECK = setting


def _positional(function: object) -> tuple[FunctionType, dict[str, object]]:
    """A function that takes every argument by position, and the values of those that have one already."""
    if isinstance(function, Bound):
        return _positional(functools.partial(function.function, **function.objects))
    if isinstance(function, functools.partial):
        plain, given = _positional(function.func)
        return plain, given | dict(zip(plain.__code__.co_varnames, function.args, strict=False)) | function.keywords
    if not isinstance(function, Dispatcher):
        raise Obstacle("it is a method, an object or a library's function, and only plain functions compile")
    original, code = function.py_func, function.py_func.__code__
    parameters = inspect.signature(original, follow_wrapped=False).parameters.values()
    code = code.replace(co_argcount=code.co_argcount + code.co_kwonlyargcount, co_kwonlyargcount=0)
    plain = FunctionType(code, original.__globals__, original.__name__, None, original.__closure__)
    return plain, {item.name: item.default for item in parameters if item.default is not item.empty}


def _obstacle(error: Exception, function: FunctionType) -> Obstacle:
    """Boil a page of typing errors down to the line at fault."""
    text = re.sub(r"\x1b\[[0-9;]*m", "", str(error))
    places = [(file, int(line)) for file, line in re.findall(r'File "(.+?)", line ([1-9]\d*)', text)]
    places.append((function.__code__.co_filename, function.__code__.co_firstlineno))
    return Obstacle(f"Numba cannot compile {users_line(places)}")


def _is_float(kind: Type) -> bool:
    return isinstance(getattr(kind, "dtype", kind), types.Float)


class NumbaCode:
    """Compiles the function, and an entry that unpacks its arguments. Lengths are read at run time."""

    def __init__(self, request: Request) -> None:
        self._names = tuple(request.example)
        self._kinds = [argument_type(value) for value in request.example.values()]
        plain, given = _positional(Rebuilder(_helper, _as_array)(request.function))
        try:
            with bounds_checked(), warnings.catch_warnings(action="ignore", category=numba.NumbaWarning):
                self._compile(request, plain, given)
        except Exception as error:  # Numba reports what it cannot compile with exceptions of many kinds.
            raise _obstacle(error, plain) from None
        place = first_line(plain)
        self._fallback = Fallback(request, place)
        self._try(request, place)

    def _try(self, request: Request, place: str) -> None:
        """Code that leaves even its first example to Python would do so with most calls."""
        outputs = [np.zeros(output.shape, output.dtype) for output in self.outputs]
        try:
            self._bind(with_fresh_rng(request.example), outputs)()
        except Undecided:
            raise Obstacle(f"Numba's integers or truth values are not Python's, in {place}") from None
        except Exception as error:
            raise Obstacle(f"compiled, it raises {type(error).__name__}: {error}") from None

    def _compile(self, request: Request, plain: FunctionType, given: dict[str, object]) -> None:
        # The source holds positions alone. Names, keys and values that came from the user are in the namespace.
        vars(plain)["numpy_arguments"] = self._names
        function = user_code(plain, pipeline=UserPipeline)
        namespace: dict[str, object] = {"function": function, "store": store, "np": np}
        lines = [self._compile_function(function, given, namespace)]
        lines += self._write_stores(request, function.nopython_signatures[0].return_type, namespace)
        written = [types.Array(numba.from_dtype(output.dtype), len(output.shape), "C") for output in self.outputs]
        namespace["read"] = table_reader([*self._kinds, *written])
        variables = [*(f"a{i}" for i in range(len(self._kinds))), *(f"out{i}" for i in range(len(written)))]
        source = "\n    ".join(["def entry(call):", f"{', '.join(variables)}, = read(call.table)", *lines])
        exec(compile(source, "<engine>", "exec"), namespace)
        self._entry = user_code(cast(FunctionType, namespace["entry"]))
        self._address = code_address(self._entry, CompiledCall._numba_type_)

    def _compile_function(self, function: Dispatcher, given: dict[str, object], namespace: dict[str, object]) -> str:
        """Compile the function for the types of its arguments, and give the entry's line that calls it."""
        code = function.py_func.__code__
        passed, kinds = [], []
        for position, name in enumerate(code.co_varnames[: code.co_argcount]):
            if name in self._names:
                index = self._names.index(name)
                kind = self._kinds[index]
                scalar = isinstance(kind, types.Array) and kind.ndim == 0
                passed.append(f"a{index}[()]" if scalar else f"a{index}")
                kinds.append(kind.dtype if scalar else kind)
            else:
                value = namespace[f"given{position}"] = given[name]
                passed.append(f"given{position}")
                kinds.append(argument_type(value) if isinstance(value, np.ndarray) else numba.typeof(value))
        function.compile(tuple(kinds))
        function.disable_compile()
        return f"result = function({', '.join(passed)})"

    def _write_stores(self, request: Request, returned: Type, namespace: dict[str, object]) -> list[str]:
        """The entry's lines that store each part of the result. An output is widened if its part is a float."""
        lines, outputs = [], []
        for index, output in enumerate(request.outputs):
            value, kind = "result", returned
            for key in output.path:
                if isinstance(kind, types.BaseTuple):
                    keys = sorted(str(other.path[0]) for other in request.outputs)
                    position = keys.index(key) if isinstance(key, str) else key
                    value, kind = f"{value}[{position}]", kind[position]
                else:
                    namespace[f"key{index}"] = key
                    value, kind = f"{value}[key{index}]", getattr(kind, "value_type", kind)
            summed = request.total and isinstance(kind, types.Array)
            lines.append(f"store(out{index}, {f'np.sum({value})' if summed else value})")
            outputs.append(output._replace(dtype=np.dtype(float)) if _is_float(kind) else output)
        self.outputs = tuple(outputs)
        return lines

    def serves(self, request: Request) -> bool:
        """Whether this code also fits the same function with other data."""
        same_ranks = [len(output.shape) for output in request.outputs] == [len(output.shape) for output in self.outputs]
        return same_ranks and self._kinds == [argument_type(value) for value in request.example.values()]

    def bind(self, arguments: Arguments, outputs: Sequence[np.ndarray]) -> Routine:
        return self._fallback.behind(self._bind(arguments, outputs), arguments, outputs)

    def _bind(self, arguments: Arguments, outputs: Sequence[np.ndarray]) -> Routine:
        return bind_table(self._address, [*(arguments[name] for name in self._names), *outputs]).holding(self)
