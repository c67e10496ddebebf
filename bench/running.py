#!/usr/bin/env python3
"""Time the jobs that run a model, beside each peer's. The speed-up is over the fastest of those."""

import argparse
import re
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path

import corpus

import tools
from tools import Command, Job, both

EXPERTS = "--layers 4 --width 2048 --ff 768 --vocab 32000 --heads 16 --kv-heads 4 --experts 64"


def make_quant(build: Path, model: Path, folder: Path) -> Path:
    quant = folder / "quant.gguf"
    command: Command = [build / "bin/quantize", "-q", "--force", "--allow-requantize", model, quant, "Q4_K_M"]
    subprocess.run(list(map(str, command)), check=True, stderr=subprocess.DEVNULL)
    return quant


def text_jobs(build: Path, peer: Path, model: Path, quant: Path, text: Command, out: Path) -> Iterator[Job]:
    ours, theirs = build / "bin", peer / "bin"
    collecting = ["-m", model, *text, "--no-ppl", "-o", out / "imatrix.gguf"]
    yield Job("imatrix", [ours / "gguf-imatrix", *collecting], [theirs / "llama-imatrix", *collecting])

    judging = [theirs / "llama-perplexity", *text, "--no-warmup"]
    yield Job("perplexity of Q4_K_M", [ours / "gguf-eval", "-m", quant, *text], [*judging, "-m", quant])
    judging += ["--kl-divergence-base", out / "base.kld"]
    yield Job(
        "KL divergence",
        [ours / "gguf-eval", "-m", quant, "--reference", model, *text],
        both([*judging, "-m", model], [*judging, "-m", quant, "--kl-divergence"]),
    )


def all_jobs(args: argparse.Namespace, peer: Path, quant: Path, out: Path) -> Iterator[Job]:
    path = args.folder / "calibration.txt"
    text: Command = ["-f", path, "-c", 512, "-t", args.threads]
    yield from text_jobs(args.build, peer, args.model, quant, [*text, "--chunks", args.chunks], out)

    imatrix, words = out / "imatrix.gguf", [args.model, out / "model.gguf", "Q4_K_M", args.threads]
    amount = ["--chunks", args.calibration_chunks]
    collecting = [peer / "bin/llama-imatrix", "-m", args.model, *text, *amount, "--no-ppl", "-o", imatrix]
    calibrating = ["--calibrate", path, *amount, "--generated-tokens", 0]  # so that both sides run as many tokens
    for effort in ("fast", "normal"):
        yield Job(
            f"calibrate, {effort}",
            [args.build / "bin/quantize", *calibrating, "--effort", effort, *words],
            both(collecting, [peer / "bin/llama-quantize", "--imatrix", imatrix, *words]),
        )


def peer_timing(command: Command, out: Path) -> tools.Timing | None:
    try:
        return tools.median_timing(command, out)
    except subprocess.CalledProcessError:
        return None


def table_row(name: str, ours: tools.Timing, peers: list[tools.Timing | None]) -> str:
    cells = [name, f"{ours.seconds:.1f}", *(f"{peer.seconds:.1f}" if peer else "peer fails" for peer in peers)]
    best = min(filter(None, peers), key=lambda peer: peer.seconds, default=None)
    cells.append(f"{best.seconds / ours.seconds:.1f}x" if best else "")
    cells.append(f"{ours.peak_megabytes:.0f}")
    cells.append(f"{best.peak_megabytes:.0f}" if best else "")
    return f"| {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="for the texts and the outputs")
    parser.add_argument("--build", type=Path, default=Path("build"))
    parser.add_argument("--peers", type=Path, nargs="+", required=True, help="folders that hold llama.cpp's bin")
    parser.add_argument("--model", type=Path, help="a GGUF of 16 bits; by default, a random mixture of experts")
    parser.add_argument("--chunks", default="4")
    parser.add_argument("--calibration-chunks", default="40")
    parser.add_argument("--threads", default="2")
    parser.add_argument("--only", default="", help="a regular expression for the jobs to run")
    args = parser.parse_args()

    args.folder.mkdir(parents=True, exist_ok=True)
    corpus.write_texts(args.folder)
    if not args.model:
        tools.make_sample(args, EXPERTS)
    out, quant = args.folder / "out", make_quant(args.build, args.model, args.folder)

    print(f"\n| job | ours, s | {' | '.join(map(str, args.peers))} | speed-up | ours, MB | peer, MB |")
    print("|---" * (len(args.peers) + 5) + "|")
    timed: dict[str, tools.Timing | None] = {}  # both efforts have the same peer
    for jobs in zip(*(all_jobs(args, peer, quant, out) for peer in args.peers), strict=True):
        if not re.search(args.only, jobs[0].name):
            continue
        ours = tools.median_timing(jobs[0].ours, out)
        for job in jobs:
            if str(job.peer) not in timed:
                timed[str(job.peer)] = peer_timing(job.peer, out)
        print(table_row(jobs[0].name, ours, [timed[str(job.peer)] for job in jobs]), flush=True)
    shutil.rmtree(out, ignore_errors=True)
    quant.unlink()


if __name__ == "__main__":
    main()
