"""Calls the public engine API in the shared library, with arrays in PyTorch's order of axes."""

import ctypes as c

import numpy as np
from programs import BUILD

LIBRARY = c.CDLL(str(BUILD / "libggufkit.so.0"))
FUNCTIONS = [
    "abs",
    "square",
    "sqrt",
    "exp",
    "log",
    "sin",
    "cos",
    "tanh",
    "sigmoid",
    "softplus",
    "relu",
    "gelu",
    "silu",
    "hardsigmoid",
    "hardswish",
]
TYPES = {np.dtype("float32"): 0, np.dtype("float16"): 1, np.dtype("int32"): 26}


class Shape(c.Structure):
    _fields_ = [("size", c.c_size_t * 4)]


class Window(c.Structure):
    _fields_ = [(name, c.c_size_t * 2) for name in ("stride", "padding", "dilation")]


class Attention(c.Structure):
    _fields_ = [
        ("scale", c.c_float),
        ("cap", c.c_float),
        ("causal", c.c_bool),
        ("window", c.c_size_t),
        ("sinks", c.c_void_p),
    ]


class AdamW(c.Structure):
    _fields_ = [(name, c.c_float) for name in ("rate", "weight_decay", "beta1", "beta2", "epsilon")]


class Rope(c.Structure):
    _fields_ = [("dimensions", c.c_size_t), ("halves", c.c_bool), ("base", c.c_float)]
    _fields_ += [("factor", c.c_float), ("yarn_length", c.c_size_t), ("yarn_fast", c.c_float), ("yarn_slow", c.c_float)]
    _fields_ += [("magnitude", c.c_float), ("divisors", c.c_void_p), ("position_of_pair", c.c_char_p)]


def shape(*sizes):
    return Shape(tuple(reversed(sizes)))


def address(array):
    return array.ctypes.data_as(c.c_void_p)


def call(name, *arguments, result=c.c_void_p):
    function = getattr(LIBRARY, f"gk_{name}")
    function.restype = result
    kinds = {float: c.c_float, int: c.c_int64}
    value = function(
        *(kinds[type(argument)](argument) if type(argument) in kinds else argument for argument in arguments)
    )
    return c.c_void_p(value) if result is c.c_void_p else value


class Graph:
    """Any other attribute is the op of that name."""

    def __init__(self):
        self.graph, self.kept = call("graph_new", None), []

    def __getattr__(self, name):
        return lambda *arguments: call(name, *arguments)

    def input(self, array):
        self.kept.append(array := np.ascontiguousarray(array))
        return call("input", self.graph, TYPES[array.dtype], shape(*array.shape), address(array))

    def gradients(self, output, upstream, inputs):
        found = (c.c_void_p * len(inputs))()
        call("gradients", output, upstream, (c.c_void_p * len(inputs))(*inputs), len(inputs), found)
        return [c.c_void_p(gradient) for gradient in found]

    def compute(self, tensors, kind=c.c_float):
        done = call("compute", self.graph, (c.c_void_p * len(tensors))(*tensors), len(tensors), result=c.c_bool)
        assert done, call("graph_error", self.graph, result=c.c_char_p)
        sizes = [tuple(reversed(call("shape_of", tensor, result=Shape).size)) for tensor in tensors]
        return [
            np.ctypeslib.as_array(call("data", tensor, result=c.POINTER(kind)), size).copy()
            for tensor, size in zip(tensors, sizes, strict=True)
        ]
