"""These wrappers find our generator in a call of the constructor or ``fit``, and set it up."""

import copy
import inspect
import logging
from typing import Any

from autogluon.common.utils.decorators import apply_presets
from autogluon.common.utils.resource_utils import ResourceManager
from autogluon.tabular import TabularPredictor
from autogluon.tabular.configs.presets_configs import tabular_presets_alias, tabular_presets_dict

from autogluon_case.plugin import portfolio
from autogluon_case.plugin.appending import AppendingGenerator, logger, outermost, unfitted_copy
from autogluon_case.plugin.seam.access import Stock, wraps
from autogluon_case.plugin.seam.job import Job
from autogluon_case.plugin.seam.learner import CASELearner
from autogluon_case.plugin.summary import log_summary

_FIT = inspect.signature(TabularPredictor.fit)


@wraps(TabularPredictor, "__init__")
def take_generator(stock: Stock, predictor: Any, *args: Any, **kwargs: Any) -> None:
    """Keep a ``feature_generator`` of ours for the fit, since the constructor rejects it."""
    if outermost(kwargs.get("feature_generator")):
        predictor._given_generator = kwargs.pop("feature_generator")
    if "label_count_threshold" in (kwargs.get("learner_kwargs") or {}):
        predictor._sets_threshold = True  # The learner cannot tell a user's 10 from its default.
    stock(predictor, *args, **kwargs)


@wraps(TabularPredictor, "fit")
def fit(stock: Stock, predictor: Any, *args: Any, **kwargs: Any) -> Any:
    """Fit with our learner and trainer, if the call has one of our generators."""
    given = dict(zip(list(_FIT.parameters)[1:-1], args, strict=False)) | kwargs
    if getattr(predictor, "_given_generator", None) is not None:
        given.setdefault("feature_generator", predictor._given_generator)
    default, presets = getattr(predictor, "default_generator_type", None), given.get("presets")
    named = [p for p in (presets if isinstance(presets, list) else [presets]) if p]
    sources = [given, *(tabular_presets_dict.get(p) if isinstance(p, str) else p for p in named)]
    found = [source.get("feature_generator") for source in sources if isinstance(source, dict)]
    if predictor.is_fit or not (default or outermost(found)):
        return stock(predictor, *args, **kwargs)
    _FIT.bind(predictor, *args, **kwargs)
    options = with_presets(**given)
    if default:
        options.setdefault("feature_generator", default())
    if not outermost(options["feature_generator"]):
        return stock(predictor, **options)
    return _fit_with_ours(stock, predictor, given, options)


@apply_presets(tabular_presets_dict, tabular_presets_alias)
def with_presets(**options: Any) -> dict[str, Any]:
    """Return the options with AutoGluon's presets applied."""
    return options


def _fit_with_ours(
    stock: Stock, predictor: Any, given: dict[str, Any], options: dict[str, Any]
) -> Any:
    generator = unfitted_copy(options["feature_generator"])
    if not isinstance(generator, AppendingGenerator):
        generator = AppendingGenerator(generator, verbosity=2)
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
    job = Job(
        names_models=given.get("hyperparameters") is not None,
        may_bag=portfolio.leaves_validation_open(given, options) and not predictor._learner.groups,
        may_refit=portfolio.leaves_refit_open(given, options),
        may_keep_rare_classes=not getattr(predictor, "_sets_threshold", False),
        whole_limit=options.get("time_limit"),
        filters={k: options.get(k) for k in ("included_model_types", "excluded_model_types")},
        num_cpus=cpus if isinstance(cpus, int) else ResourceManager.get_cpu_count(),
        device=_device(gpus) if isinstance(gpus, int | float) else None,
        base_options=options["_feature_generator_kwargs"],
    )
    before = dict(vars(predictor))
    predictor._learner = CASELearner.of(predictor._learner, job)
    vars(predictor).pop("_given_generator", None)  # It may hold prime_from, which is never saved.
    try:
        stock(predictor, **options)
    except BaseException:
        if predictor._learner is None or not predictor.is_fit:  # A failed save leaves none.
            predictor.__dict__ = before
        raise
    if logger.isEnabledFor(logging.INFO):
        reports = [result.report for result in job.results]
        log_summary(predictor, reports, job.scores + job.text_lines, job.notes, job.timed_rows)
    return predictor


def _device(num_gpus: float) -> str | None:
    import torch

    if num_gpus == 0:
        return "cpu"
    return "cuda:0" if num_gpus <= 1 and torch.cuda.is_available() else None
