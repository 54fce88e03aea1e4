"""Machine code for some nodes of a graph, and routines that run it on given arrays."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mcmc_engine import large
from mcmc_engine.compiler.backend import emission, ir, machine
from mcmc_engine.compiler.backend.listing import Listing
from mcmc_engine.compiler.backend.lookout import lookouts
from mcmc_engine.compiler.backend.tape import Tape
from mcmc_engine.compiler.functions.request import Arguments, Obstacle
from mcmc_engine.compiler.graph.delegated import Alarm
from mcmc_engine.compiler.graph.kinds import DTYPES
from mcmc_engine.compiler.graph.leaves import as_node, is_number
from mcmc_engine.compiler.graph.node import Node
from mcmc_engine.compiler.passes.hoisting import hoisted
from mcmc_engine.threads import cached_property
from mcmc_kernels.calls import CompiledCall
from mcmc_kernels.collector import collector_paused
from mcmc_kernels.delegation import Delegate
from mcmc_kernels.native.layout import data_address
from mcmc_kernels.struct import Routine, Struct, fixed, own, zeros


def _delegate(binding: ir.ToTask, alarm: Alarm) -> Delegate:
    inputs, outputs = zeros(binding.input_size), zeros(binding.task.output_size)
    return Delegate(routine=binding.task.bind(inputs, outputs, alarm), inputs=inputs, outputs=outputs)


def _aligned(values: np.ndarray) -> np.ndarray:
    """For vector loads, which matter little beside the time that a large array takes to come from memory."""
    return values if large.is_held(values) or values.nbytes >= large.LARGE_BYTES else own(values, values.dtype)


class GraphCode:
    """The code also makes the draws up to `drawn`, and declines a call if `fault` holds.

    `varying` counts the elements of its inputs.
    """

    def __init__(
        self, name: str, results: Sequence[Node], varying: int, fault: Node | None = None, drawn: Node | None = None
    ) -> None:
        self.listing = Listing(emission.write(name, results, fault or as_node(False), drawn or as_node(0.0), varying))
        self._address = 0
        parameters = self.listing.function.parameters
        self.tasks = [binding.task for _, binding in parameters if isinstance(binding, ir.ToTask)]
        names = [buffer.name for buffer, _ in parameters]
        may_fail = bool(self.tasks) or ir.Service.FAILURES.value in names
        self.may_give_up = may_fail or not is_number(fault or as_node(False), False)

    def load(self) -> bool:
        """Make it ready to `bind`, and say whether that took compiling."""
        with collector_paused():
            addresses, is_new = machine.load(self.listing)
        self._address = addresses.routine
        return is_new

    def bind(self, arguments: Arguments, outputs: Sequence[np.ndarray], alarm: Alarm | None = None) -> Routine:
        """The arrays must be contiguous, of the nodes' shapes and kinds, and no output may overlap another array."""
        parameters, alarm = self.listing.function.parameters, alarm or Alarm()
        tasks = {buffer.name: _delegate(to, alarm) for buffer, to in parameters if isinstance(to, ir.ToTask)}
        made = {name: fixed([task.address], np.int64) for name, task in tasks.items()}
        names = [buffer.name for buffer, _ in parameters]
        tape = Tape() if ir.Service.TAPE.value in names else None
        if tape:
            made |= {ir.Service.TAPE.value: tape.entries, ir.Service.TAPE_STATUS.value: tape.status}
        visited = lookouts(alarm) if ir.Service.LOOKOUTS.value in names else []
        if visited:
            made[ir.Service.LOOKOUTS.value] = fixed(list(map(id, visited)), np.int64)
            made[ir.Service.FAILURES.value] = alarm.failures
        arrays = [
            made[item.buffer.name] if item.buffer.name in made else self._array_for(item, arguments, outputs)
            for item in parameters
        ]
        addresses = np.array(list(map(data_address, arrays)), np.int64)
        table = addresses.view()
        table.flags.writeable = False  # So that no snapshot holds it.
        call = CompiledCall(code=self._address, table=table).holding([*arrays, *arguments.values(), tasks, visited])
        return tape.behind(call, addresses[names.index(ir.Service.TAPE.value) :]) if tape else call

    @cached_property
    def _data(self) -> dict[str, np.ndarray]:
        """Shared by every routine."""
        return {
            buffer.name: _aligned(binding.values)
            for buffer, binding in self.listing.function.parameters
            if isinstance(binding, ir.Data)
        }

    def _array_for(self, parameter: ir.Parameter, arguments: Arguments, outputs: Sequence[np.ndarray]) -> np.ndarray:
        match parameter.binding:
            case ir.FromArgument(name):
                return arguments[name]
            case ir.FromGenerator(name):  # The field is read at each call, since a generator may get another stream.
                return arguments[name].cell("stream")
            case ir.ToOutput(position):
                return outputs[position]
            case ir.WorkSpace(size):
                return zeros(size, DTYPES[parameter.buffer.kind])
        return self._data[parameter.buffer.name]


class StagedCode(GraphCode):
    """Code that does the work which needs no `changing` input only once, when it is bound."""

    def __init__(self, name: str, results: Sequence[Node], varying: int, fault: Node, changing: Sequence[Node]) -> None:
        invariants, self._held, (*results, fault) = hoisted([*results, fault], changing)
        super().__init__(name, results, varying, fault)
        self._setup = GraphCode("setup", invariants, varying) if invariants else None
        if self._setup and self._setup.may_give_up:
            raise Obstacle("a solver works on the data alone")

    def load(self) -> bool:
        return any([super().load(), self._setup and self._setup.load()])

    def bind(self, arguments: Arguments, outputs: Sequence[np.ndarray], alarm: Alarm | None = None) -> Routine:
        held = {node.attr: zeros(node.shape, DTYPES[node.kind]) for node in self._held}
        routine = super().bind({**arguments, **held}, outputs, alarm)
        if self._setup:
            routine.holding(Setup(self._setup.bind(arguments, list(held.values()))()))
        return routine


class Setup(NamedTuple):
    routine: Routine


def setups_in(root: Struct) -> list[Routine]:
    """What must be run again, for the staged code below this struct, after its settled arguments are overwritten."""
    return [item.routine for _, struct in root.walk() for item in struct.held if isinstance(item, Setup)]
