"""The Pólya-Gamma variates that make logistic terms normal (Polson, Scott and Windle 2013)."""

import numpy as np

from mcmc_kernels.jit import kernel
from mcmc_kernels.random.continuous import HUGE
from mcmc_kernels.random.polya_gamma import draw_polya_gamma
from mcmc_kernels.random.stream import Stream
from mcmc_kernels.struct import Routine, Vector


class Augmentation(Routine):
    stream: Stream
    trials: Vector
    log_odds: Vector
    variates: Vector


@Augmentation.runs
@kernel
def augment(step: Augmentation) -> None:
    for i in range(step.variates.size):
        if step.trials[i] == 0:
            step.variates[i] = 0.0
        elif abs(step.log_odds[i]) < HUGE:
            step.variates[i] = draw_polya_gamma(step.stream, step.trials[i], step.log_odds[i])
        else:
            step.variates[i] = np.nan
