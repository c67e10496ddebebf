"""Small random models and tokenizers, saved by transformers, with settings away from their defaults."""

import io
import json
from pathlib import Path

import numpy as np
import sentencepiece
import tokenizers
import torch
import transformers
from huggingface_hub import snapshot_download
from programs import ROOT, log_probabilities, run

TEXT = (ROOT / "LICENSE").read_text()
VOCABULARY = 400
SIZES = dict(vocab_size=VOCABULARY, hidden_size=64, intermediate_size=96, num_hidden_layers=2, num_attention_heads=4)
DECODER = SIZES | dict(num_key_value_heads=2, max_position_embeddings=512, rms_norm_eps=1e-3, pad_token_id=None)
DECODER |= dict(bos_token_id=0, eos_token_id=0)
GEMMA = DECODER | dict(head_dim=32, query_pre_attn_scalar=32, sliding_window=16, num_hidden_layers=4)
EXPERTS = dict(num_experts_per_tok=2)


def rope(kind="default", **settings):
    return {"rope_parameters": {"rope_type": kind, "rope_theta": 500.0, **settings}}


LLAMA3 = rope("llama3", factor=4.0, low_freq_factor=2.0, high_freq_factor=6.0, original_max_position_embeddings=128)
LONGROPE = rope("longrope", short_factor=[1.0, 1.5, 2.0, 2.5], long_factor=[3.0] * 4, partial_rotary_factor=0.5)
GEMMA3_ROPE = {
    "full_attention": {"rope_type": "linear", "factor": 4.0, "rope_theta": 900.0},
    "sliding_attention": {"rope_type": "default", "rope_theta": 70.0},
}
GEMMA3 = GEMMA | dict(rope_parameters=GEMMA3_ROPE, layer_types=["sliding_attention", "full_attention"] * 2)
CASES = {
    "llama": ("llama", DECODER | rope() | dict(head_dim=32, attention_bias=True, mlp_bias=True)),
    "llama3": ("llama", DECODER | LLAMA3 | dict(tie_word_embeddings=True)),
    "linear": ("llama", DECODER | rope("linear", factor=3.0)),
    "mistral": ("mistral", DECODER | rope() | dict(sliding_window=300)),
    "mixtral": ("mixtral", DECODER | rope() | EXPERTS | dict(num_local_experts=3)),
    "qwen2": ("qwen2", DECODER | rope("yarn", factor=4.0, original_max_position_embeddings=128)),
    "qwen3": ("qwen3", DECODER | dict(head_dim=32) | rope("yarn", factor=2.0, attention_factor=1.3)),
    "qwen3_moe": (
        "qwen3_moe",
        DECODER | rope() | EXPERTS | dict(num_experts=11, moe_intermediate_size=32, norm_topk_prob=True),
    ),
    "gemma2": ("gemma2", GEMMA | rope() | dict(attn_logit_softcapping=3.0, final_logit_softcapping=5.0)),
    "gemma3": ("gemma3_text", GEMMA3),
    "phi3": ("phi3", DECODER | LONGROPE | dict(original_max_position_embeddings=256)),
    "gpt2": (
        "gpt2",
        dict(vocab_size=VOCABULARY, n_embd=64, n_inner=96, n_layer=2, n_head=4, layer_norm_epsilon=1e-3)
        | dict(bos_token_id=0, eos_token_id=0),
    ),
}


def randomise(model):
    """Fresh models have norms of one and biases of zero, which would hide mistakes."""
    torch.manual_seed(1)
    with torch.no_grad():
        for name, parameter in model.named_parameters():
            if parameter.ndim == 1:
                parameter.add_(0.3 * torch.randn_like(parameter))
            else:
                parameter.normal_(0, 0.05 if "embed" in name or "wte" in name else 0.12)
    return model.eval()


def byte_level_tokenizer(split=None, size=VOCABULARY - 10, text=TEXT, **model_settings):
    steps = tokenizers.pre_tokenizers
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE(**model_settings))
    byte_level = steps.ByteLevel(add_prefix_space=False, use_regex=split is None)
    tokenizer.pre_tokenizer = steps.Sequence([*(split or []), byte_level])
    trainer = tokenizers.trainers.BpeTrainer(
        vocab_size=size, special_tokens=["<|endoftext|>"], initial_alphabet=steps.ByteLevel.alphabet()
    )
    tokenizer.train_from_iterator([text], trainer)
    return tokenizer


def sentencepiece_model(text=TEXT, **settings):
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(text.splitlines()), model_writer=model, model_type="bpe", vocab_size=VOCABULARY - 10,
        byte_fallback=True, normalization_rule_name="identity", remove_extra_whitespaces=False, minloglevel=2,
        character_coverage=0.98, **settings,
    )  # fmt: skip
    return model.getvalue()


def make_model(case, **changes):
    model_type, settings = CASES[case]
    config = transformers.AutoConfig.for_model(model_type, **(settings | changes))
    return randomise(transformers.AutoModelForCausalLM.from_config(config, attn_implementation="eager"))


def save_model(model, folder="model", **options):
    model.save_pretrained(folder, **options)
    byte_level_tokenizer().save(f"{folder}/tokenizer.json")
    return Path(folder)


def download(name):
    return snapshot_download(name, allow_patterns=["*.json", "model.safetensors"], ignore_patterns=["onnx/*", "open*"])


def edit_json(path, change):
    content = json.loads(Path(path).read_text())
    Path(path).write_text(json.dumps(change(content) or content))


def output_gap(model, gguf, *flags, context=96, program="llama-perplexity"):
    """The largest difference in log probability between transformers and the program, over likely tokens."""
    exact = ("-fa", "off", "-ctk", "f32", "-ctv", "f32") if program == "llama-perplexity" else ()
    tokens, theirs = log_probabilities(gguf, *exact, *flags, context=context, program=program)
    with torch.no_grad():
        logits = model(torch.tensor(tokens.astype(np.int64))[None]).logits[0, context // 2 : -1]
    expected = logits.float().log_softmax(-1).numpy()
    likely = expected > expected.max(-1, keepdims=True) - 12  # llama.cpp's file stops 16 below the best
    return np.abs(theirs - expected)[likely].max()


def assert_converts(model, folder="model", tolerance=0.01):
    run("gguf-convert", folder, "--outfile", "model.gguf", "--outtype", "f32", "--force")
    assert output_gap(model, "model.gguf") < tolerance
