"""These functions look into a fitted predictor."""

from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd
from autogluon.common.features.types import S_TEXT_NGRAM
from autogluon.tabular import TabularPredictor

from autogluon_case.estimators.probe import ProbeEstimator
from autogluon_case.estimators.transformer import CASETransformer
from autogluon_case.inspection.explanation import Explanation, explain_rows
from autogluon_case.inspection.probes import GROUPS, OTHERS, explain_probe, probe_importance
from autogluon_case.plugin.generator import CASEFeatureGenerator
from autogluon_case.plugin.seam import with_generator
from autogluon_case.plugin.subject import generators_of
from autogluon_case.table.cells import cell_text
from autogluon_case.table.frames import as_frame, sample_rows, select

# By a block's role, or the stem of a column's name.
_GROUPS = GROUPS | {
    "case": "CASE",
    "text": "CASE",
    "tfidf": "n-grams",
    "tag": "tags",
    "vector": "vectors",
}
_GROUPS |= dict.fromkeys(("cell", "cells"), "cell embeddings")
_MOST_CLASSES_IN_LEGEND = 20
_MOST_ROWS_SHUFFLED = 5000  # As in AutoGluon.


def prompt_text(predictor: TabularPredictor, rows: pd.DataFrame | None = None) -> str:
    """Return what the language model read: the context, or the whole prompt of each of ``rows``."""
    transformer = _transformer(predictor)
    if rows is not None:
        return "\n\n".join(transformer.prompts(rows))
    return transformer.encoder_.context_text()


def explain(predictor: Any, rows: Any, verbose: bool = True) -> Explanation:
    """Return which words moved each of ``rows``' predictions, and by how much.

    ``predictor`` is a ``TabularPredictor``, whose best model is explained, or a
    ``CASEProbeClassifier`` or ``CASEProbeRegressor``.
    """
    if isinstance(predictor, ProbeEstimator):
        return explain_probe(predictor, rows, verbose)
    generators = generators_of(predictor)
    names = [str(name) for name in predictor.features()]
    words = {n for g in generators for n in g.spec_.free_texts(getattr(g, "word_columns_", []))}

    def predict(frame: pd.DataFrame) -> pd.Series | pd.DataFrame:
        if predictor.problem_type == "quantile":
            middle = min(predictor.quantile_levels, key=lambda level: abs(level - 0.5))
            return predictor.predict(frame)[middle]
        if not predictor.can_predict_proba:
            return predictor.predict(frame)
        return predictor.predict_proba(frame)[predictor.class_labels]

    given, spec = select(as_frame(rows, only=names), names), generators[0].spec_
    frame = spec.read(given).frame  # Its words are those that the readers get.
    return explain_rows(
        predict, frame, words, spec.typical(), verbose, None if frame is given else given
    )


def grouped_importance(predictor: Any, data: Any, y: Any = None, **options: Any) -> pd.DataFrame:
    """Return the fall in score when all CASE columns are shuffled together, and other groups'.

    ``data`` is embedded once. ``options`` go to ``predictor.feature_importance``. A probe estimator
    takes the labels as ``y``, and only the option ``num_shuffle_sets``.
    """
    if isinstance(predictor, ProbeEstimator):
        if y is None:
            raise TypeError("A probe estimator needs the labels: grouped_importance(probe, X, y).")
        return probe_importance(predictor, data, y, **options)
    generators = generators_of(predictor)
    data = sample_rows(data, options.get("subsample_size", _MOST_ROWS_SHUFFLED) or len(data))
    carrier, transformed = generators[0].carrier_, predictor.transform_features(data)
    features = carrier.spread(transformed)
    ngrams = predictor.feature_metadata.get_features(required_special_types=[S_TEXT_NGRAM])
    kinds = {name: "tag" if name.startswith("tag_") else "words" for name in ngrams}
    kinds |= {name: name.partition("_")[0] for each in generators for name in each.added_columns_}
    kinds |= {name: name[0] for name in features if isinstance(name, tuple)}
    groups = [_GROUPS.get(kinds.get(name, ""), OTHERS) for name in features]
    parts = {group: features.loc[:, np.equal(groups, group)] for group in dict.fromkeys(groups)}

    # AutoGluon shuffles a group of columns through one array, which spoils categories. So it is
    # given one column of row numbers for each group.
    def look_up(numbers: pd.DataFrame) -> pd.DataFrame:
        shuffled = (part.iloc[numbers[g]].set_axis(numbers.index) for g, part in parts.items())
        return carrier.gather(pd.concat(shuffled, axis=1))[transformed.columns]

    numbers = pd.DataFrame(dict.fromkeys(parts, range(len(data))))
    numbers[predictor.label] = data[predictor.label].to_numpy()
    stand_in = SimpleNamespace(features_in=list(parts), transform=look_up)
    return with_generator(predictor, stand_in).feature_importance(numbers, **options)


def plot_rows(predictor: TabularPredictor, data: pd.DataFrame, ax: Any = None) -> Any:
    """Scatter ``data`` on the first two CASE columns, coloured by its label. Returns the axes."""
    try:
        from matplotlib import pyplot as plt
    except ImportError as error:
        raise ImportError(
            "plot_rows needs matplotlib: pip install 'autogluon_case[plot]'"
        ) from error
    if predictor.label not in data:
        raise ValueError(f"data lacks the label column {predictor.label!r}.")
    points = (
        _transformer(predictor).transform(data).reindex(columns=["case_0", "case_1"], fill_value=0)
    )
    labels = data[predictor.label]
    with plt.rc_context({"text.parse_math": False}):  # A label such as "$5-$10" is not TeX.
        ax = ax or plt.subplots(layout="constrained")[1]
        if predictor.problem_type in ("regression", "quantile"):
            dots = ax.scatter(*points.to_numpy().T, c=labels.astype(float), s=12)
            ax.figure.colorbar(dots, label=str(predictor.label))
        else:
            codes, names = pd.factorize(labels.astype(object).map(cell_text), sort=True)
            colours = plt.get_cmap("tab10" if len(names) <= 10 else "tab20")
            dots = ax.scatter(*points.to_numpy().T, c=colours(codes % colours.N), s=12)
            shown = names[:_MOST_CLASSES_IN_LEGEND]
            handles = [
                plt.Line2D([], [], marker="o", ls="", color=colours(i)) for i in range(len(shown))
            ]
            ax.legend(handles, [f" {name}" for name in shown], title=str(predictor.label))
        ax.set(xlabel="case_0", ylabel="case_1")
    return ax


def _transformer(predictor: TabularPredictor) -> CASETransformer:
    for generator in generators_of(predictor):
        if isinstance(generator, CASEFeatureGenerator) and generator.transformer_ is not None:
            return generator.transformer_
    raise ValueError("This predictor has no CASE columns: CASE was not used, or was skipped.")
