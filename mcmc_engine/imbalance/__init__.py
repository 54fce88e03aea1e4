"""Remedies for imbalanced classes, with imbalanced-learn's names and arguments."""

from mcmc_engine.imbalance.augment import Augment
from mcmc_engine.imbalance.bagging import BalancedBaggingClassifier
from mcmc_engine.imbalance.bayesian import BayesianLogisticRegression
from mcmc_engine.imbalance.boosting import RUSBoostClassifier
from mcmc_engine.imbalance.classifiers import ResampledClassifier
from mcmc_engine.imbalance.cleaning import EditedNearestNeighbours, TomekLinks
from mcmc_engine.imbalance.clustering import ClusterCentroids, KMeansSMOTE
from mcmc_engine.imbalance.combined import SMOTEENN, SMOTETomek
from mcmc_engine.imbalance.condensing import CondensedNearestNeighbour, OneSidedSelection
from mcmc_engine.imbalance.editing import AllKNN, NeighbourhoodCleaningRule, RepeatedEditedNearestNeighbours
from mcmc_engine.imbalance.ensembles import BalanceCascadeClassifier, EasyEnsembleClassifier
from mcmc_engine.imbalance.forest import BalancedRandomForestClassifier
from mcmc_engine.imbalance.hardness import InstanceHardnessThreshold
from mcmc_engine.imbalance.nearmiss import NearMiss
from mcmc_engine.imbalance.neighbours import nearest_neighbors
from mcmc_engine.imbalance.pipeline import Pipeline, make_pipeline
from mcmc_engine.imbalance.random_samplers import RandomOverSampler, RandomUnderSampler
from mcmc_engine.imbalance.reweighting import class_weights, correct_prior, weighted_cross_entropy
from mcmc_engine.imbalance.smote import ADASYN, SMOTE, BorderlineSMOTE
from mcmc_engine.imbalance.smoten import SMOTEN
from mcmc_engine.imbalance.smotenc import SMOTENC
from mcmc_engine.imbalance.svm_smote import SVMSMOTE

__all__ = [
    "ADASYN",
    "SMOTE",
    "SMOTEENN",
    "SMOTEN",
    "SMOTENC",
    "SVMSMOTE",
    "AllKNN",
    "Augment",
    "BalanceCascadeClassifier",
    "BalancedBaggingClassifier",
    "BalancedRandomForestClassifier",
    "BayesianLogisticRegression",
    "BorderlineSMOTE",
    "ClusterCentroids",
    "CondensedNearestNeighbour",
    "EasyEnsembleClassifier",
    "EditedNearestNeighbours",
    "InstanceHardnessThreshold",
    "KMeansSMOTE",
    "NearMiss",
    "NeighbourhoodCleaningRule",
    "OneSidedSelection",
    "Pipeline",
    "RUSBoostClassifier",
    "RandomOverSampler",
    "RandomUnderSampler",
    "RepeatedEditedNearestNeighbours",
    "ResampledClassifier",
    "SMOTETomek",
    "TomekLinks",
    "class_weights",
    "correct_prior",
    "make_pipeline",
    "nearest_neighbors",
    "weighted_cross_entropy",
]
