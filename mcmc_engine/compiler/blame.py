"""Finds the user's line at which a gradient stops being finite. It traces again, so it is for failures only."""

import sys
import traceback
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from mcmc_engine.compiler.functions.probing import Probe
from mcmc_engine.compiler.functions.request import Arguments, Request, first_line, users_line
from mcmc_engine.compiler.graph.elementwise import cast
from mcmc_engine.compiler.graph.evaluation import evaluate
from mcmc_engine.compiler.graph.node import Node, observed
from mcmc_engine.compiler.passes.gradient import History, gradient
from mcmc_engine.compiler.traced_route import TracedFunction


def _trace_with_lines(request: Request, probes: Sequence[Probe]) -> tuple[TracedFunction, dict[Node, str]]:
    """The unfolded trace, and the line that first made each node, where that is one of the user's."""
    lines: dict[Node, str] = {}

    def note(node: Node) -> None:
        if node in lines:
            return
        places = []
        for frame, number in traceback.walk_stack(sys._getframe()):
            if frame.f_code is _trace_with_lines.__code__:  # Beyond lies the script that started the run.
                break
            places.append((frame.f_code.co_filename, number))
        if line := users_line(places, otherwise=""):
            lines[node] = line

    with observed(note):
        return TracedFunction(request, probes, folding=False), lines


def _origin(history: History, sources: Sequence[Node], arguments: Arguments) -> Node | None:
    """Follow what is not finite from the parameters towards the result, and give the operation where it starts."""
    spoilt: dict[Node, list[Node]] = defaultdict(list)
    adjoints = evaluate([share.adjoint for _, share in history], arguments)
    for (operation, share), values in zip(history, adjoints, strict=True):
        if not np.isfinite(values).all():
            spoilt[share.argument].append(operation)
    node = next((source for source in sources if source in spoilt), None)
    while node in spoilt:
        node = spoilt[node][0]
    return node


def line_of_bad_slope(request: Request, probes: Sequence[Probe], names: Sequence[str], arguments: Arguments) -> str:
    """The line whose operation makes the gradient in `names` NaN or infinite, or else the function's first line.

    For an operation on the carry of a scan, it is the line that calls the scan.
    """
    trace, lines = _trace_with_lines(request, probes)
    sources = [trace.inputs[name] for name in names]
    history: History = []
    gradient(cast(trace.results[0], "f"), sources, history)
    origin = _origin(history, sources, arguments)
    return lines[origin] if origin in lines else first_line(request.function)
