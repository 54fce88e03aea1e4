"""Finds the syntax tree of a function, and compiles a changed one to take its place."""

import ast
import copy
import dis
import linecache
from types import CodeType
from typing import Any

from mcmc_engine.compiler.functions.references import code_objects

Definition = ast.FunctionDef | ast.Lambda

# These depend on whether a name is known to be a module, which a function's own text does not say.
_PADDING = {"PUSH_NULL", "NOP", "EXTENDED_ARG"}


def definition_of(code: CodeType) -> Definition | None:
    """None if there is no source, or if it has been edited since the function was made."""
    try:
        tree = ast.parse("".join(linecache.getlines(code.co_filename)))
    except SyntaxError:
        return None
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef | ast.Lambda) and getattr(node, "name", "<lambda>") == code.co_name:
            first = min(item.lineno for item in [node, *getattr(node, "decorator_list", [])])
            if first == code.co_firstlineno and (again := compiled_like(code, node)) and _steps(again) == _steps(code):
                return node
    return None


def _steps(code: CodeType) -> list[tuple[str, object]]:
    instructions = (item for inner in code_objects(code) for item in dis.get_instructions(inner))
    return [
        (item.opname.replace("METHOD", "ATTR"), None if item.opcode in dis.hasjrel else _plain(item.argval))
        for item in instructions
        if item.opname not in _PADDING
    ]


def _plain(argument: object) -> object:
    return None if isinstance(argument, CodeType) else argument if isinstance(argument, frozenset) else repr(argument)


def compiled_like(code: CodeType, definition: Definition) -> CodeType | None:
    """The code of a definition, among the free variables that this code has."""
    bare = copy.copy(definition)
    bare.args = copy.copy(definition.args)
    bare.args.defaults, bare.args.kw_defaults = [], [None] * len(bare.args.kwonlyargs)
    own_name = []
    if isinstance(bare, ast.FunctionDef):
        bare.decorator_list = []
        own_name = [] if bare.name in code.co_freevars else [ast.Global([bare.name])]
    outer = function(
        "<outer>", list(code.co_freevars), [*own_name, bare if isinstance(bare, ast.stmt) else ast.Expr(bare)]
    )
    try:
        module = compile(
            ast.fix_missing_locations(ast.Module([outer], [])), code.co_filename, "exec", dont_inherit=True
        )
    except SyntaxError:
        return None
    made = next(inner for inner in code_objects(module) if inner.co_name == getattr(bare, "name", "<lambda>"))
    return made if made.co_freevars == code.co_freevars else None


def function(name: str, arguments: list[str], body: list[ast.stmt]) -> ast.FunctionDef:
    signature = ast.arguments([], list(map(ast.arg, arguments)), None, [], [], None, [])
    fields: dict[str, Any] = {"decorator_list": [], "type_params": []}  # Python 3.11 ignores the second.
    return ast.FunctionDef(name, signature, body, **fields)
