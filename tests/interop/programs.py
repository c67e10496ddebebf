"""Runs our tools and llama.cpp's, and reads their files with gguf-py."""

import os
import re
import subprocess
from pathlib import Path

import gguf

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ["BUILD"])
LLAMA_CPP = Path(os.environ["LLAMA_CPP"])
PATH = os.pathsep.join(map(str, (BUILD / "bin", BUILD / "tests/support", LLAMA_CPP / "bin")))
PRESETS = sorted({line.split()[1] for line in (ROOT / "tests/golden/mixes.txt").read_text().splitlines()})


def run(*command, status=0):
    words, environment = list(map(str, command)), os.environ | {"PATH": PATH}
    done = subprocess.run(words, env=environment, capture_output=True, text=True, errors="replace")
    assert done.returncode == status, done.stderr[-3000:]
    return done


def perplexity(model, text=ROOT / "LICENSE"):
    # Without mmap, llama.cpp also loads files that are aligned to less than 32 bytes.
    done = run("llama-perplexity", "-m", model, "-f", text, "-c", 96, "--chunks", 1, "--check-tensors", "--no-mmap")
    return float(re.search(r"\[1\]([\d.]+),", done.stdout)[1])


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
