"""SciPy's solvers and the user's black boxes in a trace. Importing this registers their rules."""

from mcmc_engine.compiler.solvers import black_box, tracing  # noqa: F401
