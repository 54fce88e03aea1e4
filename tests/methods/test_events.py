"""A method brings its own warnings, and nothing depends on what it is called."""

from dataclasses import replace

import pytest

import mcmc_engine as mc
from mcmc_engine.methods.events import Event, EventCounter
from tests.long_runs.kinds import assert_same


class Update(Event):
    def allows_stop(self, tally):
        return min(tally.steps) > 2000

    def warning(self, tally, run):
        return f"{sum(tally.counts)} updates in {sum(tally.steps)} steps."


UPDATE = Update()


class Counting(mc.Slice):
    def prepare(self, model, names):
        plan = super().prepare(model, names)

        def start(state):
            return replace(plan.start(state), counters=[EventCounter(UPDATE, state.point.clock.cell("draws"))])

        return replace(plan, start=start)


def test_a_new_methods_event_holds_a_run_back_and_adds_up_over_a_sweep():
    model = mc.Model(lambda x, y: -x * x - y * y, params={"x": mc.Real(), "y": mc.Real()})
    with pytest.warns(mc.ConvergenceWarning, match="^18000 updates in 9000 steps"):
        posterior = mc.sample(model, mc.Gibbs({"x": Counting(), "y": Counting()}), ess=100, seed=1).posterior
    assert posterior.sizes["draw"] == 2250 and not posterior.attrs["converged"]


@pytest.mark.filterwarnings("ignore::mcmc_engine.ConvergenceWarning")
def test_another_name_changes_no_draw(normal):
    class Renamed(mc.Metropolis):
        def prepare(self, model, names):
            return replace(super().prepare(model, names), name="Walk")

    assert_same(
        *(mc.sample(normal, mc.Tempering(inner, rungs=3), draws=50, seed=1) for inner in (mc.Metropolis(), Renamed()))
    )
