import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
import transformers as hf
from safetensors.torch import load_file

from autogluon_case import CASEClassifier, CASETransformer
from autogluon_case.encoders.recipes import RECIPES
from autogluon_case.engine.files.source import ModelSource
from autogluon_case.table.spec import Table
from autogluon_case.training import train_tlm
from autogluon_case.training.corpus import list_tables
from autogluon_case.training.run_folder import RunFolder
from autogluon_case.training.tasks import IGNORED, Tasks, target_candidates
from autogluon_case.training.trainer import target_loss
from tests import tiny

TABLES = [tiny.table(30, seed) for seed in range(4)]
QUICK = {
    "steps": 6,
    "batch_size": 2,
    "max_tokens": 160,
    "save_steps": 2,
    "eval_samples": 2,
    "learning_rate": 1e-3,
}


def tasks(llama, tables, recipe="plain", size=8):
    return Tasks(list_tables(tables), ModelSource.pin(llama), RECIPES[recipe], 300, size, seed=0)


def weights(folder):
    return load_file(Path(folder) / "model.safetensors")


@pytest.mark.parametrize(("recipe", "cue"), [("plain", ":"), ("paper", "<bos>")])
def test_only_targets_carry_loss(llama, recipe, cue):
    decode = tiny.tokenizer().decode
    for sample in tasks(llama, TABLES, recipe):
        rows = decode(sample["input_ids"]).splitlines(keepends=True)[1:]
        trained = decode([token for token in sample["labels"] if token != IGNORED])
        assert trained == "".join(row.rsplit(cue, 1)[1] for row in rows) != ""
        assert len(sample["labels"]) == len(sample["input_ids"]) <= 300


def test_loss_equals_the_masked_one_without_the_other_logits(llama):
    ids, labels = (torch.tensor([part]) for part in tasks(llama, TABLES)[0].values())
    model, shapes = tiny.model("llama"), []
    expected = model(ids, labels=labels).loss
    model.lm_head.register_forward_hook(lambda *call: shapes.append(call[2].shape[1]))
    torch.testing.assert_close(target_loss(model, ids, labels), expected)
    assert shapes == [(labels != IGNORED).sum()]


def test_sensible_targets():
    frame = tiny.table(100).assign(id=range(100), same="x", prose=lambda f: f["place"] * 20)
    assert target_candidates(Table.judge(frame)) == ["place", "size", "count", "kind"]


def test_unreadable_tables_are_named_and_skipped(llama, tmp_path, log):
    TABLES[0].to_csv(tmp_path / "good.csv", index=False)
    TABLES[1].to_parquet(tmp_path / "good.parquet")
    (tmp_path / "broken.parquet").write_bytes(b"PAR1")
    (tmp_path / "empty.csv").touch()
    TABLES[0].to_csv(tmp_path / "semicolons.csv", sep=";", index=False)
    (tmp_path / "title.csv").write_text("Report,,,,\n" + TABLES[0].to_csv(index=False))
    assert len(list(tasks(llama, tmp_path, size=30))) == 30
    assert sorted(line.split()[3] for line in log) == [
        "broken.parquet:",
        "empty.csv:",
        "semicolons.csv:",
        "title.csv:",
    ]
    with pytest.raises(ValueError, match="None of the tables"):
        train_tlm([TABLES[0][["kind"]]], llama, tmp_path / "out", **QUICK)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    "options", [{"recipe": "paper", "gradient_checkpointing": True}, {"lora_rank": 2}]
)
def test_the_output_is_ready_for_use(llama, tmp_path, options):
    folder = train_tlm(TABLES, llama, tmp_path / "out", **QUICK, **options)
    assert weights(folder).keys() == weights(llama).keys()
    assert any(
        not torch.equal(weight, weights(llama)[name]) for name, weight in weights(folder).items()
    )
    hf.AutoModelForCausalLM.from_pretrained(folder)
    fitted = CASETransformer(folder).fit(*tiny.features_and_labels(20))
    assert fitted.encoder_.parts[0].prompt.recipe.row_format == options.get("recipe", "plain")
    history = json.loads((folder / "training.json").read_text())["history"]
    assert [entry["step"] for entry in history if "eval_loss" in entry] == [0, 2, 4, 6]
    for taken in (folder, llama):
        with pytest.raises(FileExistsError, match="not empty"):
            train_tlm(TABLES, llama, taken, **QUICK, **options)


