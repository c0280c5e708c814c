"""This is BERT's pass in int8. Texts lie end to end, and none changes another's result."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from autogluon_case.engine.files.checkpoint import floats
from autogluon_case.engine.files.prepared import Arrays, Prepared, part, under
from autogluon_case.engine.files.token_table import TokenTable
from autogluon_case.engine.passes.linear import Linear
from autogluon_case.engine.passes.rows import Row
from autogluon_case.engine.quantized import bert_loops
from autogluon_case.engine.quantized.int8 import Map, calibration_ids

_MAPS = ("qkv", "out", "up", "down")


class _Layer(NamedTuple):
    qkv: Map
    out: Map
    up: Map
    down: Map
    norms: np.ndarray  # After attention and after the last map: weights, and bias.


class Bert:
    def __init__(
        self, tokens: TokenTable, start: Arrays, settings: dict[str, Any], layers: list[_Layer]
    ) -> None:
        """``start`` has what each position adds to a token's embedding, and the first norm."""
        self.tokens, self.start, self.settings, self.layers = tokens, start, settings, layers

    @classmethod
    def rounded(cls, tokens: TokenTable, stored: Arrays, config: dict[str, Any]) -> "Bert":
        """Round a checkpoint's weights. Each map is calibrated on what the ones before it give."""

        def weight(name: str) -> Tensor:
            return torch.from_numpy(floats(stored[name]))

        def linear(name: str, scale: float = 1.0) -> Linear:
            return Linear(weight(f"{name}.weight") * scale, weight(f"{name}.bias") * scale)

        def norm(name: str) -> np.ndarray:
            return np.stack([weight(f"{name}.LayerNorm.{kind}") for kind in ("weight", "bias")])

        places, kinds = (
            weight(f"embeddings.{n}_embeddings.weight") for n in ("position", "token_type")
        )
        start = {"places": (places + kinds[0]).numpy(), "norm": norm("embeddings")}
        settings = {"heads": config["num_attention_heads"], "eps": config["layer_norm_eps"]}
        made = cls(tokens, start, settings, [])
        x, ends = made._embedded([calibration_ids(len(tokens.values))[: len(places)]])
        scale = (x.shape[1] / settings["heads"]) ** -0.5
        for stem in (f"encoder.layer.{number}" for number in range(config["num_hidden_layers"])):
            norms = np.stack([norm(f"{stem}.attention.output"), norm(f"{stem}.output")])
            scales = {"query": scale, "key": 1.0, "value": 1.0}
            qkv = Map.of([linear(f"{stem}.attention.self.{n}", s) for n, s in scales.items()], x)
            out = Map.of(
                [linear(f"{stem}.attention.output.dense")], mixed := made._attend(qkv, x, ends)
            )
            made._add(out, out.quantize(mixed), norms[0], x)
            up = Map.of([linear(f"{stem}.intermediate.dense")], x)
            down = Map.of([linear(f"{stem}.output.dense")], F.gelu(up(x)))
            made._add(down, up.activated_for(down, x), norms[1], x)
            made.layers.append(_Layer(qkv, out, up, down, norms))
        return made

    @classmethod
    def restored(cls, tokens: TokenTable, held: Prepared) -> "Bert":
        layers: list[_Layer] = []
        while own := part(len(layers), held.arrays):
            maps = {name: Map(**part(name, own)) for name in _MAPS}
            layers.append(_Layer(**maps, norms=own["norms"].numpy().copy()))
        start = {name: array.numpy().copy() for name, array in part("start", held.arrays).items()}
        return cls(tokens, start, held.settings, layers)

    def prepared(self, depth: int) -> Prepared:
        arrays = under("start", self.start)
        for number, layer in enumerate(self.layers[:depth]):
            arrays[f"{number}.norms"] = layer.norms
            for name in _MAPS:
                arrays |= under(f"{number}.{name}", getattr(layer, name).arrays())
        return Prepared(arrays, self.settings)

    def states(self, texts: Sequence[Row], depth: int) -> tuple[np.ndarray, np.ndarray]:
        """Return every token's state at a depth, and the texts' ends among them, from 0."""
        x, ends = self._embedded(texts)
        for qkv, out, up, down, norms in self.layers[:depth]:
            self._add(out, out.quantize(self._attend(qkv, x, ends)), norms[0], x)
            self._add(down, up.activated_for(down, x), norms[1], x)
        return x.numpy(), ends

    def _embedded(self, texts: Sequence[Row]) -> tuple[Tensor, np.ndarray]:
        x, places = self.tokens.of(np.concatenate(texts)), self.start["places"]
        added = np.concatenate([places[: len(ids)] for ids in texts])
        ones, zeros = np.ones(len(x), np.float32), np.zeros_like(places[0])
        bert_loops.add_and_normalise(
            added, ones, zeros, self.start["norm"], self.settings["eps"], x
        )
        return torch.from_numpy(x), np.cumsum([0, *map(len, texts)])

    def _attend(self, qkv: Map, x: Tensor, ends: np.ndarray) -> Tensor:
        (steps, scale), mixed = qkv.quantize(x), torch.empty_like(x)
        sizes = np.diff(ends).max(), x.shape[1] // self.settings["heads"]
        bert_loops.attend(qkv.product(steps).numpy(), scale, qkv.shift, ends, *sizes, mixed.numpy())
        return mixed

    def _add(
        self, last: Map, given: tuple[Tensor, np.ndarray], norm: np.ndarray, x: Tensor
    ) -> None:
        products, eps = last.product(given[0]).numpy(), self.settings["eps"]
        bert_loops.add_and_normalise(products, given[1], last.shift, norm, eps, x.numpy())
