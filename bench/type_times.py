"""Measures llama.cpp's processor time for each weight of a matrix product, by the weights' type, on one thread.

The table in lib/recipe/run_time.c comes from this. Weights are repacked where llama.cpp would repack them.
"""

import argparse
import ctypes
import random
import time
from ctypes import POINTER, c_bool, c_char_p, c_float, c_int, c_int64, c_size_t, c_void_p
from pathlib import Path
from typing import Any

F32, LAST_TYPE = 0, 30
TYPES = "iq1_s iq1_m iq2_xxs iq2_xs iq2_s q2_k iq3_xxs iq3_s q3_k iq4_xs iq4_nl q4_0 q4_k q4_1 q5_0 q5_k q5_1 q6_k q8_0"
TYPES += " f16 bf16"
WIDTH = 2048
DISTINCT_ROWS = 16
PROMPT_TOKENS = 512
GENERATION_MATRICES = 96  # so that even the smallest type comes from memory, and not from a cache
ROUNDS = 5


class InitParameters(ctypes.Structure):
    _fields_ = (("size", c_size_t), ("buffer", c_void_p), ("no_alloc", c_bool))


SIGNATURES: dict[str, list[Any]] = {  # the result first
    "init": [c_void_p, InitParameters],
    "free": [None, c_void_p],
    "type_name": [c_char_p, c_int],
    "row_size": [c_size_t, c_int, c_int64],
    "quantize_chunk": [c_size_t, c_int, c_void_p, c_void_p, c_int64, c_int64, c_int64, c_void_p],
    "new_tensor_2d": [c_void_p, c_void_p, c_int, c_int64, c_int64],
    "mul_mat": [c_void_p, c_void_p, c_void_p, c_void_p],
    "new_graph": [c_void_p, c_void_p],
    "build_forward_expand": [None, c_void_p, c_void_p],
    "backend_cpu_init": [c_void_p],
    "backend_cpu_reg": [c_void_p],
    "backend_cpu_buffer_type": [c_void_p],
    "backend_cpu_set_n_threads": [None, c_void_p, c_int],
    "backend_reg_get_proc_address": [c_void_p, c_void_p, c_char_p],
    "backend_alloc_ctx_tensors_from_buft": [c_void_p, c_void_p, c_void_p],
    "backend_buffer_free": [None, c_void_p],
    "backend_supports_op": [c_bool, c_void_p, c_void_p],
    "backend_tensor_set": [None, c_void_p, c_void_p, c_size_t, c_size_t],
    "backend_graph_compute": [c_int, c_void_p, c_void_p],
}


def load_ggml(folder: Path) -> Any:
    library = ctypes.CDLL(str(folder / "libggml-cpu.so"))
    ggml = argparse.Namespace()
    for name, (result, *parameters) in SIGNATURES.items():
        function = getattr(library, f"ggml_{name}")
        function.restype, function.argtypes = result, parameters
        setattr(ggml, name, function)
    return ggml


def buffer_types(ggml: Any) -> list[int]:
    """Those that repack come first, as in llama.cpp."""
    address = ggml.backend_reg_get_proc_address(ggml.backend_cpu_reg(), b"ggml_backend_dev_get_extra_bufts")
    extra = ctypes.CFUNCTYPE(POINTER(c_void_p), c_void_p)(address)(None)
    found: list[int] = []
    while extra[len(found)]:
        found.append(extra[len(found)])
    return [*found, ggml.backend_cpu_buffer_type()]


def random_rows(ggml: Any, type_id: int, rows: int) -> bytes:
    values = (c_float * (DISTINCT_ROWS * WIDTH))(*(random.gauss(0, 0.05) for _ in range(DISTINCT_ROWS * WIDTH)))
    encoded = ctypes.create_string_buffer(DISTINCT_ROWS * ggml.row_size(type_id, WIDTH))
    ggml.quantize_chunk(type_id, values, encoded, 0, DISTINCT_ROWS, WIDTH, (c_float * WIDTH)(*[1.0] * WIDTH))
    return encoded.raw * (rows // DISTINCT_ROWS)


def picoseconds(ggml: Any, backend: int, buffer_type: int, type_id: int, matrices: int, tokens: int) -> float | None:
    """For each weight and token, in the fastest round. None if the buffer type does not take this type."""
    contexts = [ggml.init(InitParameters(1 << 22, None, True)) for _ in range(2)]
    weights = [ggml.new_tensor_2d(contexts[0], type_id, WIDTH, WIDTH) for _ in range(matrices)]
    inputs = ggml.new_tensor_2d(contexts[1], F32, WIDTH, tokens)
    products = [ggml.mul_mat(contexts[1], weight, inputs) for weight in weights]
    graph = ggml.new_graph(contexts[1])
    buffers = [
        ggml.backend_alloc_ctx_tensors_from_buft(contexts[0], buffer_type),
        ggml.backend_alloc_ctx_tensors_from_buft(contexts[1], ggml.backend_cpu_buffer_type()),
    ]

    seconds = []
    if ggml.backend_supports_op(backend, products[0]):
        data = random_rows(ggml, type_id, WIDTH)
        for weight, product in zip(weights, products, strict=True):
            ggml.backend_tensor_set(weight, data, 0, len(data))
            ggml.build_forward_expand(graph, product)
        data = random_rows(ggml, F32, max(tokens, DISTINCT_ROWS))
        ggml.backend_tensor_set(inputs, data, 0, tokens * ggml.row_size(F32, WIDTH))
        for _ in range(ROUNDS):
            start = time.process_time()
            ggml.backend_graph_compute(backend, graph)
            seconds.append(time.process_time() - start)

    for buffer, context in zip(buffers, contexts, strict=True):
        ggml.backend_buffer_free(buffer)
        ggml.free(context)
    return 1e12 * min(seconds) / (matrices * WIDTH * WIDTH * tokens) if seconds else None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds libggml-cpu.so")
    ggml = load_ggml(parser.parse_args().folder)
    backend = ggml.backend_cpu_init()
    ggml.backend_cpu_set_n_threads(backend, 1)
    ids = {ggml.type_name(number).decode().lower(): number for number in range(LAST_TYPE + 1)}

    print("picoseconds for each weight and token\ntype     prompt  generation  repacked")
    choices = buffer_types(ggml)
    for name in TYPES.split():
        for buffer_type in choices:
            if prompt := picoseconds(ggml, backend, buffer_type, ids[name], 1, PROMPT_TOKENS):
                generation = picoseconds(ggml, backend, buffer_type, ids[name], GENERATION_MATRICES, 1)
                print(f"{name.upper():8} {prompt:6.2f} {generation:11.2f}  {buffer_type != choices[-1]}", flush=True)
                break


if __name__ == "__main__":
    main()
