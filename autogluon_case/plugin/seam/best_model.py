"""Where AutoGluon ranks models by validation score alone, one lucky row would drop the probe."""

from typing import Any

from autogluon.tabular.trainer.abstract_trainer import AbstractTabularTrainer

from autogluon_case.plugin.models.probe import CASEProbeModel
from autogluon_case.plugin.seam.access import Stock, our_models, wraps


@wraps(AbstractTabularTrainer, "get_model_best")
def keep_the_ensemble(stock: Stock, trainer: Any, *args: Any, **options: Any) -> str:
    """AutoGluon chooses anew under ``infer_limit``, and for a refit."""
    best, limit = trainer.model_best, options.get("infer_limit")
    able = trainer.get_model_names(can_infer=options.get("can_infer"))
    if not args and best in able and _probes(trainer, trainer.get_minimum_model_set(best)):
        is_scored = trainer.get_model_attribute(best, "val_score") is not None
        if is_scored and (limit is None or _row_seconds(trainer, best) <= limit):
            return best
    return stock(trainer, *args, **options)


@wraps(AbstractTabularTrainer, "_filter_base_models_via_infer_limit")
def seat_the_probe(
    stock: Stock,
    trainer: Any,
    base_model_names: list[str],
    infer_limit: float | None,
    infer_limit_modifier: float = 1.0,
    **options: Any,
) -> list[str]:
    """The other models share what it leaves of the limit."""
    if infer_limit is not None:
        for probe in _probes(trainer, base_model_names or []):
            if (left := infer_limit * infer_limit_modifier - _row_seconds(trainer, probe)) > 0:
                others = [name for name in base_model_names if name != probe]
                return [probe, *stock(trainer, others, left, **options)]
    return stock(trainer, base_model_names, infer_limit, infer_limit_modifier, **options)


def _probes(trainer: Any, names: list[str]) -> list[str]:
    kinds = our_models(trainer)
    return [name for name in names if kinds.get(name) is CASEProbeModel]


def _row_seconds(trainer: Any, name: str) -> float:
    seconds = trainer.get_model_attribute_full(name, "predict_1_child_time")
    return float("inf") if seconds is None else seconds
