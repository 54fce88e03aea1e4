"""What a store records of a job, so that it can refuse to continue any other."""

from dataclasses import replace
from typing import Any

import numpy as np

from mcmc_engine.chains.job import Job
from mcmc_engine.compiler.compiled import Compiled
from mcmc_engine.compiler.functions.fingerprint import bytecode, digest, syntax
from mcmc_engine.errors import StoreError
from mcmc_engine.methods.base import Method
from mcmc_engine.store.files import Folder


def _code(function: Any) -> list[str]:
    return [digest(function, bytecode), digest(function, syntax)]


def _settings(value: Any, functions: dict[str, Any], path: str) -> Any:
    """A method as plain values, with the user's functions set aside."""
    if isinstance(value, Method):
        return [type(value).__name__, _settings(vars(value), functions, path)]
    if isinstance(value, dict):
        names = {", ".join(key) if isinstance(key, tuple) else key: item for key, item in value.items()}
        return [[name, _settings(item, functions, f"{path} {name}")] for name, item in names.items()]
    if callable(value):
        functions[path] = value
        return "function"
    return value.tolist() if hasattr(value, "tolist") else value


def _witness(job: Job, term: Compiled) -> dict[str, Any]:
    """A point and the term's value there, which shows a change that no digest sees, such as in a file that it reads."""
    point = {name: value.tolist() for name, value in term.example.items() if name in job.model.params}
    return {"point": point, "value": repr(float(term.probes[0].parts[()].sum()))}


def _changed(job: Job, term: Compiled, witness: dict[str, Any]) -> bool:
    arguments = job.model.data | {name: np.array(value) for name, value in witness["point"].items()}
    with np.errstate(all="ignore"):
        value = term.in_python(arguments)[0]
    return not np.isclose(value, float(witness["value"]), rtol=1e-9, equal_nan=True)


def identify(job: Job) -> dict[str, Any]:
    return _run_identity(job) | _model_identity(job)


def _run_identity(job: Job) -> dict[str, Any]:
    method = _settings(job.method, {}, "the method's")
    return {
        "settings": {"seed": job.seed, "chains": len(job.starts), "warmup": job.warmup, "thin": job.thin},
        "choices": {"keep": list(job.keep), "method": job.plan.name, "the method's settings": method},
    }


def _model_identity(job: Job) -> dict[str, Any]:
    model = job.model
    functions = {item.label: item.frozen for item in model.functions}
    _settings(job.method, functions, "the method's")
    return {
        "params": [[name, type(item).__name__, digest([item.low, item.high])] for name, item in model.params.items()],
        "labels": digest(
            [model.labels.dims, {axis: list(map(str, along)) for axis, along in model.labels.coords.items()}]
        ),
        "data": {name: digest(array) for name, array in model.data.items()},
        "code": {label: _code(function) for label, function in functions.items()},
        "witnesses": {term.label: _witness(job, term) for term in model.terms},
    }


def _model_differences(stored: dict[str, Any], job: Job) -> list[str]:
    given = _model_identity(job)
    found = ["the model's params"] * (stored["params"] != given["params"])
    found += ["the model's dims or coords"] * (stored["labels"] != given["labels"])
    names = sorted(stored["data"].keys() | given["data"].keys())
    found += [f"the data `{name}`" for name in names if stored["data"].get(name) != given["data"].get(name)]
    # Either digest will do: the bytecode changes with the version of Python, and the source may not be at hand.
    found += [
        f"the model's code in {label}, or a value or helper that it reads"
        for label in sorted(stored["code"].keys() | given["code"].keys())
        if set(stored["code"].get(label, ())).isdisjoint(given["code"].get(label, ()))
    ]
    return found or [
        f"the value that {term.label} gives"
        for term in job.model.terms
        if _changed(job, term, stored["witnesses"][term.label])
    ]


def continuing(job: Job, folder: Folder, seed_given: bool) -> Job:
    """The job with the stored settings that it leaves open. It is refused if it is not the stored job."""
    if folder.run is None:
        return job
    stored = folder.run["identity"]
    adopted = replace(
        job,
        seed=job.seed if seed_given else stored["settings"]["seed"],
        given_warmup=stored["settings"]["warmup"] if job.given_warmup is None else job.given_warmup,
    )
    # What the stored run found wrong decides its method, but holds only for the same functions and data.
    found = _model_differences(stored, job)
    if not found:
        adopted.verdicts = folder.run.get("verdicts")
    found = [
        f"{name} ({stored[part][name]} there, {value} here)"
        for part, given in _run_identity(adopted).items()
        for name, value in given.items()
        if stored[part][name] != value
    ] + found
    if not found:
        return adopted
    if folder.failed_before_any_draw:
        folder.clear(keep=False)
        return job
    raise StoreError(
        f"{folder.path} holds a different run, and has been left as it was. What differs: {'; '.join(found)}. "
        "Undo the change to continue it, or give this run a new folder."
    )
