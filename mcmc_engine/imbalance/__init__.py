"""Remedies for imbalanced classes, with imbalanced-learn's names and arguments."""

from mcmc_engine.imbalance.augment import Augment
from mcmc_engine.imbalance.bayesian import BayesianLogisticRegression
from mcmc_engine.imbalance.classifiers import ResampledClassifier
from mcmc_engine.imbalance.cleaning import EditedNearestNeighbours, TomekLinks
from mcmc_engine.imbalance.combined import SMOTEENN, SMOTETomek
from mcmc_engine.imbalance.condensing import CondensedNearestNeighbour, OneSidedSelection
from mcmc_engine.imbalance.ensembles import BalanceCascadeClassifier, EasyEnsembleClassifier
from mcmc_engine.imbalance.nearmiss import NearMiss
from mcmc_engine.imbalance.neighbours import nearest_neighbors
from mcmc_engine.imbalance.random_samplers import RandomOverSampler, RandomUnderSampler
from mcmc_engine.imbalance.reweighting import class_weights, correct_prior, weighted_cross_entropy
from mcmc_engine.imbalance.smote import ADASYN, SMOTE, BorderlineSMOTE
from mcmc_engine.imbalance.smotenc import SMOTENC

__all__ = [
    "ADASYN",
    "SMOTE",
    "SMOTEENN",
    "SMOTENC",
    "Augment",
    "BalanceCascadeClassifier",
    "BayesianLogisticRegression",
    "BorderlineSMOTE",
    "CondensedNearestNeighbour",
    "EasyEnsembleClassifier",
    "EditedNearestNeighbours",
    "NearMiss",
    "OneSidedSelection",
    "RandomOverSampler",
    "RandomUnderSampler",
    "ResampledClassifier",
    "SMOTETomek",
    "TomekLinks",
    "class_weights",
    "correct_prior",
    "nearest_neighbors",
    "weighted_cross_entropy",
]
