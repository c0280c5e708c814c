"""Imports point downwards, and each outside library stays in its layer."""

import ast
import sys
from pathlib import Path

import pytest

import autogluon_case

ROOT = Path(autogluon_case.__file__).parent
LAYERS = ["storage", "table", "engine", "encoders", "heads", "planning", "estimators"]
LAYERS += ["inspection", "training", "plugin", "compat"]


def imports(layer, walk=ast.walk):
    trees = [ast.parse(path.read_text(encoding="utf-8")) for path in (ROOT / layer).rglob("*.py")]
    nodes = [node for tree in trees for node in walk(tree)]
    found = {node.module for node in nodes if isinstance(node, ast.ImportFrom)}
    return found | {a.name for node in nodes if isinstance(node, ast.Import) for a in node.names}


def users_of(library):
    return {layer for layer in LAYERS if library in {m.split(".")[0] for m in imports(layer)}}


@pytest.mark.parametrize("layer", LAYERS)
def test_a_layer_imports_none_above_it(layer):
    ours = {name.split(".")[1] for name in imports(layer) if name.startswith("autogluon_case.")}
    assert ours <= {*LAYERS[: LAYERS.index(layer) + 1], "locking", "compat"}


@pytest.mark.parametrize("layer", LAYERS[:-1])
def test_earlier_formats_are_imported_only_where_one_is_met(layer):
    at_the_top = imports(layer, ast.iter_child_nodes)
    assert not [name for name in at_the_top if name.startswith("autogluon_case.compat")]


def test_libraries_stay_in_their_layers():
    assert {path.name for path in ROOT.glob("[a-z]*") if path.is_dir()} == set(LAYERS)
    assert users_of("autogluon") == {"plugin", "compat"}
    assert "engine" not in users_of("pandas")


def test_no_name_kept_for_old_pickles_hides_a_file():
    paths = (path.relative_to(ROOT.parent).with_suffix("") for path in ROOT.rglob("*.py"))
    files = {".".join(path.parts) for path in paths}
    assert all(hasattr(sys.modules[name], "__file__") for name in files & sys.modules.keys())
