"""Finds handlers of exceptions. No compiled route can honour one: it gives NaN for many of the errors they catch."""

import dis
import itertools
from types import CodeType

from mcmc_engine.compiler.functions.references import code_objects


def handler_line(code: CodeType) -> int | None:
    """The line of the first `except` or `finally` in this code, or of an `__exit__`, which may swallow an error."""
    if code.co_name == "__exit__":
        return code.co_firstlineno
    for inner in code_objects(code):
        for entry, first in itertools.pairwise(dis.get_instructions(inner)):
            if entry.opname == "PUSH_EXC_INFO" and first.opname != "WITH_EXCEPT_START":
                return (first.positions and first.positions.lineno) or inner.co_firstlineno
    return None
