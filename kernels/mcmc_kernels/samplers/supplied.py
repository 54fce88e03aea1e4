"""Steps in which the user's function supplies the new values: an exact conditional, or a Hastings proposal."""

import numpy as np

from mcmc_kernels.faults import Fault
from mcmc_kernels.jit import inline, kernel
from mcmc_kernels.native.routines import invoke
from mcmc_kernels.point import Density, LabelledCall, Point, commit_terms, evaluate_terms, run
from mcmc_kernels.random.stream import exponential
from mcmc_kernels.struct import Indices, Routine, Struct, Vector
from mcmc_kernels.supports.segment import Domain, value_slice
from mcmc_kernels.transforms import INTEGER, admit


class Supplier(Struct):
    point: Point
    call: LabelledCall
    domain: Domain
    slots: Indices
    neighbours: Indices  # The slots outside the block that bound it, or that it bounds.
    drawn: Vector  # What the call writes: floats, even for integers, laid out like the point's values.


class Conditional(Routine):
    supplier: Supplier
    affected: Indices  # The terms that depend on the block.


class Hastings(Routine):
    supplier: Supplier
    density: Density
    correction: Vector  # log q(old | new) - log q(new | old), which the call writes too.
    old_values: Indices  # Their bits, whether they are floats or integers.
    accepted: bool = False


@inline
def _draw(supplier: Supplier) -> bool:
    """Call the function, and say whether its values lie in the support."""
    run(supplier.point, supplier.call)
    for slot in supplier.neighbours:
        supplier.drawn[slot] = supplier.point.values[slot]
    if admit(supplier.domain, supplier.drawn):
        return True
    for slot in supplier.slots:
        if np.isnan(supplier.drawn[slot]):
            supplier.point.running = supplier.call.label
            raise Fault("returned NaN")
    return False


@inline
def _install(supplier: Supplier) -> None:
    for k in range(len(supplier.domain.segments)):
        segment = supplier.domain.segments[k]
        place = value_slice(segment)
        drawn, values, integers = supplier.drawn[place], supplier.point.values[place], supplier.point.integers[place]
        if segment.kind == INTEGER:
            for i in range(drawn.size):
                integers[i] = int(drawn[i])
        else:
            for i in range(drawn.size):
                values[i] = drawn[i]


@Conditional.runs
@kernel
def draw_exactly(conditional: Conditional) -> None:
    supplier, point = conditional.supplier, conditional.supplier.point
    if not _draw(supplier):
        point.running = supplier.call.label
        if supplier.neighbours.size:
            raise Fault("returned a value outside the support, or past a parameter that it bounds or is bounded by,")
        raise Fault("returned a value outside the support")
    _install(supplier)
    for index in conditional.affected:
        point.log_densities[index] = np.nan
    point.version += 1


@Hastings.runs
@kernel
def propose(hastings: Hastings) -> None:
    supplier, density, point = hastings.supplier, hastings.density, hastings.density.point
    slots, old_values = supplier.slots, hastings.old_values
    invoke(density)
    hastings.accepted = False
    if not _draw(supplier):
        return
    for i in range(slots.size):
        old_values[i] = point.integers[slots[i]]
    _install(supplier)
    trial, correction = evaluate_terms(density), hastings.correction[0]
    if trial - density.log_density + correction > -exponential(point.stream):
        commit_terms(density)
        hastings.accepted = True
        return
    for i in range(slots.size):
        point.integers[slots[i]] = old_values[i]
    if np.isnan(correction) and trial > -np.inf:
        point.running = supplier.call.label
        raise Fault("returned NaN as its correction")
