"""Runs one pass of a loop on placeholders, again and again, until it is known what the passes hand to each other."""

from collections.abc import Callable, Collection, Iterator, Sequence
from enum import Enum, auto
from typing import NamedTuple

from mcmc_engine.compiler.frontend import paths
from mcmc_engine.compiler.frontend.array import Value
from mcmc_engine.compiler.frontend.loops.aliases import Held, changed_through, require_no_hazard
from mcmc_engine.compiler.frontend.loops.forms import Form, common_form, form_of
from mcmc_engine.compiler.frontend.loops.surroundings import UNBOUND, Place, Surroundings
from mcmc_engine.compiler.frontend.paths import refuse
from mcmc_engine.compiler.frontend.storage import Storage
from mcmc_engine.compiler.graph.kinds import kind_of
from mcmc_engine.compiler.graph.leaves import placeholder
from mcmc_engine.compiler.graph.node import Node
from mcmc_engine.compiler.passes.loops.cases import Cases

_MOST_ROUNDS = 12


class Jump(Enum):
    BREAK = auto()
    TEST_FAILED = auto()  # That of a `while`.


class Return(NamedTuple):
    value: Value


Outcome = Jump | Return | None  # How a pass or a loop ends. None is by reaching its end.


class Site(NamedTuple):
    """A loop in the user's code."""

    body: Callable[[Value], Outcome]
    temporaries: Collection[
        str
    ]  # The names that it assigns, and that no later code reads without assigning them first.
    has_else: bool
    test: Callable[[], object] | None = None


class Handed(NamedTuple):
    """A value at the end of a pass. It has no form if it cannot be carried."""

    form: Form | None
    nodes: list[Node]
    storages: list[Storage]

    @classmethod
    def of(cls, value: Value, at_start: Form | None = None) -> "Handed":
        form = None if value is UNBOUND else form_of(value)
        if form is None:
            return cls(None, [], [])
        return cls(form, ((at_start and form.joined(at_start)) or form).nodes(value), storages_in(value, form))


def storages_in(value: Value, form: Form) -> list[Storage]:
    return [array.storage for array in form.arrays(value)]


class Pass(NamedTuple):
    """What happened on one path."""

    outcome: Outcome
    returned: Handed | None
    values: dict[Place, Handed]  # Those that were assigned, or had placeholders.
    lost: list[Place]
    at_start: Held  # The arrays that were made of those placeholders.
    contents: dict[Storage, Node]  # Of the arrays from outside that it changed.
    spoilt: list[Storage]
    growth: list[int]

    @property
    def at_end(self) -> Held:
        return {place: handed.storages for place, handed in self.values.items()}


def passes_in(tree: paths.Tree[Pass]) -> list[Pass]:
    return [end.result for end in paths.ends(tree) if end.result]


def placeholders_for(form: Form) -> list[Node]:
    return [placeholder(shape, kind) for shape, kind in form.leaves()]


