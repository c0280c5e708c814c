"""What can be checked without a card. Fake tensors have a shape and a device, and no values."""

import pytest
import torch
from torch._subclasses.fake_tensor import FakeTensor, FakeTensorMode
from torch.utils._python_dispatch import TorchDispatchMode

from autogluon_case.engine.passes import decoder
from autogluon_case.engine.passes.batch import Batch
from autogluon_case.engine.passes.pooling import pool
from autogluon_case.engine.running import hardware, memory
from tests import tiny
from tests.test_engine import READOUT, random_job

# A build of torch without CUDA cannot index even a fake CUDA tensor, so these stand in.
CARDS = [torch.device("meta", number) for number in range(2)]


class Calls(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.attention = []

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        if "scaled_dot_product" in function.name():
            self.attention.append((function.name(), args[0].shape[:3].numel() * args[1].shape[2]))
        return function(*args, **(kwargs or {}))


@pytest.fixture
def on_fake_cards(monkeypatch):
    def move(parent, device):
        """As Module.to, which cannot swap fake tensors."""
        for module in parent.modules():
            for held in (module._parameters, module._buffers):
                held.update({k: v.detach().to(device) for k, v in held.items() if v is not None})
        return parent

    def build(architecture, dtype, devices):
        model = tiny.model(architecture).model.to(dtype)
        monkeypatch.setattr(decoder, "_layer_devices", lambda *_: devices)
        monkeypatch.setattr(torch.nn.Module, "to", move)
        monkeypatch.setattr(FakeTensor, "is_cuda", property(lambda x: x.device in CARDS))
        mode = FakeTensorMode(allow_non_fake_inputs=True)
        with mode, torch.no_grad():
            return mode, decoder.SharedPrefixDecoder(model, 3, devices[0], 3)

    return build


@pytest.mark.parametrize("devices", [[CARDS[0]] * 3, [CARDS[0], CARDS[1], CARDS[1]]])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("architecture", ["llama", "qwen2", "gemma3"])
def test_no_tensor_is_on_the_wrong_device(on_fake_cards, architecture, dtype, devices):
    prefix, queries = random_job(600)
    rows = [query.ids for query in queries]
    batch, forked = Batch(rows, share=True), Batch([[*row, 4, 5, 6] for row in rows])
    forked.fork([1, 2])
    mode, engine = on_fake_cards(architecture, dtype, devices)
    with mode, torch.no_grad():
        (primed,) = engine.prime([prefix])
        states = engine.states(primed, batch, [1, 2, 3], last_only=True)
        vectors = pool(READOUT, states, batch, queries)
        assert engine.states(primed, forked, [3])[3].device == devices[2]
    assert [states[layer].device for layer in (1, 2, 3)] == devices
    assert (vectors.shape, vectors.device.type) == ((len(rows), 4 * 32), "cpu")


def test_fake_cards_notice_a_stray_tensor():
    with FakeTensorMode():
        for elsewhere in ("cpu", CARDS[1]):
            with pytest.raises(RuntimeError, match="device"):
                torch.ones(2, device=CARDS[0]) + torch.ones(2, device=elsewhere)


def test_rows_do_not_attend_to_each_other(on_fake_cards):
    batch = Batch([[number + 3] * 20 for number in range(200)])
    mode, engine = on_fake_cards("llama", torch.bfloat16, [CARDS[0]] * 3)
    with mode, torch.no_grad():
        (primed,) = engine.prime([[3] * 100])
        with Calls() as calls:
            engine.states(primed, batch, [1])
    kernels, scores = zip(*calls.attention, strict=True)
    assert set(kernels) == {"aten::_scaled_dot_product_efficient_attention"}  # Not cuDNN's.
    assert sum(scores) == 4 * len(batch.ids) * (100 + 20)


def test_weights_leave_the_card_before_other_models_train(fit, monkeypatch):
    emptied = []
    monkeypatch.setattr(torch.cuda, "is_initialized", lambda: True)
    monkeypatch.setattr(torch.cuda, "empty_cache", lambda: emptied.append(len(memory.models)))
    fit(tiny.table(40))
    assert (emptied, len(memory.models)) == ([0], 0)
    assert memory.vectors


def test_layers_spread_over_cards():
    assert hardware.spread_layers([10] * 4, [100, 100], reserved=5) == [0, 0, 0, 0]
    assert hardware.spread_layers([10] * 4, [40, 40], reserved=5) == [0, 0, 1, 1]
    with pytest.raises(MemoryError, match="smaller model"):
        hardware.spread_layers([10] * 4, [20, 20], reserved=5)


def test_a_card_that_is_not_needed_is_not_asked_for_its_memory():
    free = iter([100, 100, 100])
    hardware.spread_layers([10] * 4, free, reserved=5)
    assert len(list(free)) == 2
