"""``CASETransformer`` embeds a table's rows for scikit-learn."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import _check_feature_names_in, check_is_fitted

from autogluon_case.encoders.blocks import Blocks
from autogluon_case.encoders.embedding import Embedded, Embedding
from autogluon_case.encoders.projection import SAMPLE_ROWS
from autogluon_case.encoders.recipes import check_count
from autogluon_case.encoders.run import Run, Runtime
from autogluon_case.encoders.sets import EncoderSet
from autogluon_case.engine.files.source import ModelSource
from autogluon_case.estimators.base import TableTransformer, draw_seed, judged, training_frame
from autogluon_case.estimators.parameters import EmbeddingParameters
from autogluon_case.planning import sources
from autogluon_case.planning.budget import Budget
from autogluon_case.planning.candidates import RECIPE_SETTINGS, Request
from autogluon_case.planning.catalogue import DEFAULT_MODEL
from autogluon_case.planning.plan import Plan
from autogluon_case.storage.state import stable_name
from autogluon_case.table.spec import Table
from autogluon_case.table.targets import Target, label_columns

_READERS_COLUMNS = ["model", "depth", "columns", "cell_tokens", "context_tokens"]
_READERS_COLUMNS += ["score", "gain", "error", "cost", "kept"]


@stable_name
class CASETransformer(TableTransformer, EmbeddingParameters):
    """Embed rows with a language model that has read labelled training rows, then apply PCA.

    No row, nor a duplicate of it, is embedded against its own label. Parameters that default to
    None take the recipe's value.

    Parameters
    ----------
    model : str, path, or a list of those
        A causal language model or a sentence-transformers one: a Hugging Face name or a folder.
        Every model of a list reads the table, and their vectors stand side by side.
        "auto" reads with a few small models, and drops those that add nothing.
    depth : "auto" or int
        The layers that run; 0 pools the token embeddings. "auto" runs as many as fit.
    recipe : {"auto", "plain", "terse", "paper"}
        "auto" is "paper" for SAP/CASE, and the recorded recipe for a tuned model. Else it is
        "plain" for a model or a depth that you name, and "terse", which has fewer tokens, for ours.
    n_components : int
        Output columns; fewer if the table has too few distinct rows.
    device, dtype : str
        "auto", or names such as "cuda:1", "float32" and "int8".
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
        Seconds for the fit. Depth is given up to keep it, down to 0.
    cache_dir : str or path
        Keeps vectors on disk, so that a killed or repeated run resumes.
    ray_workers : int or "auto"
        Embeds on that many Ray actors.
    num_cpus : int
        The most threads used.
    verbose : bool
        Shows a progress bar on long work.

    Attributes
    ----------
    model_, depth_ : str, int
        Of the first model that runs.
    depths_ : dict
        The depth of each model that runs, by its name.
    readers_ : DataFrame
        Each reader that has read, with its score, its cost and whether it was kept.
    columns_ : list of str

    Examples
    --------
    >>> import pandas as pd
    >>> X = pd.DataFrame({"name": ["oak", "trout", "elm", "cod", "birch", "eel"]})
    >>> CASETransformer(n_components=2).fit_transform(X, ["tree", "fish"] * 3).columns.tolist()
    ['case_0', 'case_1']
    """

    def fit(self, X: Any, y: Any = None) -> "CASETransformer":
        """Choose the context from the rows that have a label, and fit the projection."""
        budget = Budget().within(self.time_limit)
        table = judged(frame := training_frame(X), self.columns, budget)
        self.fit_table(table, y, budget=budget)
        self._record_columns(X, frame, table.spec)
        return self

    def fit_transform(self, X: Any, y: Any = None) -> pd.DataFrame:
        budget = Budget().within(self.time_limit)
        table = judged(frame := training_frame(X), self.columns, budget)
        embedded, _ = self.fit_table(table, y, apply_to=table, budget=budget)
        self._record_columns(X, frame, table.spec)
        return pd.DataFrame(embedded.columns, frame.index, self.get_feature_names_out())

    def transform(self, X: Any) -> pd.DataFrame:
        table = self._fitted_table(X)
        columns = self.apply(table).columns
        return pd.DataFrame(columns, table.frame.index, self.get_feature_names_out())

    def embed(self, X: Any) -> np.ndarray:
        """Return the raw vectors, before scaling and PCA."""
        table = self._fitted_table(X)
        with self._threads(), self.runtime().run(len(table)) as run:
            return self.embedding_.raw(table, run)

    def tokenize(self, X: Any) -> list[list[int]]:
        """Return the token ids that follow the prefix, for each row."""
        table = self._fitted_table(X)
        return self.encoder_.tokenize(table)

    def prompts(self, X: Any) -> list[str]:
        """Return all that the model reads for each row, as text: the row's own prefix, then the
        row.
        """
        table = self._fitted_table(X)
        return self.encoder_.prompts(table)

    @property
    def encoder_(self) -> EncoderSet:
        return self.embedding_.encoder

    @property
    def model_(self) -> str:
        return self.encoder_.source.name

    @property
    def depth_(self) -> int:
        return self.encoder_.depth

    @property
    def depths_(self) -> dict[str, int]:
        return {part.source.name: part.depth for part in self.encoder_.parts}

    @property
    def readers_(self) -> pd.DataFrame:
        return pd.DataFrame(self.trial_, columns=_READERS_COLUMNS)

    @property
    def columns_(self) -> list[str]:
        return self.encoder_.columns

    @property
    def prefix_ids_(self) -> list[int]:
        """Return the header and the context rows. Depth 0 and sentence models have none."""
        return self.encoder_.prefix_ids

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        check_is_fitted(self)
        _check_feature_names_in(self, input_features)
        count = len(self.embedding_.projection.components)
        return np.array([f"case_{i}" for i in range(count)], dtype=object)

    def estimate_seconds(self, X: Any, y: Any = None) -> float:
        """Return how long ``fit_transform`` would take without a limit, from the speed on a few
        rows.

        It takes it that no reader is dropped, and that no large model joins.
        """
        with self._threads():
            table = judged(training_frame(X), self.columns)
            return self._plan(table, y, table, Budget()).estimate_seconds()

    def fit_table(
        self,
        table: Table,
        y: Any,
        apply_to: Table | None = None,
        *,
        for_heads: bool = False,
        budget: Budget | None = None,
        larger_model: sources.Model | Sequence[sources.Model] | None = None,
    ) -> tuple[Embedded, Plan]:
        """Fit on ``table`` and embed ``apply_to``, in one pass that runs no row twice."""
        rows = table.take([]) if apply_to is None else apply_to

        def work(encoder: EncoderSet, blocks: Blocks, run: Run) -> tuple[Embedding, Embedded]:
            fitted_on, n_rows = table.take(plan.rows), for_heads * len(rows)
            embedding, sample = Embedding.fit(encoder, fitted_on, blocks, self.n_components, n_rows)
            return embedding, embedding.apply(rows, run, for_heads, sample)

        with self._threads():
            budget = (budget or Budget()).within(self.time_limit)
            plan = self._plan(table, y, apply_to, budget, larger_model, for_heads)
            self.embedding_, embedded = plan.carry_out(work)
        self.trial_ = plan.readers
        self._record_columns(table.frame, table.frame, table.spec)
        return embedded, plan

    def apply(self, table: Table, for_heads: bool = False) -> Embedded:
        with self._threads(), self.runtime().run(len(table)) as run:
            return self.embedding_.apply(Table(table.frame, self.spec_), run, for_heads)

    def _plan(
        self,
        table: Table,
        y: Any,
        apply_to: Table | None,
        budget: Budget,
        larger_model: sources.Model | Sequence[sources.Model] | None = None,
        for_heads: bool = False,
    ) -> Plan:
        target, *more = (Target.read(own, table, self.target_type) for own in label_columns(y))
        seed, dtype = draw_seed(self.random_state), self._dtype()
        check_count("n_components", self.n_components, 1)
        settings = {name: getattr(self, name) for name in RECIPE_SETTINGS}
        runtime, named = self.runtime(), self._named_sources(budget)
        asked = table, target, self.recipe, settings, self.depth, seed, dtype, for_heads
        request = Request(*asked, runtime.has_int8(), tuple(more))
        notes = sources.Notes(self.verbose)
        models = sources.CandidateModels(
            request, named, larger_model, runtime.gpu_bytes(), budget, notes
        )
        rows, most = (table, SAMPLE_ROWS) if apply_to is None else (apply_to, None)
        return Plan(models, rows, runtime, budget, most)

    def _dtype(self) -> str:
        """Return the dtype that was asked for, or "int8" where that is the best choice."""
        from autogluon_case.engine.running import hardware

        if self.ray_workers is None:  # Ray's workers have hardware of their own.
            hardware.choose_dtype(self.dtype, hardware.choose_device(self.device))
        elif self.ray_workers != "auto":
            check_count("ray_workers", self.ray_workers, 1)
        if self.dtype == "auto" and self.runtime().is_faster_in_int8():
            return "int8"
        return str(self.dtype).removeprefix("torch.")

    def _named_sources(self, budget: Budget) -> list[ModelSource]:
        """Return the user's models, or none where the choice is ours."""
        if not (isinstance(self.model, str) and self.model == "auto"):
            return sources.named(self.model, self.revision, budget)
        primed_only = (self.readout, self.revision, self.context_rows, self.context_tokens)
        if self.recipe != "auto" or any(setting is not None for setting in primed_only):
            return sources.named(DEFAULT_MODEL, self.revision, budget)
        return []

    def runtime(self) -> Runtime:
        return Runtime(
            self.device, self.dtype, self.num_cpus, self.cache_dir, self.ray_workers, self.verbose
        )

    def _columns_read(self) -> list[str]:
        return self.columns_
