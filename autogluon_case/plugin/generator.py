"""The AutoGluon feature generator."""

import os
import time
import uuid
from collections.abc import Iterator
from typing import Any, Literal

import numpy as np
import pandas as pd
import torch
from autogluon.common.utils.resource_utils import ResourceManager
from autogluon.features.generators import AbstractFeatureGenerator
from cachetools import LRUCache

from autogluon_case.engine.source import ModelUnavailableError
from autogluon_case.estimators.budget import TimeBudgetError, fetch_in_time
from autogluon_case.estimators.ngrams import ReducedTfidf, ngram_columns
from autogluon_case.estimators.projection import Embedded
from autogluon_case.estimators.recipes import DEFAULT_MODEL
from autogluon_case.estimators.transformer import CASETransformer
from autogluon_case.plugin import side_columns
from autogluon_case.plugin.appending import AppendingGenerator, Task, free_names, logger
from autogluon_case.text.columns import has_meaningful_strings
from autogluon_case.text.frames import as_frame, select

MAX_CARRIED_BYTES = 1 << 30
_LARGER_MODEL_HEADROOM = 8
_DOWNLOAD_SECONDS = 60
_TARGET_TYPES = {
    "binary": "classification",
    "multiclass": "classification",
    "regression": "regression",
    "quantile": "regression",
}

# The rows that a generator last primed from, by the name that it shares with its copies.
_primed_from: LRUCache[str, np.ndarray] = LRUCache(maxsize=4)


