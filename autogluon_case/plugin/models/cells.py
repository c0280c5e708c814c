"""CELL-MLP, CELL-RESNET and CELL-FT."""

import time
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from autogluon.core.utils.exceptions import TimeLimitExceeded

from autogluon_case.encoders.cells import cell_seconds
from autogluon_case.encoders.plan import TimeBudgetError, require_time
from autogluon_case.engine.hardware import limit_threads
from autogluon_case.engine.sentence_model import DEFAULT_SENTENCE_MODEL, SentenceModel
from autogluon_case.engine.source import ModelSource
from autogluon_case.heads.cell_inputs import FrozenInputs, LearnedInputs
from autogluon_case.heads.cell_learner import CellLearner, Examples
from autogluon_case.plugin import side_columns
from autogluon_case.plugin.models.base import SideColumnModel
from autogluon_case.text.sentences import DEFAULT_TEMPLATE

_TRAINING = ("width", "epochs", "patience", "min_delta", "learning_rate", "batch_size")


class _CellModel(SideColumnModel):
    """``encoder`` is a sentence model, or None for embeddings learned from scratch."""

    architecture: str
    reads = (side_columns.CELLS,)
    needs = "the cell text from CellFeatureGenerator, as the preset 'case_cells' sets it up"
    ag_priority = 35
    default_num_gpus = 1
    _default_auxiliary_params_extra = {"valid_raw_types": ["object"]}

    def _set_default_params(self) -> None:
        defaults = {"encoder": DEFAULT_SENTENCE_MODEL, "template": DEFAULT_TEMPLATE, "prompt": None}
        for name, value in (
            defaults | {name: getattr(CellLearner, name) for name in _TRAINING}
        ).items():
            self._set_default_param_value(name, value)

    def _preprocess(self, X: pd.DataFrame, **kwargs: Any) -> pd.DataFrame:
        return side_columns.unpack_texts(X[side_columns.CELLS])

    def _fit(
        self,
        X: pd.DataFrame,
        y: pd.Series,
        X_val: pd.DataFrame | None = None,
        y_val: pd.Series | None = None,
        sample_weight: Any = None,
        sample_weight_val: Any = None,
        time_limit: float | None = None,
        num_cpus: int | None = None,
        num_gpus: float = 0,
        **kwargs: Any,
    ) -> None:
        deadline = time.monotonic() + (np.inf if time_limit is None else 0.9 * time_limit)
        params, device = self.params, "cuda" if num_gpus else "cpu"
        train = self._examples(X, y, sample_weight)
        valid = None if X_val is None else self._examples(X_val, y_val, sample_weight_val)
        n_classes = None if self.problem_type == "regression" else self.num_classes
        settings = {name: params[name] for name in _TRAINING}
        try:
            with limit_threads(num_cpus):
                inputs = self._inputs(train, valid, device, deadline)
                seed = params["random_state"] or 0
                learner = CellLearner(
                    inputs, self.architecture, n_classes, device=device, seed=seed, **settings
                )
                self.model = learner.fit(train, valid, deadline)
        except TimeBudgetError as error:
            raise TimeLimitExceeded from error
        self.params_trained["epochs"] = self.model.best_epoch_

    def prepare_to_deploy(self) -> list[ModelSource]:
        inputs = getattr(self.model, "inputs", None)
        return [inputs.model.source] if isinstance(inputs, FrozenInputs) else []

    def set_contexts(self, path_context: str) -> None:
        """On loading. A model lies two folders inside its predictor, and a fold three."""
        before = Path(self.path).resolve()
        super().set_contexts(path_context)
        here = Path(path_context).resolve()
        steps = 1 if here.parent.name == "models" else 2
        for source in self.prepare_to_deploy():
            source.look_near(here.parents[steps], before.parents[steps])

    def _inputs(
        self, train: Examples, valid: Examples | None, device: str, deadline: float
    ) -> FrozenInputs | LearnedInputs:
        if self.params["encoder"] is None:
            return LearnedInputs(train.texts)
        model = SentenceModel.pin(self.params["encoder"], self.params["prompt"])
        inputs = FrozenInputs(model, self.params["template"], device)
        texts = train.texts if valid is None else pd.concat([train.texts, valid.texts])
        seconds = partial(cell_seconds, texts, model, inputs.template, device)
        require_time(seconds, deadline, "embedding the cells")
        return inputs

    def _examples(self, X: pd.DataFrame, y: Any, weight: Any) -> Examples:
        return Examples(
            self.preprocess(X), np.asarray(y), None if weight is None else np.asarray(weight, float)
        )


class CellMLPModel(_CellModel):
    ag_key, ag_name, architecture = "CELL-MLP", "CellMLP", "mlp"


class CellResNetModel(_CellModel):
    ag_key, ag_name, architecture = "CELL-RESNET", "CellResNet", "resnet"


class CellFTModel(_CellModel):
    ag_key, ag_name, architecture = "CELL-FT", "CellFT", "ft"
