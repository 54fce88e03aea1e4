"""A model that is traced once for many data sets, since their arrays are inputs of its graphs and not constants.

Arrays whose lengths differ are filled to one length by repeating their rows, and come with a mask of the real ones.
The user's function gets `array[mask]`: in a trace that is all the rows and the mask, and in Python, where the audit
compares the two for each data set, it is the data set itself.
"""

import threading
from collections.abc import Mapping
from dataclasses import replace
from typing import NoReturn, Self

import numpy as np

from mcmc_engine.compiler import policy
from mcmc_engine.compiler.compiled import Compiled
from mcmc_engine.compiler.functions.probing import Select
from mcmc_engine.compiler.functions.request import Obstacle
from mcmc_engine.many.forms import Form
from mcmc_engine.model.binding import Function
from mcmc_engine.model.composition import composed
from mcmc_engine.model.conditionals import input_key
from mcmc_engine.model.model import Model
from mcmc_kernels.struct import fixed

_SPARE_WORK = 700.0  # In a call of the density. Over a short run, so much costs about what a trace does.


class Template(Model):
    def __init__(self, example: Model, form: Form) -> None:
        """`example` is the model on one member of the form. Raises `Obstacle` unless this would serve it as well."""
        if example.gaps.elements or not all(function.traced for function in example.functions):
            raise Obstacle("it has missing data, or is not traced")
        vars(self).update(vars(example))
        self._form = form
        self._masks = {name: input_key("rows", names[0]) for names, _ in form.paddings for name in names}
        self.data, self.settled = self._padded(example.data), {*form.names, *self._masks.values()}
        self._forget()
        self._install({label: self._for_any_member(item) for label, item in example.written.items()})
        if self.structure.value_work > example.structure.value_work + _SPARE_WORK:
            raise Obstacle("much work is saved by knowing the data")
        if _effects(self) != _effects(example):
            raise Obstacle("a hierarchy is seen only by knowing the data")

    def on(self, member: Model) -> Self:
        """A copy that shares its code, for a member as `with_other_data` gives it."""
        other = self._shallow_copy()
        other.data, other.labels, other._local = self._padded(member.data), member.labels, threading.local()
        return other

    def compile_step(self, function: Function, label: str, select: Select) -> NoReturn:
        raise Obstacle("a user's step would be given the padding")

    def _policy(self, is_density: bool) -> policy.Policy:
        return replace(super()._policy(is_density), routes=(policy.TRACED, policy.PYTHON), may_wait=False)

    def _for_any_member(self, written: Compiled) -> Compiled:
        function, label = written.python_function, written.label
        if not self._masks.keys().isdisjoint(written.names):
            is_summed = label in self._likelihood_labels.values()
            function = composed(self.as_bound(function, label), selections=self._masks, is_summed=is_summed)
        compiled = self._compile(function, label)
        if not compiled.traced:
            raise compiled.obstacles[0]
        return compiled

    def _padded(self, data: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        padded = dict(data)
        for names, rows in self._form.paddings:
            places, length = np.arange(rows), len(data[names[0]])
            padded |= {name: fixed(data[name][places % length], data[name].dtype) for name in names}
            padded[self._masks[names[0]]] = fixed(places < length, bool)
        return padded


def _effects(model: Model) -> list[str]:
    return [effect.name for effect in model.structure.effects(model.space.continuous)]
