"""The record of a model's missing data, which `missing.py` makes."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

import numpy as np

from mcmc_engine.model.composition import Imputation
from mcmc_engine.model.division import Division
from mcmc_engine.model.supports import Support


@dataclass(frozen=True)
class Gaps:
    elements: Mapping[str, np.ndarray] = field(default_factory=dict)  # For each array that is dealt with, its NaNs.
    rows: Mapping[str, Mapping[str, np.ndarray]] = field(default_factory=dict)  # By likelihood, and then by array.
    imputations: Mapping[str, Imputation] = field(default_factory=dict)
    supports: Mapping[str, Support] = field(default_factory=dict)  # Of the parameters that those add.
    division: Division | None = None  # Of the terms as they were written.

    def unobserved_rows(self, likelihood: str, but: Collection[str] = ()) -> np.ndarray | None:
        masks = [mask for name, mask in self.rows.get(likelihood, {}).items() if name not in but]
        return np.logical_or.reduce(masks) if masks else None

    def notice(self) -> str:
        def fate(name: str) -> str:
            if name in self.imputations:
                return f"sampled as `{self.imputations[name].parameter}`"
            return "left out of the likelihood"

        counts = (f"{mask.sum():,} of {mask.size:,} in `{name}` ({fate(name)})" for name, mask in self.elements.items())
        return f"Values are missing: {'; '.join(counts)}."


def imputed_name(name: str) -> str:
    """That of the parameter that stands for the missing values of a data array."""
    return f"{name}_missing"


def with_stand_ins(array: np.ndarray, quantile: float = 0.5) -> np.ndarray:
    """A copy with observed values in the gaps, so that a density is finite on it."""
    gaps = np.isnan(array)
    stand_in = np.quantile(array[~gaps], quantile, method="lower") if not gaps.all() else 1.0
    return np.where(gaps, stand_in, array)


def with_whole_stand_ins(array: np.ndarray) -> np.ndarray:
    """The same, but a row that is missing whole is a copy of another. It may have to be a covariance, say."""
    result, gaps = with_stand_ins(array), np.isnan(array).reshape(*array.shape[:1], -1)
    if array.ndim > 1 and (is_whole := ~gaps.any(axis=1)).any():
        result[gaps.all(axis=1)] = array[is_whole.argmax()]
    return result
