"""The scikit-learn transformer."""

import logging
import os
import time
from collections.abc import Iterator, Sequence
from contextlib import closing
from itertools import chain, islice
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import _check_feature_names_in, check_is_fitted

from autogluon_case.engine import hardware
from autogluon_case.engine.backbone import EngineSpec
from autogluon_case.engine.embedder import Embedder
from autogluon_case.engine.loading import load_tokenizer
from autogluon_case.engine.source import ModelSource
from autogluon_case.estimators.base import TableTransformer, draw_seed, training_frame
from autogluon_case.estimators.budget import Estimate, fetch_in_time
from autogluon_case.estimators.context import row_key
from autogluon_case.estimators.embedding_run import EmbeddingRun
from autogluon_case.estimators.projection import Embedded, Projection
from autogluon_case.estimators.reader import Reader
from autogluon_case.estimators.recipes import DEFAULT_MODEL, check_count, find_recipe
from autogluon_case.text.frames import select
from autogluon_case.text.targets import Target

PROJECTION_ROWS = 4096
_LONG_JOB_SECONDS = 30
_OVERRUN = 1.25

logger = logging.getLogger("autogluon.case")


class CASETransformer(TableTransformer):
    """Embeds rows with a language model that has read labelled training rows, then applies PCA.

    No row, nor a duplicate of it, is embedded against its own label. Parameters that default to
    None take the recipe's value.

    Parameters
    ----------
    model : str or path
        A causal language model: a Hugging Face name or a folder.
    recipe : {"auto", "plain", "paper"}
        "auto" is "paper" for SAP/CASE, the recorded recipe for a tuned model, and else "plain".
    n_components : int
        Output columns; fewer if the table has too few distinct rows.
    device, dtype : str
        "auto", or names such as "cuda:1" and "float32".
    random_state : int, RandomState or None
        Seeds the choice of context rows.
    columns : "auto", "all" or list of str
        The columns read. "auto" takes those that hold words.
    context_rows, context_tokens : int
        Limits on the context. ``context_rows=0`` leaves only the header.
    cell_tokens : int
        Where a cell is cut.
    readout : list of (float, str)
        Depths, as fractions of the model's, each with "last", "mean" or "cells" pooling.
    target_type : {"auto", "classification", "regression"}
    revision : str
        A hub branch, tag or commit. The commit in use is pinned at fit.
    time_limit : float
        Seconds for the fit. The work shrinks to it, or ``TimeBudgetError`` is raised.
    cache_dir : str or path
        Keeps vectors on disk, so that a killed or repeated run resumes.
    ray_workers : int or "auto"
        Embeds on that many Ray actors.
    num_cpus : int
        The most threads used.
    verbose : bool
        Shows a progress bar on long work.

    Examples
    --------
    >>> import pandas as pd
    >>> X = pd.DataFrame({"name": ["oak", "trout", "elm", "cod", "birch", "eel"]})
    >>> CASETransformer(n_components=2).fit_transform(X, ["tree", "fish"] * 3).columns.tolist()
    ['case_0', 'case_1']
    """

    def __init__(
        self,
        model: str | os.PathLike[str] = DEFAULT_MODEL,
        *,
        recipe: str = "auto",
        n_components: int = 32,
        device: str = "auto",
        dtype: str = "auto",
        random_state: Any = 0,
        columns: str | Sequence[str] | None = None,
        context_rows: int | None = None,
        context_tokens: int | None = None,
        cell_tokens: int | None = None,
        readout: Sequence[tuple[float, str]] | None = None,
        target_type: str = "auto",
        revision: str | None = None,
        time_limit: float | None = None,
        cache_dir: str | os.PathLike[str] | None = None,
        ray_workers: int | str | None = None,
        num_cpus: int | None = None,
        verbose: bool = True,
    ) -> None:
        self.model = model
        self.recipe = recipe
        self.n_components = n_components
        self.device = device
        self.dtype = dtype
        self.random_state = random_state
        self.columns = columns
        self.context_rows = context_rows
        self.context_tokens = context_tokens
        self.cell_tokens = cell_tokens
        self.readout = readout
        self.target_type = target_type
        self.revision = revision
        self.time_limit = time_limit
        self.cache_dir = cache_dir
        self.ray_workers = ray_workers
        self.num_cpus = num_cpus
        self.verbose = verbose

    def fit(self, X: Any, y: Any = None) -> "CASETransformer":
        """Choose the context from the rows that have a label, and fit the projection."""
        list(self.fit_stream(X, y, apply_to=None))
        return self

    def fit_transform(self, X: Any, y: Any = None) -> pd.DataFrame:
        frame = training_frame(X)
        return self._to_frame(self.fit_stream(X, y, apply_to=frame), frame.index)

    def transform(self, X: Any) -> pd.DataFrame:
        frame = self._fitted_frame(X)
        return self._to_frame(self.stream(frame), frame.index)

    def embed(self, X: Any) -> np.ndarray:
        """The raw vectors, before scaling and PCA."""
        frame = self._fitted_frame(X)
        blocks = (chunk.vectors for chunk in self.stream(frame))
        return _stack(blocks, len(frame), len(self.projection_.mean))

    def tokenize(self, X: Any) -> list[list[int]]:
        """The token ids that follow the prefix, for each row."""
        frame = self._fitted_frame(X)
        return self.reader_.row_format().queries(frame)

    def prompts(self, X: Any) -> list[str]:
        """All that the model reads for each row, as text: the row's own prefix, then the row."""
        rows = self.tokenize(X)
        spares = (self.context_.guard.get(row_key(ids, self.reader_.seed), 0) for ids in rows)
        prefixes = (self.context_.prefixes[spare].tolist() for spare in spares)
        decode = load_tokenizer(self.reader_.source).decode
        return [decode(prefix + ids) for prefix, ids in zip(prefixes, rows, strict=True)]

    @property
    def prefix_ids_(self) -> list[int]:
        """The header and the context rows."""
        return self.context_.prefixes[0].tolist()

    @property
    def columns_(self) -> list[str]:
        return self.reader_.columns

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        check_is_fitted(self)
        _check_feature_names_in(self, input_features)
        return np.array(
            [f"case_{i}" for i in range(len(self.projection_.components))], dtype=object
        )

    def estimate_seconds(self, X: Any) -> float:
        """How long ``fit_transform`` would embed for, from the speed on a few rows."""
        frame = training_frame(X)
        reader = self._new_reader(frame, Target.read(None, frame).name)
        return Estimate(reader, frame, self._spec(reader)).seconds(reader)

    def fit_stream(self, X: Any, y: Any, apply_to: pd.DataFrame | None) -> Iterator[Embedded]:
        """Fit on ``X``, then yield ``apply_to``'s raw vectors in chunks. No row is run twice."""
        start = time.monotonic()
        frame = training_frame(X)
        target = Target.read(y, frame, self.target_type)
        if self.time_limit is not None:
            fetch_in_time(self.model, self.revision, start + self.time_limit)
        reader = self._new_reader(frame, target.name)
        work = frame.head(PROJECTION_ROWS) if apply_to is None else apply_to
        reader = self._plan(reader, work, start)
        chooser = reader.chooser(frame, target)
        context = chooser.guarded(reader.row_format().header())
        # With the guarded rows in the sample, no later chunk has a spare prefix primed again.
        drawn = np.random.default_rng(0).permutation(len(frame))[:PROJECTION_ROWS]
        sample = frame.iloc[np.union1d(drawn, chooser.rows_with(list(context.guard)))]
        deadline = None if self.time_limit is None else start + _OVERRUN * self.time_limit
        run = EmbeddingRun(
            reader, context, self._embedder(reader), len(work), self.verbose, deadline
        )
        with closing(run):
            embedded, shifts = run.embed_sample(sample, frame.iloc[context.anchors])
            projection = Projection.fit(
                embedded, shifts, self.n_components, reader.recipe.standardize
            )
            self.reader_, self.context_, self.projection_ = reader, context, projection
            self._record_columns(X, frame)
            if apply_to is not None:
                yield from run.stream(apply_to)

    def stream(self, frame: pd.DataFrame, cache_scope: str = "") -> Iterator[Embedded]:
        """The raw vectors, in chunks."""
        frame = select(frame, self.columns_)
        embedder = self._embedder(self.reader_, cache_scope)
        run = EmbeddingRun(self.reader_, self.context_, embedder, len(frame), self.verbose)
        with closing(run):
            yield from run.stream(frame)

    def _new_reader(self, frame: pd.DataFrame, label_name: str) -> Reader:
        check_count("n_components", self.n_components, 1)
        if self.num_cpus is not None:
            check_count("num_cpus", self.num_cpus, 1)
        if self.ray_workers not in (None, "auto"):
            check_count("ray_workers", self.ray_workers, 1)
        elif self.ray_workers is None:
            hardware.choose_dtype(self.dtype, hardware.choose_device(self.device))
        source = ModelSource.pin(self.model, self.revision)
        settings = ("columns", "context_rows", "context_tokens", "cell_tokens", "readout")
        recipe = find_recipe(self.recipe, source).override(
            **{s: getattr(self, s) for s in settings}
        )
        reader = Reader.for_table(frame, source, recipe, label_name, draw_seed(self.random_state))
        reader.row_format()  # Refuses too wide a table before any weights load.
        return reader

    def _plan(self, reader: Reader, work: pd.DataFrame, start: float) -> Reader:
        if self.ray_workers:  # This process's speed says nothing of a cluster's.
            return reader
        estimate = Estimate(reader, work, self._spec(reader))
        if self.time_limit is not None:
            reader = estimate.shrink(reader, start + self.time_limit)
        if self.verbose and estimate.may_be_long():
            seconds = estimate.seconds(reader)
            if seconds > _LONG_JOB_SECONDS:
                logger.info(f"CASE: {len(work):,} rows will take about {seconds / 60:.1f} min.")
        return reader

    def _spec(self, reader: Reader) -> EngineSpec:
        # A predictor that was saved on a GPU still opens without one.
        device = self.device if self.ray_workers or hardware.is_present(self.device) else "auto"
        return EngineSpec(reader.source, reader.readout(), device, self.dtype, self.num_cpus)

    def _embedder(self, reader: Reader, cache_scope: str = "") -> Embedder:
        return Embedder(self._spec(reader), self.cache_dir, self.ray_workers, cache_scope)

    def _to_frame(self, vectors: Iterator[Embedded], index: pd.Index) -> pd.DataFrame:
        first = list(islice(vectors, 1))  # In fit_transform, this is when the fit happens.
        blocks = (self.projection_(chunk) for chunk in chain(first, vectors))
        names = self.get_feature_names_out()
        return pd.DataFrame(_stack(blocks, len(index), len(names)), index=index, columns=names)


def _stack(blocks: Iterator[np.ndarray], n_rows: int, width: int) -> np.ndarray:
    stacked, start = np.empty((n_rows, width), dtype=np.float32), 0
    for block in blocks:
        stacked[start : start + len(block)] = block
        start += len(block)
    return stacked
