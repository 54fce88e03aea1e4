import json
import os
import subprocess
import sys
import threading

import numpy as np
import pytest

from mcmc_engine.compiler.backend import lowering, machine
from mcmc_engine.compiler.compiled import Compiled
from mcmc_engine.distributions import logpdf

SCRIPT = """
import json, sys
import numpy as np
from mcmc_engine.compiler.compiled import Compiled
from mcmc_engine.compiler.backend import machine

compiled, optimised = [], machine.optimised
machine.optimised = lambda *arguments: compiled.append(1) or optimised(*arguments)
SCALE, helper = float(sys.argv[1]), getattr(np, sys.argv[2])
function = Compiled(lambda x: SCALE * helper(x), "f", [{"x": np.array(0.3)}])
(out,) = function.new_outputs()
function.bind({"x": np.array(1.0)}, [out])()
print(json.dumps([float(out), len(compiled)]))
"""


def start(folder, scale=3, helper="sin"):
    command = [sys.executable, "-c", SCRIPT, str(scale), helper]
    return subprocess.Popen(command, env=os.environ | {"MCMC_ENGINE_CACHE": str(folder)}, stdout=subprocess.PIPE)


def finish(process):
    return json.loads(process.communicate()[0])


def test_processes_share_the_cache_and_never_get_stale_code(tmp_path):
    for process in [start(tmp_path) for _ in range(2)]:
        assert finish(process)[0] == pytest.approx(3 * np.sin(1))
    (entry,) = tmp_path.iterdir()
    assert finish(start(tmp_path, scale=5)) == [pytest.approx(5 * np.sin(1)), 0]
    assert finish(start(tmp_path, helper="cos")) == [pytest.approx(3 * np.cos(1)), 1]
    entry.write_bytes(entry.read_bytes()[:-9])
    assert finish(start(tmp_path)) == [pytest.approx(3 * np.sin(1)), 1]


def value_of(function, arguments):
    outputs = function.new_outputs()
    function.bind(arguments, outputs)()
    return outputs[0]


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("MCMC_ENGINE_CACHE", str(tmp_path))
    monkeypatch.setattr(machine, "_ADDRESSES", {})
    return tmp_path


def test_a_folder_that_cannot_be_written(empty_cache, monkeypatch):
    (empty_cache / "file").touch()
    monkeypatch.setenv("MCMC_ENGINE_CACHE", str(empty_cache / "file" / "cache"))
    assert value_of(Compiled(lambda x: x * x, "f", [{"x": np.array(2.0)}]), {"x": np.array(3.0)}) == 9


def test_only_code_that_is_bound_is_compiled(empty_cache):
    point = {"x": np.array(2.0)}
    function = Compiled(lambda x: x * x, "f", [point])
    before, code = function.seconds, function.gradient(["x"])
    assert function.gradient_obstacle(["x"]) is None
    assert "def value(" in function.source
    assert "def gradient(" in function.source
    assert not list(empty_cache.iterdir())
    code.bind(point, [np.zeros(()), np.zeros(())])
    assert len(list(empty_cache.iterdir())) == 1
    assert function.seconds > before


def test_code_that_compiles_wrongly_is_not_used(empty_cache, monkeypatch):
    monkeypatch.setitem(lowering._ON_FLOATS, "*", "fadd")
    function = Compiled(lambda x: x * x, "f", [{"x": np.array(3.0)}])
    assert value_of(function, {"x": np.array(5.0)}) == 25
    assert "where Python gives" in str(function.gradient_obstacle(["x"]))


def test_names_and_data_never_reach_the_compiled_text():
    name = "x\nraise SystemExit"
    example = {name: np.array(1.0), "y": np.arange(987.0)}
    function = Compiled(
        lambda **given: np.sum(np.cos(given[name] * given["y"])) * 1234.5, "f", [example], constant=["y"]
    )
    assert value_of(function, example) == pytest.approx(1234.5 * np.cos(example["y"]).sum())
    code = [line for line in function.source.splitlines() if not line.startswith("#")]
    assert not any(word in line for line in code for word in ("SystemExit", "987", "1234"))


def test_a_variant_keeps_the_globals_that_were_frozen():
    scale = np.array([2.0, 3.0])
    example = {"x": np.array(1.0), "y": np.ones(5)}
    function = Compiled(lambda x, y: scale[0] * x * y.sum(), "f", [example], constant=["y"])
    scale[0], example["y"] = 7, np.ones(9)
    assert value_of(function.variant([example]), example) == 18


def test_threads_share_data_but_no_scratch():
    data = {"y": np.random.default_rng(0).normal(size=3000)}
    function = Compiled(
        lambda x, y: np.log(1 + (y - x) ** 2), "f", [{"x": np.array(0.0)} | data], constant=data, total=True
    )
    results = {}

    def work(x):
        (out,) = function.new_outputs()
        routine = function.bind({"x": np.array(x)} | data, [out])
        assert not dict(routine.memory())
        results[x] = {float(out) for _ in range(2000) if routine()}

    threads = [threading.Thread(target=work, args=(x,)) for x in (1.0, 2.0)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    for x in (1.0, 2.0):
        assert list(results[x]) == [pytest.approx(-np.sum(logpdf.cauchy(data["y"], x, 1) + np.log(np.pi)))]


@pytest.mark.parametrize(("limit", "value"), [("MOST_FILES", 2), ("MOST_BYTES", None)])
def test_the_cache_keeps_what_was_used_last_and_spares_other_files(empty_cache, monkeypatch, limit, value):
    def use(helper):
        monkeypatch.setattr(machine, "_ADDRESSES", {})
        before = set(empty_cache.iterdir())
        value_of(Compiled(lambda x: helper(x), "f", [{"x": np.array(2.0)}]), {"x": np.array(1.0)})
        return set(empty_cache.iterdir()) - before

    (notes := empty_cache / "notes.bin").write_bytes(bytes(10**5))
    (sine,), (cosine,) = use(np.sin), use(np.cos)
    for age, file in enumerate([notes, sine, cosine]):
        os.utime(file, (age, age))
    monkeypatch.setattr(machine, limit, value or 2.5 * sine.stat().st_size)
    use(np.sin)
    (tangent,) = use(np.tan)
    assert set(empty_cache.iterdir()) == {notes, sine, tangent}