@pytest.mark.parametrize("lora_rank", [None, 2])
@pytest.mark.parametrize("base", ["llama", "gemma3-wrapped"])
def test_a_resumed_run_equals_an_unbroken_one(checkpoint, tmp_path, monkeypatch, base, lora_rank):
    llama = checkpoint(base)
    options = QUICK | {"lora_rank": lora_rank}
    unbroken = train_tlm(TABLES, llama, tmp_path / "unbroken", **options)
    mark = RunFolder.mark_complete
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(
            RunFolder, "mark_complete", lambda self, step: mark(self, step) if step < 4 else 1 / 0
        )
        train_tlm(TABLES, llama, tmp_path / "broken", **options)
    (tmp_path / "broken/checkpoints/checkpoint-4/optimizer.pt").write_bytes(b"cut off")
    assert RunFolder(tmp_path / "broken").last_checkpoint().endswith("checkpoint-2")
    with pytest.raises(FileExistsError, match="other seed"):
        train_tlm(TABLES, llama, tmp_path / "broken", seed=1, **options)
    resumed = train_tlm(TABLES, llama, tmp_path / "broken", **options)
    torch.testing.assert_close(weights(resumed), weights(unbroken), rtol=0, atol=0)
    loaded = hf.AutoModelForCausalLM.from_pretrained(resumed).state_dict()
    torch.testing.assert_close({name: loaded[name] for name in weights(resumed)}, weights(resumed))
    assert len(CASETransformer(resumed).fit_transform(*tiny.features_and_labels(20))) == 20


def test_two_processes_train_together(llama, tmp_path):
    """Each takes half of a batch, and the result is that of one process taking all of it."""
    (tmp_path / "tables").mkdir()
    for number, table in enumerate(TABLES):
        table.to_csv(tmp_path / f"tables/{number}.csv", index=False)
    options = QUICK | {"bf16": False, "use_cpu": True}
    alone = train_tlm(tmp_path / "tables", llama, tmp_path / "alone", **options)
    (tmp_path / "run.py").write_text(
        "from autogluon_case.training import train_tlm\n"
        f"train_tlm('tables', {str(llama)!r}, 'together', **{options!r})"
    )
    launch = (
        "-m torch.distributed.run --nproc-per-node 2 --rdzv-backend c10d "
        "--rdzv-endpoint 127.0.0.1:0 --local-addr 127.0.0.1 run.py"
    )
    subprocess.run([sys.executable, *launch.split()], cwd=tmp_path, check=True, timeout=600)
    torch.testing.assert_close(weights(tmp_path / "together"), weights(alone), rtol=0, atol=2e-4)


def rule_table(seed, n=24):
    """One answer is far the commonest. Which one differs by table, so only the context tells."""
    rng = np.random.default_rng(seed)
    usual, rare = rng.choice(tiny.PLACES, 2, replace=False)
    names = [" ".join(rng.choice(tiny.TRAITS, 3)) for _ in range(n)]
    return pd.DataFrame({"name": names, "place": [usual] * (n - 2) + [rare] * 2})


def test_a_tiny_model_learns_an_in_context_rule(tmp_path):
    torch.manual_seed(0)
    config = hf.LlamaConfig(**tiny.SIZES | {"initializer_range": 0.05, "num_hidden_layers": 2})
    hf.LlamaForCausalLM(config).save_pretrained(tmp_path / "base")
    tiny.tokenizer().save_pretrained(tmp_path / "base")
    options = {
        "steps": 200,
        "batch_size": 2,
        "max_tokens": 200,
        "learning_rate": 3e-3,
        "save_steps": 200,
    }
    tuned = train_tlm(
        map(rule_table, range(100)), tmp_path / "base", tmp_path / "tuned", bf16=False, **options
    )

    def accuracy(model):
        tables = map(rule_table, range(100, 130))
        return np.mean(
            [
                CASEClassifier(model, context_rows=12)
                .fit(t[["name"]][4:], t["place"][4:])
                .score(t[["name"]][:4], t["place"][:4])
                for t in tables
            ]
        )

    assert accuracy(tuned) > 0.9
    assert accuracy(tmp_path / "base") < 0.75
