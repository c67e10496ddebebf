"""Generated text against transformers, and what it is worth to a real model."""

import json
from pathlib import Path

import torch
import transformers
from programs import ROOT, run
from small_models import download

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def test_text_is_drawn_from_the_model_and_spelled_by_its_tokenizer():
    folder = download(MODEL)
    run("gguf-eval", "-m", folder, "-c", 96, "--chunks", 17, "--save-text", "own.jsonl")
    rows = [json.loads(line) for line in Path("own.jsonl").read_text().split("\n")[:-1]]
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    for row in rows:
        assert row["text"].replace("\ufffd", "") == tokenizer.decode(row["generated_tokens"]).replace("\ufffd", "")

    # A drawn token's surprise is on average the entropy. Chats and new texts hold prompts, which were not drawn.
    tokens = torch.tensor([row["generated_tokens"] for row in rows if "<|im_" not in row["text"]])
    model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    with torch.no_grad():
        predicted = model(tokens).logits[:, 47:-1].log_softmax(-1)
    surprise = -predicted.gather(2, tokens[:, 48:, None]).squeeze(2)
    excess = (surprise + (predicted.exp() * predicted).sum(-1)).flatten()
    assert len(excess) > 300
    assert excess.mean().abs() < 4 * excess.std() / len(excess) ** 0.5


def divergences(text, *quants):
    arguments = [word for quant in quants for word in ("-m", quant)]
    report = run("gguf-eval", "--json", *arguments, "--reference", "model.gguf", "-f", text, "-c", 256, "--chunks", 3)
    return [model["kld"]["mean"] for model in json.loads(report.stdout)["models"]]


def test_a_narrow_text_does_no_harm():
    Path("narrow.txt").write_text("The cat sat on the mat, and looked at the rain. " * 700)
    Path("numbers.txt").write_text(" ".join(str(n * n % 9973) for n in range(500)))
    run("gguf-convert", download(MODEL), "--outfile", "model.gguf")
    run("gguf-imatrix", "-m", "model.gguf", "-f", "narrow.txt", "--chunks", 2, "-o", "imatrix.gguf")
    run("quantize", "--imatrix", "imatrix.gguf", "model.gguf", "plain.gguf", "Q4_0")
    amount = ("--chunk-tokens", 128, "--chunks", 32)
    run("quantize", "--calibrate", "narrow.txt", *amount, "model.gguf", "calibrated.gguf", "Q4_0")
    for text in ("/usr/share/common-licenses/GPL-3", ROOT / "lib/calibrate/gptq.c", "numbers.txt", "narrow.txt"):
        plain, calibrated = divergences(text, "plain.gguf", "calibrated.gguf")
        assert calibrated < plain, text
