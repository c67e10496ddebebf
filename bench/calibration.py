#!/usr/bin/env python3
"""Compare calibrated quants and size targets with llama-quantize's presets, as llama-perplexity judges them.

The peer gets an imatrix from the same text. Prints a table, and can plot divergence against size.
"""

import argparse
import hashlib
import json
import re
import statistics
import tempfile
from collections import defaultdict
from pathlib import Path

from matplotlib.figure import Figure
from quality import DESTROYED_KLD, QUANTIZE, Judge, judge_for, run, words

PRESETS = "Q4_K_M,IQ4_XS,Q3_K_M,IQ3_XXS,Q2_K,IQ2_M"
TEXTS = ("prose", "code")
PEER = "llama-quantize"
CASES = {
    "preset": "--calibrate, same preset",
    "target": "--calibrate, same size",
    "pinned": "the same, with the peer's embedding type",
    "imatrix": "--imatrix, same size",
    "distilled": "--calibrate --distill, same size",
}

Point = tuple[int, list[float]]  # file size, and KLD for each text
Curves = dict[str, list[Point]]


def type_of(quantize: Path, model: Path, tensor: str) -> str:
    listing = run(quantize.with_name("gguf-inspect"), "show", model)
    return str(re.findall(rf"^\s*{re.escape(tensor)}\s+.*?\b((?:I?Q|B?F)\d\w*)", listing, re.MULTILINE)[0])


def flags_for(case: str, judge: Judge, quantize: Path, peer: Path) -> list[object]:
    calibrate: list[object] = ["--calibrate", judge.text("calibration")]
    size: list[object] = ["--target-size", f"{peer.stat().st_size}B"]
    pin = ["--token-embedding-type", type_of(quantize, peer, "token_embd.weight")]
    flags: dict[str, list[object]] = {
        "preset": calibrate,
        "target": [*calibrate, *size],
        "pinned": [*calibrate, *size, *pin],
        "imatrix": ["--imatrix", judge.imatrix(), *size],
        "distilled": [*calibrate, *size, "--distill"],
    }
    return flags[case]


def measure(case: str, preset: str, judge: Judge, quantize: Path, folder: Path) -> Point:
    """Remembered for each build of the tool, so that a run can be stopped and continued."""
    record = judge.cache / f"{hashlib.sha256(quantize.read_bytes()).hexdigest()[:16]}-{preset}-{case}.json"
    if not record.exists():
        flags = flags_for(case, judge, quantize, judge.peer_quant(preset, ["--imatrix", judge.imatrix()]))
        analysis = ["--analysis", folder / "analysis"] if "--calibrate" in flags else []
        ours = folder / "ours.gguf"
        run(quantize, "--force", *flags, *analysis, judge.model, ours, preset if case == "preset" else "auto")
        record.write_text(json.dumps([ours.stat().st_size, [judge.score(ours, kind)[0] for kind in TEXTS]]))
    size, divergences = json.loads(record.read_text())
    return size, divergences


def compare(judge: Judge, args: argparse.Namespace) -> Curves:
    curves: Curves = defaultdict(list)
    ratios: dict[str, list[float]] = defaultdict(list)
    print(f"\n| {judge.model.stem} | MB | {PEER} | {' | '.join(args.cases)} |\n|{'---|' * (3 + len(args.cases))}")
    with tempfile.TemporaryDirectory() as folder:
        for preset in args.presets:
            peer_file = judge.peer_quant(preset, ["--imatrix", judge.imatrix()])
            size, peer = peer_file.stat().st_size, [judge.score(peer_file, kind)[0] for kind in TEXTS]
            if max(peer) > DESTROYED_KLD:
                continue
            curves[PEER].append((size, peer))
            cells = [preset, f"{size / 1e6:.1f}", ", ".join(f"{value:.3f}" for value in peer)]
            for case in args.cases:
                point = measure(case, preset, judge, args.quantize, Path(folder))
                curves[CASES[case]].append(point)
                ratios[case] += [ours / theirs for ours, theirs in zip(point[1], peer, strict=True)]
                cells.append(", ".join(f"{ratio:.2f}" for ratio in ratios[case][-len(TEXTS) :]))
            print(f"| {' | '.join(cells)} |", flush=True)
    means = (f"**{statistics.geometric_mean(ratios[case]):.2f}**" for case in args.cases)
    print(f"| geometric mean | | | {' | '.join(means)} |")
    fills = [ours[0] / peer[0] for points in curves.values() for ours, peer in zip(points, curves[PEER], strict=True)]
    print(f"\nSizes are {min(fills):.2%} to {max(fills):.2%} of the peer's.")
    return curves


def plot(models: dict[str, Curves], path: Path) -> None:
    figure = Figure(figsize=(4.5 * len(models), 4.2), layout="constrained")
    for axes, (name, curves) in zip(figure.subplots(1, len(models), squeeze=False)[0], models.items(), strict=True):
        for label, points in curves.items():
            means = sorted((size / 1e6, statistics.geometric_mean(values)) for size, values in points)
            axes.plot(*zip(*means, strict=True), marker="o", label=label)
        axes.set(title=name, xlabel="file size, MB", ylabel="KL divergence", yscale="log")
        axes.grid(alpha=0.3, which="both")
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
    figure.savefig(path, dpi=80)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", type=Path, nargs="+", help="unquantized GGUFs")
    parser.add_argument("--llama-cpp", type=Path, required=True, help="the folder that holds bin/llama-quantize")
    parser.add_argument("--presets", type=words, default=PRESETS)
    parser.add_argument("--cases", type=words, default="preset,target,pinned,imatrix", help=", ".join(CASES))
    parser.add_argument("--quantize", type=Path, default=QUANTIZE, help="the build of our tool to judge")
    parser.add_argument("--plot", type=Path, help="an image to write")
    args = parser.parse_args()
    models = {model.stem: compare(judge_for(model, args.llama_cpp), args) for model in args.models}
    if args.plot:
        plot(models, args.plot)


if __name__ == "__main__":
    main()
