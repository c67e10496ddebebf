#!/usr/bin/env python3
"""Remake the golden vectors with ggml: make_vectors.py LIBGGML_BASE [NEWER_LIBGGML_BASE]

input.f32 and importance.f32 are our own. TYPE.blocks holds ggml's encoding of the input (with the importance only
for types that need it) and then random blocks; TYPE.f32 holds ggml's decoding of them. The second library is for
types that the first lacks.
"""

import sys
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parent.parent / "interop"))
from ggml import TYPE_IDS, Ggml

HERE = Path(__file__).parent / "vectors"
COLUMNS, ROWS, RANDOM_WEIGHTS = 256, 5, 512


def make_input(rng):
    values = 0.02 * rng.standard_t(6, (ROWS, COLUMNS)).astype(np.float32)
    # The last row holds the corners of plain rounding, 32 values each.
    corners = values[-1].reshape(8, 32)
    corners[0] = 0
    corners[1, [3, 9]] = 0.25, -0.25
    corners[2, [3, 29]] = -0.25, 0.25
    corners[3] = np.r_[127, np.arange(31) - 15.5] / 1024
    corners[4] *= 1e-39
    corners[5] *= 1e-4
    corners[6] = np.abs(corners[6]) + 0.1
    corners[7] = -0.0
    return values


def random_blocks(ggml, name, rng):
    """Random bytes reach every bit of a layout. Blocks that do not decode to finite values are drawn again."""
    weights, size = ggml.block(name)
    blocks = []
    while len(blocks) * weights < RANDOM_WEIGHTS:
        block = rng.integers(0, 256, size, np.uint8)
        if np.isfinite(ggml.decode(name, block)).all():
            blocks.append(block)
    return np.concatenate(blocks)


def main():
    libraries = [Ggml(path) for path in sys.argv[1:]]
    rng = np.random.default_rng(1)
    values, importance = make_input(rng), np.exp(rng.standard_normal(COLUMNS, np.float32))
    HERE.mkdir(exist_ok=True)
    values.tofile(HERE / "input.f32")
    importance.tofile(HERE / "importance.f32")
    for name, type_id in TYPE_IDS.items():
        ggml = next(library for library in libraries if library.has(name))
        blocks = ggml.encode(name, values, importance if ggml.needs_importance(name) else None)
        blocks = np.concatenate([blocks, random_blocks(ggml, name, np.random.default_rng(type_id))])
        blocks.tofile(HERE / f"{name}.blocks")
        ggml.decode(name, blocks).tofile(HERE / f"{name}.f32")


if __name__ == "__main__":
    main()
