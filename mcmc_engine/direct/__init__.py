"""Independent draws, with no Markov chain: by inversion, rejection and importance sampling."""

from mcmc_engine.direct.accept_reject import RejectionResult, rejection
from mcmc_engine.direct.adaptive import adaptive_rejection
from mcmc_engine.direct.alias import discrete
from mcmc_engine.direct.inversion import QuantileTable, inverse_transform
from mcmc_engine.direct.models.results import ModelImportanceResult, ModelRejectionResult
from mcmc_engine.direct.proposals import Proposal
from mcmc_engine.direct.transformed import Transformed
from mcmc_engine.direct.weighting import importance
from mcmc_engine.direct.weights import Estimate, ImportanceResult

__all__ = [
    "Estimate",
    "ImportanceResult",
    "ModelImportanceResult",
    "ModelRejectionResult",
    "Proposal",
    "QuantileTable",
    "RejectionResult",
    "Transformed",
    "adaptive_rejection",
    "discrete",
    "importance",
    "inverse_transform",
    "rejection",
]
