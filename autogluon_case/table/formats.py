"""Row formats turn tables and labels into token ids."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from itertools import accumulate
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from tokenizers import Tokenizer

from autogluon_case.locking import LOCK, locked
from autogluon_case.table.cells import LONG_CELL_CHARS, MAX_CELL_CHARS, cell_text
from autogluon_case.table.spec import Table

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase

MAX_COLUMNS = 500
MAX_LABEL_TOKENS = 50
_CHARS_PER_TOKEN = 32  # Text is cut to this many characters a token before it is tokenised.
_END_SHARE = 0.25  # Of the tokens that are kept of a long text.

Tokens = list[int]


@locked  # A call changes the tokenizer's settings.
def encode_texts(tokenizer: Any, texts: Sequence[str]) -> list[Tokens]:
    """By one of transformers or of tokenizers. No special token is added, and one that is spelt
    out in a text stays text.
    """
    if not texts:
        return []
    if isinstance(backend := getattr(tokenizer, "backend_tokenizer", tokenizer), Tokenizer):
        # Twice as fast as through transformers, which also works out each token's place.
        backend.no_truncation()
        backend.no_padding()
        backend.encode_special_tokens = True
        return [each.ids for each in backend.encode_batch_fast(texts, add_special_tokens=False)]
    options = {"add_special_tokens": False, "split_special_tokens": True, "verbose": False}
    return tokenizer(list(texts), return_attention_mask=False, **options)["input_ids"]


@locked
def both_ends(tokenizer: Tokenizer, texts: Sequence[str], most: int) -> list[str]:
    """Return the texts, without the middle of those that have more than so many tokens."""
    tokenizer.no_truncation()
    tokenizer.no_padding()
    tokenizer.encode_special_tokens = True
    chars, n_last = most * _CHARS_PER_TOKEN // 2, max(1, round(_END_SHARE * most))
    long = [text for text in dict.fromkeys(texts) if 2 * len(text) > most]
    near = [t if len(t) <= 2 * chars else f"{t[:chars]} {t[-chars:]}" for t in long]
    short, found = {}, tokenizer.encode_batch(near, add_special_tokens=False)
    for text, own, encoded in zip(long, near, found, strict=True):
        if len(offsets := encoded.offsets) > most:
            start, end = own[: offsets[most - n_last - 1][0]], own[offsets[-n_last][0] :]
            own = f"{start.rstrip()} {end.lstrip()}"
        short[text] = own
    return [short.get(text, text) for text in texts]


class RowFormat(ABC):
    """It writes the header, query rows and labels of one table.

    A context row is a query row followed by a label. Cells are tokenised alone. A long one loses
    its end, or its middle if the format ``keeps_ends``.
    """

    tidies: bool  # Shortens numbers, and leaves out a column's boilerplate.
    unnamed_label: str
    separator: Tokens
    cue: Tokens  # Ends a query row: the label comes next.
    row_end: Tokens

    def __init__(
        self,
        tokenizer: PreTrainedTokenizerBase,
        columns: Sequence[str],
        label_name: str,
        cell_tokens: int,
        row_tokens: int,
        keeps_ends: bool = False,
    ) -> None:
        self.tokenizer = tokenizer
        self.columns = list(columns)
        self.label_name = cell_text(label_name)
        self.cell_tokens, self.keeps_ends = cell_tokens, keeps_ends
        with LOCK:
            self.set_markers()
        self._room = row_tokens - len(self.cue) - len(self.separator) * len(columns)
        if len(columns) > MAX_COLUMNS or self._room < len(columns):
            raise ValueError(
                f"{len(columns)} columns are too many: a row holds at most {MAX_COLUMNS} columns "
                f"and, with this model, {row_tokens} tokens. Choose fewer with columns=[...]."
            )

    @abstractmethod
    def set_markers(self) -> None: ...

    @abstractmethod
    def clean(self, text: str) -> str:
        """Return the text as it is tokenised, unable to end its cell or its row."""

    @abstractmethod
    def header(self) -> Tokens: ...

    @abstractmethod
    def number_label(self, value: float) -> str: ...

    def queries(self, table: Table) -> list[Tokens]:
        return [self.query(cells) for cells in self.cells(table)]

    def query(self, cells: Sequence[Tokens]) -> Tokens:
        return self._join(cells) + self.cue

    def spans(self, cells: Sequence[Tokens], columns: Sequence[int]) -> list[tuple[int, int]]:
        """Return where those columns lie in the query, each with its separator."""
        edges = [0, *accumulate(len(cell) + len(self.separator) for cell in cells)]
        return [(edges[column], edges[column + 1]) for column in columns]

    def cells(self, table: Table) -> list[Sequence[Tokens]]:
        """Return each row's cells, cut so that the row fits."""
        return [self._fit_room(cells) for cells in self._rows(table, self.cell_tokens)]

    def are_cut(self, table: Table) -> list[bool]:
        lengths = ([len(cell) for cell in row] for row in self._rows(table, self.cell_tokens + 1))
        return [max(row) > self.cell_tokens or sum(row) > self._room for row in lengths]

    def labels(self, texts: Sequence[str]) -> list[Tokens]:
        return [ids + self.row_end for ids in self._encode_cells(texts, MAX_LABEL_TOKENS)]

    def class_labels(self, names: Sequence[str]) -> list[Tokens]:
        """Return the classes' labels. Names that would read alike are numbered apart."""
        labels = self.labels(names)
        if len({tuple(ids) for ids in labels}) < len(labels):
            return self.labels([f"{number} {name}" for number, name in enumerate(names)])
        return labels

    def _rows(self, table: Table, cap: int) -> list[tuple[Tokens, ...]]:
        limit = LONG_CELL_CHARS if self.keeps_ends else MAX_CELL_CHARS
        options = {"short": self.tidies, "trimmed": self.tidies}
        texts = (table.texts(name, limit=limit, **options) for name in self.columns)
        return list(zip(*(self._encode_cells(column, cap) for column in texts), strict=True))

    def _encode(self, texts: Sequence[str]) -> list[Tokens]:
        return encode_texts(self.tokenizer, texts)

    def _encode_cells(self, texts: Sequence[str], cap: int) -> list[Tokens]:
        distinct = list(dict.fromkeys(texts))
        chars = cap * _CHARS_PER_TOKEN
        ends = [text[chars:][-chars // 2 :] if self.keeps_ends else "" for text in distinct]
        near = (text[:chars] + end for text, end in zip(distinct, ends, strict=True))
        encoded = self._encode([*map(self.clean, near)])
        by_text = {text: self._cut(ids, cap) for text, ids in zip(distinct, encoded, strict=True)}
        return [by_text[text] for text in texts]

    def _fit_room(self, cells: Sequence[Tokens]) -> Sequence[Tokens]:
        """Cut the longest cells first."""
        if sum(map(len, cells)) <= self._room:
            return cells
        lengths = np.sort([len(cell) for cell in cells])
        before = np.cumsum(lengths) - lengths
        cap = ((self._room - before) // np.arange(len(cells), 0, -1)).max()
        return [self._cut(cell, cap) for cell in cells]

    def _cut(self, ids: Tokens, cap: int) -> Tokens:
        n_last = int(_END_SHARE * cap) if self.keeps_ends and len(ids) > cap else 0
        return ids[: cap - n_last] + ids[len(ids) - n_last :]

    def _join(self, cells: Sequence[Tokens]) -> Tokens:
        row: Tokens = []
        for cell in cells:
            row += cell
            row += self.separator
        return row

    def _column_names(self) -> Tokens:
        names = [cell_text(name) for name in self.columns]
        return self._join(self._fit_room(self._encode_cells(names, self.cell_tokens)))

    @locked
    def _added_bos(self) -> Tokens:
        bos = self.tokenizer.bos_token_id
        return [bos] if self.tokenizer("a")["input_ids"][:1] == [bos] else []


class PlainFormat(RowFormat):
    """A row is ``cell | cell | label_name: value``, which stock models read well."""

    tidies = True
    unnamed_label = "label"

    def set_markers(self) -> None:
        self.separator, colon, self.row_end = self._encode([" |", ":", "\n"])
        self._name = self._encode_cells([self.label_name], MAX_LABEL_TOKENS)[0]
        self.cue = self._name + colon

    def clean(self, text: str) -> str:
        text = " ".join(["", *text.replace("|", "/").split()])
        # A cell must not open like the label field.
        if text.startswith(f" {self.label_name}:"):
            return text.replace(f"{self.label_name}:", f"{self.label_name} -", 1)
        return text

    def header(self) -> Tokens:
        return self._added_bos() + self._column_names() + self._name + self.row_end

    def number_label(self, value: float) -> str:
        return cell_text(value, short=True)


class TerseFormat(PlainFormat):
    """A row is ``cell | cell | value``: the label's name stands in the header alone."""

    def set_markers(self) -> None:
        super().set_markers()
        self.cue = []


class PaperFormat(RowFormat):
    """This is the released checkpoint's format: four spaces between cells, and BOS before the
    label.
    """

    tidies = False  # The checkpoint learnt from cells as they are.
    unnamed_label = "target"
    _BREAKS = re.compile("[\t\n\r\v\f\x1c-\x1e\x85\u2028\u2029]")
    _SEPARATOR = "    "

    def set_markers(self) -> None:
        self.separator = self._encode([self._SEPARATOR])[0]
        self.cue = self._added_bos()
        ending = (self.tokenizer.eos_token or "") + "\n"
        options = {"add_special_tokens": False, "split_special_tokens": False}
        self.row_end = self.tokenizer(ending, **options)["input_ids"]

    def clean(self, text: str) -> str:
        return self._BREAKS.sub("", text).replace(self._SEPARATOR, "")

    def header(self) -> Tokens:
        name = self.clean(self.label_name)[: 2 * MAX_LABEL_TOKENS]
        return self._column_names() + self.cue + self._encode([name + "\n"])[0]

    def number_label(self, value: float) -> str:
        return f"{float(cell_text(value)):+.4e}"

    def class_labels(self, names: Sequence[str]) -> list[Tokens]:
        """A class that parses as a number is written as one, unless two would then merge."""
        numbers = pd.to_numeric(pd.Series(names, dtype=object), errors="coerce").astype(float)
        written = [
            f"{number:+.4e}" if np.isfinite(number) else name
            for name, number in zip(names, numbers, strict=True)
        ]
        return super().class_labels(written if len(set(written)) == len(names) else names)


FORMATS: dict[str, type[RowFormat]] = {
    "plain": PlainFormat,
    "terse": TerseFormat,
    "paper": PaperFormat,
}
