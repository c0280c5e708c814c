"""The one way into AutoGluon, and the only file that uses its private names.

AutoGluon tells a feature generator neither the class names, nor which rows are held out, nor its
limits, and lets it add no model. So ``install`` wraps the constructor and ``fit`` of
``TabularPredictor``, and the methods that load, persist and deploy one. A call without one of our
generators or presets goes straight through. For the others, the predictor's learner gains
``_Briefing`` while it fits.
"""

import copy
import functools
import inspect
import logging
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from autogluon.common.utils.decorators import apply_presets
from autogluon.common.utils.resource_utils import ResourceManager
from autogluon.core.utils.time import sample_df_for_time_func
from autogluon.features.generators import AbstractFeatureGenerator
from autogluon.tabular import TabularPredictor
from autogluon.tabular.configs.presets_configs import tabular_presets_alias, tabular_presets_dict

from autogluon_case.encoders.plan import Limits
from autogluon_case.engine import memory
from autogluon_case.plugin import portfolio, serving
from autogluon_case.plugin.appending import AppendingGenerator, logger, outermost, unfitted_copy
from autogluon_case.plugin.priming import Splits, without_labels_of
from autogluon_case.plugin.summary import Score, log_summary
from autogluon_case.plugin.task import Result, Task

_Learner: Any = object  # Stands for the class that _Briefing is mixed into.
_TIMED_ROWS = 256
_LEFT_AFTER_TRIALS = 0.1  # The least share of the time limit that the real fit is given.


def install() -> None:
    for name, wrap in (
        ("__init__", _wrap_init),
        ("fit", _wrap_fit),
        ("_set_post_fit_vars", _wrap_loading),
        ("persist", _wrap_persist),
        ("unpersist", _wrap_unpersist),
        ("clone_for_deployment", _wrap_deployment),
    ):
        current = getattr(TabularPredictor, name)
        stock = getattr(current, "before_case", current)  # A second import replaces the first.
        wrapper: Any = functools.wraps(stock)(wrap(stock))
        wrapper.before_case = stock
        setattr(TabularPredictor, name, wrapper)


def generator_of(predictor: TabularPredictor) -> AbstractFeatureGenerator:
    return predictor._learner.feature_generator


def with_generator(predictor: TabularPredictor, generator: Any) -> TabularPredictor:
    """A shallow copy whose features come from ``generator``."""
    other = copy.copy(predictor)
    other._learner = copy.copy(predictor._learner)
    other._learner.feature_generator = generator
    return other


def _wrap_init(stock: Callable[..., None]) -> Callable[..., None]:
    def init(predictor: Any, *args: Any, **kwargs: Any) -> None:
        if outermost(kwargs.get("feature_generator")):
            predictor._given_generator = kwargs.pop("feature_generator")
        stock(predictor, *args, **kwargs)

    return init


def _wrap_fit(stock: Callable[..., Any]) -> Callable[..., Any]:
    signature = inspect.signature(stock)
    positional = list(signature.parameters)[1:-1]

    def fit(predictor: Any, *args: Any, **kwargs: Any) -> Any:
        given = dict(zip(positional, args, strict=False)) | kwargs
        if getattr(predictor, "_given_generator", None) is not None:
            given.setdefault("feature_generator", predictor._given_generator)
        default = getattr(predictor, "default_generator_type", None)
        presets = given.get("presets")
        named = [p for p in (presets if isinstance(presets, list) else [presets]) if p]
        sources = [
            given,
            *(tabular_presets_dict.get(p) if isinstance(p, str) else p for p in named),
        ]
        found = [source.get("feature_generator") for source in sources if isinstance(source, dict)]
        if predictor.is_fit or not (default or outermost(found)):
            return stock(predictor, *args, **kwargs)
        signature.bind(predictor, *args, **kwargs)
        options = with_presets(**given)
        if default:
            options.setdefault("feature_generator", default())
        if not outermost(options["feature_generator"]):
            return stock(predictor, **options)
        return _fit(stock, predictor, given, options)

    return fit


def _wrap_loading(stock: Callable[..., None]) -> Callable[..., None]:
    """``load`` has begun before a pickle imports this package, but calls this afterwards."""

    def set_up(predictor: Any, *args: Any, **kwargs: Any) -> None:
        stock(predictor, *args, **kwargs)
        for source in serving.sources_of(generator_of(predictor)):
            source.look_near(Path(predictor.path), Path(predictor._learner.path_context_og))

    return set_up


def _wrap_persist(stock: Callable[..., list[str]]) -> Callable[..., list[str]]:
    def persist(predictor: Any, *args: Any, **kwargs: Any) -> list[str]:
        names = stock(predictor, *args, **kwargs)
        if outermost(generator_of(predictor)):
            serving.warm_up(predictor, generator_of(predictor), names)
        return names

    return persist


