"""The scikit-learn transformer."""

from contextlib import closing
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import _check_feature_names_in, check_is_fitted

from autogluon_case.encoders.base import SAMPLE_ROWS, ModelEncoder, Run, Runtime
from autogluon_case.encoders.choice import Choice, choose
from autogluon_case.encoders.embedding import Embedded, Embedding
from autogluon_case.encoders.ladder import Ladder
from autogluon_case.encoders.plan import Limits, Model, Plan, fetch
from autogluon_case.encoders.recipes import DEFAULT_MODEL, check_count
from autogluon_case.engine import hardware
from autogluon_case.engine.source import ModelSource
from autogluon_case.estimators.base import TableTransformer, draw_seed, training_frame
from autogluon_case.estimators.parameters import EmbeddingParameters
from autogluon_case.text.columns import TableProfile
from autogluon_case.text.targets import Target

_RECIPE_SETTINGS = ("columns", "context_rows", "context_tokens", "cell_tokens", "readout")


class CASETransformer(TableTransformer, EmbeddingParameters):
    """Embeds rows with a language model that has read labelled training rows, then applies PCA.

    No row, nor a duplicate of it, is embedded against its own label. Parameters that default to
    None take the recipe's value.

    Parameters
    ----------
    model : str or path
        A causal language model or a sentence-transformers one: a Hugging Face name or a folder.
        "auto" is SmolLM2-135M. On English prose e5-small-v2 joins it, or from 4,000 distinct rows
        replaces it; a multilingual sentence model reads other languages.
    depth : "auto" or int
        The layers that run; 0 pools the token embeddings. "auto" is less on larger tables.
    recipe : {"auto", "plain", "terse", "paper"}
        "auto" is "paper" for SAP/CASE, and the recorded recipe for a tuned model. Else it is
        "plain", or from 4,000 distinct rows "terse", which has fewer tokens.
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
    model_ : str
    depth_ : int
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
        frame = training_frame(X)
        self.fit_table(TableProfile(frame), y)
        self._record_columns(X, frame)
        return self

    def fit_transform(self, X: Any, y: Any = None) -> pd.DataFrame:
        frame = training_frame(X)
        embedded, _ = self.fit_table(TableProfile(frame), y, apply_to=frame)
        self._record_columns(X, frame)
        return pd.DataFrame(embedded.columns, frame.index, self.get_feature_names_out())

    def transform(self, X: Any) -> pd.DataFrame:
        frame = self._fitted_frame(X)
        return pd.DataFrame(self.apply(frame).columns, frame.index, self.get_feature_names_out())

    def embed(self, X: Any) -> np.ndarray:
        """The raw vectors, before scaling and PCA."""
        frame = self._fitted_frame(X)
        with self._threads(), closing(Run(self._runtime(), len(frame))) as run:
            return self.embedding_.raw(frame, run)

    def tokenize(self, X: Any) -> list[list[int]]:
        """The token ids that follow the prefix, for each row."""
        frame = self._fitted_frame(X)
        return self.encoder_.tokenize(frame)

    def prompts(self, X: Any) -> list[str]:
        """All that the model reads for each row, as text: the row's own prefix, then the row."""
        frame = self._fitted_frame(X)
        return self.encoder_.prompts(frame)

    @property
    def encoder_(self) -> ModelEncoder:
        return self.embedding_.encoder

    @property
    def model_(self) -> str:
        return self.encoder_.source.name

    @property
    def depth_(self) -> int:
        return self.encoder_.depth

    @property
    def columns_(self) -> list[str]:
        return self.encoder_.columns

    @property
    def prefix_ids_(self) -> list[int]:
        """The header and the context rows. Empty at depth 0, and for a sentence model."""
        return self.encoder_.prefix_ids

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        check_is_fitted(self)
        _check_feature_names_in(self, input_features)
        count = len(self.embedding_.projection.components)
        return np.array([f"case_{i}" for i in range(count)], dtype=object)

    def estimate_seconds(self, X: Any, y: Any = None) -> float:
        """How long ``fit_transform`` would take without a limit, from the speed on a few rows."""
        frame = training_frame(X)
        with self._threads():
            return self._plan(TableProfile(frame), y, frame, Limits(), None).seconds()

    def fit_table(
        self,
        profile: TableProfile,
        y: Any,
        apply_to: pd.DataFrame | None = None,
        *,
        pack: bool = False,
        limits: Limits | None = None,
        larger_model: Model | None = None,
    ) -> tuple[Embedded, Plan]:
        """Fit on the profile's frame and embed ``apply_to``, in one pass that runs no row twice."""
        frame = profile.frame
        rows = frame.head(0) if apply_to is None else apply_to

        def work(encoder: ModelEncoder, run: Run) -> tuple[Embedding, Embedded]:
            embedding = Embedding.fit(encoder, frame, self.n_components, run, pack * len(rows))
            return embedding, embedding.apply(rows, run, pack)

        with self._threads():
            limits = (limits or Limits()).within(self.time_limit)
            plan = self._plan(profile, y, apply_to, limits, larger_model)
            self.embedding_, embedded = plan.carry_out(work)
        self._record_columns(frame, frame)
        return embedded, plan

    def apply(self, frame: pd.DataFrame, pack: bool = False) -> Embedded:
        with self._threads(), closing(Run(self._runtime(), len(frame))) as run:
            return self.embedding_.apply(frame, run, pack)

    def _plan(
        self,
        profile: TableProfile,
        y: Any,
        apply_to: pd.DataFrame | None,
        limits: Limits,
        larger_model: Model | None,
    ) -> Plan:
        frame = profile.frame
        target, seed = Target.read(y, frame, self.target_type), draw_seed(self.random_state)
        check_count("n_components", self.n_components, 1)
        if self.ray_workers not in (None, "auto"):
            check_count("ray_workers", self.ray_workers, 1)
        int8 = str(self.dtype).removeprefix("torch.") == "int8"
        if self.ray_workers is None:  # Ray's workers have hardware of their own.
            hardware.choose_dtype(self.dtype, device := hardware.choose_device(self.device))
            int8 = int8 or (self.dtype == "auto" and hardware.is_faster_in_int8(device))

        def ladder(source: ModelSource, partner: Ladder | None = None) -> Ladder:
            settings = {name: getattr(self, name) for name in _RECIPE_SETTINGS}
            table = (profile, target, self.recipe, settings, self.depth, seed)
            return Ladder(source, *table, int8, partner)

        choice = self._choose(profile, limits)
        paired = partial(ladder, partner=ladder(choice.partner) if choice.partner else None)
        rows, most = (frame, SAMPLE_ROWS) if apply_to is None else (apply_to, None)
        plan = Plan(paired(choice.source), rows, self._runtime(), limits, most)
        if choice.note:
            plan.note(choice.note, choice.level)
        if larger_model is not None and (choice.partner or not choice.note):
            plan.prefer(larger_model, paired)
        return plan

    def _choose(self, profile: TableProfile, limits: Limits) -> Choice:
        if self.model != "auto":
            return Choice(fetch(self.model, self.revision, limits))
        primed_only = (self.readout, self.revision, self.context_rows, self.context_tokens)
        if self.recipe != "auto" or any(setting is not None for setting in primed_only):
            return Choice(fetch(DEFAULT_MODEL, self.revision, limits))
        columns = profile.choose("auto" if self.columns is None else self.columns)
        prefers_primed = (self.depth, self.cell_tokens, self.ray_workers) != ("auto", None, None)
        return choose(profile, columns, prefers_primed, limits)

    def _runtime(self) -> Runtime:
        return Runtime(
            self.device, self.dtype, self.num_cpus, self.cache_dir, self.ray_workers, self.verbose
        )

    def _columns_read(self) -> list[str]:
        return self.columns_
