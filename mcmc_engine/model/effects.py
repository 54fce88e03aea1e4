"""Finds the effects of a hierarchy: normal variables whose spread other parameters set, centred or not."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np

from mcmc_engine.compiler.graph.assembly import combine, scatter
from mcmc_engine.compiler.graph.densities import is_density, parts_of, with_formulas
from mcmc_engine.compiler.graph.elementwise import absolute, add_up, cast, where
from mcmc_engine.compiler.graph.indexing import rearrange, reshape, take
from mcmc_engine.compiler.graph.leaves import as_node, broadcast, core, inputs_of, known, positions
from mcmc_engine.compiler.graph.matrices import cholesky, matmul
from mcmc_engine.compiler.graph.node import Node
from mcmc_engine.compiler.passes.affine import Affine, Mixture, Uses
from mcmc_engine.compiler.passes.factors import Factor
from mcmc_engine.distributions.families.lognormal import LOGNORMAL
from mcmc_engine.distributions.families.multivariate_normal import MULTIVARIATE_NORMAL, MULTIVARIATE_NORMAL_CHOLESKY
from mcmc_engine.distributions.families.normal import NORMAL
from mcmc_engine.model.supports import Support, descendants

_MULTIVARIATE = (MULTIVARIATE_NORMAL, MULTIVARIATE_NORMAL_CHOLESKY)
_MOST_EFFECTS = 100  # Variables, the largest first. Each adds to the code that is compiled.
_LONGEST_GROUP = 64  # Each step takes work that is cubic in this.


class Prior(NamedTuple):
    """The variable, or its log, is `mean + root * noise` for standard normal noise. `root` may be a lower factor."""

    elements: np.ndarray  # The flat indices of the variable in the order of `mean`: as (group, member) for vectors.
    mean: Node
    root: Node
    is_logarithmic: bool


class Effect(NamedTuple):
    """The rest of the density reads the variable through `offset + loading * noise`. `loading` may be a matrix.

    Its distance from where the rest would have it counts times `weight`, such as the reciprocal of a residual sd.
    """

    name: str
    prior: Prior
    loading: Node
    offset: Node
    weight: Node


class _Candidate(NamedTuple):
    prior: Prior
    uses: list[Affine] | Mixture
    parents: frozenset[str]  # All that its prior and its loading read.


def column(vector: Node) -> Node:
    return reshape(vector, (*vector.shape, 1))


def times(factor: Node, vector: Node) -> Node:
    """By elements, or as matrices if `factor` has one axis more."""
    if factor.ndim == vector.ndim:
        return factor * vector
    return reshape(matmul(factor, column(vector)), vector.shape)


def _fits(factor: Factor, support: Support) -> bool:
    """Whether the family's own support is the variable's."""
    if factor.density not in (NORMAL, LOGNORMAL, *_MULTIVARIATE):
        return False
    low = 0.0 if factor.density is LOGNORMAL else -np.inf
    return bool(np.all(support.low == low) and np.all(support.high == np.inf)) and support.is_elementwise


def _mean_and_root(factor: Factor) -> tuple[Node, Node]:
    """For each of its rows."""
    given, own = factor.parameters, factor.elements.shape[1:]
    if factor.density is MULTIVARIATE_NORMAL:
        mean, root = given["mean"], cholesky(given["cov"])
    elif factor.density is MULTIVARIATE_NORMAL_CHOLESKY:
        mean, root = given["mean"], where(np.tri(*own, dtype=bool), given["factor"], 0.0)
    else:
        mean, root = given["mu"], given["sigma"]

    def on_rows(node: Node, axes: tuple[int, ...]) -> Node:
        index = np.broadcast_to(positions(node.shape), factor.node.shape + axes)
        return take(cast(node, "f"), index.reshape(-1, *axes)[factor.rows])

    return on_rows(mean, own), on_rows(root, own + own)


def _prior(factors: Sequence[Factor], size: int) -> Prior | None:
    """From the factors that cover each element once. Where two overlap, one whose spread varies comes first."""
    parts = [(factor, *_mean_and_root(factor)) for factor in factors]
    is_covered, chosen = np.zeros(size, bool), list[tuple[Factor, Node, Node]]()
    for part in sorted(parts, key=lambda part: known(part[2]) is not None):
        elements = part[0].elements
        if not is_covered[elements].any() and (not chosen or elements.shape[1:] == chosen[0][0].elements.shape[1:]):
            is_covered[elements] = True
            chosen.append(part)
    if not is_covered.all():
        return None
    taken, means, roots = zip(*chosen, strict=True)
    elements = np.concatenate([factor.elements for factor in taken])
    mean, root = (nodes[0] if len(nodes) == 1 else combine(nodes, np.concatenate) for nodes in (means, roots))
    return Prior(elements, mean, root, taken[0].density is LOGNORMAL)


def _candidate(prior: Prior, uses: list[Affine] | Mixture) -> _Candidate | None:
    is_centred = known(prior.root) is None
    if isinstance(uses, Mixture) and (is_centred or prior.elements.ndim > 1):
        uses = []
    if isinstance(uses, Mixture):
        length, scales = uses.groups.shape[1], [uses.matrix, *(part.scale for part in uses.products)]
    elif is_centred or any(part.is_scaled_first for part in uses):
        length, scales = prior.elements[0].size, [part.scale for part in uses]
    else:
        return None
    inputs = inputs_of([prior.mean, prior.root, *scales])
    # An integer may be an index, which only the density itself checks.
    if length > _LONGEST_GROUP or any(node.kind != "f" for node in inputs.values()):
        return None
    return _Candidate(prior, uses, frozenset(inputs))


def _without_contested_offsets(candidates: Mapping[str, _Candidate]) -> dict[str, _Candidate]:
    """Crossed effects, of which neither reads the other, cannot each make up for an intercept that they share."""
    parts = {name: item.uses for name, item in candidates.items() if not isinstance(item.uses, Mixture)}
    offsets = {name: [core(offset) for part in own for offset in part.offsets] for name, own in parts.items()}
    reads = {name: set(inputs_of(own)) for name, own in offsets.items()}
    contested: set[Node] = set()
    for first, second in combinations(parts, 2):
        if first not in reads[second] and second not in reads[first]:
            contested |= set(offsets[first]) & set(offsets[second])

    def kept(part: Affine) -> Affine:
        return part._replace(offsets=tuple(offset for offset in part.offsets if core(offset) not in contested))

    changed = {name: candidates[name]._replace(uses=list(map(kept, own))) for name, own in parts.items()}
    return {**candidates, **changed}


def _finite(node: Node) -> Node:
    """The density may be finite where a part of it is not."""
    return where(absolute(node) < np.inf, node, 0.0)


def _joined(parts: Sequence[Affine], places: np.ndarray, later: Collection[str]) -> list[Node]:
    """The scale, offset and weight at these places. Whatever reads a variable that is rescaled later is left out."""

    def is_ready(node: Node) -> bool:
        return all(item.kind == "f" and name not in later for name, item in inputs_of([node]).items())

    def whole(nodes: Sequence[Node], default: float) -> Node:
        if not parts:
            return broadcast(as_node(default), places.shape)
        pairs = zip(nodes, parts, strict=True)
        pieces = [(take(broadcast(node, (places.size,)), part.elements), part.elements) for node, part in pairs]
        return take(_finite(scatter((places.size,), pieces)), places)

    return [
        whole([part.scale for part in parts], 1.0),
        whole([add_up(filter(is_ready, part.offsets)) for part in parts], 0.0),
        whole([part.weight if is_ready(part.weight) else as_node(1.0) for part in parts], 1.0),
    ]


def _effect(name: str, candidate: _Candidate, later: Collection[str]) -> Effect:
    prior, uses, _ = candidate
    if isinstance(uses, Mixture):
        places = np.argsort(prior.elements)[uses.groups]
        prior = Prior(uses.groups, take(prior.mean, places), take(prior.root, places), False)
        scale, offset, weight = _joined(uses.products, positions(places.shape), later)
        matrix = column(scale) * _finite(uses.matrix)
        loading = matrix * rearrange(prior.root, lambda index: index[:, None])
        offset += times(matrix, prior.mean)
    else:
        scale, offset, weight = _joined(uses, prior.elements, later)
        loading = prior.root * (scale if prior.elements.ndim == 1 else column(scale))
        offset += scale * prior.mean
    mean, root, loading, offset, weight = with_formulas([prior.mean, prior.root, loading, offset, weight])
    return Effect(name, prior._replace(mean=mean, root=root), loading, offset, weight)


def find_effects(
    total: Node, factors: Sequence[Factor], inputs: Mapping[str, Node], block: Mapping[str, Support]
) -> list[Effect]:
    """Those in a block of parameters whose spread moves with the block. Each comes after any that it reads."""
    by_variable: dict[str, list[Factor]] = defaultdict(list)
    for factor in factors:
        if not factor.is_observed and factor.variable in block and _fits(factor, block[factor.variable]):
            by_variable[factor.variable].append(factor)
    priors = {name: prior for name, own in by_variable.items() if (prior := _prior(own, block[name].size))}
    prior_nodes = {factor.node for name in priors for factor in by_variable[name]}

    def children(node: Node) -> Sequence[Node]:
        if node in prior_nodes:
            return list(parts_of(node).parameters.values())
        return node.args[:1] if is_density(node) else node.args

    uses, waiting = Uses(total, children), dict[str, _Candidate]()
    # A lone number with a fixed spread is a coefficient, and no effect.
    names = [name for name, prior in priors.items() if block[name].size > 1 or known(prior.root) is None]
    for name in sorted(names, key=lambda name: block[name].size)[-_MOST_EFFECTS:]:
        candidate = _candidate(priors[name], [] if priors[name].is_logarithmic else uses.of(inputs[name]))
        if candidate and name not in candidate.parents and not candidate.parents.isdisjoint(block):
            waiting[name] = candidate
    # What an effect bounds gets its value after all the effects, so none of them may need it.
    needed = {parent for item in waiting.values() for parent in item.parents}
    waiting = {name: item for name, item in waiting.items() if needed.isdisjoint(descendants(block, [name]))}
    effects, bounded, waiting = [], descendants(block, waiting), _without_contested_offsets(waiting)
    while waiting:  # The largest come last, so that their offsets may read the others.
        ready = [name for name, item in waiting.items() if item.parents.isdisjoint(waiting)]
        if ready:
            effects.append(_effect(ready[0], waiting[ready[0]], {*waiting, *bounded}))
        del waiting[(ready or list(waiting))[0]]  # If each reads another, one stays as it is written.
    return effects
