#!/usr/bin/env python3
"""Time conversion against a durable copy, and gguf-imatrix against llama-imatrix, for the newer architectures.

The models are the tests' small ones, widened to some hundreds of megabytes. BUILD and LLAMA_CPP must be set.
"""

import argparse
import json
import re
import shutil
import subprocess
from pathlib import Path

import torch
from programs import BUILD, LLAMA_CPP
from safetensors.torch import load_file, save_file
from small_models import CASES, make_model, save_model

import tools

TEXT = "/usr/share/common-licenses/GPL-3"
DENSE = dict(hidden_size=1024, intermediate_size=6144, num_attention_heads=16, vocab_size=32000)
SPARSE = DENSE | dict(intermediate_size=256, moe_intermediate_size=128, num_experts_per_tok=8)
LINEAR = dict(linear_num_key_heads=8, linear_num_value_heads=16, linear_key_head_dim=128, linear_value_head_dim=128)
SIZES = {
    "qwen3_5": DENSE | LINEAR,
    "qwen3_5_moe": SPARSE | LINEAR | dict(num_experts=128),
    "qwen3_vl_moe": SPARSE | dict(num_experts=256),
    "gemma4": DENSE | dict(vocab_size_per_layer_input=32000, hidden_size_per_layer_input=256),
    "gemma4_moe": SPARSE | dict(num_experts=128, top_k_experts=8),
    "gpt_oss": DENSE | dict(num_local_experts=256, intermediate_size=512, num_experts_per_tok=4),
    "mistral3": DENSE | dict(num_hidden_layers=6),
    "deepseek_v3": SPARSE | dict(n_routed_experts=256, num_key_value_heads=16, kv_lora_rank=256, q_lora_rank=256),
}


def store_as_published(case: str, folder: Path) -> None:
    """gpt-oss comes with MXFP4 experts, and DeepSeek V3 with FP8 weights."""
    state, config = load_file(folder / "model.safetensors"), json.loads((folder / "config.json").read_text())
    for name in list(state):
        if case == "gpt_oss" and name.endswith("_proj"):
            experts, columns, rows = state.pop(name).shape
            state[f"{name}_blocks"] = torch.randint(256, (experts, rows, columns // 32, 16), dtype=torch.uint8)
            state[f"{name}_scales"] = torch.full((experts, rows, columns // 32), 120, dtype=torch.uint8)
            config["quantization_config"] = {"quant_method": "mxfp4"}
        if case == "deepseek_v3" and "_proj" in name:
            state[name] = state[name].to(torch.float8_e4m3fn)
            state[f"{name}_scale_inv"] = torch.ones([-(-size // 128) for size in state[name].shape])
            config["quantization_config"] = {"quant_method": "fp8", "weight_block_size": [128, 128]}
    save_file(state, folder / "model.safetensors")
    (folder / "config.json").write_text(json.dumps(config))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--threads", default="2")
    parser.add_argument("--only", default="", help="a regular expression for the models to run")
    args = parser.parse_args()
    out, source, model = (args.folder / name for name in ("out", "source", "converted.gguf"))
    torch.set_default_dtype(torch.bfloat16)
    print("\n| model_type | GGUF, MB | convert / copy | memory, MB | imatrix, faster |\n|---|---|---|---|---|")
    for case in filter(re.compile(args.only).search, SIZES):
        store_as_published(case, save_model(make_model(case, **SIZES[case]), source))
        convert = [BUILD / "bin/gguf-convert", "-q", "-t", args.threads, source, "--force", "--outfile"]
        subprocess.run([*convert, model], check=True)
        ours = tools.median_timing([*convert, out / "model.gguf"], out)
        copy = tools.median_timing(["dd", f"if={model}", f"of={out / 'copy'}", "bs=4M", "conv=fsync"], out)
        words = [
            "-m",
            model,
            "-f",
            TEXT,
            "-c",
            512,
            "--chunks",
            8,
            "--no-ppl",
            "-t",
            args.threads,
            "-o",
            out / "i.gguf",
        ]
        fast, peer = (
            tools.time_once([tool, *words], out)
            for tool in (BUILD / "bin/gguf-imatrix", LLAMA_CPP / "bin/llama-imatrix")
        )
        cells = f"{ours.seconds / copy.seconds:.2f} | {ours.peak_megabytes:.0f} | {peer.seconds / fast.seconds:.1f}x"
        print(f"| {CASES[case][0]} | {model.stat().st_size / 1e6:.0f} | {cells} |", flush=True)
        shutil.rmtree(source)
        model.unlink()


if __name__ == "__main__":
    main()
