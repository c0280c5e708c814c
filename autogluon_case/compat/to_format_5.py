"""These steps turn an estimator, generator or model of formats 1 to 4 into format 5."""

from collections.abc import Callable
from typing import Any

from autogluon_case.compat import old_objects as old
from autogluon_case.compat.old_objects import State, made

_CELL_CHARS_IN_FORMAT_1 = 4096
_NEW_CELL_PARAMETERS = {"cache_dir": None, "ray_workers": None}


def _transformer(state: State, version: int) -> None:
    state.setdefault("depth", "auto")
    if "reader_" in state:  # Format 1.
        reader, projection = state.pop("reader_"), state.pop("projection_")
        members, narrowing = [old.primed(reader, state.pop("context_"), projection.shifts)], None
        state["spec_"] = old.spec_of_text(reader)
    elif embedding := state.get("embedding_"):
        encoder, projection, narrowing = (
            embedding.encoder,
            embedding.projection,
            embedding.narrowing,
        )
        parts = [encoder.main, encoder.partner] if "main" in vars(encoder) else [encoder]
        members = [old.encoder(part) for part in parts]
        state["spec_"] = old.spec_of_text(vars(parts[0]).get("reader", parts[0]))
    else:
        return
    state["embedding_"] = made(
        "embedding",
        encoder=made("encoder set", members={str(n): each for n, each in enumerate(members)}),
        projection=old.projection(projection),
        narrowing=narrowing and old.projection(narrowing),
    )


def _classifier(state: State, version: int) -> None:
    if reader := state.pop("reader_", None):
        state |= {"prompt_": old.prompt(reader), "spec_": old.spec_of_text(reader)}


def _cell_transformer(state: State, version: int) -> None:
    state |= _NEW_CELL_PARAMETERS
    if "projections_" in state:
        model, columns = old.sentence_model(state.pop("sentence_model_")), state.pop("columns_")
        template = state.pop("template_")
        state["encoder_"] = made("cell encoder", model=model, template=template, columns=columns)
        state["projections_"] = [old.projection(each) for each in state["projections_"]]
        state["spec_"] = old.spec(columns)


def _probe_estimator(state: State, version: int) -> None:
    if "probe_" not in state:
        return
    probe, typed = state["probe_"], state.pop("typed_columns_")
    levels = {name: old.hashes(texts) for name, texts in typed.levels.items()}
    state["spec_"] = old.spec(
        state["_column_names"],
        typical=_not_of(state.pop("typical_"), state["word_columns_"]),
        quantity=old.quantities(typed.quantities),
        is_date=dict.fromkeys(typed.dates, True),
    )
    columns, chars = state.pop("text_columns_"), probe.ngrams.cell_chars
    state["ngrams_"] = made("n-gram encoder", columns=columns, cell_chars=chars)
    state["table_"] = made("table encoder", levels=levels)
    state["probe_"] = old.probe(probe, list(levels.values()))


def _appending_generator(state: State, version: int) -> None:
    if version == 1:
        for name in ("base_options", "num_cpus", "_reuse_steps"):
            del state[name]
        state |= {"task": None, "_known": None}
    if state["_is_fit"]:
        state |= {"num_cpus_": None, "composes_text_": False} if version == 1 else {}
        typical = _not_of(state.pop("typical_", {}), state.get("word_columns_", []))
        names = dict.fromkeys([*state["features_in"], *state["raw_columns_"], *typical])
        quantities = old.quantities(state.get("quantities_", {}))
        state["spec_"] = old.spec(names, typical=typical, quantity=quantities)
        state["carrier_"] = old.carrier()


def _case_generator(state: State, version: int) -> None:
    state["params"] = {"depth": "auto"} | state["params"]
    for name in ("_family", "_n_rows", "case_columns_"):
        state.pop(name, None)
    if not state["_is_fit"]:
        return
    if version == 1:
        state |= {"taken_": state.pop("_taken"), "word_columns_": state["raw_columns_"]}
    has_vectors = state.pop("_carries_vectors" if version == 1 else "carries_vectors_", False)
    texts, amounts = state.pop("text_columns_"), list(state.pop("quantities_", {}))
    chars, tfidf = state.pop("text_chars_", _CELL_CHARS_IN_FORMAT_1), state["tfidf_"]
    counter = "hashed n-grams" if version == 1 else "n-gram encoder"
    state.update(
        amounts_=amounts,
        feeds_probe_=True,
        ngrams_=made(counter, columns=list(tfidf.pipelines) if tfidf else [], cell_chars=chars),
        tfidf_=tfidf and old.reduced_tfidf(tfidf),
        carrier_=old.carrier(
            has_vectors=has_vectors, texts=texts if texts or amounts else None, cell_chars=chars
        ),
    )


def _cell_generator(state: State, version: int) -> None:
    state["params"] = state["params"] | _NEW_CELL_PARAMETERS
    if state["_is_fit"]:
        transformer = state["transformer_"]
        state["own_block_"], state["carrier_"] = old.CELLS, old.carrier(cells=state["raw_columns_"])
        state["encoders_"] = {old.CELLS: transformer.encoder_} if transformer else {}
        state["device_"] = transformer.device if transformer else state["params"]["device"]


def _probe_model(state: State, version: int) -> None:
    if state["model"] is None:
        return
    state["params_trained"] = state["params_trained"] | {"folds": 0}
    if version > 1:
        state["carrier"] = old.carrier(cell_chars=state["model"].ngrams.cell_chars)
        state["model"] = old.probe(state["model"])
        return
    steps, features = state.pop("_encoders"), state["_feature_metadata"].get_features
    derived, flags = ["bool", "text_embedding_dr", "text_special"], ["category", "bool"]
    categories = features(valid_raw_types=flags) + features(required_special_types=["bool"])
    numbers = features(valid_raw_types=["int", "float"], invalid_special_types=derived)
    reads_reduced = state["params"]["embedding"] and "__case_vectors__" not in state["features"]
    state |= {
        "categories": list(dict.fromkeys(categories)) if "categories" in steps else [],
        "numbers": numbers if "ranks" in steps else [],
        "reduced": features(required_special_types=derived[1:2]) * reads_reduced,
        "stacked": [],
        "carrier": old.carrier(cell_chars=_CELL_CHARS_IN_FORMAT_1, is_format_1=True),
        "model": old.first_probe(state["model"], steps),
    }


def _cell_model(state: State, version: int) -> None:
    if (learner := state["model"]) is not None:
        inputs, models = learner.inputs, {}
        if "model" in vars(inputs):
            models[old.CELLS] = old.sentence_model(inputs.model), inputs.template
        kept = {name: vars(inputs)[name] for name in ("device", "scales") if name in vars(inputs)}
        state["carrier"] = old.carrier(cell_models=models, **kept)
        state["model"] = old.cell_learner(learner)


def _not_of(values: State, names: list[str]) -> State:
    return {name: value for name, value in values.items() if name not in names}


STEPS: dict[str, Callable[[State, int], Any]] = {
    "CASETransformer": _transformer,
    "CASEClassifier": _classifier,
    "CellTransformer": _cell_transformer,
    "ProbeEstimator": _probe_estimator,
    "AppendingGenerator": _appending_generator,
    "CASEFeatureGenerator": _case_generator,
    "CellFeatureGenerator": _cell_generator,
    "CASEProbeModel": _probe_model,
    "CellModel": _cell_model,
}
