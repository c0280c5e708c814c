"""Pooling takes a read-out from hidden states."""

from collections.abc import Sequence
from functools import cache

import torch
from torch import Tensor

from autogluon_case.engine.passes.batch import Batch
from autogluon_case.engine.passes.readout import Query, Readout


def pool(
    readout: Readout, states: dict[int, Tensor], batch: Batch, queries: Sequence[Query]
) -> Tensor:
    """Return each row's vector, from the states of the layers that the read-out names."""
    blocks, by_row = [], cache(lambda layer: states[layer][batch.grid])
    for layer, pooling in readout.taps:
        state = states[layer]
        if pooling == "last":
            already_cut = layer == readout.depth and readout.ends_on_last_token
            blocks.append((state if already_cut else state[batch.last]).cpu())
            continue
        for_row = (lambda q: q.spans) if pooling == "cells" else (lambda q: [(0, len(q.ids))])
        spans = torch.tensor([for_row(query) for query in queries], dtype=torch.long)
        blocks.append(_span_means(by_row(layer), spans).flatten(1).cpu())
    return torch.cat(blocks, dim=1)


def _span_means(rows: Tensor, spans: Tensor) -> Tensor:
    start, stop = spans.to(rows.device)[..., None].unbind(2)
    token = torch.arange(rows.shape[1], device=rows.device)
    return ((start <= token) & (token < stop)).float() @ rows / (stop - start)
