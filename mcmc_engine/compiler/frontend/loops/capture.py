"""Makes one loop of the graph from the passes that were explored, and puts its results in the user's variables."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import NamedTuple

from mcmc_engine.compiler.frontend import paths
from mcmc_engine.compiler.frontend.array import Value
from mcmc_engine.compiler.frontend.loops.aliases import note_overlaps
from mcmc_engine.compiler.frontend.loops.forms import Form, common_form
from mcmc_engine.compiler.frontend.loops.lists import NeedsRows, TracedList
from mcmc_engine.compiler.frontend.loops.passes import (
    Explorer,
    Handed,
    Jump,
    Outcome,
    Pass,
    Return,
    Site,
    passes_in,
    placeholders_for,
    storages_in,
)
from mcmc_engine.compiler.frontend.loops.sequences import Indexed
from mcmc_engine.compiler.frontend.loops.surroundings import UNBOUND, Place
from mcmc_engine.compiler.frontend.paths import refuse
from mcmc_engine.compiler.graph.delegated import Delegated
from mcmc_engine.compiler.graph.elementwise import cast, where
from mcmc_engine.compiler.graph.leaves import as_node, broadcast, is_number, placeholder
from mcmc_engine.compiler.graph.node import Node, ordered
from mcmc_engine.compiler.graph.updates import either
from mcmc_engine.compiler.passes.loops.foresight import foreseen_count
from mcmc_engine.compiler.passes.loops.primitive import LOOP
from mcmc_engine.compiler.passes.loops.recorded import ENDLESS, Carry, RecordedLoop
from mcmc_engine.compiler.passes.loops.untangling import results_of

MOST_APPENDS = 4096  # Passes, in a loop whose length depends on the parameters. Beyond them Python takes the call.

_MOST_ROWS = 2**24  # Of a list.
_MOST_NODES = 8_000  # In a pass.


class _Carried(NamedTuple):
    form: Form
    slots: list[Node]


class _Recorder:
    """Merges the paths through a pass. If `speculates`, a path that returns is taken to go on like the others."""

    def __init__(self, explorer: Explorer, tree: paths.Tree[Pass], may_be_empty: bool, speculates: bool) -> None:
        self._tree, self.speculates = tree, speculates
        self.passes = [item for item in passes_in(tree) if not (speculates and item.outcome)]
        self.carries: list[Carry] = []
        self.values: dict[Place, _Carried | None] = {}
        self.assignments: list[Node] = []  # How often each variable is assigned, of those that start unbound.
        for place, form in explorer.forms.items():
            self.values[place] = self._carry_value(place, form, explorer.slots.get(place, []), may_be_empty)
        for storage, slot in explorer.storages.items():
            self._carry(storage.node, slot, lambda item, storage=storage, slot=slot: item.contents.get(storage, slot))
        fault = paths.merged(tree, lambda end: end.fault) or as_node(False)
        rejected = paths.merged(tree, lambda end: end.rejected) or as_node(False)
        self.is_void, self.faults, self.rejections = fault | rejected, self._count(fault), self._count(rejected)
        self.may_reject = not is_number(rejected, False)
        self.returns = self._count(self._whether(lambda item: isinstance(item.outcome, Return)))
        self.breaks = self._count(self._whether(lambda item: item.outcome is Jump.BREAK))
        self.stop = as_node(False) if speculates else self._whether(lambda item: item.outcome is not None)
        self.returned = None if speculates else self._carry_returned()

    def _whether(self, test: Callable[[Pass], bool]) -> Node:
        return paths.merged(self._tree, lambda end: end.result and as_node(test(end.result))) or as_node(False)

    def _carry(self, first: Node | None, slot: Node, node_in: Callable[..., Node | None]) -> None:
        def node_at(end: paths.End[Pass]) -> Node | None:
            node = None if not end.result or (self.speculates and end.result.outcome) else node_in(end.result)
            return node and cast(node, slot.kind)

        first = first or broadcast(cast(as_node(0), slot.kind), slot.shape)
        self.carries.append(Carry(cast(first, slot.kind), slot, paths.merged(self._tree, node_at, either) or slot))

    def _count(self, happens: Node) -> Node:
        slot = placeholder(())
        self.carries.append(Carry(as_node(0.0), slot, slot + cast(happens, "f")))
        return slot

    def _carry_value(self, place: Place, start: Form | None, slots: list[Node], may_be_empty: bool) -> _Carried | None:
        own = common_form([item.values[place].form for item in self.passes if place in item.values])
        if start:
            firsts: Sequence[Node | None] = start.nodes(place.initial)
            form = own if own and own.leaves() == start.leaves() and not may_be_empty else start
        elif own:
            form, slots = own, placeholders_for(own)
            firsts = [None] * len(slots)
            if may_be_empty or not all(place in item.values for item in self.passes):
                self.assignments.append(self._count(self._whether(lambda item: place in item.values)))
        else:
            return None
        for position, (first, slot) in enumerate(zip(firsts, slots, strict=True)):
            self._carry(
                first, slot, lambda item, k=position: item.values[place].nodes[k] if place in item.values else slots[k]
            )
        return _Carried(form, slots)

    def _carry_returned(self) -> _Carried | None:
        returned = [item.returned for item in self.passes if item.returned]
        if not returned:
            return None
        form = common_form([item.form for item in returned]) or refuse(
            "a loop returns values of unlike types or shapes"
        )
        slots = placeholders_for(form)
        for position, slot in enumerate(slots):
            self._carry(None, slot, lambda item, k=position: item.returned and item.returned.nodes[k])
        return _Carried(form, slots)

    @property
    def may_hang_or_fail(self) -> bool:
        """Whether a pass holds work that must not run on values that Python would never give it."""
        nodes = ordered([self.stop, *(carry.following for carry in self.carries)])
        return any(
            isinstance(node.primitive, Delegated) or (node.primitive is LOOP and not is_number(node.attr.stop, False))
            for node in nodes
        )


class Capture:
    """One loop. With `is_endless`, the source's length is 1 or 0, and says whether the loop is entered."""

    def __init__(self, site: Site, source: Indexed, is_endless: bool = False) -> None:
        self._site, self._at, self._counter = site, source.at, placeholder((), "i")
        self._count, self._is_endless = source.length * (ENDLESS if is_endless else 1), is_endless
        self._is_foreseen = False  # Whether the count is known to be where the loop stops.
        self._lists: list[TracedList] = []  # Those that it has stacked.

    def run(self) -> Outcome:
        """If it raises, nothing has changed."""
        with ExitStack() as undo:
            while not (recorded := self._recorded(undo)):
                pass
            explorer, recorder = recorded
            results = self._results(recorder)
            undo.pop_all()
        self._put_in_place(explorer, recorder, results)
        return self._outcome(explorer, recorder, results)

    def _recorded(self, undo: ExitStack) -> tuple[Explorer, _Recorder] | None:
        """None if something was learnt that calls for another look."""
        outer = paths.current().cases
        counts = None if self._is_endless else outer.values(self._count)
        self._cases = outer if counts is None else outer.inside(self._counter, self._count)
        self._most_passes = None if counts is None else int(counts.max())
        self._may_be_empty = not is_number(self._count, ENDLESS) and (counts is None or not counts.all())
        explorer = Explorer(self._site, lambda: self._at(self._counter), self._cases, self._most_passes)
        try:
            tree = explorer.explore()
        except NeedsRows as need:
            if need.items.made_in is not paths.current():
                raise
            self._stack(need, undo)
            return None
        self._passes = passes_in(tree)
        recorder = _Recorder(explorer, tree, self._may_be_empty, self._can_speculate(explorer))
        if recorder.speculates and (recorder.may_hang_or_fail or recorder.may_reject):
            recorder = _Recorder(explorer, tree, self._may_be_empty, speculates=False)
        return None if self._foresee(recorder) or self._make_room(explorer) else (explorer, recorder)

    def _stack(self, need: NeedsRows, undo: ExitStack) -> None:
        items = need.items
        undo.callback(items.saved())
        length = items.most if items.is_stacked else len(items)
        items.make_room(need.form, length + (2 if need.grows else 0))
        items.is_growing |= need.grows
        self._lists.append(items)

    def _can_speculate(self, explorer: Explorer) -> bool:
        """A loop that is left only to return a constant, such as -inf, can make all its passes and ask afterwards."""
        outcomes = [item.outcome for item in self._passes if item.outcome]
        values = [item.value if isinstance(item, Return) else item for item in outcomes]
        is_constant = (
            all(isinstance(value, float | int | None) for value in values) and len(set(map(repr, values))) == 1
        )
        leaves_nothing = all(place.can_be_unbound or place in explorer.surroundings.growing for place in explorer.forms)
        return is_constant and leaves_nothing and self._most_passes is not None and len(outcomes) < len(self._passes)

    def _foresee(self, recorder: _Recorder) -> bool:
        if self._is_foreseen or is_number(recorder.stop, False):
            return False
        count = foreseen_count(RecordedLoop(self._counter, self._count, recorder.carries, recorder.stop))
        if count is not None:
            self._count, self._is_endless, self._is_foreseen = as_node(count), False, True
            self._site = self._site._replace(test=None)
        return self._is_foreseen

    def _most_rows(self, explorer: Explorer) -> list[tuple[TracedList, int]]:
        passes = MOST_APPENDS if self._most_passes is None else self._most_passes
        growths = zip(*(item.growth for item in self._passes), strict=True)
        stacked = zip(explorer.surroundings.stacked, growths, strict=True)
        return [(items, items.most + passes * max(growth)) for items, growth in stacked]

    def _make_room(self, explorer: Explorer) -> bool:
        own = [(items, most) for items, most in self._most_rows(explorer) if items.made_in is paths.current()]
        short = [(items, most) for items, most in own if most > items.capacity]
        for items, most in short:
            if most > _MOST_ROWS:
                refuse(f"a loop may append more than {_MOST_ROWS:,} items to a list")
            items.make_room(items.form, most)
        return bool(short)

    def _results(self, recorder: _Recorder) -> dict[Node, Node]:
        stop, count = as_node(False) if self._is_foreseen else recorder.stop, self._count
        if self._is_endless and is_number(stop, False):
            refuse("a loop has no way to end")
        if self._most_passes is None:
            count = where(paths.condition(), count, 0)
        if self._is_endless or recorder.may_hang_or_fail:
            stop |= recorder.is_void
        loop = RecordedLoop(self._counter, count, recorder.carries, stop, self._is_endless)
        if len(ordered(loop.roots)) > _MOST_NODES:
            refuse("one pass of a loop takes too many operations")
        return dict(zip(loop.slots, results_of(loop, self._cases), strict=True))

    def _put_in_place(self, explorer: Explorer, recorder: _Recorder, results: dict[Node, Node]) -> None:
        paths.leave_to_python(results[recorder.faults] > 0)
        paths.reject_where(results[recorder.rejections] > 0)
        for items, most in self._most_rows(explorer):
            items.most = most
        for storage, slot in explorer.storages.items():
            storage.replace(results[slot])
        for storage in explorer.spoilt:
            storage.spoil()
        after = {}
        for place, carried in recorder.values.items():
            place.set(_value_of(carried, results) if carried else UNBOUND)
            if carried:
                after[place] = storages_in(place.get(), carried.form)
        starts, ends = [item.at_start for item in self._passes], [item.at_end for item in self._passes]
        note_overlaps(after, explorer.before, starts, ends, self._may_be_empty)
        for items in self._lists:
            items.is_growing = items.may_overflow = False
            items.most = items.length if isinstance(items.length, int) else items.most

    def _outcome(self, explorer: Explorer, recorder: _Recorder, results: dict[Node, Node]) -> Outcome:
        ways_out = [item.outcome for item in self._passes if item.outcome]
        returns = [outcome for outcome in ways_out if isinstance(outcome, Return)]
        cannot_run_out = self._is_endless and not self._may_be_empty
        if returns and (
            (cannot_run_out and len(returns) == len(ways_out)) or paths.decide(results[recorder.returns] > 0)
        ):
            self._abandon(explorer, recorder)
            return Return(self._returned(recorder.returned, results)) if recorder.returned else returns[0]
        for slot in recorder.assignments:
            paths.leave_to_python(~(results[slot] > 0))
        if not self._site.has_else or Jump.BREAK not in ways_out:
            return None
        return Jump.BREAK if paths.decide(results[recorder.breaks] > 0) else None

    def _abandon(self, explorer: Explorer, recorder: _Recorder) -> None:
        """On the way out by a `return`, keep a caller from using what is not known, as after passes made in vain."""
        storages = [storage for item in self._passes for storage in item.spoilt]
        places = [place for item in self._passes for place in item.lost]
        if recorder.speculates:
            storages += explorer.storages
            places += [place for place in explorer.forms if place not in explorer.surroundings.growing]
        for storage in storages:
            storage.spoil()
        for place in places:
            if not place.can_be_unbound:
                refuse("a loop puts values of unlike types or shapes in one place of a container")
            place.set(UNBOUND)

    def _returned(self, carried: _Carried, results: dict[Node, Node]) -> Value:
        value = _value_of(carried, results)
        handed: list[Handed] = [item.returned for item in self._passes if item.returned]
        for storage in storages_in(value, carried.form):
            for other in (other for item in handed for other in item.storages):
                storage.may_overlap(other)
        return value


def _value_of(carried: _Carried, results: dict[Node, Node]) -> Value:
    return carried.form.built(results[slot] for slot in carried.slots)
