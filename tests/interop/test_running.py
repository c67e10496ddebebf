"""gguf-eval and gguf-imatrix against transformers and llama.cpp's tools."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers
from programs import ROOT, metadata, run, tensors
from small_models import CASES, download, make_model, output_gap, save_model

TEXT = ("-f", ROOT / "LICENSE", "-c", 64)
LONG_TEXT = ("-f", "/usr/share/common-licenses/GPL-3", "-c", 256)
EXACT = ("-fa", "off", "-ctk", "f32", "-ctv", "f32")


def convert(case, **changes):
    run("gguf-convert", save_model(make_model(case, **changes)), "--outfile", "model.gguf", "--outtype", "f32")


def evaluate(*words):
    return json.loads(run("gguf-eval", "--json", *words).stdout)["models"][0]


def final_estimate(*command):
    # llama.cpp sometimes exits before the end of its log is printed.
    logs = (done.stdout + done.stderr for done in (run(*command) for _ in range(5)))
    return float(next(filter(None, (re.search(r"Final estimate: PPL = (\S+)", log) for log in logs)))[1])


def mean_divergence(quant, *flags):
    return evaluate("-m", quant, "--reference", "model.gguf", *LONG_TEXT, "--chunks", 4, *flags)["kld"]["mean"]


def perplexity(quant, *flags):
    return evaluate("-m", quant, *LONG_TEXT, "--chunks", 16, *flags)["perplexity"]["mean"]


def assert_same_imatrix(ours, theirs):
    ours, theirs = tensors(ours), tensors(theirs)
    assert set(theirs) <= set(ours)
    for name, tensor in theirs.items():
        assert np.linalg.norm(ours[name].data.ravel() - tensor.data.ravel()) <= 0.01 * np.linalg.norm(tensor.data), name


@pytest.mark.parametrize("case", CASES)
def test_logits_of_every_architecture(case):
    model = make_model(case)
    assert output_gap(model, save_model(model), program="gguf-eval") < 5e-4


def test_long_rope_factors_past_the_original_context():
    model = make_model("phi3", original_max_position_embeddings=64)
    assert output_gap(model, save_model(model), program="gguf-eval") < 5e-4


@pytest.mark.parametrize("name", ["openai-community/gpt2", "HuggingFaceTB/SmolLM2-135M-Instruct"])
def test_real_models(name):
    model = transformers.AutoModelForCausalLM.from_pretrained(download(name), dtype=torch.float32)
    run("gguf-convert", download(name), "--outfile", "model.gguf", "--outtype", "f32")
    assert output_gap(model, "model.gguf", "--f32", program="gguf-eval") < 1e-3
    run("quantize", "model.gguf", "quant.gguf", "Q8_0")
    assert mean_divergence("quant.gguf") == pytest.approx(mean_divergence("quant.gguf", "--f32"), rel=0.02)
    run("quantize", "--force", "model.gguf", "quant.gguf", "Q4_0")
    assert perplexity("quant.gguf") == pytest.approx(perplexity("quant.gguf", "--f32"), rel=0.01)
    Path("quant.gguf").unlink()
    theirs = final_estimate("llama-imatrix", "-m", "model.gguf", *TEXT, "--process-output", "-o", "theirs.gguf")
    assert final_estimate("gguf-imatrix", "-m", "model.gguf", *TEXT, "-o", "ours.gguf") == pytest.approx(
        theirs, rel=0.002
    )
    assert_same_imatrix("ours.gguf", "theirs.gguf")
    Path("model.gguf").unlink()


@pytest.mark.parametrize("case", ["llama", "qwen3_moe", "gemma3"])
def test_imatrix_matches_and_is_accepted(case):
    convert(case)
    run("llama-imatrix", "-m", "model.gguf", *TEXT, *EXACT, "--process-output", "--chunk", 1, "-o", "theirs.gguf")
    run("gguf-imatrix", "-m", "model.gguf", *TEXT, "--chunk", 1, "-o", "ours.gguf")
    assert_same_imatrix("ours.gguf", "theirs.gguf")
    assert metadata("ours.gguf")["imatrix.chunk_count"] == metadata("theirs.gguf")["imatrix.chunk_count"]
    run("gguf-imatrix", "--in-file", "ours.gguf", "--output-format", "dat", "-o", "ours.dat")
    for imatrix in ("ours.gguf", "ours.dat"):
        run("llama-quantize", "--imatrix", imatrix, "model.gguf", f"{imatrix}.quant", "IQ4_NL")
        assert metadata(f"{imatrix}.quant")["quantize.imatrix.entries_count"] == len(tensors("ours.gguf")) // 2
    run("llama-quantize", "model.gguf", "plain.quant", "IQ4_NL")
    name = "blk.0.attn_output.weight"
    assert not np.array_equal(tensors("ours.gguf.quant")[name].data, tensors("plain.quant")[name].data)


def test_combining_matches_llama_imatrix():
    convert("mixtral")
    run("llama-imatrix", "-m", "model.gguf", *TEXT, "--chunks", 2, "-o", "a.gguf")
    run("llama-imatrix", "-m", "model.gguf", *TEXT, "--chunk", 2, "-o", "b.gguf")
    for program in ("llama-imatrix", "gguf-imatrix"):
        run(program, "-m", "model.gguf", "-c", 64, "--in-file", "a.gguf,b.gguf", "-o", f"{program}.gguf")
    assert_same_imatrix("gguf-imatrix.gguf", "llama-imatrix.gguf")


def test_logits_files_pass_both_ways():
    convert("qwen2")
    run("quantize", "model.gguf", "q.gguf", "Q4_1")
    run("quantize", "--allow-requantize", "q.gguf", "quant.gguf", "F32")  # so that llama.cpp rounds no activations
    run("llama-perplexity", "-m", "model.gguf", *TEXT, *EXACT, "--kl-divergence-base", "theirs.kld")
    run("gguf-eval", "-m", "model.gguf", *TEXT, "--kl-divergence-base", "ours.kld")
    reading = ("--kl-divergence", "-c", 64, "--kl-divergence-base")
    logs = (run("llama-perplexity", "-m", "quant.gguf", *EXACT, *reading, "ours.kld").stdout for _ in range(5))
    theirs = next(log for log in logs if "Same top p:" in log)
    ours = run("gguf-eval", "-m", "q.gguf", *reading, "theirs.kld").stdout
    ours, theirs = (log[log.index("chunk ") :].strip() for log in (ours, theirs))
    number = r" *-?\d+\.\d+"
    assert re.sub(number, "N", ours) == re.sub(number, "N", theirs)
    found, expected = ([float(word) for word in re.findall(number, log)] for log in (ours, theirs))
    assert found == pytest.approx(expected, rel=0.01, abs=0.005)
    direct = evaluate("-m", "q.gguf", "--reference", "model.gguf", *TEXT)
    assert direct["kld"]["mean"] == pytest.approx(float(re.search(r"Mean +KLD: +(\S+)", theirs)[1]), rel=0.002)
