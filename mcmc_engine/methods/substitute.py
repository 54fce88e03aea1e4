"""A method that stands in for NUTS, and says why."""

from mcmc_engine.compiler.functions.request import Obstacle
from mcmc_engine.methods.base import Method, Names, Plan
from mcmc_engine.model.model import Model


class Substitute(Method):
    def __init__(self, method: Method, obstacle: Obstacle) -> None:
        self.method, self.obstacle = method, obstacle

    def prepare(self, model: Model, names: Names) -> Plan:
        plan = self.method.prepare(model, names)
        plan.summarise = lambda read: {"gradient_obstacle": str(self.obstacle)}
        # Otherwise the model has said all this already, or the user asked for Python.
        if model.lost_gradient or all(term.compiled for term in model.terms):
            block = "" if len(names) == len(model.params) else f" for {', '.join(names)}"
            advice = "Rewrite that line, give Model a gradient, or choose a method yourself."
            plan.notices = (f"Using {plan.name}{block}, since NUTS needs a gradient. {self.obstacle}\n{advice}",)
        return plan
