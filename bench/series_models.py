"""Filters and an iteration over a series of any length, written as plain loops."""

import math

import numpy as np
from scipy.special import logsumexp

import mcmc_engine as mc
from mcmc_engine import logpdf


def kalman(scales, y):
    move, mean, cov = np.array([[1.0, 1.0], [0.0, 0.5]]), np.zeros(2), np.eye(2)
    total = 0.0
    for value in y:
        variance = cov[0, 0] + scales[2] ** 2
        total += logpdf.normal(value, mean[0], np.sqrt(variance))
        gain = cov[:, 0] / variance
        mean = move @ (mean + gain * (value - mean[0]))
        cov = move @ (cov - np.outer(gain, cov[0])) @ move.T + np.diag(scales[:2] ** 2)
    return total


def hidden_markov(stay, means, y):
    moves = np.log(np.array([[stay, 1 - stay], [1 - stay, stay]]))
    forward = np.zeros((len(y), 2))
    forward[0] = np.log(0.5) - 0.5 * (y[0] - means) ** 2
    for t in range(1, len(y)):
        for k in range(2):
            forward[t, k] = np.logaddexp(forward[t - 1, 0] + moves[0, k], forward[t - 1, 1] + moves[1, k])
            forward[t, k] -= 0.5 * (y[t] - means[k]) ** 2
    return logsumexp(forward[-1])


def kepler(e, y):
    total = 0.0
    for anomaly in y:
        E, step = anomaly, 1.0
        while abs(step) > 1e-12:
            step = (E - e * math.sin(E) - anomaly) / (1 - e * math.cos(E))
            E -= step
        total += E
    return total


PARAMS = {
    kalman: {"scales": mc.Positive(3)},
    hidden_markov: {"stay": mc.Interval(0, 1), "means": mc.Real(2)},
    kepler: {"e": mc.Interval(0, 0.7)},
}
