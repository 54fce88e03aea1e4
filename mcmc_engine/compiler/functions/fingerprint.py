"""Digests of functions and data, which change with what they compute but not with comments or the file's place."""

import ast
import functools
import hashlib
import io
import linecache
import logging
from collections.abc import Callable, Iterator, Sequence
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from mcmc_engine.compiler.functions.references import code_objects, is_library, python_function, referenced

Spelling = Callable[[FunctionType], str]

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


def _parts(value: Any, spell: Spelling, seen: dict[int, tuple[int, object]]) -> Iterator[str | np.ndarray]:
    """Text and buffers that pin down a value, and everything that it refers to."""
    if isinstance(value, np.ndarray | np.generic) and value.dtype != object:
        yield from (f"{value.dtype.str}{value.shape}", np.ascontiguousarray(value).ravel().view(np.uint8))
        return
    if value is None or isinstance(value, bool | int | float | complex | str | bytes | range | slice):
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
    elif isinstance(value, MethodType):
        inner = (value.__func__, value.__self__)
    elif isinstance(value, staticmethod | classmethod | property):
        inner = [getattr(value, "fget", None) or getattr(value, "__func__", None)]
    elif plain := python_function(value):
        yield spell(plain)
        inner = [item for _, item in sorted(dict(referenced(plain)).items())]
    elif isinstance(value, list | tuple | dict | set | frozenset):
        items = value.items() if isinstance(value, dict) else value
        inner = sorted(items, key=repr) if isinstance(value, set | frozenset) else list(items)
    elif isinstance(value, ModuleType) or (hasattr(value, "__name__") and is_library(value)):
        yield "" if isinstance(value, ModuleType) else value.__name__.rpartition(".")[2]
    elif isinstance(value, type):
        members = (pair for base in value.__mro__ if not is_library(base) for pair in sorted(vars(base).items()))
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
        yield from _parts(item, spell, seen)


def digest(value: object, spell: Spelling = bytecode) -> str:
    """A hash of data, or of a function with the globals, closures, defaults and helpers that it reaches."""
    return digest_and_size(value, spell)[0]


def digest_and_size(value: object, spell: Spelling = bytecode) -> tuple[str, int]:
    """The same, and the number of bytes hashed, which is about the size of the data reached."""
    hasher, size = hashlib.sha256(), 0
    for part in _parts(value, spell, {}):
        content = f"{part}\0".encode(errors="backslashreplace") if isinstance(part, str) else part.data
        hasher.update(content)
        size += len(content)
    return hasher.hexdigest(), size
