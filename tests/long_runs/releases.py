"""Changes that a later release might make, for stores to be resumed under."""

import shutil
from dataclasses import replace
from pathlib import Path

import mcmc_engine as mc
from mcmc_engine.model import state
from mcmc_engine.model.default import BlockChoice, DefaultChoice
from mcmc_kernels.point import Clock

HERE = Path(__file__).parent


class WiderClock(Clock):
    added: int = 7


def add_a_field(patch):
    """To every sampler, since each holds the clock."""
    patch.setattr(state, "Clock", WiderClock)


def change_the_default(patch, method):
    def choose(model):
        return DefaultChoice((BlockChoice(tuple(model.params), method, "It is newer."),), sweep=False)

    patch.setattr(mc.Model, "default_choice", choose)


def change_the_warmup(patch, method_class, warmup):
    prepare = method_class.prepare
    patch.setattr(method_class, "prepare", lambda *arguments: replace(prepare(*arguments), warmup=warmup))


def unpack_version_1(path):
    """Release 0.1.0 wrote these from `kinds`, with two chains and seed 1. Never rewrite either archive.

    version_1.zip has 20 draws by each of METHODS. version_1_more.zip has as many with no method, as `default` and, with
    integers, `default_sweep`. Its `in_warmup` is Metropolis, interrupted before any draw. Its `uneven` is Slice with
    thin=3, keep="sigma" and warmup=2000, interrupted when its chains had 30 and 20 of the draws in uneven_sigma.npy.
    """
    for name in ("version_1.zip", "version_1_more.zip"):
        shutil.unpack_archive(HERE / name, path)
