"""As a model loads, a few tokens go through transformers' own pass and through ours."""

from typing import Any

import torch
from torch import Tensor

from autogluon_case.engine.passes.batch import Batch

_PREFIX, _ROW = [3, 14, 15, 9, 26], [5, 35, 8]


class MismatchError(ValueError):
    """Our own forward pass is not this model's."""


def check_causal(model: Any) -> None:
    """Raise unless a token's state is the very same whatever follows it, in any dtype."""
    ids = (torch.tensor([_PREFIX + ending], device=model.device) for ending in (_ROW, _ROW[::-1]))
    one, other = (model(input_ids=row).last_hidden_state[0, : len(_PREFIX)] for row in ids)
    # Experts round differently as other tokens join them. The general path has its own check.
    if _distance(one, other) > 1e-4 and not hasattr(model.config, "num_experts_per_tok"):
        raise ValueError(
            f"This {model.config.model_type!r} model is not supported: CASE needs a causal "
            "language model, and its tokens see those after them."
        )


def own_states(model: Any, depth: int, is_final: bool) -> Tensor:
    """Return the states that ``check_states`` expects after ``depth`` layers."""
    kinds = {type(m) for m in model.layers[:depth].modules() if hasattr(m, "in_features")}
    if kinds != {torch.nn.Linear} or getattr(model.config, "quantization_config", None):
        raise MismatchError("its layers are adapted or quantised")
    seen: list[Any] = []
    hook = model.layers[depth - 1].register_forward_hook(lambda *call: seen.append(call[-1]))
    try:
        output = model(input_ids=torch.tensor([_PREFIX + _ROW], device=model.device))
    finally:
        hook.remove()
    states = output.last_hidden_state if is_final else seen[0]
    return states[0, len(_PREFIX) :]


def check_states(decoder: Any, depth: int, expected: Tensor) -> None:
    """Raise unless our decoder gives the states that transformers does."""
    found = decoder.states(decoder.prime([_PREFIX])[0], Batch([_ROW]), [depth])[depth]
    if _distance(found, expected) > (1e-3 if expected.dtype == torch.float32 else 0.15):
        raise MismatchError("its forward pass is not the usual one of its type")


def _distance(found: Tensor, expected: Tensor) -> float:
    """Compare token by token, as the first has a far greater norm. NaN passes, to fail later."""
    found, expected = found.float().cpu(), expected.float().cpu()
    return float(((found - expected).norm(dim=1) / expected.norm(dim=1)).max())
