"""These functions turn the inner objects of formats 1 to 4 into the plain records of format 5.

Only attributes are read: an old object may have been loaded into any class.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from autogluon_case.storage.state import KIND

State = dict[Any, Any]

CELLS = "cells of its model"
# The files of a model's folder that its hash may be of.
_HASHED = (
    tuple(
        "config.json generation_config.json tokenizer*.json *.model vocab.json vocab.txt "  # noqa: SIM905
        "merges.txt special_tokens_map.json added_tokens.json adapter_config.json "
        "adapter_model.safetensors modules.json sentence_*_config.json case_recipe.json "
        "config_sentence_transformers.json training.json model.safetensors.index.json "
        "model.safetensors model-*-of-*.safetensors [0-9]_*/*".split()
    ),
    ("*.json", "*.safetensors", "*.txt", "*.model", "[0-9]_*/*"),
)
_SOURCE = ("name", "revision", "places")
_ANYWHERE = {"device": "auto", "threads": None}
_OUTPUTS = {"RareClass": "rare class"}


def made(kind: str, /, **fields: Any) -> State:
    """Return the plain state of a record of this kind."""
    return {KIND: kind, **fields}


def hashes(texts: Iterable[str]) -> np.ndarray:
    """Hash texts as format 5 does."""
    return pd.util.hash_array(np.array(list(texts), dtype=object), categorize=False)


def spec(names: Iterable[str], **by_name: State) -> State:
    """Return a spec of text columns. A column's kind decided only the fit."""
    plain = made("column", kind="words", distinct=0, mean_chars=0.0, is_date=False, is_typed=False)
    plain |= dict.fromkeys(("opening", "quantity", "typical"))
    known = ({field: found[n] for field, found in by_name.items() if n in found} for n in names)
    return made("spec", columns={n: plain | own for n, own in zip(names, known, strict=True)})


def spec_of_text(reader: Any) -> State:
    """Return the spec of a reader's columns, with their common openings."""
    texts = (vars(reader).get("openings") or {}).items()
    openings = {
        n: made("opening", length=len(t), digest=int(hashes([t])[0])) for n, t in texts if t
    }
    return spec(reader.columns, opening=openings)


def quantities(old: State) -> State:
    """Convert each column's quantity."""
    return {name: made("quantity", **vars(quantity)) for name, quantity in old.items()}


def source(old: Any, is_sentence_model: bool = False) -> State:
    """Convert a model's source."""
    fields = {"places": (), "is_sentence_model": is_sentence_model, "hashed": _HASHED}
    return made("source", **fields) | {k: v for k, v in vars(old).items() if k in _SOURCE}


def sentence_model(old: Any) -> State:
    """Convert a sentence model."""
    return made(
        "sentence model",
        source=source(old.source, is_sentence_model=True),
        prompt=old.prompt,
        layers=vars(old).get("layers"),
        dtype="int8" if vars(old).get("int8") else "float32",
        cell_tokens=None,
        has_template=False,
        **_ANYWHERE,
    )


def prompt(reader: Any) -> State:
    """Convert a reader to a prompt."""
    fields = {"depth": None, "int8": False} | vars(reader)
    fields.pop("openings", None)
    recipe = made("recipe", **vars(reader.recipe))
    return made("prompt", **fields | {"source": source(reader.source), "recipe": recipe})


def primed(reader: Any, context: Any, shifts: np.ndarray) -> State:
    """Convert a reader and its context to a primed encoder."""
    fields = {"prompt": prompt(reader), "context": made("context", **vars(context))}
    return made("primed encoder", columns=reader.columns, shifts=shifts, **fields)


def encoder(old: Any) -> State:
    """Convert an encoder of any kind."""
    if "reader" in vars(old):
        return primed(old.reader, old.context, old.shifts)
    means = made("token means", source=source(old.source), dtype="auto", **_ANYWHERE)
    model = sentence_model(old.model) if "model" in vars(old) else means
    fields = {name: vars(old)[name] for name in ("columns", "pooled_columns", "cell_chars")}
    return made("cellwise encoder", model=model, **fields)


def projection(old: Any) -> State:
    """Convert a PCA projection."""
    return made("projection", mean=old.mean, scale=old.scale, components=old.components)


def carrier(**fields: Any) -> State:
    """Return the carrier of the old side columns."""
    writes = {"has_vectors": False, "texts": None, "cell_chars": 0, "cells": None}
    reads = {"is_format_1": False, "cell_models": {}, "device": "cpu", "scales": None}
    return made("old carrier", **writes | reads | fields)


def _tfidf(old: Any) -> State:
    if "features_" in vars(old):
        return made("tf-idf", features=old.features_.to_numpy(), idf=old.idf_)
    # In format 1 it is scikit-learn's, with a column for every hash.
    features = np.arange(len(old.idf_), dtype=np.int32)
    return made("tf-idf", features=features, idf=np.append(old.idf_, 0).astype(np.float32))


