"""CELL-MLP, CELL-RESNET and CELL-FT are networks on each cell's embedding."""

from typing import Any

from autogluon_case.heads.base import Examples
from autogluon_case.heads.cell_inputs import HASHES, FrozenInputs, LearnedInputs
from autogluon_case.heads.cell_learner import CellLearner
from autogluon_case.planning.budget import Budget
from autogluon_case.plugin.models.base import HeadModel, skip
from autogluon_case.plugin.task import CellSettings
from autogluon_case.storage.state import stable_name

_TRAINING = ("width", "epochs", "patience", "min_delta", "learning_rate", "batch_size")


class CellModel(HeadModel):
    """``encoder`` is a sentence model, or None for embeddings learned from scratch."""

    architecture: str
    roles = ("cells",)
    needs = "the cells from CellFeatureGenerator, as the preset 'case_cells' sets it up"
    time_share = "cell network"
    ag_priority = 35
    default_num_gpus = 1
    _default_auxiliary_params_extra = {"valid_raw_types": ["object"]}

    @classmethod
    def _get_default_ag_args(cls) -> dict[str, Any]:
        return {**super()._get_default_ag_args(), "valid_stacker": False}

    def _set_default_params(self) -> None:
        training = {name: getattr(CellLearner, name) for name in _TRAINING}
        for name, value in (CellSettings()._asdict() | training).items():
            self._set_default_param_value(name, value)

    def _fit_head(
        self, train: Examples, valid: Examples | None, budget: Budget, gpu: bool
    ) -> CellLearner:
        learner = CellLearner(
            self._inputs(train),
            self.architecture,
            None if self.problem_type == "regression" else self.num_classes,
            device="cuda" if gpu else "cpu",
            seed=self.params["random_state"] or 0,
            **{name: self.params[name] for name in _TRAINING},
        )
        learner.fit(*train, budget, valid)
        self.params_trained["epochs"] = learner.best_epoch
        return learner

    def _inputs(self, train: Examples) -> FrozenInputs | LearnedInputs:
        if HASHES not in train.blocks:
            raise skip(f"it needs {self.needs}")
        if self.params["encoder"] is None:
            return LearnedInputs.fit(train.blocks)
        if (name := CellSettings.of(self.params).block_name) not in train.blocks:
            raise skip(
                "the cells were not embedded with its encoder, template and prompt: there was no "
                "time, or the model was not among the hyperparameters of the first fit"
            )
        return FrozenInputs.fit(train.blocks, name)


@stable_name
class CellMLPModel(CellModel):
    ag_key, ag_name, architecture = "CELL-MLP", "CellMLP", "mlp"


@stable_name
class CellResNetModel(CellModel):
    ag_key, ag_name, architecture = "CELL-RESNET", "CellResNet", "resnet"


@stable_name
class CellFTModel(CellModel):
    ag_key, ag_name, architecture = "CELL-FT", "CellFT", "ft"