def _wrap_unpersist(stock: Callable[..., list[str]]) -> Callable[..., list[str]]:
    def unpersist(predictor: Any, *args: Any, **kwargs: Any) -> list[str]:
        names = stock(predictor, *args, **kwargs)
        if outermost(generator_of(predictor)) and not predictor.model_names(persisted=True):
            memory.release()
        return names

    return unpersist


def _wrap_deployment(stock: Callable[..., Any]) -> Callable[..., Any]:
    def clone(predictor: Any, path: str, *, return_clone: bool = False, **kwargs: Any) -> Any:
        if not predictor.is_fit or not _has_ours(predictor):
            return stock(predictor, path, return_clone=return_clone, **kwargs)
        cloned = stock(predictor, path, return_clone=True, **kwargs)
        generator, folder = generator_of(cloned), Path(cloned.path)
        # The model may have moved with the original, and the clone lies elsewhere.
        originals = serving.sources_of(generator_of(predictor))
        for source, original in zip(serving.sources_of(generator), originals, strict=True):
            vars(source)["places"] = original.places
        models = [fold for name in _our_models(cloned) for fold in _folds(cloned, name)]
        serving.pack(folder, generator, models)
        for model in models:
            model.save()
        cloned.save(silent=True)
        return cloned if return_clone else cloned.path

    return clone


def _has_ours(predictor: Any) -> bool:
    return bool(outermost(generator_of(predictor)) or _our_models(predictor))


def _our_models(predictor: Any) -> list[str]:
    types = predictor._trainer.get_models_attribute_dict("type_inner")
    return [name for name, kind in types.items() if portfolio.is_ours(kind)]


def _folds(predictor: Any, name: str) -> list[Any]:
    model = predictor._trainer.load_model(name)
    return (
        [model.load_child(child) for child in model.models] if hasattr(model, "models") else [model]
    )


@apply_presets(tabular_presets_dict, tabular_presets_alias)
def with_presets(**options: Any) -> dict[str, Any]:
    return options


@dataclass
class _Job:
    """One call of ``fit``. The fields after ``base_options`` are filled in as it goes."""

    adds_probe: bool
    may_bag: bool
    filters: dict[str, Any]
    num_cpus: int
    device: str | None
    base_options: dict[str, Any]
    held_out: pd.DataFrame | None = None
    results: list[Result] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    scores: list[Score] = field(default_factory=list)
    timed_rows: pd.DataFrame | None = None


def _fit(
    stock: Callable[..., Any], predictor: Any, given: dict[str, Any], options: dict[str, Any]
) -> Any:
    generator = unfitted_copy(options["feature_generator"])
    if not isinstance(generator, AppendingGenerator):
        generator = AppendingGenerator(generator, verbosity=2)
    own_models = given.get("hyperparameters") is not None
    options = options | {
        "feature_generator": generator,
        "hyperparameters": copy.deepcopy(options.get("hyperparameters")),
        # AutoGluon adds to these what the models need of the default generator.
        "_feature_generator_kwargs": dict(options.get("_feature_generator_kwargs") or {}),
        # A Ray process would spend a short trial's seconds on starting.
        "ds_args": {"memory_safe_fits": False, **(options.get("ds_args") or {})},
    }
    if isinstance(options.get("callbacks"), list):
        options["callbacks"] = [portfolio.uncounted(each) for each in options["callbacks"]]
    cpus, gpus = options.get("num_cpus"), options.get("num_gpus")
    job = _Job(
        adds_probe=not own_models and portfolio.is_allowed(portfolio.PROBE, options),
        may_bag=portfolio.leaves_validation_open(given, options) and not predictor._learner.groups,
        filters={k: options.get(k) for k in ("included_model_types", "excluded_model_types")},
        num_cpus=cpus if isinstance(cpus, int) else ResourceManager.get_cpu_count(),
        device=_device(gpus) if isinstance(gpus, int | float) else None,
        base_options=options["_feature_generator_kwargs"],
    )
    before = dict(vars(predictor))
    predictor._learner = _Briefing.of(predictor._learner, job)
    vars(predictor).pop("_given_generator", None)  # It may hold prime_from, which is never saved.
    if options.get("dynamic_stacking"):
        predictor._dynamic_stacking = functools.partial(_dynamic_stacking, predictor)
    try:
        stock(predictor, **options)
    except BaseException:
        vars(predictor).pop("_dynamic_stacking", None)
        if not predictor.is_fit:
            predictor.__dict__ = before
        raise
    if vars(predictor).pop("_dynamic_stacking", None):  # AutoGluon chose to run no trial.
        predictor.save(silent=True)
    if logger.isEnabledFor(logging.INFO):
        reports = [result.report for result in job.results]
        log_summary(predictor, reports, job.scores, job.notes, job.timed_rows)
    return predictor


