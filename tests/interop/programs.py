"""Runs our tools and llama.cpp's, and reads their files with gguf-py."""

import os
import subprocess
from pathlib import Path

import gguf
import numpy as np

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ["BUILD"])
LLAMA_CPP = Path(os.environ["LLAMA_CPP"])
PATH = os.pathsep.join(map(str, (BUILD / "bin", BUILD / "tests/support", LLAMA_CPP / "bin")))
PRESETS = sorted({line.split()[1] for line in (ROOT / "tests/golden/mixes.txt").read_text().splitlines()})


def run(*command, status=0):
    words, environment = list(map(str, command)), os.environ | {"PATH": PATH}
    done = subprocess.run(words, env=environment, capture_output=True, text=True, errors="replace")
    assert done.returncode == status, done.stderr[-1500:]
    return done


def log_probabilities(model, *flags, text=ROOT / "LICENSE", context=96, program="llama-perplexity"):
    """The first tokens of the text, and llama.cpp's prediction after each one in their second half but the last.

    They are read from its file of logits, since it can exit before its log is printed.
    """
    # Without mmap, llama.cpp also loads files that are aligned to less than 32 bytes.
    options = ["-c", context, "--chunks", 1, "--check-tensors", "--no-mmap", "--kl-divergence-base", "logits"]
    run(program, "-m", model, "-f", text, *options, *flags)
    data = Path("logits").read_bytes()
    vocabulary = int.from_bytes(data[12:16], "little")
    tokens = np.frombuffer(data, np.int32, context, 20)
    row = np.dtype([("step", "f4"), ("lowest", "f4"), ("steps", "u2", (vocabulary + 1) // 2 * 2)])
    rows = np.frombuffer(data, row, offset=20 + tokens.nbytes)
    return tokens, rows["lowest"][:, None] + rows["step"][:, None] * rows["steps"][:, :vocabulary]


def perplexity(model):
    tokens, predictions = log_probabilities(model)
    return float(np.exp(-predictions[np.arange(len(predictions)), tokens[-len(predictions) :]].mean()))


def tensors(path):
    return {tensor.name: tensor for tensor in gguf.GGUFReader(path).tensors}


def metadata(path):
    fields = gguf.GGUFReader(path).fields
    return {key: field.contents() for key, field in fields.items() if not key.startswith("GGUF.")}


def save(writer):
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
