"""Rewrites a function so that the body of each loop is a function of its own, which `running` is given to call.

    for t in range(n):                      def body(item):
        level = level + x[t]                    nonlocal t, level
        if level > 1:                           t = item
            break                               level = level + x[t]
                                                if level > 1:
                                                    return running.BREAK
                                            outcome = running.run_for(range(n), body, temporaries=("t",))

A list comprehension first becomes such a loop. The names that are added are no identifiers, so none can be the user's.
"""

import ast
import copy
import dis
import functools
import itertools
from collections.abc import Iterator
from types import CodeType
from typing import Any

from mcmc_engine.compiler.frontend.loops.liveness import SCOPES, Liveness, Loop, assigned, in_own_scope, read
from mcmc_engine.compiler.frontend.loops.source import compiled_like, definition_of, function
from mcmc_engine.compiler.functions.references import code_objects

RUNTIME = "<running>"  # The builtin under which rewritten code finds that module.

_CONSUMERS = {"sum", "fsum", "prod", "max", "min", "any", "all", "list", "tuple", "sorted"}  # Of a whole generator.
_UNMOVABLE = (ast.Yield, ast.YieldFrom, ast.Await, ast.Nonlocal, ast.Global)


def with_loops_as_calls(code: CodeType) -> CodeType | None:
    """None if it has no loop, or its source cannot be found."""
    return _rewritten(code, code.co_filename)


@functools.lru_cache(256)
def _rewritten(code: CodeType, file: str) -> CodeType | None:
    """Code from two files may compare equal, and must still quote its own."""
    instructions = (item for inner in code_objects(code) for item in dis.get_instructions(inner))
    if not any("BACKWARD" in item.opname for item in instructions) or not (definition := definition_of(code)):
        return None
    rewritten = _as_statement(copy.deepcopy(definition), "<lambda>")
    _rewrite_function(rewritten, itertools.count())
    return compiled_like(code, rewritten)


def _name(name: str) -> ast.Name:
    return ast.Name(name, ast.Load())


def _assign(name: str, value: ast.expr) -> ast.Assign:
    return ast.Assign([ast.Name(name, ast.Store())], value)


def _runtime(name: str) -> ast.Attribute:
    return ast.Attribute(_name(RUNTIME), name, ast.Load())


def _call(name: str, *arguments: ast.expr) -> ast.Call:
    return ast.Call(_runtime(name), list(arguments), [])


def _placed(made: Any, original: ast.AST) -> Any:
    """With the original's line wherever it has none, so that an error quotes the user's code."""
    return ast.fix_missing_locations(ast.copy_location(made, original))


def _as_statement(definition: ast.FunctionDef | ast.Lambda, name: str) -> ast.FunctionDef:
    if isinstance(definition, ast.FunctionDef):
        return definition
    made = function(name, [], [ast.copy_location(ast.Return(definition.body), definition.body)])
    made.args = definition.args
    return _placed(made, definition)


def _iterable(source: ast.expr) -> ast.expr:
    """`zip(a, b)` and the like go through the runtime, which can then index them."""
    if not isinstance(source, ast.Call) or (
        source.keywords and {item.arg for item in source.keywords} - {"strict", "start"}
    ):
        return source
    name = getattr(source.func, "id", None) or getattr(source.func, "attr", None)
    if name not in ("zip", "enumerate", "reversed", "product", "pairwise"):
        return source
    return _placed(ast.Call(_runtime("iterable"), [source.func, *map(_iterable, source.args)], source.keywords), source)


def _rewrite_function(definition: ast.FunctionDef, numbers: Iterator[int]) -> None:
    own = [node for statement in definition.body for node in in_own_scope(statement)]
    # A function or a generator that the user makes may read its variables at any later time.
    always_live = set[str]().union(*(read(node) for node in own if isinstance(node, (*SCOPES, ast.GeneratorExp))))
    declared = {name for node in own if isinstance(node, ast.Nonlocal | ast.Global) for name in node.names}
    definition.body = _Expressions(numbers).block(definition.body)
    local_names = assigned(definition.body) - declared
    loops = _Loops(Liveness(definition.body), always_live | declared, numbers)
    body = loops.block(definition.body)
    # An annotation makes a name local, now that its assignments may all be in the bodies of loops.
    annotations = [
        ast.AnnAssign(ast.Name(name, ast.Store()), ast.Constant(None), None, 1) for name in sorted(local_names)
    ]
    definition.body = [*(_placed(item, definition) for item in annotations), *body]


