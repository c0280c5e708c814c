"""This is the shared-prefix pass for Llama-like decoders, on transformers' weights."""

import copy
from collections.abc import Collection, Iterator, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from autogluon_case.engine.files.token_table import TokenTable
from autogluon_case.engine.passes.attention import TILE, PrefixAttention
from autogluon_case.engine.passes.batch import Batch
from autogluon_case.engine.passes.linear import FeedForward, Linear, Normalised, normalise
from autogluon_case.engine.passes.rows import Row
from autogluon_case.engine.quantized.int8 import Quantized, calibration_ids, in_int8
from autogluon_case.engine.running.hardware import free_bytes_of, spread_layers
from autogluon_case.engine.running.workers import Map, in_turn

_ARCHITECTURES = {"llama", "mistral", "qwen2", "qwen3", "gemma3_text"}
_ACTIVATIONS = {"silu": "swish", "gelu_pytorch_tanh": "gelu"}
# Other kinds change their frequencies with the length of the sequence.
_STATIC_ROPE = {"default", "linear", "llama3", "yarn"}

Prefix = list[PrefixAttention]


def is_supported(config: Any) -> bool:
    """Tell whether this decoder can run a model of that configuration."""
    if config.model_type not in _ARCHITECTURES:
        return False
    rope = config.rope_parameters
    ropes = [rope] if "rope_type" in rope else rope.values()
    return (
        all(rope["rope_type"] in _STATIC_ROPE for rope in ropes)
        and _activation_name(config) in _ACTIVATIONS
        and not getattr(config, "attn_logit_softcapping", None)
    )


def _activation_name(config: Any) -> str:
    return config.hidden_activation if config.model_type == "gemma3_text" else config.hidden_act


def _norm_weight(module: Any, config: Any) -> Tensor:
    return module.weight.detach().float() + (config.model_type == "gemma3_text")


