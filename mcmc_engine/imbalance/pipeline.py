"""scikit-learn's pipeline, with samplers among its steps."""

import time
from collections.abc import Iterator
from typing import Any, Self

from joblib import Memory
from sklearn import pipeline
from sklearn.base import BaseEstimator, clone
from sklearn.utils.metadata_routing import process_routing
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_memory

from mcmc_engine.imbalance.annotations import Features, Outcomes
from mcmc_engine.imbalance.metadata import FitArguments, routing_is_on, row_count

Arguments = dict[str, dict[str, Any]]  # For each of a step's methods, by name.
_METHODS = "fit", "fit_transform", "fit_predict", "fit_resample"


def _is_sampler(step: object) -> bool:
    return hasattr(step, "fit_resample")


def _is_skipped(step: object) -> bool:
    return step is None or step == "passthrough"


def _holds_sampler(step: object) -> bool:
    return isinstance(step, pipeline.Pipeline) and any(
        _is_sampler(inner) or _holds_sampler(inner) for _, inner in step.steps
    )


def _fit_step(step: BaseEstimator, method: str, X: Any, y: Any, arguments: Arguments) -> tuple[BaseEstimator, Any]:
    """The fitted step, which a cache must give back too, and what its method returns."""
    if method == "fit_transform" and not hasattr(step, method):
        return step, step.fit(X, y, **arguments.get("fit", {})).transform(X, **arguments.get("transform", {}))
    return step, getattr(step, method)(X, y, **arguments.get(method, {}))


class Pipeline(pipeline.Pipeline):
    """scikit-learn's `Pipeline`, in which a step may also be a sampler.

    Samplers act only in the methods whose names begin with `fit`, so cross-validation never resamples a test fold.
    Weights, and other arguments with a value for each row, follow the rows to the steps after a sampler.

    Parameters
    ----------
    steps : list of (name, estimator)
        All but the last are transformers, samplers, or None or "passthrough" for no step.
    transform_input, memory, verbose
        As in scikit-learn. The memory holds samplers as well as transformers.
    """

    steps: list[tuple[str, Any]]

    def __init__(
        self,
        steps: list[tuple[str, Any]],
        *,
        transform_input: list[str] | None = None,  # The default of scikit-learn's own depends on its version.
        memory: str | Memory | None = None,
        verbose: bool = False,
    ) -> None:
        super().__init__(steps, transform_input=transform_input, memory=memory, verbose=verbose)

    def _iter(self, with_final: bool = True, filter_passthrough: bool = True) -> Iterator[tuple[int, str, Any]]:
        """The steps that new data passes through, which is all that the inherited methods see."""
        return (entry for entry in super()._iter(with_final, filter_passthrough) if not _is_sampler(entry[2]))

    def _validate_steps(self) -> None:
        for name, step in self.steps[:-1]:
            if _holds_sampler(step):
                raise TypeError(f"Step {name!r} is a pipeline with a sampler. Put its steps in this pipeline instead.")
            if _is_sampler(step) and isinstance(step, type):
                raise TypeError(f"Step {name!r} is a class. Give an object, such as {step.__name__}().")
            if _is_sampler(step) and hasattr(step, "transform"):
                raise TypeError(f"Step {name!r} has both fit_resample and transform. Make it two steps.")
        others = [(name, "passthrough" if _is_sampler(step) else step) for name, step in self.steps]
        pipeline.Pipeline(others)._validate_steps()

    def _route(self, method: str, params: dict[str, Any]) -> dict[str, Arguments]:
        """The arguments for each step, by its name."""
        if routing_is_on() and params:
            return process_routing(self, "fit" if method == "fit_resample" else method, **params)
        if self.transform_input is not None and not routing_is_on():
            raise ValueError("transform_input needs sklearn.set_config(enable_metadata_routing=True).")
        by_step: dict[str, dict[str, Any]] = {name: {} for name, _ in self.steps}
        for key, value in params.items():
            name, _, argument = key.partition("__")
            if not argument or name not in by_step:
                raise ValueError(f"{key} names no step. Write it as step__argument, with a step from {list(by_step)}.")
            by_step[name][argument] = value
        return {name: dict.fromkeys(_METHODS, given) for name, given in by_step.items()}

    def _transformed(self, value: Any, place: int) -> Any:
        """Other data, such as a validation set, as the step at `place` would see it."""
        if isinstance(value, tuple):
            return tuple(self._transformed(part, place) for part in value)
        for _, _, step in self[:place]._iter():
            value = step.transform(value)
        return value

    def _arguments_at(self, place: int, given: dict[str, Any], sizes: dict[int, int]) -> dict[str, Any]:
        """A step's arguments, after the samplers before it. `sizes` has the rows that each was given, by its place."""
        inputs = {name: self._transformed(given[name], place) for name in self.transform_input or () if name in given}
        others = {name: value for name, value in given.items() if name not in inputs}
        for earlier, size in sizes.items() if others else ():
            others = FitArguments.of(self[place], others, size).after(self[earlier])
        return others | inputs

    def _run(self, final_method: str, X: Any, y: Any, params: dict[str, Any]) -> Any:
        """Fit each step in turn, and return what the last one's method does."""
        self.steps = list(self.steps)
        self._validate_steps()
        routed, sizes = self._route(final_method, params), dict[int, int]()
        fit_cached = check_memory(self.memory).cache(_fit_step)
        for place, (name, step) in enumerate(self.steps):
            if _is_skipped(step):
                continue
            started = time.perf_counter()
            arguments = {key: self._arguments_at(place, given, sizes) for key, given in routed.get(name, {}).items()}
            if place == len(self) - 1:
                X = _fit_step(step, final_method, X, y, arguments)[1]
            else:
                method = "fit_resample" if _is_sampler(step) else "fit_transform"
                step, output = fit_cached(step if self.memory is None else clone(step), method, X, y, arguments)
                self.steps[place] = name, step
                if _is_sampler(step):
                    sizes[place] = row_count(X)
                    X, y = output
                else:
                    X = output
            if self.verbose:
                print(f"[Pipeline] step {place + 1} of {len(self)}, {name}: {time.perf_counter() - started:.1f} s")
        return X

    def fit(self, X: Features, y: Outcomes | None = None, **params: object) -> Self:
        """Transform and resample step by step, and fit the last step to the result."""
        self._run("fit", X, y, params)
        return self

    @available_if(lambda self: self._can_fit_transform())
    def fit_transform(self, X: Features, y: Outcomes | None = None, **params: object) -> Any:
        """Fit, and return the resampled rows, transformed. `transform` returns the rows that it is given."""
        return self._run("fit_transform", X, y, params)

    @available_if(lambda self: hasattr(self._final_estimator, "fit_predict"))
    def fit_predict(self, X: Features, y: Outcomes | None = None, **params: object) -> Any:
        """Fit, and return the last step's labels for the resampled rows."""
        return self._run("fit_predict", X, y, params)

    @available_if(lambda self: _is_sampler(self._final_estimator))
    def fit_resample(self, X: Features, y: Outcomes, **params: object) -> tuple[Any, Any]:
        """Fit, and return the `X` and `y` that the last step, a sampler, makes."""
        return self._run("fit_resample", X, y, params)


def make_pipeline(
    *steps: BaseEstimator | str | None,
    memory: str | Memory | None = None,
    transform_input: list[str] | None = None,
    verbose: bool = False,
) -> Pipeline:
    """A `Pipeline` whose steps are named after their classes, in lower case."""
    named = pipeline.make_pipeline(*steps).steps
    return Pipeline(named, memory=memory, transform_input=transform_input, verbose=verbose)