class _Expressions(ast.NodeTransformer):
    """Turns comprehensions into functions, which are defined just before their statement, and marks new lists."""

    def __init__(self, numbers: Iterator[int]) -> None:
        self._numbers = numbers
        self._definitions: list[ast.stmt] = []

    def block(self, statements: list[ast.stmt]) -> list[ast.stmt]:
        return [made for statement in statements for made in self.visit(statement)]

    def visit(self, node: ast.AST) -> Any:
        if not isinstance(node, ast.stmt):
            return super().visit(node)
        outer, self._definitions = self._definitions, []
        if isinstance(node, ast.FunctionDef):
            _rewrite_function(node, self._numbers)
        elif isinstance(node, ast.AnnAssign) and node.value:  # A name that is `nonlocal` cannot be annotated.
            node = self.generic_visit(ast.copy_location(ast.Assign([node.target], node.value), node))
        elif not isinstance(node, SCOPES):
            node = self.generic_visit(node)
        statements, self._definitions = [*self._definitions, node], outer
        return statements

    def visit_List(self, node: ast.List) -> ast.expr:
        self.generic_visit(node)
        return _placed(_call("own_list", node), node) if isinstance(node.ctx, ast.Load) else node

    def visit_BinOp(self, node: ast.BinOp) -> ast.expr:
        has_list = any(isinstance(side, ast.List | ast.ListComp) for side in (node.left, node.right))
        self.generic_visit(node)
        return _placed(_call("own_list", node), node) if has_list else node

    def visit_Lambda(self, node: ast.Lambda) -> ast.expr:
        has_loop = any(isinstance(item, ast.comprehension) for item in ast.walk(node))
        if not has_loop or node.args.defaults or any(node.args.kw_defaults):
            return node
        return self._defined(_as_statement(node, f"<lambda {next(self._numbers)}>"))

    def visit_GeneratorExp(self, node: ast.expr) -> ast.expr:
        """What it holds reads its variables, and so cannot be defined outside it."""
        return node

    visit_SetComp = visit_DictComp = visit_GeneratorExp

    def visit_ListComp(self, node: ast.ListComp | ast.GeneratorExp) -> ast.expr:
        append = ast.Call(ast.Attribute(_name("<result>"), "append", ast.Load()), [node.elt], [])
        return self._as_loop(node, ast.List([], ast.Load()), ast.Expr(append))

    def visit_Call(self, node: ast.Call) -> ast.expr:
        name = getattr(node.func, "id", None) or getattr(node.func, "attr", None)
        if name in _CONSUMERS and node.args and isinstance(generator := node.args[0], ast.GeneratorExp):
            is_plain_sum = (
                isinstance(node.func, ast.Name) and name == "sum" and len(node.args) == 1 and not node.keywords
            )
            added = _assign("<result>", ast.BinOp(_name("<result>"), ast.Add(), copy.deepcopy(generator.elt)))
            total = self._as_loop(copy.deepcopy(generator), ast.Constant(0), added) if is_plain_sum else None
            node.args[0] = self.visit_ListComp(generator)
            if total:
                return _placed(ast.IfExp(_call("is_sum", _name("sum")), total, node), node)
            return node
        self.generic_visit(node)
        is_new_list = name == "tolist" or (name == "list" and isinstance(node.func, ast.Name))
        return _placed(_call("own_list", node), node) if is_new_list else node

    def _as_loop(self, node: ast.ListComp | ast.GeneratorExp, start: ast.expr, step: ast.stmt) -> ast.expr:
        if any(isinstance(item, (ast.NamedExpr, *_UNMOVABLE)) for item in ast.walk(node)):
            return node
        step, first = ast.copy_location(step, node.elt), node.generators[0]
        for clause in reversed(node.generators):
            for test in reversed(clause.ifs):
                step = ast.copy_location(ast.If(test, [step], []), test)
            source = _name("<source>") if clause is first else clause.iter
            step = ast.copy_location(ast.For(clause.target, source, [step], []), clause.target)
        body = [_assign("<result>", start), step, ast.Return(_name("<result>"))]
        made = _placed(function(f"<comprehension {next(self._numbers)}>", ["<source>"], body), node)
        return _placed(ast.Call(self._defined(made), [_iterable(self.visit(first.iter))], []), node)

    def _defined(self, definition: ast.FunctionDef) -> ast.expr:
        _rewrite_function(definition, self._numbers)
        self._definitions.append(definition)
        return _placed(_name(definition.name), definition)


