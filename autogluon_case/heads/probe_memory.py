"""AutoGluon's memory check needs a bound on what a probe's fit takes."""

import numpy as np

from autogluon_case.encoders.blocks import Blocks
from autogluon_case.encoders.ngrams import ROLES
from autogluon_case.heads.block_head import ENOUGH_ROWS, MOST_CALIBRATED_CELLS
from autogluon_case.heads.covariance import batch_rows
from autogluon_case.heads.kernel import WINDOW_ROWS
from autogluon_case.heads.points import COMPONENTS, MOST_COLUMNS, SKETCH
from autogluon_case.heads.ridge import MOST_DUAL_ROWS, SKETCH_ROWS
from autogluon_case.heads.ridge_head import ProbeSize, max_features
from autogluon_case.heads.table_features import SPLINES

_FOREST_BYTES = 60e6


def dense_width(blocks: Blocks) -> int:
    """Count the dense features that a ridge would make of these blocks."""
    given = sum(block.shape[1] for block in blocks.of("embedding", "vectors", "stacked").values())
    return given + (1 + SPLINES) * _count_numbers(blocks)


def peak_bytes(sample: Blocks, n_rows: int, n_outputs: int) -> int:
    """Return the most memory that a fit takes on ``n_rows`` like those of ``sample``."""
    landmarks, dense = min(n_rows, ProbeSize.full(n_rows).landmarks), dense_width(sample)
    n_numbers = _count_numbers(sample)
    embedding = dense - (1 + SPLINES) * n_numbers
    grams = [n_rows * block.nnz / block.shape[0] for block in sample.of(*ROLES).values()]
    categories = sum(block.shape[1] for block in sample.of("categories").values())
    held = n_rows * (
        5 * dense + (6 + 4 * len(sample.of("vectors"))) * landmarks + 40 * categories
    ) + 14 * sum(grams)
    # N-grams repeat, so their vocabulary grows more slowly than their count.
    features = [min(count, 25 * count**0.6, max_features(n_outputs)) for count in grams]
    coefficients = 4 * n_outputs * (dense + 2 * landmarks + sum(features))
    weighing = 8 * max(grams) + 40 * min(max(grams), 1 << 22) if grams else 0
    splining = 60 * n_numbers * min(n_rows, 10_000)
    kernels = 28 * landmarks**2 + 14 * landmarks * (embedding + n_numbers)
    dual_rows = min(n_rows, MOST_DUAL_ROWS)
    solving = 20.0 * dual_rows * min(n_rows, SKETCH_ROWS) + coefficients
    solving += 56 * max(12 * dual_rows, n_rows * n_outputs)
    if n_rows > dual_rows:  # The sample's copy, and the solver's vectors and Gram matrices.
        solving += 2 * held * dual_rows / n_rows + 7 * coefficients + 8 * dense**2
    calibrating = 60 * min(n_rows * n_outputs, MOST_CALIBRATED_CELLS + n_rows * n_outputs / 5)
    others = coefficients + _kernel_and_forest_bytes(sample, min(n_rows, ENOUGH_ROWS), n_outputs)
    others += 4 * dense * min(n_rows, ENOUGH_ROWS)  # They get a copy of their rows' features.
    steps = (weighing, splining, kernels, solving, coefficients + calibrating, others)
    return int(held + max(steps) + 4e6)


def _kernel_and_forest_bytes(sample: Blocks, n_rows: int, n_outputs: int) -> float:
    texts, dense = len(sample.of("characters", "tags")), len(sample.of("embedding", "vectors"))
    plain = sum(min(b.shape[1], MOST_COLUMNS) for b in sample.of("numbers", "categories").values())
    window, width = min(n_rows, WINDOW_ROWS), SKETCH * texts + COMPONENTS * dense + plain
    learning = 4 * batch_rows(int(0.8 * n_rows)) ** 2 * (2 * (texts + dense + plain) + 8)
    solving = 5.5 * window**2 + 8 * window * width + 16 * n_rows * n_outputs
    return 8 * n_rows * width + max(learning, solving, _FOREST_BYTES * min(1, n_rows / 9000))


def _count_numbers(blocks: Blocks) -> int:
    """A column with gaps gains a flag."""
    numbers = blocks.of("numbers").values()
    return sum(block.shape[1] + int(np.isnan(block).any(axis=0).sum()) for block in numbers)