def reduced_tfidf(old: Any) -> State:
    """Convert scikit-learn's pipelines of TF-IDF and SVD."""
    last = {name: pipeline.steps[-2:] for name, pipeline in old.pipelines.items()}
    steps = {
        f"characters of {n}": (_tfidf(t[1]), svd[1].components_) for n, (t, svd) in last.items()
    }
    return made("reduced tf-idf", steps=steps)


def _table_features(steps: State, codes_of: list[np.ndarray] | None) -> State:
    """An estimator's categories were positions in ``codes_of``, or -1."""
    names = steps["categories"].categories_ if "categories" in steps else []
    levels = [hashes(each) for each in names]
    if codes_of is not None:
        pairs = zip(codes_of, names, strict=True)
        levels = [np.append(known, np.uint64(0))[codes.astype(int)] for known, codes in pairs]
    medians, with_gaps, quantiles = np.empty(0), np.empty(0, int), np.empty((1, 0))
    if "ranks" in steps:
        imputer, ranks = (step for _, step in steps["ranks"].steps)
        medians, with_gaps = np.nan_to_num(imputer.statistics_), imputer.indicator_.features_
        quantiles = ranks.quantiles_
    fields = {"medians": medians, "with_gaps": with_gaps, "quantiles": quantiles}
    return made("table features", levels=levels, **fields)


def _block_name(old: str) -> str:
    return old.replace("embedding ", "embedding of ") if old.startswith("embedding ") else old


def _term(old: Any) -> State:
    if "stored" not in vars(old):
        return made("kernel term", **vars(old) | {"names": [*map(_block_name, old.names)]})
    rows, values = old.stored
    coefficients = values if rows is None else rows.T @ values
    return made("linear term", name=_block_name(old.name), prior=1.0, coefficients=coefficients)


def probe(old: Any, codes_of: list[np.ndarray] | None = None) -> State:
    """Convert a probe of formats 2 to 4."""
    head, kind = old.head, type(old.head.output).__name__
    fields = {name.replace("kinship", "scaling"): v for name, v in vars(head.output).items()}
    tfidfs = {
        f"{unit} of {name}": _tfidf(tfidf)
        for name, by_unit in old.ngrams.vectorizers.items()
        for unit, tfidf in by_unit.items()
    }
    output, terms = made(_OUTPUTS.get(kind, kind.lower()), **fields), [*map(_term, head.terms)]
    table = _table_features(old.table.steps, codes_of)
    return _probe(output, terms, head.intercept, tfidfs, table)


def first_probe(old: Any, steps: State) -> State:
    """Convert a probe of format 1, which had linear terms only, in a fixed order."""
    texts = [name for name in steps if name.startswith("ngrams ")]
    tfidfs = {name.replace("ngrams", "characters of", 1): _tfidf(steps[name]) for name in texts}
    names = [*tfidfs, *["categories"] * ("categories" in steps)]
    names += ["numbers", "splines"] * ("ranks" in steps)
    *coefficients, constant = old.coefs_
    names = [f"embedding of {number}" for number in range(len(coefficients) - len(names))] + names
    pairs = zip(names, coefficients, strict=True)
    terms = [made("linear term", name=name, prior=1.0, coefficients=c) for name, c in pairs]
    output = made("numbers", centre=old.centre_[0], spread=old.spread_)
    if count := old.n_classes:
        output = made("classes", n_classes=count, n_outputs=1 if count == 2 else count)
        output |= {"slopes": np.array([old.slope_, 0]), "bias": old.bias_, "spread": old.spread_}
        output["prior"] = np.full(count, 1 / count)
    return _probe(output, terms, constant[0], tfidfs, _table_features(steps, None))


def _probe(output: State, terms: list[State], intercept: Any, tfidfs: State, table: State) -> State:
    head = made("block head", output=output, terms=terms, intercept=intercept)
    return made("probe", head=head, tfidfs=tfidfs, table=table)


def cell_learner(old: Any) -> State:
    """Convert a cell learner, and its network to plain arrays."""
    fields = {name.removesuffix("_"): value for name, value in vars(old).items()}
    weights, inputs = _weights(network := fields.pop("network")), old.inputs
    if "model" in vars(inputs):
        spread = vars(network)["_modules"]["cells"].spread
        inputs = made("frozen cells", name=CELLS, means=weights["cells.means"], spread=spread)
    else:
        levels = hashes(text for _, text in inputs.categories)
        levels ^= hashes(name for name, _ in inputs.categories)
        ones = np.ones(len(weights["cells.identity"]))  # Its carrier scales the numbers.
        inputs = made("learned cells", levels=levels, means=0 * ones, spreads=ones)
    return made("cell learner", **fields | {"inputs": inputs, "weights": weights})


def _weights(module: Any, prefix: str = "") -> dict[str, np.ndarray]:
    state = vars(module)
    tensors = {**state["_parameters"], **state["_buffers"]}.items()
    found = {prefix + name: each.detach().numpy() for name, each in tensors if each is not None}
    for name, inner in state["_modules"].items():
        found |= _weights(inner, f"{prefix}{name}.")
    return found
