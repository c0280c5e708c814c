"""torch's fused kernels compute attention on any device.

Each row attends to itself, and all tokens attend to the prefix. The two results are weighed by
their softmax sums, so no score between two rows is computed. On CUDA the memory-efficient kernel
runs, which takes any shape as it comes: cuDNN's would build a plan for each.
"""

import torch
from torch import Tensor

from autogluon_case.engine.passes.batch import Batch

_HIDDEN = -3e4  # Finite, in float16 too: a token may be too far along to see any of the prefix.
_ALIGNMENT = 16  # Of a mask's rows, for CUDA.


def attend(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    prefix: Tensor | None,
    batch: Batch,
    window: int | None,
) -> Tensor:
    """Attend to each row and to the ``prefix``, which is (2, key heads, tokens, width)."""
    where = query.device, query.dtype
    grid, slots = batch.kept(_indices, query.device)
    keys, values = (part[:, :, None].expand_as(query) for part in (key, value))
    rows = (part[grid].flatten(2, 3).transpose(1, 2) for part in (query, keys, values))
    found = _softmax_attention(*rows, mask=batch.kept(_row_mask, window, *where))
    own, own_sum = (
        part.transpose(1, 2).flatten(0, 1)[slots].unflatten(1, query.shape[1:3]) for part in found
    )
    if prefix is None:
        return own
    keys, values = prefix[:, :, None].expand(-1, -1, query.shape[2], -1, -1)
    mask = batch.kept(_window_mask, prefix.shape[2], window, *where) if window else None
    found = _softmax_attention(query.permute(1, 2, 0, 3), keys, values, mask=mask)
    shared, shared_sum = (part.movedim(2, 0) for part in found)
    return own.lerp(shared, torch.sigmoid(shared_sum - own_sum)[..., None].to(query.dtype))


def _softmax_attention(*parts: Tensor, mask: Tensor | None) -> tuple[Tensor, Tensor]:
    """Return the output, and its log-sum-exp, which torch's public function drops."""
    query, key, value = parts
    if query.is_cuda:
        mask = None if mask is None else mask.expand(*query.shape[:2], -1, -1)
        kernel = torch.ops.aten._scaled_dot_product_efficient_attention
        output, log_sum, *_ = kernel(query, key, value, mask, True, scale=1.0)
        return output, log_sum[..., : query.shape[2]]  # It comes padded.
    if query.is_cpu:
        kernel = torch.ops.aten._scaled_dot_product_flash_attention_for_cpu
        return kernel(query, key, value, attn_mask=mask, scale=1.0)
    return by_hand(query, key, value, mask=mask)


def by_hand(*parts: Tensor, mask: Tensor | None) -> tuple[Tensor, Tensor]:
    """Return attention's output and its log-sum-exp, where no fused kernel gives both."""
    query, key, value = parts
    scores = (query @ key.mT).float() + (0 if mask is None else mask)
    return scores.softmax(-1).to(value.dtype) @ value, scores.logsumexp(-1)


def _indices(batch: Batch, device: torch.device) -> tuple[Tensor, Tensor]:
    return batch.grid.to(device), batch.grid_slot.to(device)


def _row_mask(batch: Batch, window: int | None, device: torch.device, dtype: torch.dtype) -> Tensor:
    place = torch.arange(batch.longest)
    hidden = (place > place[:, None])[None]
    if batch.branch is not None:
        branch, place = batch.branch[batch.grid], batch.offset[batch.grid]
        hidden = hidden | (branch[:, None] != 0) & (branch[:, None] != branch[..., None])
    if window:
        hidden = hidden | (place[..., None, :] <= place[..., None] - window)
    return _mask(hidden[:, None].to(device), dtype)


def _window_mask(
    batch: Batch, prefix: int, window: int, device: torch.device, dtype: torch.dtype
) -> Tensor:
    hidden = torch.arange(-prefix, 0, device=device) <= batch.offset.to(device)[:, None] - window
    return _mask(hidden[None, None], dtype)


def _mask(hidden: Tensor, dtype: torch.dtype) -> Tensor:
    *leading, length = hidden.shape
    aligned = hidden.new_zeros(*leading, length + -length % _ALIGNMENT, dtype=dtype)
    return aligned[..., :length].masked_fill_(hidden, _HIDDEN)
