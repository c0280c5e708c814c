"""``train_tlm`` tunes a causal language model on tables."""

import os
from collections.abc import Mapping
from functools import partial
from importlib.util import find_spec
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import torch

from autogluon_case.encoders.recipes import check_count, find_recipe
from autogluon_case.engine.files.checkpoint import sizes_of
from autogluon_case.engine.files.loading import load_model, load_tokenizer
from autogluon_case.engine.files.source import ModelSource
from autogluon_case.engine.running import hardware
from autogluon_case.planning.catalogue import DEFAULT_MODEL
from autogluon_case.training.corpus import Tables, TrainingTable, fingerprint, list_tables
from autogluon_case.training.run_folder import RunFolder
from autogluon_case.training.tasks import Tasks

PAPER_SETTINGS: Mapping[str, Any] = {
    "recipe": "paper",
    "steps": 8500,
    "batch_size": 128,
    "max_tokens": 16_000,
    "learning_rate": 1e-6,
}
_HELD_OUT_SHARE = 0.1
_MOST_HELD_OUT = 200


def train_tlm(
    tables: Tables,
    base_model: str | os.PathLike[str] = DEFAULT_MODEL,
    output_dir: str | os.PathLike[str] = "tlm",
    *,
    steps: int = 300,
    batch_size: int = 4,
    max_tokens: int = 1024,
    learning_rate: float = 5e-5,
    recipe: str = "auto",
    lora_rank: int | None = None,
    eval_tables: Tables | None = None,
    eval_samples: int = 32,
    save_steps: int = 50,
    seed: int = 0,
    **training_arguments: Any,
) -> Path:
    """Tune a causal language model to predict one column of a table from the others.

    Repeat the call to resume a killed run. Start the script with ``torchrun`` or
    ``accelerate launch`` to use several devices.

    Parameters
    ----------
    tables : DataFrames, or a folder of Parquet and CSV files
    base_model : str or path
    output_dir : str or path
        Must be new, empty, or this call's unfinished run.
    steps, batch_size : int
        Optimiser steps, and samples per step over all processes. A sample is one table.
    max_tokens : int
        A sample's greatest length.
    learning_rate : float
        Of Adam; constant, without dropout or weight decay.
    recipe : {"auto", "plain", "paper"}
        The row format and read-out, recorded in the output.
    lora_rank : int
        Trains LoRA adapters of this rank, and merges them in at the end.
    eval_tables : like ``tables``
        By default a tenth of ``tables`` is held out, if there are several.
    eval_samples, save_steps : int
        The held-out loss is taken over that many samples, at the start and at each checkpoint.
    seed : int
    **training_arguments
        Passed to ``transformers.TrainingArguments``, such as ``gradient_checkpointing=True``.

    Returns
    -------
    Path
        A Hugging Face folder. Its ``training.json`` holds the settings and the losses.
    """
    counts = {"steps": steps, "batch_size": batch_size, "max_tokens": max_tokens}
    for name, count in (counts | {"save_steps": save_steps, "eval_samples": eval_samples}).items():
        check_count(name, count, 1)
    if not all(find_spec(name) for name in ["accelerate", *(["peft"] if lora_rank else [])]):
        raise ImportError("train_tlm needs: pip install 'autogluon_case[training]'")
    from transformers import set_seed

    from autogluon_case.training.trainer import MarkCheckpoints, TargetTrainer

    corpus = list_tables(tables)
    source = ModelSource.pin(base_model)
    if max_tokens > (window := sizes_of(source).window):
        raise ValueError(f"max_tokens={max_tokens} is past the model's window of {window}.")
    chosen = find_recipe(recipe, source)
    settings = counts | {
        "base_model": source.revision,
        "tables": fingerprint(corpus),
        "learning_rate": learning_rate,
        "recipe": recipe,
        "lora_rank": lora_rank,
        "seed": seed,
    }
    folder = RunFolder(output_dir)
    folder.check(settings)
    tasks = partial(Tasks, source=source, recipe=chosen, max_tokens=max_tokens, seed=seed)
    if eval_tables is None:
        corpus, held_out = _hold_out(corpus, tasks([], size=0), seed)
    else:
        held_out = list_tables(eval_tables)
    arguments = _arguments(folder, settings, save_steps, bool(held_out), training_arguments)
    samples = tasks(corpus, size=steps * batch_size)
    samples[0]  # Fails now if no table is usable.

    set_seed(seed)
    trainer = TargetTrainer(
        _trainable_model(source, lora_rank),
        arguments,
        train_dataset=samples,
        eval_dataset=tasks(held_out, size=eval_samples) if held_out else None,
        callbacks=[MarkCheckpoints(folder)],
    )
    _wait_for_all()  # All have checked the folder before one writes to it.
    if trainer.is_world_process_zero():
        folder.record(settings)
    trainer.train(resume_from_checkpoint=folder.last_checkpoint())
    if trainer.is_world_process_zero():
        model = trainer.accelerator.unwrap_model(trainer.model, keep_fp32_wrapper=False)
        (model.merge_and_unload() if lora_rank else model).save_pretrained(folder.path)
        load_tokenizer(source).save_pretrained(folder.path)
        chosen.save(folder.path)
        folder.record(settings, trainer.state.log_history)
    _wait_for_all()
    return folder.path


