"""A Llama-type decoder in int8 and its primed prefixes go to a bundle's arrays, and back."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from autogluon_case.engine.files.prepared import Prepared, part, under
from autogluon_case.engine.files.token_table import TokenTable
from autogluon_case.engine.passes.attention import TILE, PrefixAttention
from autogluon_case.engine.passes.decoder import Layer, Prefix, SharedPrefixDecoder
from autogluon_case.engine.passes.rows import Row
from autogluon_case.engine.quantized.int8 import Gated, Map

_SHAPE = ("heads", "key_heads", "head_width", "scaling", "eps")
_CPU = torch.device("cpu")


class _Rotary(torch.nn.Module):
    """It stands in for transformers' own, for frequencies that never change."""

    def __init__(self, inv_freq: Tensor, attention_scaling: float) -> None:
        super().__init__()
        self.inv_freq, self.attention_scaling = inv_freq, attention_scaling

    def forward(self, x: Tensor, positions: Tensor) -> tuple[Tensor, Tensor]:
        angles = (positions[..., None].float() * self.inv_freq).tile(2)
        return angles.cos() * self.attention_scaling, angles.sin() * self.attention_scaling


class _Recorded(PrefixAttention):
    """It packs what it is given, and that cannot be undone to the last digit."""

    def __init__(self, window: int | None) -> None:
        super().__init__(window)
        self.given: list[Tensor] = []

    def extend(self, key: Tensor, value: Tensor) -> None:
        self.given.append(torch.stack([key, value]))
        super().extend(key, value)


def prepare(decoder: SharedPrefixDecoder, contexts: Sequence[Sequence[Row]]) -> Prepared:
    """Return the arrays to store: each main prefix primed, and a spare one's first token."""
    arrays = {"final_norm": decoder.final_norm, "inv_freq": decoder.rotary.inv_freq}
    for number, layer in enumerate(decoder.layers):
        mlp = layer.parts["mlp"]
        maps = {
            "qkv": layer.parts["qkv"],
            "out": layer.parts["out"],
            "both": mlp.both,
            "down": mlp.down,
        }
        for name, each in maps.items():
            arrays |= under(f"{number}.{name}", each.arrays())
    prefixes = [list(context[0]) for context in contexts]
    with torch.inference_mode():
        for number, primed in enumerate(decoder.prime(prefixes, attention=_Recorded)):
            layers = [torch.cat(each.given, 1) for each in primed if isinstance(each, _Recorded)]
            arrays[f"primed.{number}"] = torch.stack(layers)
        for token in {int(prefix[0]) for context in contexts for prefix in context}:
            arrays[f"first.{token}"] = decoder.first_token(token)
    settings = {
        "shape": {name: getattr(decoder.layers[0], name) for name in _SHAPE},
        "is_gelu": mlp.is_gelu,
        "n_layers": decoder.n_layers,
        "attention_scaling": float(decoder.rotary.attention_scaling),
        "prefixes": prefixes,
    }
    return Prepared(arrays, settings)


def restore(
    held: Prepared, tokens: TokenTable
) -> tuple[SharedPrefixDecoder, dict[tuple[int, ...], Prefix]]:
    """Rebuild the decoder. Nothing is rounded, calibrated or checked."""
    arrays, settings, layers = held.arrays, held.settings, list[Layer]()
    while own := part(len(layers), arrays):
        plain = partial(_map, own)
        normalising = partial(plain, eps=settings["shape"]["eps"])
        mlp = Gated(normalising("both"), plain("down"), settings["is_gelu"])
        parts = {"qkv": normalising("qkv"), "out": plain("out"), "mlp": mlp}
        layers.append(
            _made(Layer, parts=parts, device=_CPU, dtype=torch.float32, **settings["shape"])
        )
    decoder = _made(
        SharedPrefixDecoder,
        device=_CPU,
        n_layers=settings["n_layers"],
        tokens=tokens,
        rotary=_Rotary(arrays["inv_freq"].clone(), settings["attention_scaling"]),
        final_norm=arrays["final_norm"].clone(),
        layers=layers,
        first_tokens={int(token): own.clone() for token, own in part("first", arrays).items()},
    )
    prefixes = enumerate(settings["prefixes"])
    return decoder, {tuple(ids): [*map(_primed, arrays[f"primed.{n}"])] for n, ids in prefixes}


def _map(arrays: dict[str, Tensor], name: str, eps: float | None = None) -> Map:
    return Map(**part(name, arrays), eps=eps)


def _made(kind: type, **attributes: Any) -> Any:
    """Its constructor would take transformers' model."""
    made: Any = object.__new__(kind)
    vars(made).update(attributes)
    return made


def _primed(keys_and_values: Tensor) -> PrefixAttention:
    attention = PrefixAttention(None)
    for tile in keys_and_values.split(TILE, dim=1):
        attention.extend(*tile)
    return attention
