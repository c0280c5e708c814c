"""Novelty measures how unlike the training rows a row is. docs/trust.md states the method."""

from dataclasses import dataclass

import numpy as np
from scipy.special import entr
from sklearn.utils.extmath import row_norms

from autogluon_case.encoders.blocks import Blocks
from autogluon_case.heads.outputs import Classes
from autogluon_case.heads.ridge_head import RidgeHead
from autogluon_case.heads.terms import Kernel
from autogluon_case.storage.state import record

_SCALE_ROWS = 1000
_NEIGHBOURS = 3
_LEAST_SPREAD = 1e-3
_MAIN = ("embedding", "top score", "entropy")
# Any other sign counts only where it stands out. Its tail may be long, so its spread is taken from
# this quantile, which is so many standard deviations of a bell curve; and it starts one behind.
_TAIL, _TAIL_DEVIATIONS, _HANDICAP = 0.99, 2.33, 1.0


@record("novelty")
@dataclass(frozen=True)
class Novelty:
    """``usual`` has each sign's median and spread. ``scale`` is the training rows' strangeness."""

    usual: dict[str, tuple[float, float]]
    scale: np.ndarray

    @classmethod
    def fit(
        cls, ridge: RidgeHead, features: Blocks, rows: np.ndarray, scores: np.ndarray
    ) -> "Novelty | None":
        """Fit on those ``rows``' out-of-fold ``scores``. Return None if no sign can be read."""
        some = slice(None, None, 1 + len(rows) // _SCALE_ROWS)
        if not (signs := _signs(ridge, features.take(rows[some]), scores[some], rows[some])):
            return None
        usual = {name: _usual(values, name in _MAIN) for name, values in signs.items()}
        return cls(usual, np.sort(_strangeness(signs, usual)))

    def __call__(self, ridge: RidgeHead, features: Blocks, scores: np.ndarray) -> np.ndarray:
        """Return the share of the training rows that are clearly less strange."""
        found = _strangeness(_signs(ridge, features, scores), self.usual)
        return np.searchsorted(self.scale, found - 0.01) / len(self.scale)


def _signs(
    ridge: RidgeHead, features: Blocks, scores: np.ndarray, rows: np.ndarray | None = None
) -> dict[str, np.ndarray]:
    """Each rises with novelty. Training ``rows`` are judged as if the head had not seen them."""
    signs = {}
    for term in ridge.head.terms:
        if isinstance(term, Kernel) and term.landmarks[0].shape[0] > 1:
            name = "embedding" if term.by_angle else term.names[0]
            signs[name] = term.distance_to_nearest(features, _NEIGHBOURS, rows)
    if isinstance(ridge.head.output, Classes) and scores.shape[1] > 2:
        signs["top score"] = -scores.max(axis=1)  # Of two classes, these tell only of doubt.
        signs["entropy"] = np.log(entr(ridge.head.output.predictions(scores)).sum(axis=1) + 1e-4)
    if embedding := features.of("embedding").values():
        signs["length"] = np.log1p(sum(row_norms(block, squared=True) for block in embedding))
    for name, block in features.of("characters").items():
        idf = ridge.tfidfs[name].idf  # The last is that of an n-gram which only one row has.
        is_known = np.ones(block.shape[1]) if rows is None else idf[:-1] < idf[-1]
        signs[name] = -(block.power(2) @ is_known)
    return signs


def _usual(values: np.ndarray, is_main: bool) -> tuple[float, float]:
    middle, tail = np.quantile(values, [0.5, _TAIL])
    spread = values.std() if is_main else max((tail - middle) / _TAIL_DEVIATIONS, values.std())
    return float(middle), float(spread) + _LEAST_SPREAD


def _strangeness(signs: dict[str, np.ndarray], usual: dict[str, tuple[float, float]]) -> np.ndarray:
    far = {name: (signs[name] - middle) / spread for name, (middle, spread) in usual.items()}
    main = [far.pop(name) for name in _MAIN if name in far]
    others = [each - _HANDICAP for each in far.values()]
    return np.max([np.mean(main, axis=0), *others] if main else others, axis=0)
