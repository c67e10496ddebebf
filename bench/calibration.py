#!/usr/bin/env python3
"""Compare calibrated quants and size targets with llama-quantize's presets, on five kinds of text.

The peer gets an imatrix of broad text. It comes from gguf-imatrix, which also covers the output layer.
"""

import argparse
import json
import statistics
import tempfile
from pathlib import Path

from corpus import HELD_OUT_KINDS
from quality import QUANTIZE, Judge, judge_for, run, words

PRESETS = "Q4_K_M,IQ3_XXS,IQ2_M"
CHUNKS = 8


def made_once(path: Path, *command: object) -> Path:
    if not path.exists():
        run(*command, path)
    return path


def divergences(judge: Judge, args: argparse.Namespace, quant: Path) -> list[float]:
    if args.judge == "llama-perplexity":
        return [judge.score(quant, kind)[0] for kind in HELD_OUT_KINDS]

    evaluate, means = args.quantize.with_name("gguf-eval"), []
    for kind in HELD_OUT_KINDS:
        text = ("-m", judge.model, "-f", judge.text(kind), "--chunks", CHUNKS)
        base = made_once(judge.cache / f"{kind}-{CHUNKS}.kld", evaluate, *text, "--kl-divergence-base")
        report = run(evaluate, "-q", "--json", "-m", quant, "--kl-divergence", "--kl-divergence-base", base)
        means.append(json.JSONDecoder().raw_decode(report)[0]["models"][0]["kld"]["mean"])
    return means


def print_row(name: str, values: list[float], digits: int) -> None:
    cells = (f"{value:.{digits}f}" for value in (*values, statistics.geometric_mean(values)))
    print(f"| {name} | {' | '.join(cells)} |", flush=True)


def compare(judge: Judge, args: argparse.Namespace, folder: Path) -> None:
    collect = (args.quantize.with_name("gguf-imatrix"), "-m", judge.model, "-f", judge.text("calibration"), "-o")
    imatrix = made_once(judge.cache / "whole-imatrix.gguf", *collect)
    peers = []
    for preset in args.presets:
        peers.append(judge.cache / f"{preset}-whole-imatrix.gguf")
        if not peers[-1].exists():
            run(judge.tools / "llama-quantize", "--imatrix", imatrix, judge.model, folder / "peer.gguf", preset)
            (folder / "peer.gguf").rename(peers[-1])

    source = ["--calibrate", args.text] if args.text else ["--self-calibrate"]
    targets = [word for peer in peers for word in ("--target-size", peer.stat().st_size)]
    job = (*source, *targets, "--effort", args.effort, judge.model, folder / "{type}.gguf")
    report = run(args.quantize, "-q", "--json", *job, ",".join([*args.presets, "auto"]))
    ours = [Path(output["files"][0]["path"]) for output in json.JSONDecoder().raw_decode(report)[0]["outputs"]]

    print(f"\n| {judge.model.stem} | {' | '.join(HELD_OUT_KINDS)} | mean |\n|{'---|' * (2 + len(HELD_OUT_KINDS))}")
    for i, preset in enumerate(args.presets):
        theirs = divergences(judge, args, peers[i])
        print_row(f"llama-quantize's {preset}", theirs, 3)
        for name, quant in (("same preset", ours[i]), ("same size", ours[len(peers) + i])):
            print_row(name, [own / peer for own, peer in zip(divergences(judge, args, quant), theirs, strict=True)], 2)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", type=Path, nargs="+", help="unquantized GGUFs")
    parser.add_argument("--llama-cpp", type=Path, required=True, help="the folder that holds bin/llama-quantize")
    parser.add_argument("--presets", type=words, default=PRESETS)
    parser.add_argument("--text", type=Path, help="to calibrate on; by default there is none")
    parser.add_argument("--effort", default="normal")
    parser.add_argument("--judge", choices=("gguf-eval", "llama-perplexity"), default="gguf-eval")
    parser.add_argument("--quantize", type=Path, default=QUANTIZE, help="the build of our tool to judge")
    args = parser.parse_args()
    for model in args.models:
        judge = judge_for(model, args.llama_cpp)
        with tempfile.TemporaryDirectory(dir=judge.cache) as folder:
            compare(judge, args, Path(folder))


if __name__ == "__main__":
    main()
