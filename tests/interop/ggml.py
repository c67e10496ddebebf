"""ggml's own encoders and decoders, as an oracle."""

import ctypes

import numpy as np

TYPE_IDS = {
    "F16": 1, "BF16": 30, "Q4_0": 2, "Q4_1": 3, "Q5_0": 6, "Q5_1": 7, "Q8_0": 8,
    "Q2_K": 10, "Q3_K": 11, "Q4_K": 12, "Q5_K": 13, "Q6_K": 14, "IQ4_NL": 20, "IQ4_XS": 23,
    "IQ1_S": 19, "IQ1_M": 29, "IQ2_XXS": 16, "IQ2_XS": 17, "IQ2_S": 22, "IQ3_XXS": 18, "IQ3_S": 21,
    "TQ1_0": 34, "TQ2_0": 35, "MXFP4": 39, "NVFP4": 40, "Q1_0": 41, "Q2_0": 42,
}  # fmt: skip


def pointer(array):
    return ctypes.c_void_p(None if array is None else array.ctypes.data)


def lower_case(name):
    return name.lower().replace("_k", "_K")


class Ggml:
    def __init__(self, path):
        self.library = ctypes.CDLL(str(path))

    def decoder_name(self, name):
        halves = {"F16": "ggml_fp16_to_fp32_row", "BF16": "ggml_bf16_to_fp32_row"}
        return halves.get(name, f"dequantize_row_{lower_case(name)}")

    def has(self, name):
        return hasattr(self.library, self.decoder_name(name))

    def block(self, name):
        """The weights and bytes of one block."""
        return self.library.ggml_blck_size(TYPE_IDS[name]), self.library.ggml_type_size(TYPE_IDS[name])

    def needs_importance(self, name):
        return bool(self.library.ggml_quantize_requires_imatrix(TYPE_IDS[name]) & 1)

    def encode(self, name, values, importance=None):
        weights, size = self.block(name)
        blocks = np.zeros(values.size // weights * size, np.uint8)
        sizes = map(ctypes.c_int64, (0, *values.shape))
        self.library.ggml_quantize_chunk(TYPE_IDS[name], pointer(values), pointer(blocks), *sizes, pointer(importance))
        return blocks

    def decode(self, name, blocks):
        weights, size = self.block(name)
        values = np.empty(blocks.nbytes // size * weights, np.float32)
        self.library[self.decoder_name(name)](pointer(blocks), pointer(values), ctypes.c_int64(values.size))
        return values
