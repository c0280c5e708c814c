"""The ridge head adds up what the embedding, the n-grams and the table's columns each tell."""

from dataclasses import dataclass, replace

import numpy as np

from autogluon_case.encoders.blocks import Blocks, in_floats, role_of
from autogluon_case.encoders.ngrams import ROLES, Tfidf
from autogluon_case.heads.base import Deadline
from autogluon_case.heads.block_head import BlockHead, Unseen
from autogluon_case.heads.outputs import Output
from autogluon_case.heads.table_features import TableFeatures
from autogluon_case.heads.terms import Kernel, Linear
from autogluon_case.storage.state import record

FEWEST_LANDMARKS = 256
STEPS_DOWN = 2
_LANDMARKS = 2048
_MOST_KERNEL_CELLS = 1 << 27
_MOST_FEATURES, _MOST_COEFFICIENTS = 1 << 18, 1 << 24  # Of one block of n-grams.
_SHARPNESS = 2.0
_WORDS_PRIOR = 0.1  # In short cells, words mostly repeat what the characters tell.


@record("probe size")
@dataclass(frozen=True)
class ProbeSize:
    """It says how much a probe reads: its rows, its kernels' landmarks, and which n-grams.

    Unless it ``blends``, the ridge is its only head.
    """

    rows: int
    landmarks: int
    reads_characters: bool = True
    blends: bool = True

    @classmethod
    def full(cls, n_rows: int) -> "ProbeSize":
        affordable = _MOST_KERNEL_CELLS // n_rows
        return cls(n_rows, min(_LANDMARKS, affordable) if affordable >= FEWEST_LANDMARKS else 0)

    def quicker(self, steps: int) -> "ProbeSize":
        """Step down for a quicker prediction: to the ridge alone, then without its kernels."""
        return replace(self, blends=steps < 1, landmarks=self.landmarks * (steps < STEPS_DOWN))

    def __str__(self) -> str:
        kernels = f"kernels on {self.landmarks:,} of them" if self.landmarks else "no kernel"
        ngrams = "" if self.reads_characters else ", and n-grams of words only"
        return f"{self.rows:,} rows with {kernels}{ngrams}"


@record("probe")
class RidgeHead:
    def __init__(self, output: Output, size: ProbeSize, seed: int = 0) -> None:
        self.head, self.size = BlockHead(output, seed), size

    def fit(
        self,
        blocks: Blocks,
        y: np.ndarray,
        weight: np.ndarray,
        folds: np.ndarray,
        deadline: Deadline,
    ) -> tuple[Blocks, Unseen]:
        """Fit, and return the rows' features and their scores without their fold."""
        blocks = blocks if self.size.reads_characters else blocks.without("characters")
        features = self.fit_features(blocks) or _nothing(len(y))
        terms = terms_for(features, len(y), self.size, self.head.seed)
        return features, self.head.fit(features, terms, y, weight, deadline, folds)

    def predict(self, blocks: Blocks, n_rows: int) -> np.ndarray:
        """Predict on its own, as formats 1 to 5 stored it."""
        return self.head.output.predictions(self.scores(self.features(blocks), n_rows))

    def scores(self, features: Blocks, n_rows: int) -> np.ndarray:
        # In float64, so that a row's result on a plain table does not depend on its batch.
        table = features.of("categories", "numbers", "splines")
        exact = {name: block.astype(float) for name, block in table.items()}
        return self.head.scores(features | exact | _nothing(n_rows))

    def fit_features(self, blocks: Blocks) -> Blocks:
        most = max_features(self.head.output.n_outputs)
        self.tfidfs = {name: Tfidf.fit(counts, most) for name, counts in blocks.of(*ROLES).items()}
        self.table = TableFeatures.fit(blocks)
        return self.features(blocks)

    def features(self, blocks: Blocks) -> Blocks:
        """Return what the terms read.

        Embedding blocks go by their order, so their names may change.
        """
        embedding = enumerate(blocks.of("embedding").values())
        features = Blocks({f"embedding of {n}": in_floats(block) for n, block in embedding})
        ngrams = {name: tfidf(blocks[name]) for name, tfidf in self.tfidfs.items()}
        features |= {name: in_floats(block) for name, block in blocks.of("vectors").items()}
        return features | blocks.of("stacked") | ngrams | self.table(blocks)


def terms_for(features: Blocks, n_rows: int, size: ProbeSize, seed: int) -> list[Linear | Kernel]:
    """Return a linear term for each block, and the kernel terms that the size allows."""
    words_prior = _WORDS_PRIOR if size.reads_characters else 1.0
    terms: list[Linear | Kernel] = [
        Linear(name, words_prior if role_of(name) == "words" else 1.0)
        for name in features.without("levels")
    ]
    landmarks = np.random.default_rng(seed).permutation(n_rows)[: size.landmarks]
    embedding, table = [*features.of("embedding")], [*features.of("categories", "numbers")]
    if size.landmarks and embedding:
        terms.append(Kernel(embedding, landmarks, _SHARPNESS, by_angle=True))
    for name in features.of("vectors") if size.landmarks else ():
        terms.append(Kernel([name], landmarks, _SHARPNESS, by_angle=False))
    if size.landmarks and table:
        fewer = landmarks[: max(size.landmarks // 2, min(size.landmarks, _LANDMARKS // 2))]
        terms.append(Kernel(table, fewer, _SHARPNESS, by_angle=False))
    return terms


def max_features(n_outputs: int) -> int:
    """Return how many n-grams of one block may have coefficients."""
    return min(_MOST_FEATURES, _MOST_COEFFICIENTS // n_outputs)


def _nothing(n_rows: int) -> Blocks:
    return Blocks(nothing=np.zeros((n_rows, 1), dtype=np.float32))
