"""To find which words moved a prediction, each is deleted and the row predicted again."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from tqdm.auto import tqdm

from autogluon_case.inspection.shading import Shaded, to_html
from autogluon_case.table.cells import LONG_CELL_CHARS, cell_text
from autogluon_case.table.words import word_spans

_PIECES_OF_A_ROW = 96
_FEWEST_PIECES = 8  # Of a cell, and of a passage that is looked into.
_PASSAGES_OPENED = 3  # In each cell and round.
_ROWS_AT_ONCE = 8


class _Change(NamedTuple):
    """Words ``first`` to ``last`` of a cell are deleted; or without words, its value replaced."""

    row: int
    column: str
    first: int = 0
    last: int = -1


@dataclass(frozen=True)
class Explanation:
    """``words`` has the columns ``row``, ``column``, ``word`` and ``effect``.

    An effect is the prediction, less the prediction without the word. ``predictions`` has each
    row's ``prediction``; the ``baseline``, which is that for no text and usual values; and, for
    classes, the ``class`` whose probability they are.
    """

    words: pd.DataFrame
    predictions: pd.DataFrame
    _cells: list[list[Shaded]]
    _classes: np.ndarray | None  # For each line of ``words``, where the class differs by row.

    def top_words(self, n: int = 20) -> pd.DataFrame:
        """Return the words that move predictions most, with their mean ``effect`` and their
        ``count``.

        They are ranked by the mean effect times the root of the count, so one odd row weighs less.
        """
        found = self.words.assign(word=self.words["word"].str.casefold())
        keys = ["column", "word"]
        if self._classes is not None:
            found, keys = found.assign(**{"class": self._classes}), [*keys, "class"]
        found = found[[len(word_spans(word)) == 1 for word in found["word"]]]
        means = found.groupby(keys, sort=False)["effect"].agg(effect="mean", count="size")
        strength = means["effect"].abs() * np.sqrt(means["count"])
        return means.iloc[np.argsort(-strength.to_numpy(), kind="stable")[:n]].reset_index()

    def to_html(self) -> str:
        """Return a fragment for a page: the cells, with their words shaded."""
        return to_html(self.predictions, self._cells)

    def _repr_html_(self) -> str:
        return self.to_html()


def explain_rows(
    predict: Callable[[pd.DataFrame], pd.Series | pd.DataFrame],
    frame: pd.DataFrame,
    text_columns: Collection[str],
    typical: Mapping[str, Any],
    verbose: bool,
    given: pd.DataFrame | None = None,
) -> Explanation:
    """Explain ``predict``, which gives numbers, or each class's probability with the positive last.

    ``given`` has the rows as they came, for a model that does not read only their tidy cells.
    """
    if frame.empty:
        raise ValueError("There are no rows to explain.")
    starts = range(0, len(frame), _ROWS_AT_ONCE)
    cells, predictions = [], []
    with tqdm(
        total=len(frame), desc="Explaining", unit=" rows", delay=2, disable=not verbose
    ) as bar:
        for start in starts:
            rows = slice(start, start + _ROWS_AT_ONCE)
            own = None if given is None else given.iloc[rows]
            batch = _Batch(predict, frame.iloc[rows], text_columns, typical, own)
            cells += batch.explained()
            predictions.append(batch.predictions)
            bar.update(len(batch.frame))
    predicted = pd.concat(predictions)
    lines = [
        (number, cell.column, cell.text[start:stop], effect)
        for number, row in enumerate(cells)
        for cell in row
        for start, stop, effect in cell.effects
    ]
    words = pd.DataFrame(lines, columns=["row", "column", "word", "effect"])
    positions = words["row"].to_numpy(int)
    classes = predicted["class"].to_numpy()[positions] if batch.has_many_classes else None
    return Explanation(words.assign(row=list(frame.index[positions])), predicted, cells, classes)


class _Batch:
    """A long cell is first cut into passages, and only the telling ones are looked into."""

    def __init__(
        self,
        predict: Callable[[pd.DataFrame], pd.Series | pd.DataFrame],
        frame: pd.DataFrame,
        text_columns: Collection[str],
        typical: Mapping[str, Any],
        given: pd.DataFrame | None,
    ) -> None:
        self._predict, self.frame, self._typical = predict, frame, typical
        self._texts = {
            (row, name): cell_text(value, limit=LONG_CELL_CHARS)
            for name in frame.columns
            for row, value in enumerate(frame[name].tolist())
        }
        self._spans = {
            (row, name): word_spans(text)
            for (row, name), text in self._texts.items()
            if name in text_columns
        }
        usual = pd.DataFrame([{name: typical.get(name) for name in frame}])
        found, baseline = predict(frame), predict(usual).to_numpy(float).ravel()
        self.has_many_classes = found.ndim == 2 and found.shape[1] > 2
        values = found.to_numpy(float).reshape(len(frame), -1)
        actual = values if given is None else predict(given).to_numpy(float).reshape(values.shape)
        self._output = actual.argmax(axis=1) if self.has_many_classes else np.full(len(frame), -1)
        chosen = np.arange(len(frame)), self._output
        self._before = values[chosen]
        self.predictions = pd.DataFrame(
            {"prediction": actual[chosen], "baseline": baseline[self._output]}, frame.index
        )
        if found.ndim == 2:
            self.predictions["class"] = found.columns[self._output]

    def explained(self) -> list[list[Shaded]]:
        effects: dict[_Change, float] = {}
        waiting = [_Change(*cell) for cell in self._texts if cell not in self._spans]
        totals = np.bincount(
            [row for row, _ in self._spans], [*map(len, self._spans.values())], len(self.frame)
        )
        for cell, spans in self._spans.items():
            share = int(_PIECES_OF_A_ROW * len(spans) / max(1, totals[cell[0]]))
            waiting += _pieces(_Change(*cell, 0, len(spans) - 1), max(_FEWEST_PIECES, share))
        while waiting:
            measured = dict(zip(waiting, self._effects(waiting), strict=True))
            effects |= measured
            waiting = []
            for cell in self._spans:
                passages = [c for c in measured if c[:2] == cell and c.last > c.first]
                for passage in sorted(passages, key=lambda c: -abs(effects[c]))[:_PASSAGES_OPENED]:
                    waiting += _pieces(passage, _FEWEST_PIECES)
                    del effects[passage]
        shaded = {cell: Shaded(cell[1], text, []) for cell, text in self._texts.items()}
        for change in sorted(effects):
            shaded[change.row, change.column].effects.append((*self._span(change), effects[change]))
        return [[shaded[row, name] for name in self.frame] for row in range(len(self.frame))]

    def _span(self, change: _Change) -> tuple[int, int]:
        spans = self._spans.get((change.row, change.column))
        return (spans[change.first][0], spans[change.last][1]) if spans else (0, 0)

    def _effects(self, changes: list[_Change]) -> np.ndarray:
        rows = [change.row for change in changes]
        changed = self.frame.iloc[rows].reset_index(drop=True)
        cells = {name: changed[name].tolist() for name in {change.column for change in changes}}
        for number, change in enumerate(changes):
            text, (start, stop) = self._texts[change.row, change.column], self._span(change)
            usual = self._typical.get(change.column, cells[change.column][number])
            value = _without(text, start, stop) if stop else usual
            cells[change.column][number] = np.nan if value is None else value
        for name, values in cells.items():
            changed[name] = pd.Series(values)
        after = self._predict(changed).to_numpy(float).reshape(len(changes), -1)
        return self._before[rows] - after[np.arange(len(rows)), self._output[rows]]


def _pieces(whole: _Change, count: int) -> list[_Change]:
    parts = np.array_split(np.arange(whole.first, whole.last + 1), count)
    return [whole._replace(first=int(part[0]), last=int(part[-1])) for part in parts if len(part)]


def _without(text: str, start: int, stop: int) -> str | None:
    before, after = text[:start], text[stop:]
    if not before or before.endswith(" "):
        after = after.removeprefix(" ")
    return (before + after).strip() or None
