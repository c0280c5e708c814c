"""Tiny random checkpoints and made-up tables."""

import numpy as np
import pandas as pd
import torch
import transformers as hf
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors, trainers

FISH = ["trout", "salmon", "cod", "eel", "perch", "pike", "carp", "tuna"]
TREES = ["oak", "elm", "birch", "pine", "maple", "willow", "cedar", "ash"]
TRAITS = ["old", "young", "wild", "grey", "small", "great", "northern", "river", "spotted"]
PLACES = ["lake", "coast", "valley", "hill"]

SIZES = {
    "vocab_size": 400,
    "hidden_size": 32,
    "intermediate_size": 64,
    "num_hidden_layers": 3,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 2048,
    "initializer_range": 0.2,
    "bos_token_id": 0,
    "eos_token_id": 1,
    "pad_token_id": 2,
}
GEMMA = SIZES | {
    "head_dim": 16,
    "sliding_window": 24,
    "layer_types": ["sliding_attention", "full_attention", "sliding_attention"],
}
VISION = {
    "hidden_size": 16,
    "intermediate_size": 16,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "image_size": 28,
    "patch_size": 14,
}
CONFIGS = {
    "llama": lambda: hf.LlamaConfig(**SIZES),
    "deep": lambda: hf.LlamaConfig(**SIZES | {"num_hidden_layers": 30}),
    "mistral": lambda: hf.MistralConfig(**SIZES, sliding_window=24),
    "qwen2": lambda: hf.Qwen2Config(**SIZES),
    "qwen3": lambda: hf.Qwen3Config(**SIZES, head_dim=16),
    "gemma3": lambda: hf.Gemma3TextConfig(**GEMMA),
    "gemma3-wrapped": lambda: hf.Gemma3Config(
        text_config=GEMMA, vision_config=VISION, mm_tokens_per_image=4
    ),
    "gemma2": lambda: hf.Gemma2Config(**GEMMA),
    "gpt2": lambda: hf.GPT2Config(
        vocab_size=400,
        n_embd=32,
        n_layer=3,
        n_head=4,
        n_positions=2048,
        bos_token_id=0,
        eos_token_id=1,
    ),
    "bert": lambda: hf.BertConfig(**SIZES),
    "mamba": lambda: hf.MambaConfig(vocab_size=400, hidden_size=32, num_hidden_layers=2),
}


def tokenizer(adds_bos=True, adds_eos=False):
    core = Tokenizer(models.BPE())
    core.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    core.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=400,
        special_tokens=["<bos>", "<eos>", "<pad>"],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    words = [*FISH, *TREES, *TRAITS, *PLACES, "fish", "tree", "kind", "|"]
    core.train_from_iterator([f" {word}" for word in words] + ["    "] * 3, trainer)
    if adds_bos:
        core.post_processor = processors.TemplateProcessing(
            "<bos> $A" + " <eos>" * adds_eos, special_tokens=[("<bos>", 0), ("<eos>", 1)]
        )
    return hf.PreTrainedTokenizerFast(
        tokenizer_object=core, bos_token="<bos>", eos_token="<eos>", pad_token="<pad>"
    )


def model(architecture, seed=0):
    torch.manual_seed(seed)
    built = hf.AutoModelForCausalLM.from_config(
        CONFIGS[architecture](), attn_implementation="eager"
    )
    with torch.no_grad():  # Norms and biases start at constants, which would hide a mix-up.
        for weight in built.parameters():
            if weight.ndim == 1:
                weight += 0.2 * torch.randn_like(weight)
    return built.eval()


def save(folder, architecture="llama", seed=0):
    model(architecture, seed).save_pretrained(folder)
    tokenizer().save_pretrained(folder)
    return folder


def save_sentence_model(folder, encoder=None, own_tokenizer=None):
    from sentence_transformers import SentenceTransformer

    torch.manual_seed(0)
    (encoder or hf.BertModel(CONFIGS["bert"]())).save_pretrained(folder)
    (own_tokenizer or tokenizer()).save_pretrained(folder)
    SentenceTransformer(str(folder)).save(str(folder), create_model_card=False)
    return folder


def table(n=120, seed=0):
    """``kind`` follows from the last word of ``name``."""
    rng = np.random.default_rng(seed)
    fish = rng.permutation(n) % 2 == 0
    species = np.where(fish, rng.choice(FISH, n), rng.choice(TREES, n))
    return pd.DataFrame(
        {
            "name": [" ".join([*rng.choice(TRAITS, 2), word]) for word in species],
            "place": rng.choice(PLACES, n).astype(object),
            "size": rng.normal(10, 3, n).round(2),
            "count": rng.integers(0, 30, n),
            "kind": np.where(fish, "fish", "tree").astype(object),
        }
    )


def made_up(n, words, seed=0):
    """Texts of so many words of random syllables, the early words commoner than the late."""
    rng = np.random.default_rng(seed)
    syllables = [a + b for a in "bdfgklmnprstvz" for b in "aeiou"]
    vocabulary = np.array(["".join(parts) for parts in rng.choice(syllables, (5000, 3))])
    return [" ".join(row) for row in vocabulary[(5000 * rng.random((n, words)) ** 2).astype(int)]]


def features_and_labels(n=120, seed=0):
    frame = table(n, seed)
    return frame, frame.pop("kind")


def with_target(problem, n=120, seed=0):
    frame = table(n, seed)
    if problem == "multiclass":
        frame["kind"] = frame["kind"].where(frame["size"] < 12, "giant")
    elif problem != "binary":
        frame["kind"] = 3.0 * (frame["kind"] == "fish") + frame["size"] / 5
    return frame


def prose(n, seed=0):
    X, y = features_and_labels(n, seed)
    text = "We saw the {} in the {} on day {} of our trip, and it was not at all what we had hoped"
    cells = zip(X["name"], X["place"], range(n), strict=True)
    return pd.DataFrame({"text": [text.format(*row) for row in cells]}), y


def relative_error(found, expected):
    """Against the spread between rows: a cosine would hide errors."""
    found, expected = np.asarray(found), np.asarray(expected)
    return np.linalg.norm(found - expected) / np.linalg.norm(expected - expected.mean(axis=0))