def _pair_up(values: Tensor, head_width: int) -> Tensor:
    """Reorder each head so that the two halves of a rotation are neighbours: a complex number."""
    return values.unflatten(0, (-1, 2, head_width // 2)).transpose(1, 2).flatten(0, 2)


class Layer:
    """This is one block. The residual stream stays in float32 whatever the weights' dtype."""

    # What a Llama's lacks.
    window: int | None = None
    after_attention: Tensor | None = None
    after_mlp: Tensor | None = None
    head_norms: Tensor | None = None
    rope_kind: tuple[str, ...] = ()

    def __init__(self, block: Any, config: Any, index: int) -> None:
        def norm(parent: Any, name: str) -> Tensor | None:
            return _norm_weight(getattr(parent, name), config) if hasattr(parent, name) else None

        def linear(weight: Tensor, bias: Tensor | None, before: Tensor | None = None) -> Linear:
            """The weights of the norm ``before`` it are folded in."""
            return Linear(weight if before is None else (weight * before).to(self.dtype), bias)

        attention, mlp = block.self_attn, block.mlp
        self.device, self.dtype = mlp.up_proj.weight.device, mlp.up_proj.weight.dtype
        self.heads, self.key_heads = config.num_attention_heads, config.num_key_value_heads
        self.head_width, self.scaling = attention.head_dim, attention.scaling
        mistral_window = config.sliding_window if config.model_type == "mistral" else None
        self.window = getattr(attention, "sliding_window", mistral_window)
        self.eps = config.rms_norm_eps
        before_attention = norm(block, "input_layernorm")
        before_mlp = norm(block, "post_attention_layernorm")
        self.after_mlp = norm(block, "post_feedforward_layernorm")
        if config.model_type == "gemma3_text":
            before_mlp, self.after_attention = norm(block, "pre_feedforward_layernorm"), before_mlp
            self.rope_kind = (config.layer_types[index],)

        def stack(name: str) -> Tensor:
            query, key, value = (getattr(getattr(attention, f"{x}_proj"), name) for x in "qkv")
            return torch.cat([_pair_up(torch.cat([query, key]), self.head_width), value])

        has_bias = attention.q_proj.bias is not None
        gate, up = (linear(m.weight, m.bias, before_mlp) for m in (mlp.gate_proj, mlp.up_proj))
        qkv = linear(stack("weight"), stack("bias") if has_bias else None, before_attention)
        down = linear(mlp.down_proj.weight, mlp.down_proj.bias)
        self.parts: dict[str, Any] = {
            "qkv": Normalised(qkv, self.eps),
            "out": linear(attention.o_proj.weight, attention.o_proj.bias),
            "mlp": FeedForward(gate, up, down, _ACTIVATIONS[_activation_name(config)], self.eps),
        }
        if hasattr(attention, "q_norm"):
            modules = [attention.q_norm] * self.heads + [attention.k_norm] * self.key_heads
            weights = (_pair_up(_norm_weight(m, config), self.head_width) for m in modules)
            self.head_norms = torch.stack(list(weights))

    def project(self, x: Tensor, rotation: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        qkv = self.parts["qkv"](x).view(len(x), -1, self.head_width)
        qk, value = qkv[:, : -self.key_heads].float(), qkv[:, -self.key_heads :]
        if self.head_norms is not None:
            qk = normalise(qk, self.eps, self.head_norms)
        torch.view_as_complex(qk.unflatten(-1, (-1, 2))).mul_(rotation)
        query, key = qk.to(self.dtype).split([self.heads, self.key_heads], dim=1)
        return query.unflatten(1, (self.key_heads, -1)), key, value

    def finish(self, x: Tensor, attended: Tensor) -> Tensor:
        x = self._plus(x, "out", attended.reshape(len(x), -1), self.after_attention)
        return self._plus(x, "mlp", x, self.after_mlp)

    def in_bfloat16(self) -> "Layer":
        twin = copy.copy(self)
        twin.dtype = torch.bfloat16
        twin.parts = {name: part.to(twin.dtype) for name, part in self.parts.items()}
        return twin

    def _plus(self, x: Tensor, name: str, inputs: Tensor, norm: Tensor | None) -> Tensor:
        part = self.parts[name]
        if norm is not None:
            return x + normalise(part(inputs), self.eps, norm)
        return part(inputs, onto=x) if isinstance(part, Quantized) else x + part(inputs)


class SharedPrefixDecoder:
    """It takes over the first ``depth`` layers of ``model``, which is unusable afterwards."""

    tokens: TokenTable | None = None  # In the place of the model's own embeddings.
    _first_token_layers: Sequence[Layer] = ()

    def __init__(self, model: Any, depth: int, device: torch.device, n_layers: int) -> None:
        config = model.config
        self.device = device
        self.n_layers = n_layers
        devices = _layer_devices(model, depth, device)
        # A copy, so that the memory-mapped checkpoint is let go once the layers are packed.
        self.embed_tokens = copy.deepcopy(model.embed_tokens.to(device))
        self.rotary = model.rotary_emb.to(device)
        self.final_norm = _norm_weight(model.norm.to(devices[-1]), config)
        self.layers: list[Layer] = []
        self.first_tokens: dict[int, Tensor] = {}
        for index in range(depth):
            self.layers.append(Layer(model.layers[index].to(devices[index]), config, index))
            model.layers[index] = torch.nn.Identity()  # Frees the unpacked weights.

    def to_int8(self, tokens: TokenTable | None = None) -> None:
        if tokens:
            self.tokens = tokens
            del self.embed_tokens
        self._first_token_layers = [layer.in_bfloat16() for layer in self.layers]
        for layer in self.layers:
            layer.parts = {
                name: partial(_convert, layer, name, part) for name, part in layer.parts.items()
            }
        ids = calibration_ids(len(tokens.values if tokens else self.embed_tokens.weight))
        self.states(self.prime([[]])[0], Batch([ids]), [len(self.layers)])

    def prime(
        self,
        prefixes: Sequence[Row],
        spread: Map = in_turn,
        attention: type[PrefixAttention] = PrefixAttention,
    ) -> list[Prefix]:
        """Each tile runs one layer behind the one before it, so all can be at work at once."""
        primed = [[attention(layer.window) for layer in self.layers] for _ in prefixes]
        tiles = [
            (number, self._prime_tile(prefix, ids[start : start + TILE], start))
            for ids, prefix in zip(prefixes, primed, strict=True)
            for number, start in enumerate(range(0, len(ids), TILE))
        ]
        tiles.sort(key=lambda tile: -tile[0])  # The dearest first, so that workers end together.
        depth = len(self.layers)
        for step in range(depth + max((number for number, _ in tiles), default=0)):
            spread(next, [steps for number, steps in tiles if 0 <= step - number < depth])
        return primed

    def _prime_tile(self, prefix: Prefix, ids: Row, start: int) -> Iterator[None]:
        batch = Batch([ids])
        x, rotations = self._start(batch, start)
        first = iter(self.first_token(ids[0]) if start == 0 else ())
        for layer, attend in zip(self.layers, prefix, strict=True):
            x = x.to(layer.device)
            query, key, value = layer.project(x, rotations[layer.rope_kind, layer.device])
            if (exact := next(first, None)) is not None:
                key[:1], value[:1] = exact
            if layer is not self.layers[-1]:
                x = layer.finish(x, attend(query, key, value, batch))
            attend.extend(key, value)
            del query, key, value  # Many tiles wait here.
            yield

    def first_token(self, token: int) -> Tensor:
        """Return each layer's key and value from floats.

        All tokens attend to a prefix's first, so its error in int8 would shift them all.
        """
        if self._first_token_layers and token not in self.first_tokens:
            (x, rotations), found = self._start(Batch([[token]]), 0), []
            for layer in self._first_token_layers:
                query, key, value = layer.project(x, rotations[layer.rope_kind, layer.device])
                found.append(torch.stack([key, value]))
                x = layer.finish(x, value[:, :, None].expand_as(query))
            self.first_tokens[token] = torch.stack(found).float()
        return self.first_tokens.get(token, torch.empty(0))

    def states(
        self, prefix: Prefix, batch: Batch, layers: Collection[int], last_only: bool = False
    ) -> dict[int, Tensor]:
        """Return every token's state after each of ``layers``, which count from 1.

        With ``last_only``, the deepest layer gives only each row's last token.
        """
        x, rotations = self._start(batch, prefix[0].length)
        states = {}
        for depth, layer in enumerate(self.layers[: max(layers)], start=1):
            x = x.to(layer.device)
            projected = layer.project(x, rotations[layer.rope_kind, layer.device])
            is_cut = last_only and depth == max(layers)
            attended = prefix[depth - 1](*projected, batch, is_cut)
            x = layer.finish(x[batch.last] if is_cut else x, attended)
            if depth in layers:
                is_final = depth == self.n_layers
                states[depth] = normalise(x, layer.eps, self.final_norm) if is_final else x
        return states

    def _start(self, batch: Batch, position: int) -> tuple[Tensor, dict[Any, Tensor]]:
        if self.tokens:
            x = torch.from_numpy(self.tokens.of(batch.ids.numpy()))
        else:
            x = self.embed_tokens(batch.ids.to(self.device)).float()
        positions = (batch.offset + position).to(self.device)[None]
        rotations = {}
        for kind, device in {(layer.rope_kind, layer.device) for layer in self.layers}:
            cos, sin = (
                part[0, :, None].chunk(2, -1)[0] for part in self.rotary(x, positions, *kind)
            )
            # Queries and keys each take the root of the scores' scale.
            rotations[kind, device] = (torch.complex(cos, sin) * self.layers[0].scaling ** 0.5).to(
                device
            )
        return x, rotations


def _convert(layer: Layer, name: str, part: Any, x: Tensor) -> Tensor:
    """Stand in for ``part`` for one call, whose input calibrates its int8 form."""
    layer.parts[name] = in_int8(part, x[1:])
    return part(x)


def _layer_devices(model: Any, depth: int, device: torch.device) -> list[torch.device]:
    if device.type != "cuda" or device.index is not None:
        return [device] * depth

    def size(module: torch.nn.Module) -> int:
        return sum(weight.nbytes for weight in module.parameters())

    # Asking a card starts a context on it, so each is asked only when those before it are full.
    free = map(free_bytes_of, range(torch.cuda.device_count()))
    cards = spread_layers([size(m) for m in model.layers[:depth]], free, size(model.embed_tokens))
    return [torch.device("cuda", card) for card in cards]