def _device(num_gpus: float) -> str | None:
    if num_gpus == 0:
        return "cpu"
    return "cuda:0" if num_gpus <= 1 and torch.cuda.is_available() else None


def _dynamic_stacking(predictor: Any, *, ag_fit_kwargs: dict[str, Any], **options: Any) -> Any:
    """Makes the real fit's features first. The trial fits, on a copy, look their rows up in them.

    So nothing is embedded twice, the embedding is not squeezed into the trial's quarter of the
    time, and a trial that fails leaves the real learner as it was.
    """
    del predictor._dynamic_stacking
    learner, start = predictor._learner, time.monotonic()
    rows, holdout = ag_fit_kwargs["X"], options.get("holdout_data")
    if holdout is not None:  # The real fit learns from these rows too.
        learner.job.held_out = predictor._validate_fit_data(rows, tuning_data=holdout)[1]
        rows = pd.concat([rows, learner.job.held_out], ignore_index=True)
    trial = copy.deepcopy(learner)
    learner.prepare(**ag_fit_kwargs | {"X": rows})
    trial.earlier = learner.job.results
    limit, own_limit = ag_fit_kwargs["time_limit"], ag_fit_kwargs["time_limit_preprocessing"]
    least = _LEFT_AFTER_TRIALS * (limit or 0)
    if limit and (own_limit or 0) < 1:  # Seconds for preprocessing come on top of the limit.
        ag_fit_kwargs["time_limit"] = max(least, limit - (time.monotonic() - start))
    # AutoGluon rounds the trial's seconds down, and takes 0 for no limit.
    if limit and ag_fit_kwargs["time_limit"] * options["detection_time_frac"] < 1:
        ag_fit_kwargs["X"] = rows
        return 0, ag_fit_kwargs["time_limit"]
    predictor._learner = trial
    try:
        levels, left = predictor._dynamic_stacking(ag_fit_kwargs=ag_fit_kwargs, **options)
    finally:
        predictor._learner, predictor._trainer = learner, None
    return levels, left if left is None else max(left, least)


class _FeaturesAreReady(Exception):
    pass


