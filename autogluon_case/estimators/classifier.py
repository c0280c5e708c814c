"""``CASEClassifier`` uses the language model as a few-shot classifier."""

import os
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.special import softmax
from sklearn.base import ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from tqdm.auto import tqdm

from autogluon_case.encoders.prompt import Prompt
from autogluon_case.encoders.recipes import find_recipe
from autogluon_case.engine.files.source import ModelSource
from autogluon_case.estimators.base import TableEstimator, draw_seed, judged, training_frame
from autogluon_case.planning.catalogue import DEFAULT_MODEL
from autogluon_case.storage.state import stable_name
from autogluon_case.table.targets import Target, as_labels

MAX_CLASSES = 100
_ROWS_AT_ONCE = 256


@stable_name
class CASEClassifier(ClassifierMixin, TableEstimator):
    """Read labelled rows, then score each class name as the next row's label.

    A name is scored whole, up to the end of the row, so names may begin alike. Nothing is
    trained, and a context row's own label is in view: score it on other rows. The parameters
    are ``CASETransformer``'s.

    Examples
    --------
    >>> import pandas as pd
    >>> X = pd.DataFrame({"name": ["oak", "trout", "elm", "cod"]})
    >>> classifier = CASEClassifier().fit(X, ["tree", "fish"] * 2)
    >>> classifier.predict(pd.DataFrame({"name": ["salmon"]})).tolist()
    ['fish']
    """

    def __init__(
        self,
        model: str | os.PathLike[str] = DEFAULT_MODEL,
        *,
        recipe: str = "auto",
        context_rows: int = 64,
        context_tokens: int = 4096,
        columns: str | Sequence[str] | None = None,
        cell_tokens: int | None = None,
        device: str = "auto",
        dtype: str = "auto",
        revision: str | None = None,
        random_state: Any = 0,
        verbose: bool = True,
    ) -> None:
        self.model = model
        self.recipe = recipe
        self.context_rows = context_rows
        self.context_tokens = context_tokens
        self.columns = columns
        self.cell_tokens = cell_tokens
        self.device = device
        self.dtype = dtype
        self.revision = revision
        self.random_state = random_state
        self.verbose = verbose

    def fit(self, X: Any, y: Any) -> "CASEClassifier":
        import torch

        from autogluon_case.engine.running import hardware

        frame = training_frame(X)
        if y is None:
            raise ValueError("CASEClassifier requires y to be passed, but the target y is None.")
        labels = as_labels(y, frame)
        target = Target.read(labels, frame, "classification")
        codes, first = np.unique(target.codes, return_index=True)
        classes = np.array(labels.iloc[first[codes >= 0]].tolist())
        if classes.dtype.kind == "f":
            check_classification_targets(classes)
        if not 0 < len(classes) <= MAX_CLASSES:
            raise ValueError(
                f"y has {len(classes)} classes: CASEClassifier takes 1 to {MAX_CLASSES}."
            )
        if hardware.choose_dtype(self.dtype, hardware.choose_device(self.device)) == torch.int8:
            raise ValueError(
                "CASEClassifier needs a float dtype: int8 shifts the model's probabilities, and "
                "nothing is fitted here that would correct them."
            )
        if not isinstance(self.model, str | os.PathLike):
            raise ValueError(f"CASEClassifier scores classes with one model, got {self.model!r}.")
        source = ModelSource.pin(self.model, self.revision)
        settings = ("columns", "context_rows", "context_tokens", "cell_tokens")
        recipe = find_recipe(self.recipe, source).override(
            **{s: getattr(self, s) for s in settings}
        )
        table = judged(frame, self.columns)
        prompt = Prompt.for_table(table, source, recipe, target.name, draw_seed(self.random_state))
        row_format = prompt.row_format()
        endings = row_format.class_labels(target.class_names or [])
        chooser = prompt.chooser(table, target, reserve=max(map(len, endings)))
        self.prefix_ids_ = chooser.unguarded(row_format.header()).prefixes[0].tolist()
        order = np.argsort(classes)
        self.prompt_, self.classes_ = prompt, classes[order]
        self.class_ids_ = [endings[code] for code in order]
        self._record_columns(X, frame, table.spec)
        return self

    def _columns_read(self) -> list[str]:
        return self.prompt_.columns

    def tokenize(self, X: Any) -> list[list[int]]:
        table = self._fitted_table(X)
        return self.prompt_.row_format().queries(table)

    def predict_proba(self, X: Any) -> np.ndarray:
        from autogluon_case.engine.passes.scoring import load_scorer
        from autogluon_case.engine.running import hardware

        table, row_format = self._fitted_table(X), self.prompt_.row_format()
        device = hardware.choose_device(hardware.if_present(self.device))
        scorer = load_scorer(self.prompt_.source, device, hardware.choose_dtype(self.dtype, device))
        scores = np.empty((len(table), len(self.classes_)))
        starts = range(0, len(table), _ROWS_AT_ONCE)
        for start in tqdm(starts, desc="CASE", delay=2, disable=not self.verbose):
            chunk = table.take(slice(start, start + _ROWS_AT_ONCE))
            rows = [tuple(ids) for ids in row_format.queries(chunk)]
            distinct = sorted(set(rows))
            found = scorer.log_probabilities(self.prefix_ids_, distinct, self.class_ids_)
            scores[start : start + len(rows)] = found[[distinct.index(row) for row in rows]]
        return softmax(scores, axis=1)

    def predict(self, X: Any) -> np.ndarray:
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]
