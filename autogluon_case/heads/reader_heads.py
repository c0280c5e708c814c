"""Where several models read the table, each gets a ridge: blended, they beat one on them all."""

import numpy as np

from autogluon_case.encoders.blocks import Blocks, block_of
from autogluon_case.heads.base import Deadline, WorkingResponse
from autogluon_case.heads.block_head import BlockHead
from autogluon_case.heads.outputs import Output
from autogluon_case.heads.ridge_head import ProbeSize, terms_for
from autogluon_case.storage.state import record


@record("given targets")
class _Given(Output):
    def __init__(self, like: Output) -> None:
        self.noise_range = Output.noise_range if like.revises else like.noise_range

    def targets(self, y: np.ndarray, weight: np.ndarray) -> np.ndarray:
        return y

    def predictions(self, scores: np.ndarray) -> np.ndarray:
        return scores


def blocks_by_reader(blocks: Blocks) -> list[list[str]]:
    """Return the names of each reader's features, or nothing where there is one reader."""
    readers: dict[str, list[str]] = {}
    for number, name in enumerate(blocks.of("embedding")):
        readers.setdefault(block_of(name)[0], []).append(f"embedding of {number}")
    return list(readers.values()) * (len(readers) > 1)


def fit_reader_heads(
    readers: list[list[str]],
    features: Blocks,
    response: WorkingResponse,
    like: Output,
    size: ProbeSize,
    seed: int,
    deadline: Deadline,
) -> tuple[list[BlockHead], list[np.ndarray]]:
    """Fit each with the table's columns. Return those done in time, and their unseen scores."""
    heads, scores = [], []
    for number, names in enumerate(readers):
        if deadline.left <= 0:
            break
        own = Blocks({name: features[name] for name in names})
        own |= features.of("categories", "numbers", "splines", "tags", "vectors", "stacked")
        head, terms = BlockHead(_Given(like), seed), terms_for(own, len(response.folds), size, seed)
        share = deadline.part(1 / (len(readers) - number))
        rows, unseen = head.fit(
            own, terms, response.targets, response.precision, share, response.folds
        )
        if len(rows) == len(response.folds):
            heads.append(head)
            scores.append(unseen[np.argsort(rows)])
    return heads, scores
