"""Digests of functions and data, which change with what they compute but not with comments or the file's place."""

import ast
import contextlib
import functools
import hashlib
import io
import linecache
import logging
from collections.abc import Callable, Iterator, Sequence
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from mcmc_engine.compiler.functions.annotations import members_of
from mcmc_engine.compiler.functions.bound import Bound
from mcmc_engine.compiler.functions.references import code_objects, is_library, is_sparse, python_function, referenced

Spelling = Callable[[FunctionType], str]
Contents = Callable[[Any], Sequence[object] | None]  # What stands for a value, if not the usual parts.

_PLAIN = bool | int | float | complex | str | bytes | range | slice | None
_CONTAINERS = list | tuple | dict | set | frozenset
# These change from run to run, and say nothing of what a function computes.
_RESTLESS = (np.random.RandomState, np.random.Generator, logging.Logger, io.IOBase)


def bytecode(function: FunctionType) -> str:
    """What a function does, in a form that differs between versions of Python."""

    def constant(value: object) -> object:
        if isinstance(value, CodeType):
            return "code"
        return sorted(map(repr, value)) if type(value) is frozenset else value

    codes = code_objects(function.__code__)
    return repr([(code.co_code, code.co_names, code.co_varnames, [*map(constant, code.co_consts)]) for code in codes])


def syntax(function: FunctionType) -> str:
    """The same from its syntax tree, which does not differ. The bytecode stands in where there is no source."""
    code, nodes = function.__code__, []
    for node in _definitions("".join(linecache.getlines(code.co_filename))):
        first = min(item.lineno for item in [node, *getattr(node, "decorator_list", [])])
        if (first, getattr(node, "name", "<lambda>")) == (code.co_firstlineno, code.co_name):
            nodes.append(node)
    return repr([[_tree(node.args), _tree(node.body)] for node in nodes]) if nodes else bytecode(function)


@functools.lru_cache(8)
def _definitions(source: str) -> list[ast.FunctionDef | ast.Lambda]:
    try:
        return [node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.FunctionDef | ast.Lambda)]
    except SyntaxError:
        return []


def _tree(node: object) -> object:
    if isinstance(node, list):
        remarks = [item for item in node if isinstance(item, ast.Expr) and isinstance(item.value, ast.Constant)]
        return [_tree(item) for item in node if item not in remarks]
    if not isinstance(node, ast.AST):
        return node
    fields = (pair for pair in ast.iter_fields(node) if pair[0] not in ("annotation", "returns"))
    return [type(node).__name__, *((name, _tree(value)) for name, value in fields if value not in (None, []))]


def _hidden_contents(value: Any) -> Sequence[object] | None:
    """What the usual parts miss, or hold besides the content. Stores hold digests of code that were made without it."""
    if is_sparse(value):  # It notes in itself whether its indices are sorted, and may sort them.
        entries = value.tocoo(copy=True)
        entries.sum_duplicates()
        return type(value).__name__, value.shape, entries.coords, entries.data
    if isinstance(value, np.ma.MaskedArray):
        return value.filled(), np.ma.getmaskarray(value)
    if hasattr(type(value), "iloc"):
        return list(getattr(value, "columns", ())), value.index.to_numpy(), value.to_numpy()
    is_known = isinstance(value, _PLAIN | _CONTAINERS | np.ndarray | np.generic | ModuleType) or callable(value)
    if is_known or isinstance(value, _RESTLESS) or getattr(value, "__dict__", None):
        return None
    with contextlib.suppress(Exception):  # A date or a k-d tree shows its content to pickle alone. A lock refuses.
        return [list(item) if isinstance(item, Iterator) else item for item in value.__reduce_ex__(4)]
    return None


def _parts(
    value: Any, spell: Spelling, seen: dict[int, tuple[int, object]], contents: Contents | None
) -> Iterator[str | np.ndarray]:
    """Text and buffers that pin down a value, and everything that it refers to."""
    if contents and id(value) not in seen and (hidden := contents(value)) is not None:
        seen[id(value)] = (len(seen), value)
        value = tuple(hidden)
    if isinstance(value, np.ndarray | np.generic) and value.dtype != object:
        yield from (f"{value.dtype.str}{value.shape}", np.ascontiguousarray(value).ravel().view(np.uint8))
        return
    if isinstance(value, _PLAIN):
        yield repr(value)
        return
    if id(value) in seen:
        yield f"again {seen[id(value)][0]}"
        return
    if not isinstance(value, tuple | frozenset | ModuleType):  # Equal ones may or may not be one object.
        seen[id(value)] = (len(seen), value)
    inner: Sequence[object] = ()
    if isinstance(value, functools.partial):
        inner = (value.func, value.args, value.keywords)
    elif isinstance(value, Bound):  # Its objects are data, with digests of their own.
        inner = (value.function, dict(value.spelling), value.positional, *filter(None, [value.original]))
    elif isinstance(value, MethodType):
        inner = (value.__func__, value.__self__)
    elif isinstance(value, staticmethod | classmethod | property):
        inner = [getattr(value, "fget", None) or getattr(value, "__func__", None)]
    elif plain := python_function(value):
        yield spell(plain)
        inner = [item for _, item in sorted(dict(referenced(plain)).items())]
    elif isinstance(value, _CONTAINERS):
        items = value.items() if isinstance(value, dict) else value
        inner = sorted(items, key=repr) if isinstance(value, set | frozenset) else list(items)
    elif isinstance(value, ModuleType) or (hasattr(value, "__name__") and is_library(value)):
        yield "" if isinstance(value, ModuleType) else value.__name__.rpartition(".")[2]
    elif isinstance(value, type):
        members = (pair for base in value.__mro__ if not is_library(base) for pair in sorted(members_of(base).items()))
        inner = [item for name, item in members if not name.startswith("_") or isinstance(item, FunctionType)]
    elif hasattr(value, "to_numpy"):
        inner = (list(getattr(value, "columns", ())), value.to_numpy())
    elif isinstance(value, np.ndarray):
        inner = value.ravel().tolist()
    elif isinstance(value, _RESTLESS):
        pass
    elif hasattr(value, "__dict__") or hasattr(value, "__slots__"):
        slots = [name for base in type(value).__mro__ for name in vars(base).get("__slots__", ()) if name[:2] != "__"]
        attributes = {name: getattr(value, name, None) for name in slots} | getattr(value, "__dict__", {})
        inner = (type(value), sorted(attributes.items()))
    else:
        yield getattr(value, "__name__", type(value).__name__)
    yield str(len(inner))
    for item in inner:
        yield from _parts(item, spell, seen, contents)


def digest(value: object, spell: Spelling = bytecode) -> str:
    """A hash of data, or of a function with the globals, closures, defaults and helpers that it reaches."""
    return digest_and_size(value, spell)[0]


def content_digest(value: object, spell: Spelling) -> str:
    """The same for an object that is data, which looks further into the types of libraries."""
    return digest_and_size(value, spell, _hidden_contents)[0]


def digest_and_size(value: object, spell: Spelling = bytecode, contents: Contents | None = None) -> tuple[str, int]:
    """A digest, and the number of bytes hashed, which is about the size of the data reached."""
    hasher, size = hashlib.sha256(), 0
    for part in _parts(value, spell, {}, contents):
        content = f"{part}\0".encode(errors="backslashreplace") if isinstance(part, str) else part.data
        hasher.update(content)
        size += len(content)
    return hasher.hexdigest(), size
