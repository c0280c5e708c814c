import functools
import gc
import logging
import os
from types import SimpleNamespace

os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"  # Keeps Ray on loopback on every system.
os.environ["MPLBACKEND"] = "Agg"
# Two workers whose trees each took both cores would spend their time waiting for each other.
os.environ["AG_CPU_COUNT"] = "1"

import numpy as np
import pytest
import torch
from autogluon.common.utils import utils
from autogluon.common.utils.resource_utils import ResourceManager
from autogluon.features import binning
from autogluon.tabular import TabularPredictor
from hypothesis import settings

from autogluon_case import CASEFeatureGenerator, CASETransformer
from autogluon_case.engine.bert_backend import BertBackend
from autogluon_case.engine.causal import CausalBackend
from autogluon_case.engine.passes.backbone import Backbone
from autogluon_case.engine.passes.decoder import SharedPrefixDecoder
from autogluon_case.engine.running import memory
from autogluon_case.engine.sentence import SentenceBackend
from autogluon_case.engine.token_means import TokenMeans
from autogluon_case.planning import budget
from autogluon_case.plugin import presets
from autogluon_case.plugin.appending import nested
from tests import tiny

# AutoGluon lists every installed package at each save, which takes longer than a tiny fit.
utils.get_package_versions = functools.cache(utils.get_package_versions)


# It also takes up to seconds to part one column of word counts into bins of equal size.
binning.generate_bins = lambda X, names, ideal_bins: {
    name: np.array([X[name].median(), np.inf]) for name in names
}

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=40)
settings.load_profile("quick")

THREADS = torch.get_num_threads()
QUICK_TREES = {"GBM": {"num_boost_round": 20}}
IN_PROCESS = {"fold_fitting_strategy": "sequential_local"}


def exhaustive(*cases):
    """More cases of a test, which only ``--all`` runs."""
    each = (case if isinstance(case, tuple) else (case,) for case in cases)
    return [pytest.param(*values, marks=pytest.mark.exhaustive) for values in each]


def pytest_addoption(parser):
    parser.addoption("--all", action="store_true", help="also run the exhaustive tests")


def pytest_configure(config):
    config.addinivalue_line("markers", "exhaustive: one more case of what another test covers")
    config.addinivalue_line("markers", "whole_heads: the probe's heads learn as long as for users")


def pytest_collection_modifyitems(config, items):
    if not config.getoption("--all"):
        items[:] = [item for item in items if not item.get_closest_marker("exhaustive")]


@pytest.fixture(scope="session")
def checkpoint(tmp_path_factory):
    return functools.cache(lambda name: tiny.save(tmp_path_factory.mktemp(name), name))


@pytest.fixture(scope="session")
def llama(checkpoint):
    return checkpoint("llama")


@pytest.fixture(scope="session")
def sentence_model(tmp_path_factory):
    return tiny.save_sentence_model(tmp_path_factory.mktemp("sentences"))


@pytest.fixture(autouse=True)
def _no_drag_from_other_tests():
    """AutoGluon collects garbage after each model, and its networks leave more threads on."""
    gc.collect()
    gc.freeze()
    torch.set_num_threads(THREADS)


@pytest.fixture(autouse=True)
def _no_vectors_from_other_tests():
    memory.vectors.clear()


@pytest.fixture(autouse=True)
def _no_memory_from_other_tests(monkeypatch):
    """AutoGluon thins its n-grams by the size of the process, which earlier tests' models swell."""
    monkeypatch.setattr(ResourceManager, "get_memory_rss", staticmethod(lambda: 1 << 20))


@pytest.fixture(scope="session")
def transformer(llama):
    return functools.partial(CASETransformer, llama, dtype="float32", n_components=8)


@pytest.fixture(scope="session")
def generator(llama):
    return functools.partial(
        CASEFeatureGenerator, llama, dtype="float32", n_components=8, tfidf_components=0
    )


@pytest.fixture(autouse=True)
def _quick_heads(request, monkeypatch):
    """Every head of the probe runs, but briefly, unless a test is marked ``whole_heads``."""
    if not request.node.get_closest_marker("whole_heads"):
        monkeypatch.setattr("autogluon_case.heads.forest._ROUNDS", 1)
        monkeypatch.setattr("autogluon_case.heads.covariance._STEPS", 8)
        monkeypatch.setattr("autogluon_case.heads.ridge.SKETCH_ROWS", 64)


@pytest.fixture
def fit(tmp_path_factory, generator):
    """A quick AutoGluon fit. An option set to None is left out."""

    def run(train, kind=TabularPredictor, init=None, **options):
        init = {"path": str(tmp_path_factory.mktemp("fit") / "saved"), "verbosity": 0} | (
            init or {}
        )
        defaults = {
            "feature_generator": generator(),
            "hyperparameters": QUICK_TREES,
            "ag_args_ensemble": dict(IN_PROCESS),
            "raise_on_model_failure": True,
        }
        options = {name: value for name, value in (defaults | options).items() if value is not None}
        return kind("kind", **init).fit(train, **options)

    return run


@pytest.fixture
def tiny_presets(monkeypatch, llama):
    """The presets as they are, on the tiny model."""
    for preset in presets.PRESETS.values():
        for inner in nested(preset["feature_generator"], "base"):
            if isinstance(inner, CASEFeatureGenerator):
                monkeypatch.setitem(inner.params, "model", llama)
                monkeypatch.setattr(inner, "larger_model", None)


@pytest.fixture
def clock(monkeypatch):
    """Time passes only in the models: ``pace`` seconds for each token in each layer.

    At depth 0, a token takes a thousandth of that.
    """
    state = SimpleNamespace(now=0.0, pace=0.005, slows=lambda: 1)

    def charged(compute):
        def charge(backend, prefix, items):
            tokens = sum(backend.count_tokens(items))
            state.now += state.pace * state.slows() * tokens * (backend.depth or 1e-3)
            return compute(backend, prefix, items)

        return charge

    def charge_priming(self, prefixes, *args, prime=SharedPrefixDecoder.prime):
        state.now += state.pace * state.slows() * sum(map(len, prefixes)) * len(self.layers)
        return prime(self, prefixes, *args)

    memory.models.clear()  # Nothing is primed yet.
    for kind in (CausalBackend, SentenceBackend, BertBackend, TokenMeans):
        monkeypatch.setattr(kind, "compute", charged(kind.compute))
    monkeypatch.setattr(SharedPrefixDecoder, "prime", charge_priming)
    monkeypatch.setattr(budget, "system_clock", lambda: state.now)
    return state


@pytest.fixture
def embedded(monkeypatch):
    """Every (prefix, row) that reaches the model."""
    seen, embed = [], Backbone.embed

    def spy(self, prefix, queries, readout):
        seen.extend((tuple(prefix), tuple(query.ids)) for query in queries)
        return embed(self, prefix, queries, readout)

    monkeypatch.setattr(Backbone, "embed", spy)
    return seen


@pytest.fixture
def log():
    """AutoGluon's logger does not propagate, so caplog misses it."""
    lines, handler, logger = [], logging.Handler(), logging.getLogger("autogluon")
    handler.emit = lambda record: lines.append(record.getMessage())
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    yield lines
    logger.removeHandler(handler)
