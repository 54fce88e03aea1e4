"""The evidence from a ladder of temperatures."""

import numpy as np

from mcmc_engine.methods.base import Attributes, Reader

_BATCHES = 8  # In each chain, for the standard error.
_FEWEST_DRAWS = 20  # That each ratio must effectively rest on.
_RUNAWAY = -1e25  # A log-likelihood that draws from no real prior typically have.


def stepping_stones(proper: bool, read: Reader) -> Attributes:
    """A product of importance ratios from each rung to the next (Xie et al. 2011), or why there is no figure."""
    improper: Attributes = {
        "no_evidence": "It needs a likelihood and a proper prior, not too vague for floating point."
    }
    too_few: Attributes = {"no_evidence": "Too few draws reach from one temperature to the next. Run longer."}
    if not proper:
        return improper
    log_likelihoods = read("rung_log_likelihood")[..., :-1]
    if log_likelihoods.shape[1] < 2 * _BATCHES:
        return too_few
    # A value that stands for -inf is the same wherever it comes, so it counts once.
    hottest = log_likelihoods[..., 0]
    if len(np.unique(hottest[np.isfinite(hottest) & (hottest < _RUNAWAY)])) > 0.05 * hottest.size:
        return improper
    exponents = np.diff(read("inverse_temperature")[:, :1], axis=-1) * log_likelihoods
    peaks = exponents.max(axis=1, keepdims=True)
    if not np.isfinite(peaks).all():
        return too_few
    ratios = np.exp(exponents - peaks)
    if np.min((ratios.sum(axis=1) ** 2 / (ratios**2).sum(axis=1)).sum(axis=0)) < _FEWEST_DRAWS:
        return too_few
    means = ratios.mean(axis=1, keepdims=True)
    estimates = (np.log(means) + peaks).sum(axis=(1, 2))  # One from each chain, which has its own temperatures.
    # To first order the error of an estimate is the mean of this series, whose batches allow for autocorrelation.
    series = (ratios / means - 1).sum(axis=2)
    batches = np.array([batch.mean(axis=1) for batch in np.array_split(series, _BATCHES, axis=1)])
    variance = max(batches.var(axis=0, ddof=1).mean() / _BATCHES, estimates.var())
    return {"log_evidence": float(estimates.mean()), "log_evidence_se": float(np.sqrt(variance / len(estimates)))}
