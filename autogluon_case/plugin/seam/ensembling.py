"""A trainer with a probe makes its ensemble and chooses its best model here."""

from typing import Any

from autogluon.tabular.trainer import AutoTrainer

from autogluon_case.plugin.models.ensemble import CASEEnsembleModel
from autogluon_case.plugin.models.probe import CASEProbeModel
from autogluon_case.plugin.seam.access import first_probe, folds_of, our_models


class Ensembling(AutoTrainer):
    """Where AutoGluon ranks models by validation score alone, a lucky row would drop the probe."""

    def generate_weighted_ensemble(
        self, *args: Any, base_model_names: list[str], **options: Any
    ) -> list[str]:
        probes = self._probes(base_model_names)
        if not probes or options.get("child_cls", "ENS_WEIGHTED") != "ENS_WEIGHTED":
            return super().generate_weighted_ensemble(
                *args, base_model_names=base_model_names, **options
            )
        probe = self.sample_weight and first_probe(self)
        own = {"probes": probes, "rows_are_counts": bool(probe and probe.rows_are_counts)}
        options["child_hyperparameters"] = own | (options.get("child_hyperparameters") or {})
        options["child_cls"] = CASEEnsembleModel.ag_key
        names = super().generate_weighted_ensemble(
            *args, base_model_names=base_model_names, **options
        )
        for name in names:
            self._update_model_attr(name, case_weighed=list(base_model_names))
        return names

    def get_model_best(self, can_infer: bool | None = None, *args: Any, **options: Any) -> str:
        """Return AutoGluon's choice, or the best of our ensembles that have weighed that model."""
        best, limit = (
            super().get_model_best(can_infer, *args, **options),
            options.get("infer_limit"),
        )
        able = self.get_model_names(can_infer=can_infer)
        ensembles = [
            name
            for name, weighed in self.get_models_attribute_dict("case_weighed", able).items()
            if best in weighed and (limit is None or self._row_seconds(name) <= limit)
        ]
        return max(ensembles, key=self.get_models_attribute_dict("val_score").get, default=best)

    def _filter_base_models_via_infer_limit(
        self,
        base_model_names: list[str],
        infer_limit: float | None,
        infer_limit_modifier: float = 1.0,
        **options: Any,
    ) -> list[str]:
        """Seat the probe first. The other models share what it leaves of the limit."""
        stock = super()._filter_base_models_via_infer_limit
        if infer_limit is not None:
            for probe in self._probes(base_model_names or []):
                if (left := infer_limit * infer_limit_modifier - self._row_seconds(probe)) > 0:
                    others = [name for name in base_model_names if name != probe]
                    return [probe, *stock(others, left, **options)]
        return stock(base_model_names, infer_limit, infer_limit_modifier, **options)

    def describe_best(self) -> str | None:
        """Return a line on which models predict and why, if our ensemble has chosen them."""
        name = self.model_refit_map(inverse=True).get(self.model_best, self.model_best)
        if name not in self.get_models_attribute_dict("case_weighed"):
            return None
        ensemble = folds_of(self.load_model(name))[0]
        weights = sorted(ensemble._get_model_weights().items(), key=lambda pair: -pair[1])
        parts = ", ".join(f"{model} {weight:.2f}" for model, weight in weights)
        return f"CASE: {self.model_best} predicts, with {parts}: {ensemble.reason}."

    def _probes(self, names: list[str]) -> list[str]:
        kinds = our_models(self)
        return [name for name in names if issubclass(kinds.get(name, object), CASEProbeModel)]

    def _row_seconds(self, name: str) -> float:
        seconds = self.get_model_attribute_full(name, "predict_1_child_time")
        return float("inf") if seconds is None else seconds
