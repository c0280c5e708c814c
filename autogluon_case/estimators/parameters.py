"""Every estimator that embeds rows has these parameters. ``CASETransformer`` describes them."""

import os
from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any

from autogluon_case.encoders.recipes import check_count
from autogluon_case.engine.running.threads import limit_threads
from autogluon_case.estimators.base import TableEstimator
from autogluon_case.planning.sources import Model


class EmbeddingParameters(TableEstimator):
    def __init__(
        self,
        model: Model | Sequence[Model] = "auto",
        *,
        depth: int | str = "auto",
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
        self.depth = depth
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

    def _threads(self) -> AbstractContextManager[None]:
        if self.num_cpus is not None:
            check_count("num_cpus", self.num_cpus, 1)
        return limit_threads(self.num_cpus)
