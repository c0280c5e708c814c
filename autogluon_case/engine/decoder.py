"""The shared-prefix forward pass for Llama-like decoders, on transformers' weights."""

from collections.abc import Collection
from typing import Any

import torch
from torch import Tensor

from autogluon_case.engine.attention import TILE, PrefixAttention
from autogluon_case.engine.batch import Batch, Row
from autogluon_case.engine.hardware import spread_layers
from autogluon_case.engine.linear import Linear

_ARCHITECTURES = {"llama", "mistral", "qwen2", "qwen3", "gemma3_text"}
_ACTIVATIONS = {"silu": "swish", "gelu_pytorch_tanh": "gelu"}
# Other kinds change their frequencies with the length of the sequence.
_STATIC_ROPE = {"default", "linear", "llama3", "yarn"}

Prefix = list[PrefixAttention]


def is_supported(config: Any) -> bool:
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


class _Norm:
    def __init__(self, module: Any, config: Any) -> None:
        self.weight = module.weight.detach().float() + (config.model_type == "gemma3_text")
        self.eps = config.rms_norm_eps

    def __call__(self, x: Tensor) -> Tensor:
        x = x.float()
        scale = torch.linalg.vector_norm(x, dim=-1, keepdim=True)
        scale = scale.square_().div_(x.shape[-1]).add_(self.eps).rsqrt_()
        return (x * scale).mul_(self.weight)


def _fuse(*modules: Any) -> Linear:
    biases = [module.bias for module in modules]
    bias = None if biases[0] is None else torch.cat(biases)
    return Linear(torch.cat([module.weight for module in modules]), bias)


