"""``CellTransformer`` gives each cell one frozen sentence embedding."""

import os
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import _check_feature_names_in, check_is_fitted

from autogluon_case.encoders.blocks import CellVectors
from autogluon_case.encoders.cells import CellEncoder, cell_model
from autogluon_case.encoders.projection import Projection
from autogluon_case.encoders.recipes import check_count
from autogluon_case.encoders.run import Runtime
from autogluon_case.engine.files.source import ModelSource
from autogluon_case.estimators.base import TableTransformer, judged, training_frame
from autogluon_case.planning.catalogue import DEFAULT_SENTENCE_MODEL
from autogluon_case.storage.state import stable_name
from autogluon_case.table.sentences import DEFAULT_TEMPLATE, check_template, check_width
from autogluon_case.table.spec import Table

_PROJECTION_ROWS = 2048
_ROWS_AT_ONCE = 16_384


@stable_name
class CellTransformer(TableTransformer):
    """Write each cell as a sentence, embed it, and apply PCA to each column. No label is read.

    Parameters
    ----------
    model : str or path
        A model that sentence-transformers can load.
    template : str
        With ``{value}`` and, optionally, ``{column}``.
    n_components : int
        Output columns per input column; fewer if it has few distinct values.
    columns : "all", "auto" or list of str
        "auto" takes the columns that hold words.
    prompt : str
        Put before each sentence. By default, what the model asks for.
    dtype : {"auto", "float32", "int8"}
        "auto" takes int8 where it is faster: on a CPU, for a model of BERT's usual make such as e5.
    device, revision, cache_dir, ray_workers, verbose
        As for ``CASETransformer``.

    Examples
    --------
    >>> import pandas as pd
    >>> X = pd.DataFrame({"job": ["nurse", "pilot", "nurse"], "age": [31, 58, 44]})
    >>> CellTransformer().fit(X).embed(X).shape
    (3, 2, 384)
    """

    def __init__(
        self,
        model: str | os.PathLike[str] = DEFAULT_SENTENCE_MODEL,
        *,
        template: str = DEFAULT_TEMPLATE,
        n_components: int = 8,
        columns: str | Sequence[str] = "all",
        prompt: str | None = None,
        device: str = "auto",
        dtype: str = "auto",
        revision: str | None = None,
        cache_dir: str | os.PathLike[str] | None = None,
        ray_workers: int | str | None = None,
        verbose: bool = True,
    ) -> None:
        self.model = model
        self.template = template
        self.n_components = n_components
        self.columns = columns
        self.prompt = prompt
        self.device = device
        self.dtype = dtype
        self.revision = revision
        self.cache_dir = cache_dir
        self.ray_workers = ray_workers
        self.verbose = verbose

    def fit(self, X: Any, y: Any = None) -> "CellTransformer":
        from autogluon_case.engine.running import hardware

        table = judged(frame := training_frame(X), self.columns)
        check_template(self.template)
        hardware.choose_device(self.device)
        check_width(len(columns := table.spec.choose(self.columns)))
        source = ModelSource.pin(self.model, self.revision)
        model = cell_model(source, self.prompt, self.dtype, self.runtime())
        self.fit_table(table, CellEncoder(model, self.template, columns))
        self._record_columns(X, frame, table.spec)
        return self

    def fit_table(self, table: Table, encoder: CellEncoder) -> None:
        check_count("n_components", self.n_components, 1)
        cells = encoder.encode(table.sample(_PROJECTION_ROWS), self.runtime())
        self.projections_ = [
            Projection.fit(cells.table[index], self.n_components, standardize=False)
            for index in cells.index.T
        ]
        self.encoder_ = encoder
        self._record_columns(table.frame, table.frame, table.spec)

    @property
    def columns_(self) -> list[str]:
        return self.encoder_.columns

    def _columns_read(self) -> list[str]:
        return self.columns_

    def runtime(self) -> Runtime:
        return Runtime(self.device, "auto", None, self.cache_dir, self.ray_workers, self.verbose)

    def embed(self, X: Any) -> CellVectors:
        """Return rows x columns x width, stored as an index into the distinct vectors."""
        table = self._fitted_table(X)
        return self.encoder_.encode(table, self.runtime())

    def transform(self, X: Any) -> pd.DataFrame:
        table, names = self._fitted_table(X), self.get_feature_names_out()
        cells = (self.encoder_.encode(rows, self.runtime()) for rows in table.chunks(_ROWS_AT_ONCE))
        parts = [self.project(each) for each in cells]
        values = np.vstack([np.empty((0, len(names)), dtype=np.float32), *parts])
        return pd.DataFrame(values, index=table.frame.index, columns=names)

    def project(self, cells: CellVectors) -> np.ndarray:
        """Project each distinct vector of a column once."""
        columns = (np.unique(index, return_inverse=True) for index in cells.index.T)
        pairs = zip(self.projections_, columns, strict=True)
        return np.hstack([pca(cells.table[distinct])[rows] for pca, (distinct, rows) in pairs])

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        check_is_fitted(self)
        _check_feature_names_in(self, input_features)
        pairs = zip(self.columns_, self.projections_, strict=True)
        names = [f"cell_{column}_{i}" for column, pca in pairs for i in range(len(pca.components))]
        return np.array(names, dtype=object)