class _Briefing(_Learner):
    """Mixed into a learner of any class for one fit. It is saved, and ends, as the plain class."""

    job: _Job
    earlier: list[Result] | None = None  # In a trial fit: the real fit's.
    prepared: tuple[AppendingGenerator, pd.DataFrame] | None = None
    _only_prepares = False
    _STATE = ("job", "earlier", "prepared", "_options", "_splits", "_n_appended")

    feature_generator: Any

    @staticmethod
    def of(learner: Any, job: _Job) -> Any:
        briefed = copy.copy(learner)
        briefed.__class__ = type(type(learner).__name__, (_Briefing, type(learner)), {})
        briefed.job = job
        return briefed

    def _become_plain(self) -> Any:
        for name in self._STATE:
            self.__dict__.pop(name, None)
        self.__class__ = type(self).__bases__[1]
        return self

    def save(self) -> None:
        plain = copy.copy(self)._become_plain()
        if not self.feature_generator.is_fit():
            plain.feature_generator = None  # It may hold prime_from.
        plain.save()

    def prepare(self, **fit_kwargs: Any) -> None:
        """Runs a copy's fit as far as the features, which this learner's fit then takes."""
        rehearsal: Any = copy.copy(self)
        rehearsal._only_prepares = True
        rehearsal.feature_generator = copy.deepcopy(self.feature_generator)
        try:
            rehearsal.fit(**fit_kwargs)
        except _FeaturesAreReady as ready:
            self.prepared = rehearsal.feature_generator, ready.args[0]

    def _fit(self, X: pd.DataFrame, **options: Any) -> None:
        # general_data_processing may still change these, before the trainer reads them.
        own = {name: dict(options[name]) for name in ("core_kwargs", "aux_kwargs")}
        self._options = options = options | own
        self.job.timed_rows = X.tail(_TIMED_ROWS)
        try:
            super()._fit(X=X, **options)
            self._note_scores(self.load_trainer())
        finally:
            self._become_plain()

    def general_data_processing(self, **options: Any) -> tuple[Any, ...]:
        structure, unlabeled = options["validation_structure"], options["X_unlabeled"]
        self._splits = Splits(structure, rotates_groups=bool(self.groups))
        self._n_appended = 0 if unlabeled is None else len(unlabeled)
        options["validation_structure"] = structure and self._splits
        *data, folds, sets, groups, splits = super().general_data_processing(**options)
        memory.leave_gpus()
        adds_columns = any(result.report.feeds_probe for result in self.job.results)
        if adds_columns and self._options["time_limit"]:
            portfolio.time_forests(self._options["hyperparameters"])
        if adds_columns and self.job.adds_probe:
            portfolio.add_probe(self._options["hyperparameters"])
            if self.eval_metric is None:
                portfolio.weigh_by_log_loss(self._options["aux_kwargs"], self.problem_type)
            if self.job.may_bag and portfolio.suits_bagging(data[1], self.problem_type):
                folds = portfolio.bag(self._options["core_kwargs"])
        return (*data, folds, sets, groups, splits)

    def _apply_cleaner_transform(self, *args: Any, name: str, **kwargs: Any) -> Any:
        cleaned = super()._apply_cleaner_transform(*args, name=name, **kwargs)
        if name == "val" and cleaned[0] is not None:  # Rows of rare classes are gone by now.
            self._n_appended += len(cleaned[0])
        return cleaned

    def fit_transform_features(self, X: pd.DataFrame, y: Any = None, **kwargs: Any) -> pd.DataFrame:
        if self.prepared is not None:
            self.feature_generator, features = self.prepared
            return features
        job, options = self.job, self._options
        job.results = []
        asked = portfolio.our_models(options["hyperparameters"], job.filters)
        infer = options["infer_limit"], options["infer_limit_batch_size"]
        self.feature_generator.task = Task(
            self._usable_labels(X, y),
            kwargs["problem_type"],
            Limits.of_predictor(options["time_limit"], kwargs["time_limit"], *infer),
            job.num_cpus,
            job.device,
            job.base_options,
            has_probe=job.adds_probe or portfolio.PROBE in asked,
            wants_row_seconds=infer[1] is not None or logger.isEnabledFor(logging.INFO),
            keeps_rows=self._only_prepares,
            results=job.results,
            earlier=None if self.earlier is None else iter(self.earlier),
        )
        features = super().fit_transform_features(X, y, **kwargs)
        if self._only_prepares:
            raise _FeaturesAreReady(features)
        return features

    def _usable_labels(self, X: pd.DataFrame, codes: pd.Series) -> pd.Series:
        """The training rows' class names or numbers, missing wherever a fold holds the row out."""
        count = len(codes) - self._n_appended - self._splits.n_held_out
        labels = self.label_cleaner.inverse_transform(codes.iloc[:count]).astype(object)
        own_folds = (self._options["core_kwargs"]["ag_args_ensemble"] or {}).get("custom_splits")
        trained_on = self._splits.always_trained_on(count, own_folds)
        labels = pd.Series(np.where(trained_on, labels, None), name=self.label)
        if not trained_on.any():
            self.job.notes.append("Each row is held out in some fold, so none is in the context.")
        if self.job.held_out is None:
            return labels
        return without_labels_of(self.job.held_out, X.iloc[:count], labels)

    def _update_infer_limit(
        self, X: pd.DataFrame, *, infer_limit_batch_size: int, infer_limit: float | None = None
    ) -> float | None:
        """AutoGluon times training rows, whose vectors we remember. So our own timing is added."""
        rows = X.tail(min(_TIMED_ROWS, infer_limit_batch_size))
        self.transform_features(rows)
        embedding = sum(result.report.row_seconds for result in self.job.results)
        left = super()._update_infer_limit(
            sample_df_for_time_func(rows, infer_limit_batch_size),
            infer_limit_batch_size=infer_limit_batch_size,
            infer_limit=None if infer_limit is None else max(1e-9, infer_limit - embedding),
        )
        self.preprocess_1_time += embedding
        logger.info(f"\tCASE adds {1000 * embedding:.3g} ms to embed each new row.")
        return left

    def _note_scores(self, trainer: Any) -> None:
        """Now, before ``keep_only_best`` deletes the other models."""
        types = trainer.get_models_attribute_dict("type_inner")
        ours = {name for name, kind in types.items() if portfolio.is_ours(kind)}
        self.job.scores = [
            Score(value, name, not ours.isdisjoint(trainer.get_minimum_model_set(name)))
            for name, value in trainer.get_models_attribute_dict("val_score").items()
            if value is not None
        ]
        asked = portfolio.our_models(self._options["hyperparameters"], self.job.filters)
        if missing := [key for key in asked if key not in {types[name].ag_key for name in ours}]:
            self.job.notes.append(f"Not trained, for the reasons above: {', '.join(missing)}.")
