"""These functions find how much of the n-grams, of a probe and of a forest fits in a budget."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from autogluon_case.encoders.blocks import Blocks
from autogluon_case.encoders.ngrams import ROLES, UNITS, NgramEncoder, Tfidf
from autogluon_case.heads.probe_memory import dense_width
from autogluon_case.heads.ridge_head import FEWEST_LANDMARKS, ProbeSize
from autogluon_case.planning.budget import SHARES, TIMED_ROWS, Budget
from autogluon_case.table.cells import LONG_CELL_CHARS
from autogluon_case.table.grams import count_grams
from autogluon_case.table.spec import Table

MOST_COUNTED_CHARS = 1 << 27  # Their counts take nine bytes each.
_FEWEST_CELL_CHARS = 16
_CHARS_FOR_A_CELL = 8  # What it costs besides its text.
_TRIAL_CHARS = 200
_SOLVER_PASSES = 50  # Over the blocks: the fewest that give a sound probe.
_SHORT_TEXT_ENTRIES = 256  # In a row. Here characters tell more than words, and always stay.
_FEWEST_PROBE_ROWS = 512
_FEWEST_TREES = 40  # As in AutoGluon's own forests.
_FIRST_TREE_ROWS = 1000


def size_ngrams(table: Table, columns: list[str], budget: Budget) -> NgramEncoder:
    """Return an n-gram encoder whose cells are cut until their counts fit in time and memory."""
    sample = table.sample(TIMED_ROWS)
    cells = [t for n in columns for t in sample.texts(n, limit=LONG_CELL_CHARS, trimmed=True)]
    if not cells:
        return NgramEncoder([])
    most: float = MOST_COUNTED_CHARS
    if budget.is_limited or budget.row_seconds < np.inf:
        trial = list(dict.fromkeys(text[:_TRIAL_CHARS] for text in cells[:: len(columns)]))

        def count() -> float:
            for unit in UNITS:
                count_grams(trial, unit)
            return sum(len(text) + _CHARS_FOR_A_CELL for text in trial)

        seconds = SHARES["n-grams"] * min(budget.seconds, budget.row_seconds * len(table))
        most = min(most, seconds / max(budget.stopwatch()("n-grams", count), 1e-12))
    lengths, chars = np.array([len(text) for text in cells]), LONG_CELL_CHARS
    # A sample's worth is counted in no time to speak of, however little is left.
    most = max(most, TIMED_ROWS * _TRIAL_CHARS * len(columns))
    while (np.minimum(lengths, chars) + _CHARS_FOR_A_CELL).sum() * len(table) / len(sample) > most:
        chars = max(_FEWEST_CELL_CHARS, min(chars, int(lengths.max())) // 2)
        if chars == _FEWEST_CELL_CHARS:
            break
    return NgramEncoder(columns, chars, trims=True)


def size_probe(blocks: Blocks, n_rows: int, n_outputs: int, budget: Budget) -> ProbeSize:
    """Cut the probe's dearest part until the rest fits. The solver itself stops when it must."""
    size = ProbeSize.full(n_rows)
    if not budget.is_limited:
        return size
    square, timer = np.ones((384, 384), dtype=np.float32), budget.stopwatch()
    per_flop = timer("matmul", lambda: 2 * len(square @ square) ** 3, lambda: square @ square)
    entries = {role: sum(b.nnz / b.shape[0] for b in blocks.of(role).values()) for role in ROLES}
    per_entry = 0.0
    if entries["characters"]:
        counts = max(blocks.of("characters").values(), key=lambda block: block.nnz)
        counts = counts[: 1 + np.searchsorted(counts.indptr, 50_000)]
        tfidf = Tfidf(features := np.unique(counts.indices), np.ones(len(features) + 1, "f4"))
        per_entry = timer("tf-idf", lambda: 1 + tfidf(counts).nnz)
    width = dense_width(blocks)
    solving = _SOLVER_PASSES * max(n_outputs, 24)  # Narrow products are bound by memory.
    while True:
        landmarks = min(size.rows, size.landmarks)
        read = entries["words"] + entries["tags"] + entries["characters"] * size.reads_characters
        ngrams = size.rows * read * per_entry * (4 + solving / 400)
        kernels = size.rows * landmarks * (2 * width + 4 * landmarks + 6 * solving) * per_flop
        linear = size.rows * width * (4 * solving + 2000) * per_flop
        if ngrams + kernels + linear <= budget.left:
            return size
        is_long = entries["characters"] > _SHORT_TEXT_ENTRIES * len(blocks.of("characters"))
        if size.reads_characters and is_long and ngrams > kernels:
            size = replace(size, reads_characters=False)
        elif landmarks:
            size = replace(size, landmarks=landmarks // 2 * (landmarks >= 2 * FEWEST_LANDMARKS))
        elif size.rows > _FEWEST_PROBE_ROWS:
            size = replace(size, rows=max(_FEWEST_PROBE_ROWS, int(0.8 * size.rows)))
        else:
            return size


def affordable_trees(
    grow: Callable[[int, int], object], trees: int, rows: int, at_once: int, budget: Budget
) -> int:
    """Return how many ``trees`` fit, or 0. ``grow(trees, rows)`` is timed on ever more rows."""
    budget, tried = budget.part("forest"), _FIRST_TREE_ROWS
    while True:
        tried = min(tried, rows)
        spent = max(budget.stopwatch().once(lambda: grow(at_once, tried)), 1e-6)  # noqa: B023
        # A tree's time grows at least with its rows, and at most with their square.
        most = int(budget.left / spent * tried / rows) * at_once
        if most * tried / rows >= trees:
            return trees
        if most < min(trees, _FEWEST_TREES) and (tried > _FIRST_TREE_ROWS or tried == rows):
            return 0
        if tried == rows:
            return min(trees, most)
        tried *= 4