def _hold_out(
    tables: list[TrainingTable], tasks: Tasks, seed: int
) -> tuple[list[TrainingTable], list[TrainingTable]]:
    """Set usable tables aside, always leaving one to train on."""
    rng = np.random.default_rng(seed)
    count = min(int(np.ceil(_HELD_OUT_SHARE * len(tables))), _MOST_HELD_OUT)
    shuffled = (tables[number] for number in rng.permutation(len(tables)))
    held_out = list(islice((t for t in shuffled if tasks.try_table(t, rng)), count + 1))[:-1]
    gone = {*tasks.skipped, *(table.name for table in held_out)}
    return [table for table in tables if table.name not in gone], held_out


def _wait_for_all() -> None:
    """accelerate's own barrier asks for a card for each process, even when they train on CPUs."""
    if torch.distributed.is_available() and torch.distributed.is_initialized():
        torch.distributed.barrier()


def _arguments(
    folder: RunFolder,
    settings: dict[str, Any],
    save_steps: int,
    evaluate: bool,
    overrides: dict[str, Any],
) -> Any:
    from transformers import TrainingArguments

    processes = int(os.environ.get("WORLD_SIZE", 1))
    if settings["batch_size"] % processes:
        raise ValueError(f"batch_size must be a multiple of the {processes} processes.")
    device = hardware.choose_device("cpu" if overrides.get("use_cpu") else "auto")
    defaults = {
        "output_dir": str(folder.checkpoints),
        "max_steps": settings["steps"],
        # One sample at a time needs no padding, and lets the logits be cut to its targets.
        "per_device_train_batch_size": 1,
        "per_device_eval_batch_size": 1,
        "gradient_accumulation_steps": settings["batch_size"] // processes,
        "learning_rate": settings["learning_rate"],
        "lr_scheduler_type": "constant",
        "weight_decay": 0.0,
        "use_cpu": device.type == "cpu",
        "bf16": not overrides.get("fp16")
        and hardware.choose_dtype("auto", device) == torch.bfloat16,
        "seed": settings["seed"],
        "logging_steps": min(10, save_steps),
        "save_steps": save_steps,
        "save_total_limit": 2,
        "eval_strategy": "steps" if evaluate else "no",
        "eval_steps": save_steps,
        "eval_on_start": evaluate and folder.last_checkpoint() is None,
        "prediction_loss_only": True,
        "label_names": ["labels"],
        "remove_unused_columns": False,
        "ddp_find_unused_parameters": False,
        "dataloader_pin_memory": False,
        "report_to": "none",
    }
    arguments = TrainingArguments(**defaults | overrides)
    arguments._n_gpu = min(arguments.n_gpu, 1)  # One process would else batch samples across GPUs.
    return arguments


def _trainable_model(source: ModelSource, lora_rank: int | None) -> Any:
    model = load_model(source, torch.float32, head=True)
    for module in model.modules():
        if isinstance(module, torch.nn.Dropout):
            module.p = 0.0
        elif isinstance(getattr(module, "attention_dropout", None), float):
            module.attention_dropout = 0.0
    if not lora_rank:
        return model
    from peft import LoraConfig, get_peft_model

    adapters = LoraConfig(r=lora_rank, lora_alpha=2 * lora_rank, target_modules="all-linear")
    return get_peft_model(model, adapters)
