"""These networks take rows x columns x width. They know nothing of tables or text."""

from itertools import pairwise

import torch
from torch import Tensor, nn

_SIZES = (256, 128, 32)
_HEADS = 8
_DROPOUT = 0.1


class FrozenCells(nn.Module):
    """This is one trainable layer on frozen vectors.

    A column's sentences differ little, so its mean is taken out first; ``identity`` then tells
    the columns apart again.
    """

    means: Tensor

    def __init__(self, means: Tensor, spread: float, width: int) -> None:
        super().__init__()
        self.register_buffer("means", means)
        self.spread = spread
        self.project = nn.Linear(means.shape[1], width)
        self.identity = nn.Parameter(0.1 * torch.randn(len(means), width))

    def forward(self, index: Tensor, values: Tensor) -> Tensor:
        return self.project((values[index] - self.means) / self.spread) + self.identity


class LearnedCells(nn.Module):
    """The baseline learns a lookup for each category, and a line for each number."""

    def __init__(self, n_columns: int, n_categories: int, width: int) -> None:
        super().__init__()
        self.lookup = nn.Embedding(n_categories + 1, width, padding_idx=0)
        self.slope = nn.Parameter(0.5 * torch.randn(n_columns, width))
        self.identity = nn.Parameter(0.1 * torch.randn(n_columns, width))
        self.lookup.weight.data *= 0.5

    def forward(self, index: Tensor, values: Tensor) -> Tensor:
        category, number = values[index].unbind(-1)
        return self.lookup(category.long()) + number[..., None] * self.slope + self.identity


class _Residual(nn.Module):
    def __init__(self, n_in: int, n_out: int) -> None:
        super().__init__()
        self.skip = nn.Linear(n_in, n_out)
        self.main = nn.Sequential(
            nn.Linear(n_in, n_out),
            nn.BatchNorm1d(n_out),
            nn.SELU(),
            nn.Dropout(_DROPOUT),
            nn.Linear(n_out, n_out),
        )

    def forward(self, x: Tensor) -> Tensor:
        return nn.functional.selu(self.skip(x) + self.main(x))


class _FTTransformer(nn.Module):
    def __init__(self, width: int, n_outputs: int) -> None:
        super().__init__()
        if width % _HEADS:
            raise ValueError(f"width must be a multiple of the {_HEADS} heads, got {width}.")
        self.cls = nn.Parameter(0.1 * torch.randn(1, 1, width))
        options = {"dropout": 0.0, "activation": "gelu", "batch_first": True, "norm_first": True}
        layers = [nn.TransformerEncoderLayer(width, _HEADS, 2 * width, **options) for _ in range(4)]  # type: ignore[arg-type]
        self.layers = nn.Sequential(nn.Dropout(_DROPOUT), *layers)
        self.head = nn.Sequential(nn.LayerNorm(width), nn.ReLU(), nn.Linear(width, n_outputs))

    def forward(self, cells: Tensor) -> Tensor:
        tokens = torch.cat([self.cls.expand(len(cells), -1, -1), cells], dim=1)
        return self.head(self.layers(tokens)[:, 0])


class CellNetwork(nn.Module):
    def __init__(
        self, cells: FrozenCells | LearnedCells, architecture: str, n_outputs: int
    ) -> None:
        super().__init__()
        self.cells = cells
        n_columns, width = cells.identity.shape
        if architecture == "ft":
            self.body: nn.Module = _FTTransformer(width, n_outputs)
            return
        block = _Residual if architecture == "resnet" else _dense
        blocks = [block(*sizes) for sizes in pairwise((n_columns * width, *_SIZES))]
        self.body = nn.Sequential(nn.Flatten(), *blocks, nn.Linear(_SIZES[-1], n_outputs))

    def forward(self, index: Tensor, values: Tensor) -> Tensor:
        return self.body(self.cells(index, values))


def _dense(n_in: int, n_out: int) -> nn.Module:
    return nn.Sequential(nn.Linear(n_in, n_out), nn.ReLU(), nn.Dropout(_DROPOUT))