class _Layer:
    """One block. The residual stream stays in float32 whatever the weights' dtype."""

    def __init__(self, block: Any, config: Any, index: int) -> None:
        def norm(parent: Any, name: str) -> _Norm | None:
            return _Norm(getattr(parent, name), config) if hasattr(parent, name) else None

        attention, mlp = block.self_attn, block.mlp
        self.device, self.dtype = mlp.up_proj.weight.device, mlp.up_proj.weight.dtype
        self.heads, self.key_heads = config.num_attention_heads, config.num_key_value_heads
        self.head_width, self.scaling = attention.head_dim, attention.scaling
        mistral_window = config.sliding_window if config.model_type == "mistral" else None
        self.window = getattr(attention, "sliding_window", mistral_window)
        self.activation = _ACTIVATIONS[_activation_name(config)]
        self.qkv = _fuse(attention.q_proj, attention.k_proj, attention.v_proj)
        self.out = _fuse(attention.o_proj)
        self.gate, self.up, self.down = map(_fuse, (mlp.gate_proj, mlp.up_proj, mlp.down_proj))
        self.query_norm, self.key_norm = norm(attention, "q_norm"), norm(attention, "k_norm")
        self.before_attention = _Norm(block.input_layernorm, config)
        self.before_mlp = _Norm(block.post_attention_layernorm, config)
        self.after_attention = None
        self.after_mlp = norm(block, "post_feedforward_layernorm")
        self.rope_kind: tuple[str, ...] = ()
        if config.model_type == "gemma3_text":
            self.after_attention = self.before_mlp
            self.before_mlp = _Norm(block.pre_feedforward_layernorm, config)
            self.rope_kind = (config.layer_types[index],)

    def project(self, x: Tensor, cos: Tensor, sin: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        qkv = self.qkv(self.before_attention(x).to(self.dtype)).view(len(x), -1, self.head_width)
        qk, value = qkv[:, : -self.key_heads].float(), qkv[:, -self.key_heads :]
        if self.query_norm and self.key_norm:
            query, key = qk[:, : self.heads], qk[:, self.heads :]
            qk = torch.cat([self.query_norm(query), self.key_norm(key)], dim=1)
        qk = (qk * cos).addcmul_(qk.roll(self.head_width // 2, dims=-1), sin)
        query = qk[:, : self.heads].mul_(self.scaling).to(self.dtype)
        return query.unflatten(1, (self.key_heads, -1)), qk[:, self.heads :].to(self.dtype), value

    def finish(self, x: Tensor, attended: Tensor) -> Tensor:
        update = self.out(attended.reshape(len(x), -1))
        x = x + (self.after_attention(update) if self.after_attention else update)
        normed = self.before_mlp(x).to(self.dtype)
        update = self.down(self.gate(normed, self.activation).mul_(self.up(normed)))
        return x.add_(self.after_mlp(update) if self.after_mlp else update)


class SharedPrefixDecoder:
    """Takes over the first ``depth`` layers of ``model``, which is unusable afterwards."""

    def __init__(self, model: Any, depth: int, device: torch.device) -> None:
        config = model.config
        self.device = device
        self.n_layers = config.num_hidden_layers
        devices = _layer_devices(model, depth, device)
        self.embed_tokens = model.embed_tokens.to(device)
        self.rotary = model.rotary_emb.to(device)
        self.final_norm = _Norm(model.norm.to(devices[-1]), config)
        self.layers = []
        for index in range(depth):
            self.layers.append(_Layer(model.layers[index].to(devices[index]), config, index))
            model.layers[index] = torch.nn.Identity()  # Frees the unpacked weights.

    def prime(self, ids: Row) -> Prefix:
        prefix = [PrefixAttention(layer.window) for layer in self.layers]
        for start in range(0, len(ids), TILE):
            batch = Batch([ids[start : start + TILE]])
            x, angles = self._start(batch, start)
            for layer, attend in zip(self.layers, prefix, strict=True):
                x = x.to(layer.device)
                query, key, value = layer.project(x, *angles[layer.rope_kind, layer.device])
                if layer is not self.layers[-1]:
                    x = layer.finish(x, attend(query, key, value, batch))
                attend.extend(key, value)
        return prefix

    def states(
        self, prefix: Prefix, batch: Batch, layers: Collection[int], last_only: bool = False
    ) -> dict[int, Tensor]:
        """Every token's state after each of ``layers``, which count from 1.

        With ``last_only``, the deepest layer gives only each row's last token.
        """
        x, angles = self._start(batch, prefix[0].length)
        states = {}
        for depth, layer in enumerate(self.layers[: max(layers)], start=1):
            x = x.to(layer.device)
            projected = layer.project(x, *angles[layer.rope_kind, layer.device])
            attended = prefix[depth - 1](*projected, batch)
            if last_only and depth == max(layers):
                x, attended = x[batch.last], attended[batch.last]
            x = layer.finish(x, attended)
            if depth in layers:
                states[depth] = self.final_norm(x) if depth == self.n_layers else x
        return states

    def _start(self, batch: Batch, position: int) -> tuple[Tensor, dict[Any, list[Tensor]]]:
        x = self.embed_tokens(batch.ids.to(self.device)).float()
        positions = (batch.offset + position).to(self.device)[None]
        angles = {}
        for kind, device in {(layer.rope_kind, layer.device) for layer in self.layers}:
            cos, sin = (part[0, :, None] for part in self.rotary(x, positions, *kind))
            # With its first half negated, the sine multiplies a plain roll of the vector.
            sin[..., : sin.shape[-1] // 2] *= -1
            angles[kind, device] = [cos.to(device), sin.to(device)]
        return x, angles


def _layer_devices(model: Any, depth: int, device: torch.device) -> list[torch.device]:
    if device.type != "cuda" or device.index is not None:
        return [device] * depth

    def size(module: torch.nn.Module) -> int:
        return sum(weight.nbytes for weight in module.parameters())

    free = [torch.cuda.mem_get_info(card)[0] for card in range(torch.cuda.device_count())]
    cards = spread_layers([size(m) for m in model.layers[:depth]], free, size(model.embed_tokens))
    return [torch.device("cuda", card) for card in cards]
