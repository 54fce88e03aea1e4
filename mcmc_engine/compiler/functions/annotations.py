"""Keeps clear of users' annotations. From Python 3.14 they run when they are read, and may name what is not there."""

import functools
import inspect
import sys
from typing import Any

if sys.version_info >= (3, 14):
    from annotationlib import Format

    signature = functools.partial(inspect.signature, annotation_format=Format.FORWARDREF)
else:
    signature = inspect.signature


def members_of(kind: type) -> dict[str, Any]:
    """What a class itself defines, but for the function that Python makes of its annotations."""
    return {name: item for name, item in vars(kind).items() if name != "__annotate_func__"}
