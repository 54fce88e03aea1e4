"""What loops promise besides their values: cost, limits, Ctrl-C, notebooks, and no wrong answer by aliasing."""

import ast
import linecache
import signal
import time
import tracemalloc

import numpy as np
import pytest
from scipy.special import logsumexp

import mcmc_engine as mc
from bench.series_models import kepler
from mcmc_engine import logpdf
from mcmc_engine.compiler.backend import tape
from mcmc_engine.compiler.frontend.loops import tables
from mcmc_engine.compiler.graph.evaluation import evaluate
from mcmc_engine.compiler.passes.gradient import gradient
from mcmc_engine.compiler.passes.loops import cases
from tests import scripts
from tests.platforms import needs_posix

STEPS = 3000
Y = np.cumsum(np.random.default_rng(0).normal(size=STEPS)) / 10 + np.random.default_rng(1).normal(size=STEPS)


def test_independent_passes_fold_and_show_their_factors():
    def density(b, sigma, X, y):
        total = 0.0
        for i in range(len(y)):
            total += logpdf.normal(y[i], X[i] @ b, sigma)
        return total + sum(logpdf.normal(b[k], 0, 5) for k in range(6))

    X = np.random.default_rng(0).normal(size=(STEPS, 6))
    model = mc.Model(density, params={"b": mc.Real(6), "sigma": mc.Positive()}, data={"X": X, "y": Y})
    (fold,) = model.base.traced.folds
    assert (fold.shortcut.name, fold.rows) == ("SQUARES", STEPS)
    assert "y[3000] ~ normal, observed" in model.explain() and "b[6] ~ normal" in model.explain()


def by_group(means, y, group):
    return sum(logpdf.normal(y[group == k], means[k], 1).sum() for k in range(len(means)))


def test_masks_are_worked_out_in_batches_and_fold(monkeypatch):
    monkeypatch.setattr(cases, "MOST_ELEMENTS", 7 * STEPS)
    group = np.random.default_rng(2).integers(0, 100, STEPS)
    model = mc.Model(by_group, params={"means": mc.Real(100)}, data={"y": Y, "group": group})
    assert np.allclose(model.gradient(means=np.zeros(100))["means"], np.bincount(group, Y))
    assert "100 group mean(s)" in model.explain()


def test_masks_that_select_too_much_say_so(monkeypatch):
    def risk_sets(x, y):
        return -sum(logsumexp(x * y[y >= value]) for value in y)

    monkeypatch.setattr(tables, "MOST_ELEMENTS", 100_000)
    with pytest.warns(mc.PerformanceWarning, match="more than 100,000 values"):
        mc.Model(risk_sets, params={"x": mc.Real()}, data={"y": Y})


def test_the_tape_agrees_with_the_reversal_in_numpy(subject):
    item = subject(kepler, {"e": 0.4}, {"y": Y[:9]})
    trace = item.compiled.traced
    (expected,) = evaluate(gradient(trace.results[0], [trace.inputs["e"]]), {"e": np.array(0.4)})
    assert item.gradient()[1] == pytest.approx(expected, rel=1e-12)


def halvings(x, passes):
    count = 0
    while count < passes:
        x, count = np.sin(x) + 1e-3, count + 1
    return x


def test_a_tape_grows_with_the_work_and_has_a_limit(monkeypatch):
    model = mc.Model(halvings, params={"x": mc.Real(), "passes": mc.Integer(0, np.inf)})
    model.gradient(x=1.0, passes=1)
    peaks = []
    for passes in (10**3, 10**5):
        tracemalloc.start()
        model.gradient(x=1.0, passes=passes)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[0] < 10**5 and 8 * 10**5 < peaks[1] < 80 * 10**5
    monkeypatch.setattr(tape, "MOST_BYTES", 2**23)
    with pytest.raises(mc.ModelError, match=r"more than 8 MB.*Metropolis"):
        model.gradient(x=1.0, passes=10**7)
    assert np.isfinite(model.gradient(x=1.0, passes=10)["x"])


ENDLESS = """
def density(x):
    while x > 3:
        x = 4 + np.sin(x)
    return -0.5 * x * x

model = mc.Model(density, params={{"x": mc.Real()}})
mc.sample(mc.Model(lambda x: -x * x, params={{"x": mc.Real()}}), mc.Metropolis(), draws=200, seed=1)
model.log_density(x=0.0)
print("ready", flush=True)
try:
    {call}
except KeyboardInterrupt:
    pass
time.sleep(0.5)
spent = time.process_time()
time.sleep(0.5)
print("idle" if time.process_time() - spent < 0.1 else "busy")
"""


@needs_posix
@pytest.mark.parametrize(
    "call",
    [
        "model.log_density(x=4.0)",
        "mc.sample(model, mc.Metropolis(), seed=1)",
        "mc.sample(model, mc.Metropolis(scale=0.3), init={'x': 0.0}, warmup=0, draws=10**6, seed=1)",
    ],
    ids=["a call", "the survey", "the chains' threads"],
)
def test_ctrl_c_stops_a_loop_that_never_ends(call, tmp_path):
    with scripts.start(ENDLESS.format(call=call), tmp_path) as process:
        try:
            assert process.stdout.readline() == "ready\n"
            time.sleep(1)
            process.send_signal(signal.SIGINT)
            assert process.communicate(timeout=60)[0] == "idle\n"
        finally:
            process.kill()


