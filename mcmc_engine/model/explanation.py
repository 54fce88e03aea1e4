"""What the engine has made of a model, in words."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field

import numpy as np

from mcmc_engine.compiler.compiled import Compiled
from mcmc_engine.compiler.graph.node import ordered
from mcmc_engine.compiler.passes.dependence import dependence, inputs_read
from mcmc_engine.compiler.passes.expansion import expand, sum_of_logs
from mcmc_engine.compiler.passes.factors import factorise
from mcmc_engine.compiler.passes.folding import Shortcut
from mcmc_engine.compiler.policy import NUMBA, TRACED
from mcmc_engine.model.default import BlockChoice, DefaultChoice, MethodKind, choose_steps
from mcmc_engine.model.parts import ModelParts

_SHORTCUTS = {
    Shortcut.SQUARES: "{rows:,} squared residuals became {groups:,} group mean(s) and a QR factor",
    Shortcut.REPEATS: "{rows:,} rows became {groups:,} distinct row(s) and their counts",
    Shortcut.RUNS: "{rows:,} rows were sorted into {groups:,} group(s)",
}


class Explanation(str):
    """Text that a prompt or a notebook shows as it would be printed."""

    def __repr__(self) -> str:
        return str(self)


@dataclass
class _Law:
    """The factors of one variable that have the same family and parents. A loop over rows makes one for each."""

    elements: list[np.ndarray] = field(default_factory=list)
    most_read: dict[str, int] = field(default_factory=dict)  # Of each parent's elements, by any one row.


class _Factors:
    """Those of all a model's terms, by variable, and what the terms hold besides."""

    def __init__(self, model: ModelParts) -> None:
        self._model = model
        self._laws: dict[str, dict[tuple[str, frozenset[str]], _Law]] = defaultdict(lambda: defaultdict(_Law))
        self._notes: list[str] = []
        self._hidden: set[str] = set()  # Parameters whose factors may lie in a function that is not traced.
        for term in model.terms:
            self._add(term)

    def _add(self, term: Compiled) -> None:
        traced = term.traced
        if traced is None:
            self._hidden.update(term.names)
            self._notes.append(f"{term.label} is not traced, so its factors cannot be seen.")
            return
        factors, remainder = factorise(traced.with_densities[0])
        rows = [factor.node for factor in factors]
        read = {name: dependence(rows, source) for name, source in traced.inputs.items()}
        parents_of = iter(inputs_read([node for factor in factors for node in factor.parameters.values()]))
        for position, factor in enumerate(factors):
            parents = frozenset().union(*(next(parents_of) for _ in factor.parameters))
            key = factor.density.family, frozenset(map(term.outer_name, parents))
            law = self._laws[term.outer_name(factor.variable)][key]
            law.elements.append(factor.elements.ravel())
            for parent in parents:
                name, count = term.outer_name(parent), read[parent][position].most_in_a_row()
                law.most_read[name] = max(law.most_read.get(name, 0), count)
        if others := self._in_order(map(term.outer_name, *inputs_read([remainder]))):
            self._notes.append(f"{term.label} has terms that are no factor, in {', '.join(others)}.")

    def _in_order(self, names: Iterable[str]) -> list[str]:
        return sorted(names, key=list(self._model.params).index)

    def _parent(self, name: str, law: _Law) -> str:
        count, size = law.most_read[name], int(np.prod(self._model.params[name].shape))
        return name if count == size else f"{name} (a row reads {count:,} of {size:,})"

    def _variable(self, name: str, shape: tuple[int, ...], is_observed: bool) -> Iterator[str]:
        title = f"{name}{list(shape) if shape else ''}"
        if name not in self._laws:
            yield f"{title}: {'not known' if name in self._hidden else 'no factor'}"
        for (family, parents), law in self._laws.get(name, {}).items():
            line = f"{title} ~ {family}"
            if (count := len(np.unique(np.concatenate(law.elements)))) < np.prod(shape):
                line += f" in {count:,} element(s)"
            if is_observed:
                line += ", observed"
            if parents:
                line += f", given {', '.join(self._parent(parent, law) for parent in self._in_order(parents))}"
            yield line

    def lines(self) -> Iterator[str]:
        for name, support in self._model.declared.items():
            yield from self._variable(name, support.shape, is_observed=False)
        for name, (parameter, places) in self._model.gaps.imputations.items():
            yield f"{parameter}[{len(places)}]: the missing values of {name}"
        for name, values in self._model.data.items():
            if name in self._laws:
                yield from self._variable(name, values.shape, is_observed=True)
        yield from self._notes


def _route(function: Compiled) -> str:
    if function.undefined:
        return "not compiled yet, since it raised at every value that was tried"
    if function.route == TRACED:
        return f"traced, but for {', '.join(function.black_boxes)} in Python" if function.black_boxes else "traced"
    if not function.obstacles:
        return "Python, as jit=False asks"
    return f"{'Numba' if function.route == NUMBA else 'Python'}, since {function.obstacles[0]}"


def _folded(function: Compiled) -> Iterator[str]:
    if traced := function.traced:
        for shortcut, rows, groups in dict.fromkeys(traced.folds):
            yield f"{function.label}: {_SHORTCUTS[shortcut].format(rows=rows, groups=groups)}"
        merged = [node.args[0].size for node in ordered(expand(traced.results)) if node.primitive is sum_of_logs]
        if merged:
            yield f"{function.label}: {sum(merged):,} logs became logs of products"


def _steps(blocks: Iterable[BlockChoice]) -> Iterator[str]:
    return (f"{block.name} for {', '.join(block.names)}. {block.reason}" for block in blocks)


def _method(choice: DefaultChoice, explored: ModelParts) -> Iterator[str]:
    blocks, is_sweep, summed = choice
    if not blocks:
        yield "There is none, since the model has no density. Give Gibbs a conditional for every parameter."
    elif is_sweep:
        yield "Gibbs, since there are integer parameters. Its steps are:"
        yield from _steps(blocks)
    elif summed:
        yield f"{blocks[0].name}, with the integers summed out. They are drawn exactly for each draw:"
        yield from (f"{step.name} for {', '.join(step.names)}. {step.reason}" for step in summed)
    else:
        yield f"{blocks[0].name}. {blocks[0].reason}"
    for block in blocks:
        if block.method is MethodKind.NUTS and (effects := explored.structure.effects(block.names)):
            yield f"NUTS rescales {', '.join(effect.name for effect in effects)}, whose spread other parameters set."


def explain(model: ModelParts, choose: Callable[[], DefaultChoice], explored: ModelParts) -> Explanation:
    """`explored` is the model that the default method sees."""
    sections = {
        "Variables": list(_Factors(model).lines()),
        "Functions": [f"{function.label}: {_route(function)}" for function in model.functions],
        "Folded": [line for function in model.functions for line in _folded(function)],
    }
    if any(function.undefined for function in model.functions):
        sections["Default method"] = ["It is not known until `sample` has an `init` at which every function works."]
    else:
        choice = choose()
        if choice.blocks and not choice.sweep:
            sections["Steps of mc.Gibbs()"] = list(_steps(choose_steps(model, tuple(model.params))))
        sections["Default method"] = list(_method(choice, explored))
    return Explanation("\n".join("\n  ".join([title, *(lines or ["nothing"])]) for title, lines in sections.items()))
