"""CmdStan, through CmdStanPy. Set CMDSTAN, or activate a conda environment that has it."""

import logging
import re
import tempfile
from pathlib import Path

import numpy as np

from bench.datasets import Data
from bench.peers.inputs import Run, inputs

PROGRAMS = {
    "normal": "parameters { vector[100] x; } model { x ~ std_normal(); }",
    "eight_schools": """
        data { vector[8] y; vector[8] sigma; }
        parameters { real mu; real<lower=0> tau; vector[8] z; }
        model { mu ~ normal(0, 5); tau ~ cauchy(0, 5); z ~ std_normal(); y ~ normal(mu + tau * z, sigma); }""",
    "kidiq": """
        data { int N; matrix[N, 1] X; vector[N] y; }
        parameters { real alpha; vector[1] beta; real<lower=0> sigma; }
        model { sigma ~ cauchy(0, 2.5); y ~ normal_id_glm(X, alpha, beta, sigma); }""",
    "wells": """
        data { int N; matrix[N, 4] X; array[N] int y; }
        parameters { vector[4] b; }
        model { b ~ normal(0, 5); y ~ bernoulli_logit_glm(X, 0, b); }""",
    "radon": """
        data { int N; int J; array[N] int county; matrix[N, 1] X; vector[N] y; }
        parameters { vector[J] z; vector[1] b; real mu; real<lower=0> tau; real<lower=0> s; }
        model {
          z ~ std_normal(); b ~ normal(0, 10); mu ~ normal(0, 10); tau ~ std_normal(); s ~ std_normal();
          y ~ normal_id_glm(X, (mu + tau * z)[county], b, s);
        }""",
    "diamonds": """
        data { int N; matrix[N, 24] X; vector[N] y; }
        parameters { vector[24] b; real Intercept; real<lower=0> sigma; }
        model {
          b ~ std_normal(); Intercept ~ student_t(3, 8, 10); sigma ~ student_t(3, 0, 10);
          y ~ normal_id_glm(X, Intercept, b, sigma);
        }""",
    "low_dim_gauss_mix": """
        data { int N; vector[N] y; }
        parameters { ordered[2] mu; vector<lower=0>[2] sigma; real<lower=0, upper=1> theta; }
        model {
          mu ~ normal(0, 2); sigma ~ normal(0, 2); theta ~ beta(5, 5);
          target += sum(log_sum_exp(log(theta) - log(sigma[1]) - 0.5 * square((y - mu[1]) / sigma[1]),
                                    log1m(theta) - log(sigma[2]) - 0.5 * square((y - mu[2]) / sigma[2])));
        }""",
    "garch11": """
        data { int N; vector[N] y; real sigma1; }
        parameters { real mu; real<lower=0> alpha0; real<lower=0, upper=1> alpha1;
                     real<lower=0, upper=1 - alpha1> beta1; }
        model {
          vector[N] shock = alpha0 + alpha1 * square(y - mu);
          vector[N] v;
          v[1] = square(sigma1);
          for (t in 2:N) v[t] = fma(beta1, v[t - 1], shock[t - 1]);
          y ~ normal(mu, sqrt(v));
        }""",
}


def _total_seconds(output: Path) -> float:
    return float(re.search(r"([\d.]+) seconds \(Total\)", output.read_text())[1])


def prepare(name: str, data: Data, draws: int) -> Run:
    """The time is CmdStan's own, which leaves out starting the process and reading its output."""
    import cmdstanpy

    cmdstanpy.utils.get_logger().setLevel(logging.ERROR)
    try:
        cmdstanpy.cmdstan_path()
    except ValueError:
        raise ModuleNotFoundError("cmdstan") from None
    file = Path(__file__).parents[2] / "build" / f"{name}.stan"  # Kept, since each takes half a minute to compile.
    file.parent.mkdir(exist_ok=True)
    if not file.exists() or file.read_text() != PROGRAMS[name]:
        file.write_text(PROGRAMS[name])
    model = cmdstanpy.CmdStanModel(
        stan_file=file, stanc_options={"O1": True}, cpp_options={"STAN_NO_RANGE_CHECKS": True}
    )

    def run(seed: int) -> tuple[float, dict[str, np.ndarray]]:
        with tempfile.TemporaryDirectory() as folder:
            options = {"chains": 4, "parallel_chains": 1, "show_progress": False, "output_dir": folder}
            fit = model.sample(inputs(name, data), iter_sampling=draws, seed=seed, **options)
            found = {key: value.reshape(4, draws, -1) for key, value in fit.stan_variables().items()}
            return sum(map(_total_seconds, Path(folder).glob("*.csv"))), found

    return run