CELL = """
import numpy as np
def density(x):
    while x > 1:
        x = np.sqrt(x) - 0.1
    return -x * x
"""


def from_cell(source, known_as):
    """As IPython runs a cell: statement by statement, with its text in `linecache`."""
    file, names = f"<ipython-input-{hash(known_as)}>", {}
    linecache.cache[file] = (len(known_as), None, known_as.splitlines(keepends=True), file)
    for statement in ast.parse(source).body:
        exec(compile(ast.Module([statement], []), file, "exec"), names)
    return names["density"]


def test_a_loop_in_a_notebook(subject):
    subject(from_cell(CELL, CELL), {"x": 30.0}).check()


def test_source_that_was_edited_after_the_function_was_made_is_not_used(subject):
    item = subject(from_cell(CELL, CELL.replace("0.1", "0.2")), {"x": 0.5})
    assert item.value(x=30) == pytest.approx(item.python(x=30), rel=1e-12)


def view_of_a_changing_array(x):
    rows, total = np.zeros((20, 2)), 0.0
    previous = rows[0]
    for t in range(1, 20):
        rows[t - 1] += x
        total += previous[0] * t
        previous = rows[t]
    return total


def second_name_for_the_best(x):
    state = best = np.zeros(2)
    for t in range(9):
        state += x
        if t == 4:
            best = state
    return best[0]


def same_array_appended(x):
    state, states = np.zeros(2), []
    for _ in range(9):
        state += x
        states.append(state)
    return np.sum(states)


def changed_through_a_list(x):
    states = [np.zeros(2)]
    for _ in range(9):
        state = states[-1]
        state += x
        states.append(state * 2)
    return np.sum(states)


def first_pass_changes_the_start(x):
    start = np.ones(2)
    state = start
    for _ in range(9):
        state += x
        state = state / 2
    return start[0] + state[0]


def result_is_a_view(x):
    rows = np.ones((9, 2)) * x
    for t in range(9):
        row = rows[t]
    row[0] = 5
    return rows.sum()


def shares_an_iterator(x):
    numbers, total = iter(range(100)), 0.0
    for _ in range(9):
        total += x * next(numbers)
    return total


def grows_a_set_and_a_dict(x):
    seen, table = set(), {}
    for _ in range(9):
        seen.add(len(seen))
        table[len(table)] = x
    return len(seen) * x + len(table)


def _fill_or_give_up(out, x):
    for t in range(9):
        if t > x:
            return False
        out[t] = x
    return True


def helper_gives_up_half_way(x):
    out = np.zeros(9)
    return _fill_or_give_up(out, x) + out.sum()


def list_grows_under_its_loop(x):
    items = [x] * 6
    for item in items:
        if len(items) < 9:
            items.append(item + 1)
    return sum(items)


def late_binding(x):
    functions = [lambda: t * x for t in range(9)]  # noqa: B023
    return sum(function() for function in functions)


def unbound_unless_a_pass_assigns(x):
    for t in range(9):
        if t > x:
            found = t * x
    return found


@pytest.mark.parametrize(
    "function",
    [
        *(view_of_a_changing_array, second_name_for_the_best, same_array_appended, changed_through_a_list),
        *(first_pass_changes_the_start, result_is_a_view, shares_an_iterator, grows_a_set_and_a_dict),
        *(helper_gives_up_half_way, list_grows_under_its_loop, late_binding),
    ],
)
def test_what_capture_would_get_wrong_is_unrolled(subject, function):
    """It lies in a branch that no probe takes, so no comparison with Python can be what saves it."""
    item = subject(lambda x: function(x) if x > 2 else x, {"x": 1.0})
    item.check(x=np.array(3.5))


def test_pythons_errors_reach_the_user(subject):
    item = subject(unbound_unless_a_pass_assigns, {"x": 1.5})
    item.check()
    with pytest.raises(UnboundLocalError):
        item.value(x=20)

    def function(x, y):
        for value in y:
            if value * x > 100:
                raise ValueError("too large")
        return y[int(x) :].max()

    item = subject(function, {"x": 1.5}, {"y": Y})
    assert item.traced and item.value(x=7.5) == Y[7:].max()
    with pytest.raises(ValueError, match="too large"):
        item.value(x=-1000)


def test_a_long_loop_that_cannot_be_captured_says_why(subject):
    def function(x):
        total = np.zeros(1)
        for _ in range(2500):
            total = np.append(total, x)
        return total.sum()

    obstacle = subject(function, {"x": 1.0}).compiled.gradient_obstacle(["x"])
    assert "changes the type or shape" in str(obstacle) and "np.append(total, x)" in str(obstacle)


def test_a_loop_that_cycles_far_from_the_posterior_does_not_stop_a_run():
    def density(x):
        flip = 1.0
        while abs(x) > 20 and flip:
            flip = -flip
        return -0.5 * flip * x * x

    for method in (None, mc.Metropolis()):
        trace = mc.sample(mc.Model(density, params={"x": mc.Real()}), method, seed=1)
        assert trace.posterior.attrs["converged"]
