"""One frozen sentence embedding for each cell."""

import os
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import _check_feature_names_in, check_is_fitted

from autogluon_case.encoders.cells import CellVectors, embed_cells
from autogluon_case.encoders.projection import Projection
from autogluon_case.encoders.recipes import check_count
from autogluon_case.engine import hardware
from autogluon_case.engine.sentence_model import DEFAULT_SENTENCE_MODEL, SentenceModel
from autogluon_case.estimators.base import TableTransformer, training_frame
from autogluon_case.text.columns import TableProfile
from autogluon_case.text.frames import chunks, sample_rows
from autogluon_case.text.sentences import (
    DEFAULT_TEMPLATE,
    check_template,
    check_width,
)

_PROJECTION_ROWS = 2048


class CellTransformer(TableTransformer):
    """Writes each cell as a sentence, embeds it, and applies PCA to each column. Reads no labels.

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
    device, revision, verbose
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
        revision: str | None = None,
        verbose: bool = True,
    ) -> None:
        self.model = model
        self.template = template
        self.n_components = n_components
        self.columns = columns
        self.prompt = prompt
        self.device = device
        self.revision = revision
        self.verbose = verbose

    def fit(self, X: Any, y: Any = None) -> "CellTransformer":
        frame = training_frame(X)
        check_template(self.template)
        check_count("n_components", self.n_components, 1)
        hardware.choose_device(self.device)
        columns = TableProfile(frame).choose(self.columns)
        check_width(len(columns))
        model = SentenceModel.pin(self.model, self.prompt, self.revision)
        sample = sample_rows(frame[columns], _PROJECTION_ROWS)
        cells = embed_cells(sample, model, self.template, self.device, self.verbose)
        self.projections_ = [
            Projection.fit(cells.table[index], self.n_components, standardize=False)
            for index in cells.index.T
        ]
        self.columns_, self.sentence_model_, self.template_ = columns, model, self.template
        self._record_columns(X, frame)
        return self

    def _columns_read(self) -> list[str]:
        return self.columns_

    def embed(self, X: Any) -> CellVectors:
        """Rows x columns x width, stored as an index into the distinct vectors."""
        frame = self._fitted_frame(X)
        return embed_cells(frame, self.sentence_model_, self.template_, self.device, self.verbose)

    def transform(self, X: Any) -> pd.DataFrame:
        frame = self._fitted_frame(X)
        names = self.get_feature_names_out()
        blocks = [np.empty((0, len(names)), dtype=np.float32)]
        for cells in map(self.embed, chunks(frame)):
            pairs = zip(self.projections_, cells.index.T, strict=True)
            blocks.append(np.hstack([pca(cells.table[index]) for pca, index in pairs]))
        return pd.DataFrame(np.vstack(blocks), index=frame.index, columns=names)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        check_is_fitted(self)
        _check_feature_names_in(self, input_features)
        pairs = zip(self.columns_, self.projections_, strict=True)
        names = [f"cell_{column}_{i}" for column, pca in pairs for i in range(len(pca.components))]
        return np.array(names, dtype=object)
