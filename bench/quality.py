#!/usr/bin/env python3
"""Compare the KL divergence of our quants with llama-quantize's, as llama-perplexity reports it.

Both tools get the same model and imatrix. Results are cached by the quantized tensors' hash, so a
rerun only evaluates files that changed.
"""

import argparse
import hashlib
import json
import os
import re
import statistics
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

import corpus

QUANTIZE = Path(__file__).resolve().parent.parent / "build/bin/quantize"
PLAIN_PRESETS = "IQ3_S,IQ3_M,Q2_K,Q3_K_S,Q3_K_M,Q3_K_L,IQ4_XS,IQ4_NL,Q4_K_S,Q4_K_M,Q5_K_S,Q5_K_M,Q6_K"
LOW_PRESETS = "IQ1_S,IQ1_M,IQ2_XXS,IQ2_XS,IQ2_S,IQ2_M,IQ3_XXS,IQ3_XS"
IMATRIX_PRESETS = f"{LOW_PRESETS},Q2_K_S,{PLAIN_PRESETS},Q4_0,Q4_1,Q5_0,Q5_1"
DESTROYED_KLD = 2.0
CHUNKS = 16

Score = tuple[float, float]  # mean KLD and its standard error


def run(*command: object) -> str:
    words = [str(word) for word in command]
    done = subprocess.run(words, capture_output=True, text=True, errors="replace", check=False)
    if done.returncode:
        raise SystemExit(f"{' '.join(words)} failed:\n{done.stderr[-2000:]}")
    return done.stdout + done.stderr


@dataclass
class Judge:
    """Runs llama.cpp's tools for one model and remembers what they found."""

    tools: Path
    model: Path
    cache: Path

    def text(self, kind: str) -> Path:
        return self.cache.parent / f"{kind}.txt"

    def made_once(self, name: str, tool: str, *arguments: object) -> Path:
        path = self.cache / name
        if not path.exists():
            partial = path.with_name(f"partial-{name}")
            run(self.tools / tool, "-m", self.model, *arguments, partial)
            partial.rename(path)
        return path

    def imatrix(self) -> Path:
        return self.made_once("imatrix.gguf", "llama-imatrix", "-f", self.text("calibration"), "--no-ppl", "-o")

    def score(self, quant: Path, kind: str) -> Score:
        digest = run(self.tools / "llama-gguf-hash", "--no-layer", quant).split()[1]
        record = self.cache / f"{digest}-{kind}.json"
        if not record.exists():
            text = ("-f", self.text(kind), "--chunks", CHUNKS)
            base = self.made_once(f"{kind}.kld", "llama-perplexity", *text, "--kl-divergence-base")
            command = (self.tools / "llama-perplexity", "-m", quant, "--kl-divergence", "--kl-divergence-base", base)
            # It sometimes exits before the end of its log is printed.
            attempts = (re.findall(r"Mean\s+KLD:\s+(\S+) ±\s+(\S+)\n", run(*command)) for _ in range(5))
            found = next(filter(None, attempts))[0]
            record.write_text(json.dumps([float(number) for number in found]))
        mean, error = json.loads(record.read_text())
        return mean, error

    def peer_quant(self, preset: str, flags: list[object]) -> Path:
        path = self.cache / f"{preset}{'-imatrix' if flags else ''}.gguf"
        if not path.exists():
            partial = self.cache / "partial.gguf"
            run(self.tools / "llama-quantize", *flags, self.model, partial, preset)
            partial.rename(path)
        return path


def judge_for(model: Path, llama_cpp: Path) -> Judge:
    texts = hashlib.sha256(Path(corpus.__file__).read_bytes()).hexdigest()[:8]  # results hold only for these
    cache = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "ggufkit/quality" / texts / model.stem
    cache.mkdir(parents=True, exist_ok=True)
    corpus.write_texts(cache.parent)
    return Judge(llama_cpp / "bin", model, cache)


def compare(judge: Judge, preset: str, calibrated: bool, args: argparse.Namespace) -> list[float]:
    """Prints one table row and returns its ratios of our KLD to the peer's."""
    flags: list[object] = ["--imatrix", judge.imatrix()] if calibrated else []
    peer_file = judge.peer_quant(preset, flags)
    peer = {kind: judge.score(peer_file, kind) for kind in args.texts}
    ratios, cells = [], []
    with tempfile.TemporaryDirectory() as folder:
        our_file = Path(folder) / "ours.gguf"
        if not args.peer_only:
            run(args.quantize, "--force", *flags, "--effort", args.effort, judge.model, our_file, preset)
        for kind, (peer_mean, peer_error) in peer.items():
            if args.peer_only or peer_mean > DESTROYED_KLD:
                cells.append(f"peer {peer_mean:.4f}")
                continue
            mean, error = judge.score(our_file, kind)
            ratios.append(mean / peer_mean)
            ratio_error = ratios[-1] * ((error / mean) ** 2 + (peer_error / peer_mean) ** 2) ** 0.5
            cells.append(f"{mean:.4f} / {peer_mean:.4f} = {ratios[-1]:.3f} ± {ratio_error:.3f}")
    print(f"| {preset} | {'yes' if calibrated else 'no'} | {' | '.join(cells)} |", flush=True)
    return ratios


def words(text: str) -> list[str]:
    return [word for word in text.split(",") if word]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="an unquantized GGUF")
    parser.add_argument("--llama-cpp", type=Path, required=True, help="the folder that holds bin/llama-quantize")
    parser.add_argument("--plain", type=words, default=PLAIN_PRESETS, help="presets to try without an imatrix")
    parser.add_argument("--imatrix", type=words, default=IMATRIX_PRESETS, help="presets to try with one")
    parser.add_argument("--texts", type=words, default=corpus.HELD_OUT_KINDS)
    parser.add_argument("--effort", default="normal")
    parser.add_argument("--quantize", type=Path, default=QUANTIZE, help="the build of our tool to judge")
    parser.add_argument("--peer-only", action="store_true", help="only fill the cache with the peer's results")
    args = parser.parse_args()

    judge = judge_for(args.model, args.llama_cpp)
    print(f"| preset | imatrix | {' | '.join(args.texts)} |\n|---|---|{'---|' * len(args.texts)}")
    ratios = [ratio for preset in args.imatrix for ratio in compare(judge, preset, True, args)]
    ratios += [ratio for preset in args.plain for ratio in compare(judge, preset, False, args)]
    if ratios:
        print(f"\ngeometric mean {statistics.geometric_mean(ratios):.3f}, worst {max(ratios):.3f}")


if __name__ == "__main__":
    main()
