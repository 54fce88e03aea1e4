"""Finds where exceptions are raised and handled. No compiled route can honour a handler."""

import dis
import itertools
from types import CodeType

from mcmc_engine.compiler.functions.references import code_objects
from mcmc_engine.compiler.functions.request import users_line


def is_users_check(error: Exception) -> bool:
    """Whether this comes straight from a `raise` or an `assert` in the user's own code."""
    place = error.__traceback__
    while place and place.tb_next:
        place = place.tb_next
    if place is None:
        return False
    code = place.tb_frame.f_code
    is_users = bool(users_line([(code.co_filename, place.tb_lineno)], otherwise=""))
    return is_users and dis.opname[code.co_code[place.tb_lasti]] == "RAISE_VARARGS"


def handler_line(code: CodeType) -> int | None:
    """The line of the first `except` or `finally` in this code, or of an `__exit__`, which may swallow an error."""
    if code.co_name == "__exit__":
        return code.co_firstlineno
    for inner in code_objects(code):
        for entry, first in itertools.pairwise(dis.get_instructions(inner)):
            if entry.opname == "PUSH_EXC_INFO" and first.opname != "WITH_EXCEPT_START":
                return (first.positions and first.positions.lineno) or inner.co_firstlineno
    return None
