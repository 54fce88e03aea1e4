"""What the methods return, and how a bootstrap distribution is summed up."""

import numbers
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from mcmc_engine.errors import warn
from mcmc_engine.resampling.intervals import ConfidenceInterval, bca_levels, quantiles


@dataclass(frozen=True)
class BootstrapResult:
    """SciPy's three fields, with the statistic of the data and the mean of the distribution less that."""

    confidence_interval: ConfidenceInterval
    bootstrap_distribution: np.ndarray = field(repr=False)
    standard_error: Any
    estimate: Any
    bias: Any


@dataclass(frozen=True)
class JackknifeResult:
    """`estimate` is the statistic of the data. The last axis of `values` has it without each observation or cluster."""

    estimate: Any
    bias: Any
    standard_error: Any
    values: np.ndarray = field(repr=False)


def _option(name: str, value: object, choices: tuple[str, ...]) -> str:
    if str(value).lower() not in map(str.lower, choices):
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}; got {value!r}.")
    return str(value).lower()


class IntervalRequest:
    """The interval that a user asked for, checked before any work is done."""

    def __init__(self, confidence_level: float, alternative: str, method: str = "percentile") -> None:
        self.method = _option("method", method, ("BCa", "percentile", "basic"))
        self.alternative = _option("alternative", alternative, ("two-sided", "less", "greater"))
        if not (isinstance(confidence_level, numbers.Real) and 0 < float(confidence_level) < 1):
            raise ValueError(f"confidence_level must be between 0 and 1, such as 0.95; got {confidence_level!r}.")
        self.tail: float = (1 - confidence_level) / (2 if self.alternative == "two-sided" else 1)


def result_of(
    values: np.ndarray, estimate: np.ndarray, request: IntervalRequest, acceleration: np.ndarray | None = None
) -> BootstrapResult:
    """`values` has the resamples along its last axis. BCa needs the `acceleration`."""
    if undefined := int(np.isnan(values).reshape(-1, values.shape[-1]).any(axis=0).sum()):
        warn(
            f"statistic is NaN on {undefined} of {values.shape[-1]} resamples, so its interval is too.", RuntimeWarning
        )

    tail, alternative = request.tail, request.alternative
    with np.errstate(invalid="ignore", over="ignore"):
        levels = (
            np.array([tail, 1 - tail]) if acceleration is None else bca_levels(values, estimate, acceleration, tail)
        )
        low, high = quantiles(values, levels)
        if request.method == "basic":
            low, high = 2 * estimate - high, 2 * estimate - low
        low, high = (np.where(np.isfinite(estimate), end, np.nan) for end in (low, high))
        low, high = np.where(alternative == "less", -np.inf, low), np.where(alternative == "greater", np.inf, high)
        offsets = values - values[..., :1]
        error = offsets.std(axis=-1, ddof=1) if values.shape[-1] > 1 else np.full(estimate.shape, np.nan)
        bias = offsets.mean(axis=-1) + (values[..., 0] - estimate)
    return BootstrapResult(ConfidenceInterval(low[()], high[()]), values, error[()], estimate[()], bias[()])
