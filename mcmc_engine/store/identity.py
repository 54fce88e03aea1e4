"""What a store records of a job, so that it can refuse to continue any other."""

from collections.abc import Collection, Mapping
from dataclasses import replace

import numpy as np

from mcmc_engine.chains.job import Job
from mcmc_engine.compiler.compiled import Compiled
from mcmc_engine.compiler.functions.fingerprint import bytecode, digest, syntax
from mcmc_engine.errors import StoreError
from mcmc_engine.model.binding import Function
from mcmc_engine.model.model import Model
from mcmc_engine.model.objects import same_content
from mcmc_engine.store import version_1
from mcmc_engine.store.files import FITS, Folder, Json
from mcmc_engine.store.settings import defaults_in, functions_in, plain, same_choice

_SETTINGS = "the method's settings"


def _code(function: Function) -> list[str]:
    return [digest(function, bytecode), digest(function, syntax)]


def _witness(job: Job, term: Compiled) -> Json:
    """A point and the term's value there, which shows a change that no digest sees, such as in a file that it reads."""
    point = {name: value.tolist() for name, value in term.example.items() if name in job.model.params}
    return {"point": point, "value": repr(float(term.probes[0].parts[()].sum()))}


def _changed(job: Job, term: Compiled, witness: Json) -> bool:
    arguments = job.model.data | {name: np.array(value) for name, value in witness["point"].items()}
    with np.errstate(all="ignore"):
        value = term.as_written(arguments)[0]
    return not np.isclose(value, float(witness["value"]), rtol=1e-9, equal_nan=True)


def identify(job: Job) -> Json:
    return identify_run(job) | _model_identity(job)


def identify_run(job: Job) -> Json:
    """The part that a later release may change, as it continues the run."""
    return {
        "settings": {"seed": job.seed, "chains": len(job.starts), "warmup": job.warmup, "thin": job.thin},
        "choices": {"keep": list(job.keep), "method": job.plan.name, _SETTINGS: plain(job.method)},
        "warmup_given": job.given_warmup is not None,
        "defaults": defaults_in(job.method),
    }


def _run_differences(stored: Json, job: Job) -> list[str]:
    """In what the user chose. What was left to a default may differ, and then the chains tune again."""
    given = identify_run(job)
    there, here = stored["settings"] | stored["choices"], given["settings"] | given["choices"]
    compared = ["seed", "chains", "thin", "keep"]
    if job.given_warmup is not None:
        compared.append("warmup")
    if not same_choice(there[_SETTINGS], job.method, stored.get("defaults", version_1.DEFAULTS)):
        compared += ["method", _SETTINGS]
    return [f"{name} ({there[name]} there, {here[name]} here)" for name in compared if there[name] != here[name]]


def _inherited_warmup(stored: Json, job: Job) -> int | None:
    """The stored warm-up if the user chose it, and otherwise None, for today's default."""
    warmup, given = stored["settings"]["warmup"], stored.get("warmup_given")
    if given is None:  # Version 1 does not say. One that is longer than the same method needs was surely meant.
        given = stored["choices"]["method"] == job.plan.name and warmup > job.plan.warmup
    return warmup if given else None


def _model_identity(job: Job) -> Json:
    model = job.model
    functions = {item.label: item.frozen for item in model.functions} | functions_in(job.method)
    return {
        "params": [
            [name, type(item).__name__, digest([item.low, item.high]), *(item.named_bounds if item.parents else ())]
            for name, item in model.params.items()
        ],
        "labels": digest(
            [model.labels.dims, {axis: list(map(str, along)) for axis, along in model.labels.coords.items()}]
        ),
        "data": {name: _data_digest(model, name) for name in model.data},
        "objects": model.object_digests,
        "code": {label: _code(function) for label, function in functions.items()},
        "witnesses": {term.label: _witness(job, term) for term in model.terms},
    }


def _data_digest(model: Model, name: str) -> str:
    is_labelled = name in model.labels.coding.axis_of
    return digest([model.data[name], model.labels.coding.labels_as_text(name)] if is_labelled else model.data[name])


def data_digests(model: Model, names: Collection[str]) -> dict[str, list[str]]:
    arrays = {name: [_data_digest(model, name)] for name in names if name in model.data}
    return arrays | {name: model.object_digests[name] for name in names if name in model.objects}


def same_data(there: Mapping[str, list[str]], here: Mapping[str, list[str]]) -> bool:
    return there.keys() == here.keys() and all(same_content(there[name], here[name]) for name in there)


def _stored_digests(identity: Json) -> dict[str, list[str]]:
    return {name: [one] for name, one in identity["data"].items()} | identity.get("objects", {})


def _model_differences(stored: Json, job: Job) -> list[str]:
    given = _model_identity(job)
    found = []
    if stored["params"] != given["params"]:
        found.append("the model's params")
    if stored["labels"] != given["labels"]:
        found.append("the model's dims or coords")
    there, here = _stored_digests(stored), _stored_digests(given)
    names = sorted(there.keys() | here.keys())
    found += [f"the data `{name}`" for name in names if not same_content(there.get(name, ()), here.get(name, ()))]
    # Either digest will do: the bytecode changes with the version of Python, and the source may not be at hand.
    found += [
        f"the model's code in {label}, or a value or helper that it reads"
        for label in sorted(stored["code"].keys() | given["code"].keys())
        if not same_content(stored["code"].get(label, ()), given["code"].get(label, ()))
    ]
    return found or [
        f"the value that {term.label} gives"
        for term in job.model.terms
        if _changed(job, term, stored["witnesses"][term.label])
    ]


def continuing(job: Job, folder: Folder, seed_given: bool, *, is_many: bool = False) -> Job:
    """The job with the stored settings that it leaves open. It is refused if it is not the stored job."""
    if folder.run is None:
        return job
    if (FITS in folder.run) != is_many:
        writer = "sample" if is_many else "sample_many"
        raise StoreError(f"{folder.path} was written by {writer}, and has been left as it was. Choose a new folder.")
    stored = folder.run["identity"]
    adopted = replace(job, seed=job.seed if seed_given else stored["settings"]["seed"])
    # What the stored run found wrong decides its method, but holds only for the same functions and data.
    found = _model_differences(stored, job)
    if not found:
        adopted.verdicts = folder.run.get("verdicts")
    if job.given_warmup is None:
        adopted.given_warmup = _inherited_warmup(stored, adopted)
    found = _run_differences(stored, adopted) + found
    if not found:
        return adopted
    if folder.failed_before_any_draw:
        folder.clear(keep=False)
        return job
    raise StoreError(
        f"{folder.path} holds a different run, and has been left as it was. What differs: {'; '.join(found)}. "
        "Undo the change to continue it, or give this run a new folder."
    )