class CASEFeatureGenerator(AppendingGenerator):
    """AutoGluon's own features, plus ``case_0``, ``case_1``... from a ``CASETransformer``.

    Parameters
    ----------
    model : str or path
        A causal language model: a Hugging Face name or a folder.
    base : feature generator, None or False
        Makes the other features. None is AutoGluon's default, and False leaves them out.
    prime_from : DataFrame
        Training rows, label included, to take the context and the projection from. It gives the
        stock ``TabularPredictor`` real class names and a context free of ``tuning_data``.
    label : str
        The label's column in ``prime_from``, if it is not the only column that the features lack.
    force : bool
        Runs the language model even on a table without meaningful strings.
    larger_model : str or path
        Used in place of ``model`` when a time limit is known and leaves ample room.
    tfidf_components : int
        Also appends this many TF-IDF columns for each varied text column, for the trees.
        ``CASE-PROBE`` has n-grams of its own, so presets with it set 0.
    verbosity : int
        As in AutoGluon's generators.
    **params
        Any other parameter of ``CASETransformer``.

    Attributes
    ----------
    transformer_ : CASETransformer or None
        None if the language model was skipped.
    """

    def __init__(
        self,
        model: str | os.PathLike[str] = DEFAULT_MODEL,
        *,
        base: AbstractFeatureGenerator | Literal[False] | None = None,
        prime_from: pd.DataFrame | None = None,
        label: str | None = None,
        force: bool = False,
        larger_model: str | os.PathLike[str] | None = None,
        tfidf_components: int = 20,
        verbosity: int = 2,
        **params: Any,
    ) -> None:
        super().__init__(base, verbosity)
        self.params = CASETransformer(model, **params).get_params()
        self.prime_from = prime_from
        self.label = label
        self.force = force
        self.larger_model = larger_model
        self.tfidf_components = tfidf_components
        self._family = uuid.uuid4().hex

    def _fit_columns(self, X: pd.DataFrame, task: Task, taken: set[str]) -> pd.DataFrame:
        self.transformer_: CASETransformer | None = None
        self.tfidf_: ReducedTfidf | None = None
        self.case_columns_: list[str] = []
        self.text_columns_: list[str] = []
        self._taken = sorted(name for name in taken if name.startswith(("case_", "tfidf_")))
        rows, labels = self._priming_rows(X, task)
        self.prime_from = None  # The predictor must not carry the user's table.
        chosen = not isinstance(self.params["columns"], str | None)
        if not (self.force or chosen or self.base is False or has_meaningful_strings(rows)):
            logger.info("CASE is skipped: no column holds meaningful strings (force=True runs it).")
            return X[[]]
        self.text_columns_ = ngram_columns(select(rows, self.params["columns"]) if chosen else rows)
        if self.tfidf_components:
            self.tfidf_ = ReducedTfidf(rows[self.text_columns_], self.tfidf_components)
        self.raw_columns_ = list(self.text_columns_)
        try:
            self.transformer_ = transformer = self._new_transformer(X, task)
            embedded = self._embedding_columns(
                transformer.fit_stream(rows, labels, X), fitting=True
            )
        except TimeBudgetError as error:
            logger.warning(f"CASE is skipped to keep the time limit: {error}.")
            self.transformer_, self.case_columns_ = None, []
            return self._text_columns(X)
        self.raw_columns_ += transformer.columns_
        return pd.concat([embedded, self._text_columns(X)], axis=1)

    def _columns(self, X: pd.DataFrame) -> pd.DataFrame:
        if self.transformer_ is None:
            return self._text_columns(X)
        self.transformer_.verbose = self.params["verbose"] and self._shows_progress
        # Not from the fit's cache: AutoGluon times this call on training rows for infer_limit.
        embedded = self._embedding_columns(self.transformer_.stream(X, cache_scope="prediction"))
        return pd.concat([embedded, self._text_columns(X)], axis=1)

    def _embedding_columns(self, chunks: Iterator[Embedded], fitting: bool = False) -> pd.DataFrame:
        assert self.transformer_ is not None
        reduced, packed = [], []
        for chunk in chunks:
            projection, reader = self.transformer_.projection_, self.transformer_.reader_
            if fitting:
                self.case_columns_ = free_names("case", len(projection.components), self._taken)
                self._carries_vectors = self._n_rows * len(projection.mean) <= MAX_CARRIED_BYTES
            reduced.append(projection(chunk))
            if self._carries_vectors:
                n_blocks = reader.readout().n_blocks(len(reader.pooled_columns))
                packed += side_columns.pack_vectors(projection.scaled(chunk), n_blocks)
        values = np.vstack(reduced) if reduced else np.empty((0, len(self.case_columns_)), "f4")
        out = pd.DataFrame(values, columns=self.case_columns_)
        if self._carries_vectors:
            out[side_columns.VECTORS] = pd.Series(packed, dtype=object)
        return out

    def _text_columns(self, X: pd.DataFrame) -> pd.DataFrame:
        out = X[[]].copy()
        if self.tfidf_:
            values = self.tfidf_.transform(X)
            out = pd.DataFrame(values, columns=free_names("tfidf", values.shape[1], self._taken))
        if self.text_columns_:
            texts = side_columns.pack_texts(X, self.text_columns_, short=False)
            out[side_columns.TEXTS] = pd.Series(texts, dtype=object)
        return out

    def _priming_rows(self, X: pd.DataFrame, task: Task) -> tuple[pd.DataFrame, pd.Series | None]:
        self._n_rows = len(X)
        if self.prime_from is not None:
            frame = as_frame(self.prime_from)
            return select(frame, list(X.columns)), frame[self._label_in(frame, X, task)]
        if task.labels is None:
            return X, None
        # Rows without a label are AutoGluon's unlabeled_data.
        labels = task.labels.dropna()
        rows = X.loc[labels.index]
        # Dynamic stacking first fits a copy of this generator on most of the rows. Priming from
        # the same ones gives the same context, and then their vectors are in the cache.
        hashes = pd.util.hash_pandas_object(
            pd.concat([rows, labels], axis=1, ignore_index=True), index=False
        )
        earlier = _primed_from.setdefault(self._family, hashes.to_numpy())
        if len(rows) / 2 < len(earlier) < len(rows) and np.isin(earlier, hashes).all():
            first = hashes.drop_duplicates()
            again = first.index[pd.Index(first).get_indexer(earlier)]
            return rows.iloc[again], labels.iloc[again]
        return rows, labels

    def _label_in(self, frame: pd.DataFrame, X: pd.DataFrame, task: Task) -> str:
        named = self.label if self.label is not None else getattr(task.labels, "name", None)
        extra = [name for name in frame.columns if name not in X.columns]
        if named is None and len(extra) == 1:
            return extra[0]
        if str(named) not in extra:
            raise ValueError(f"Name the label of prime_from: label= must be one of {extra}.")
        return str(named)

    def _new_transformer(self, X: pd.DataFrame, task: Task) -> CASETransformer:
        transformer = CASETransformer(**self.params)
        transformer.verbose = transformer.verbose and self._shows_progress
        allowed = min(self.num_cpus or ResourceManager.get_cpu_count(), torch.get_num_threads())
        if transformer.num_cpus is None and allowed < torch.get_num_threads():
            transformer.num_cpus = allowed
        if transformer.target_type == "auto":
            transformer.target_type = _TARGET_TYPES.get(task.problem_type or "", "auto")
        own = None if transformer.time_limit is None else time.monotonic() + transformer.time_limit
        deadline = min((d for d in (task.deadline, own) if d is not None), default=None)
        if deadline is None:
            return transformer
        if self.larger_model is not None and deadline - time.monotonic() > _DOWNLOAD_SECONDS:
            fetch_in_time(transformer.model, transformer.revision, deadline)
            fetched_by = deadline - _LARGER_MODEL_HEADROOM * transformer.estimate_seconds(X)
            if fetched_by - time.monotonic() > _DOWNLOAD_SECONDS:
                try:
                    fetch_in_time(self.larger_model, None, fetched_by)
                    transformer.set_params(model=self.larger_model, revision=None)
                except (ModelUnavailableError, TimeBudgetError):
                    logger.info(f"CASE could not get {self.larger_model}.")
            logger.info(f"CASE uses {transformer.model}.")
        return transformer.set_params(time_limit=deadline - time.monotonic())