class _Jumps(ast.NodeTransformer):
    """In a body that has become a function, `break`, `continue` and `return` say what they were."""

    def __init__(self, in_plain_loop: bool = False) -> None:
        self._in_plain_loop = in_plain_loop  # One that was not rewritten, and keeps its own jumps.

    def visit(self, node: ast.AST) -> Any:
        if isinstance(node, ast.Return):
            return _placed(ast.Return(_call("Return", node.value or ast.Constant(None))), node)
        if isinstance(node, ast.Break | ast.Continue) and not self._in_plain_loop:
            return _placed(ast.Return(_runtime("BREAK") if isinstance(node, ast.Break) else None), node)
        if isinstance(node, ast.For | ast.While):
            node.body = list(map(_Jumps(in_plain_loop=True).visit, node.body))
            node.orelse = list(map(self.visit, node.orelse))
            return node
        return node if isinstance(node, SCOPES) else self.generic_visit(node)


class _Loops(ast.NodeTransformer):
    def __init__(self, liveness: Liveness, always_live: set[str], numbers: Iterator[int]) -> None:
        self._liveness, self._always_live, self._numbers = liveness, always_live, numbers

    def block(self, statements: list[ast.stmt]) -> list[ast.stmt]:
        module = ast.Module(statements, [])
        self.generic_visit(module)
        return module.body

    def visit(self, node: ast.AST) -> Any:
        if isinstance(node, SCOPES):
            return node
        if isinstance(node, ast.For | ast.While):
            own = list(in_own_scope(node))
            has_walrus = isinstance(node, ast.While) and assigned([node.test])
            if has_walrus or node not in self._liveness.across or any(isinstance(item, _UNMOVABLE) for item in own):
                return node
            return [_placed(statement, node) for statement in self._as_call(node)]
        return self.generic_visit(node)

    def _as_call(self, loop: Loop) -> list[ast.stmt]:
        number = next(self._numbers)
        body_name, outcome = f"<body {number}>", f"<outcome {number}>"
        first = (
            [ast.copy_location(ast.Assign([loop.target], _name("<item>")), loop.target)]
            if isinstance(loop, ast.For)
            else []
        )
        names = assigned([*first, *loop.body])
        temporaries = names - self._liveness.across[loop] - self._always_live
        body = [_Jumps().visit(statement) for statement in self.block(loop.body)]
        shared = [ast.Nonlocal(sorted(names))] if names else []
        options = [ast.Tuple(list(map(ast.Constant, sorted(temporaries))), ast.Load()), ast.Constant(bool(loop.orelse))]
        if isinstance(loop, ast.For):
            run = _call("run_for", _iterable(loop.iter), _name(body_name), *options)
        else:
            test = ast.copy_location(ast.Lambda(function("", [], []).args, loop.test), loop.test)
            run = _call("run_while", test, _name(body_name), *options)
        returned = ast.Return(ast.Attribute(_name(outcome), "value", ast.Load()))
        statements: list[ast.stmt] = [
            function(body_name, ["<item>"], [*shared, *first, *body]),
            _assign(outcome, run),
            ast.If(_call("is_return", _name(outcome)), [returned], []),
        ]
        if loop.orelse:
            is_complete = ast.Compare(_name(outcome), [ast.Is()], [ast.Constant(None)])
            statements.append(ast.If(is_complete, self.block(loop.orelse), []))
        return statements
