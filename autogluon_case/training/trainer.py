"""This is transformers' Trainer, with logits and loss on the target's tokens only."""

from typing import Any

import torch
from torch.nn import functional as F
from transformers import Trainer, TrainerCallback

from autogluon_case.training.run_folder import RunFolder
from autogluon_case.training.tasks import IGNORED


def target_loss(model: Any, input_ids: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
    """Return the mean loss over one sample's target tokens."""
    positions = torch.nonzero(labels[0, 1:] != IGNORED)[:, 0]
    logits = model(input_ids=input_ids, logits_to_keep=positions, use_cache=False).logits
    return F.cross_entropy(logits[0].float(), labels[0, positions + 1])


class TargetTrainer(Trainer):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.model_accepts_loss_kwargs = False  # So that Trainer averages over accumulated samples.

    def compute_loss(
        self,
        model: Any,
        inputs: dict[str, Any],
        return_outputs: bool = False,
        *args: Any,
        **kwargs: Any,
    ) -> Any:
        loss = target_loss(model, inputs["input_ids"], inputs["labels"])
        return (loss, {}) if return_outputs else loss


class MarkCheckpoints(TrainerCallback):
    def __init__(self, folder: RunFolder) -> None:
        self.folder = folder

    def on_save(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        if torch.distributed.is_initialized():
            torch.distributed.barrier()  # Every process has written its random state.
        if state.is_world_process_zero:
            self.folder.mark_complete(state.global_step)