class Explorer:
    """After `explore`, `forms` holds the form in which each place that changes starts a pass, and `slots` its nodes.

    A place with no form starts unbound. `storages` holds the slot of each array that is changed in place.
    """

    def __init__(self, site: Site, item: Callable[[], Value], cases: Cases, most_passes: int | None) -> None:
        self._site, self._item, self._cases, self._most_passes = site, item, cases, most_passes
        self.surroundings = Surroundings(filter(None, (site.body, site.test)), site.temporaries)
        self.forms: dict[Place, Form | None] = {}
        self.slots: dict[Place, list[Node]] = {}
        self.storages: dict[Storage, Node] = {}
        self.spoilt: dict[Storage, None] = {}
        for place in self.surroundings.growing:  # At their first lengths, appends would overrun their rows.
            self.forms[place] = form = form_of(place.initial)
            self.slots[place] = placeholders_for(form) if form else []

    def explore(self) -> paths.Tree[Pass]:
        for _ in range(_MOST_ROUNDS):
            tree = paths.branch_out(self._run, paths.current().recording, self._cases)
            passes = passes_in(tree)
            if not passes:
                refuse("the body of a loop raises on every branch")
            if not self._learn(passes):
                return tree
        return refuse("the variables of a loop do not settle on their types")

    def _run(self) -> Pass:
        path, starts = paths.current(), {}
        path.most_passes = self._most_passes
        try:
            self.surroundings.restore()
            for storage, slot in self.storages.items():
                storage.replace(slot)
            for storage in self.spoilt:
                storage.spoil()
            for place, form in self.forms.items():
                starts[place] = form.built(iter(self.slots[place])) if form else UNBOUND
                place.set(starts[place])
            outcome = self._site.body(self._item())
            if outcome is None and self._site.test and not self._site.test():
                outcome = Jump.TEST_FAILED
            return self._record(outcome, starts)
        finally:
            self.surroundings.restore()

    def _record(self, outcome: Outcome, starts: dict[Place, Value]) -> Pass:
        if self.surroundings.changed_otherwise():
            refuse("a loop changes the size of a container in a way that cannot be captured")
        at_start = {place: storages_in(starts[place], form) for place, form in self.forms.items() if form}
        values = {}
        for place in self.surroundings.places:
            form, value = self.forms.get(place), place.get()
            if form or value is not starts.get(place, place.initial):
                values[place] = Handed.of(value, form)
        # What cannot be carried is no obstacle on a path that leaves the function.
        lost = [place for place, handed in values.items() if handed.form is None and isinstance(outcome, Return)]
        values = {place: handed for place, handed in values.items() if place not in lost}
        outside = [item for item in paths.current().journal if isinstance(item, Storage)]
        return Pass(
            outcome,
            Handed.of(outcome.value) if isinstance(outcome, Return) else None,
            values,
            lost,
            at_start,
            {item: item.node for item in outside if item.version != paths.current().journal[item].version},
            [item for item in outside if item.stale],
            self.surroundings.growth(),
        )

    def _learn(self, passes: Sequence[Pass]) -> bool:
        """Note what these passes show, and say whether they began from too little."""
        forms = dict(self._forms_after(passes))
        unsettled = [place for place, form in forms.items() if not self._is_settled(place, form)]
        names = changed_through([item.at_start for item in passes], [item.at_end for item in passes])
        # The first pass changes the array that such a name has before the loop, and the name then moves on.
        displaced = [storage for place in names for storage in self.before[place]]
        staying = [item for item in passes if not isinstance(item.outcome, Return)]
        changed = dict.fromkeys(storage for item in passes for storage in item.contents)
        spoilt = dict.fromkeys([*displaced, *(storage for item in staying for storage in item.spoilt)])
        is_new = not (changed.keys() <= self.storages.keys() and spoilt.keys() <= self.spoilt.keys())
        if not unsettled and not is_new:
            require_no_hazard(self.before, [item.at_end for item in passes], names, self.storages)
        had_arrays = {place for place, storages in self.before.items() if storages}
        self.forms |= forms
        self.slots |= {place: placeholders_for(form) for place in unsettled if (form := forms[place])}
        self.storages = {item: placeholder(item.content.shape, kind_of(item.dtype)) for item in changed} | self.storages
        self.spoilt |= spoilt
        if any(storages and place not in had_arrays for place, storages in self.before.items()):
            self.storages, self.spoilt = {}, {}  # What was changed under those names is now a placeholder.
        return bool(unsettled) or is_new

    @property
    def before(self) -> Held:
        return {place: storages_in(place.initial, form) for place, form in self.forms.items() if form}

    def _is_settled(self, place: Place, form: Form | None) -> bool:
        return form == self.forms[place] if place in self.forms else place.initial is UNBOUND

    def _forms_after(self, passes: Sequence[Pass]) -> Iterator[tuple[Place, Form | None]]:
        for place in dict.fromkeys(place for item in passes for place in item.values):
            start = self.forms[place] if place in self.forms else form_of(place.initial)
            form = common_form([start, *(item.values[place].form for item in passes if place in item.values)])
            if form is None and not place.can_be_unbound:
                refuse("a loop puts values of unlike types or shapes in one place of a container")
            yield place, form
