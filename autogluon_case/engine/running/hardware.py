"""This module chooses the device and the dtype."""

import os
from collections.abc import Iterable

import torch

from autogluon_case.engine.passes.linear import can_pack
from autogluon_case.engine.quantized.int8 import has_kernels

_DTYPES = {
    "float32": torch.float32,
    "bfloat16": torch.bfloat16,
    "float16": torch.float16,
    "int8": torch.int8,
}


def choose_device(name: str) -> torch.device:
    """Return the device of that name, or for ``"auto"`` the best one that is present."""
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "mps" if _has_mps() else "cpu"
    try:
        device = torch.device(name)
    except RuntimeError as error:
        raise ValueError(f"device must be 'auto', 'cpu', 'cuda' or 'mps', got {name!r}.") from error
    if not is_present(name):
        raise ValueError(f"device={name!r} is not available on this machine. Use device='auto'.")
    return device


def is_present(name: str) -> bool:
    """Tell whether this machine has the device."""
    kind, _, index = name.partition(":")
    if kind == "cuda":
        return int(index or 0) < torch.cuda.device_count()
    return _has_mps() if kind == "mps" else True


def if_present(name: str) -> str:
    """Fall back from an absent device, so that what was saved on a GPU opens without one."""
    return name if is_present(name) else "auto"


def _has_mps() -> bool:
    return torch.backends.mps.is_available()


def choose_dtype(name: str | torch.dtype, device: torch.device) -> torch.dtype:
    """``"auto"`` gives the best float type: never float16, in which Gemma overflows."""
    name = str(name).removeprefix("torch.")
    if name in _DTYPES:
        return _DTYPES[name]
    if name != "auto":
        raise ValueError(f"dtype must be 'auto' or one of {list(_DTYPES)}, got {name!r}.")
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = can_pack(device, torch.bfloat16) and _has_bfloat16_instructions()
    return torch.bfloat16 if native else torch.float32


def is_faster_in_int8(device: torch.device) -> bool:
    """Tell whether int8 pays. Its attention in float32 may lose to AMX's bfloat16."""
    if device.type != "cpu" or not has_kernels():
        return False
    return choose_dtype("auto", device) == torch.float32 or not torch.cpu._is_amx_tile_supported()


def _has_bfloat16_instructions() -> bool:
    """oneDNN also reports support where it only emulates them, which is slower than float32."""
    cap = os.environ.get("ONEDNN_MAX_CPU_ISA", "").upper()
    return torch.cpu._is_avx512_bf16_supported() and cap not in ("AVX512_CORE", "AVX512_CORE_VNNI")


def free_bytes_of(card: torch.device | int) -> int:
    """Return a card's free memory, with what torch keeps and the driver counts as taken."""
    spare = torch.cuda.memory_reserved(card) - torch.cuda.memory_allocated(card)
    return torch.cuda.mem_get_info(card)[0] + spare


def spread_layers(layer_bytes: list[int], free_bytes: Iterable[int], reserved: int) -> list[int]:
    """Return each layer's card. Cards fill in turn, and a quarter of each is left for the work.

    ``reserved`` is what the first card holds besides layers.
    """
    cards: list[int] = []
    total = 0
    for card, free in enumerate(free_bytes):
        room, total = 0.75 * free - (0 if card else reserved), total + free
        while (room := room - layer_bytes[len(cards)]) >= 0:
            cards.append(card)
            if len(cards) == len(layer_bytes):
                return cards
    raise MemoryError(
        f"The model needs {(sum(layer_bytes) + reserved) / 0.75e9:.1f} GB of GPU memory "
        f"and {total / 1e9:.1f} GB are free. Use a smaller model or device='cpu'."
    )


def batch_tokens(device: torch.device, width: int) -> int:
    """Return a batch's tokens: what stays in a CPU's cache, or what a GPU's free memory allows."""
    if device.type != "cuda":
        return 2048
    bytes_per_token = 160 * width  # Activations, and attention's padded copies of them.
    return max(256, min(16_384, free_bytes_of(device) // 2 // bytes_per_token))
