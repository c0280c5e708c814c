"""Looking into a fitted predictor."""

from typing import Any

import pandas as pd
from autogluon.common.features.types import S_TEXT_NGRAM
from autogluon.tabular import TabularPredictor

from autogluon_case.engine.loading import load_tokenizer
from autogluon_case.estimators.transformer import CASETransformer
from autogluon_case.plugin import side_columns
from autogluon_case.plugin.appending import AppendingGenerator, nested
from autogluon_case.plugin.generator import CASEFeatureGenerator
from autogluon_case.plugin.seam import generator_of
from autogluon_case.text.cells import cell_text

_MOST_CLASSES_IN_LEGEND = 20


def prompt_text(predictor: TabularPredictor, rows: pd.DataFrame | None = None) -> str:
    """What the language model read: the context, or the whole prompt of each of ``rows``."""
    transformer = _transformer(predictor)
    if rows is not None:
        return "\n\n".join(transformer.prompts(rows))
    ids = transformer.prefix_ids_
    return str(load_tokenizer(transformer.encoder_.source).decode(ids)) if ids else ""


def grouped_importance(
    predictor: TabularPredictor, data: pd.DataFrame, **options: Any
) -> pd.DataFrame:
    """The fall in score when all CASE columns are shuffled together, beside the other groups'.

    ``data`` is embedded once. ``options`` go to ``predictor.feature_importance``.
    """
    generators = _generators(predictor)
    if not generators:
        raise ValueError("This predictor was not fitted with a CASE or cell generator.")
    present = predictor.transform_features(data.head(1)).columns
    ngrams = predictor.feature_metadata.get_features(required_special_types=[S_TEXT_NGRAM])
    groups = {"CASE": [side_columns.VECTORS], "cell embeddings": [side_columns.CELLS]}
    groups["n-grams"] = [side_columns.TEXTS, *ngrams]
    stems = {"case": "CASE", "tfidf": "n-grams", "cell": "cell embeddings"}
    for name in (name for generator in generators for name in generator.added_columns_):
        groups[stems[name.partition("_")[0]]].append(name)
    grouped = {name for names in groups.values() for name in names}
    groups["other features"] = [name for name in present if name not in grouped]
    features = [(group, [n for n in names if n in present]) for group, names in groups.items()]
    features = [(group, names) for group, names in features if names]
    return predictor.feature_importance(
        data, features=features, feature_stage="transformed", **options
    )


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


def _generators(predictor: TabularPredictor) -> list[AppendingGenerator]:
    if not predictor.is_fit:
        raise ValueError("The predictor is not fitted.")
    return [found for found in nested(generator_of(predictor), "base_") if found.is_fit()]


def _transformer(predictor: TabularPredictor) -> CASETransformer:
    for generator in _generators(predictor):
        if isinstance(generator, CASEFeatureGenerator) and generator.transformer_ is not None:
            return generator.transformer_
    raise ValueError("This predictor has no CASE columns: CASE was not used, or was skipped.")
