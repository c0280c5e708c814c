"""A fit finds the rows that look alike by a hash of their blocks."""

import numpy as np
import pandas as pd
from scipy import sparse

from autogluon_case.encoders.blocks import Blocks
from autogluon_case.table.grams import mixed

_DIMENSIONS = 32  # Of a vector, that tell it from any other.
_CELLS_AT_ONCE = 1 << 20


def steady(blocks: Blocks) -> Blocks:
    """Return the blocks that a row has to the last digit, in any batch and on any machine."""
    return blocks.without("embedding", "stacked", "places", "copied")


def row_keys(blocks: Blocks, n_rows: int, is_exact: bool = False) -> np.ndarray:
    """Hash each row. Unless ``is_exact``, unsteady blocks count only if there are no others."""
    keys, blocks = np.zeros(n_rows, np.uint64), blocks.without("places", "copied")
    for _, block in sorted((blocks if is_exact else steady(blocks) or blocks).items()):
        if sparse.issparse(block):
            entries = mixed(mixed(block.indices) + block.data.astype(np.uint64))
            keys = mixed(keys + np.diff(np.append(np.uint64(0), entries.cumsum())[block.indptr]))
            continue
        columns = (
            block[:, :: 1 + block.shape[1] // _DIMENSIONS] if block.dtype == np.int8 else block
        )
        for start in range(0, columns.shape[1], step := 1 + _CELLS_AT_ONCE // max(1, n_rows)):
            cells = np.nan_to_num(columns[:, start : start + step].T, nan=np.pi) + 0
            for hashes in pd.util.hash_array(cells.ravel()).reshape(cells.shape):
                keys = mixed(keys + hashes)
    return keys
