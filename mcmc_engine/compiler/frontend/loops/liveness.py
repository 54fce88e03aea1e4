"""Which names a piece of code assigns, and which it may read before it does."""

import ast
from collections.abc import Iterator, Sequence

SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef)
Loop = ast.For | ast.While


def in_own_scope(node: ast.AST) -> Iterator[ast.AST]:
    """The node and those below it, but for the insides of functions and the targets of comprehensions."""
    yield node
    if not isinstance(node, SCOPES):
        for child in ast.iter_child_nodes(node):
            if not (isinstance(node, ast.comprehension) and child is node.target):
                yield from in_own_scope(child)


def assigned(nodes: Sequence[ast.AST]) -> set[str]:
    found = set()
    for node in (inner for outer in nodes for inner in in_own_scope(outer)):
        if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
            found.add(node.id)
        elif isinstance(node, ast.alias):
            found.add(node.asname or node.name.partition(".")[0])
        elif isinstance(node, ast.FunctionDef | ast.ClassDef | ast.MatchAs | ast.MatchStar) and node.name:
            found.add(node.name)
    return found


def read(node: ast.AST) -> set[str]:
    """At any depth."""
    below = list(ast.walk(node))
    changed = [item.target for item in below if isinstance(item, ast.AugAssign)]
    names = [item for item in below if isinstance(item, ast.Name)]
    return {name.id for name in names if not isinstance(name.ctx, ast.Store) or name in changed}


class Liveness:
    """`across[loop]` holds the names that may be read, with no assignment first, after any pass of a loop."""

    def __init__(self, body: Sequence[ast.stmt]) -> None:
        self.across: dict[Loop, set[str]] = {}
        self._before(body, set(), set())

    def _before(self, statements: Sequence[ast.stmt], after: set[str], at_jump: set[str]) -> set[str]:
        for statement in reversed(statements):
            after = self._before_one(statement, after, at_jump)
        return after

    def _before_one(self, statement: ast.stmt, after: set[str], at_jump: set[str]) -> set[str]:
        if isinstance(statement, ast.If):
            branches = (self._before(branch, after, at_jump) for branch in (statement.body, statement.orelse))
            return read(statement.test).union(*branches)
        if isinstance(statement, ast.For | ast.While):
            return self._before_loop(statement, after, at_jump)
        if isinstance(statement, ast.With):
            return self._before(statement.body, after, at_jump).union(*map(read, statement.items))
        if isinstance(statement, ast.Assign):
            return (after - assigned(statement.targets)) | read(statement)
        if isinstance(statement, ast.FunctionDef):
            return (after - {statement.name}) | read(statement)
        return after | read(statement) | (set() if isinstance(statement, ast.Expr | ast.AugAssign) else at_jump)

    def _before_loop(self, loop: Loop, after: set[str], at_jump: set[str]) -> set[str]:
        live = after | self._before(loop.orelse, after, at_jump)
        if isinstance(loop, ast.While):
            live |= read(loop.test)
        for _ in range(2):  # The second time, inner loops see what the next pass reads.
            at_top = self._before(loop.body, live, live)
            live = live | (
                (at_top - assigned([loop.target])) | read(loop.target) if isinstance(loop, ast.For) else at_top
            )
        self.across[loop] = live
        return live | read(loop.iter) if isinstance(loop, ast.For) else live
