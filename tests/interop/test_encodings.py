"""Quantized checkpoints. Where a library needs a GPU, the writer here follows its storage format."""

import json
from pathlib import Path

import pytest
import torch
from bitsandbytes.functional import dequantize_4bit, quantize_4bit
from compressed_tensors.compressors.pack_quantized.helpers import pack_to_int32
from gguf import GGUFReader, dequantize
from programs import run
from safetensors.torch import load_file, save_file
from small_models import assert_converts, edit_json, make_model, save_model

GROUP = 32


def spread(factors, shape, patch):
    return factors.repeat_interleave(patch[0], 0).repeat_interleave(patch[1], 1)[: shape[0], : shape[1]]


def random_scales(weight, patch, size):
    return size * (1 + torch.rand([-(-length // step) for length, step in zip(weight.shape, patch, strict=True)]))


def pack(codes, bits):
    """Along the last axis, as one stream of bits from the lowest."""
    stream = (codes[..., None] >> torch.arange(bits) & 1).flatten(-2).unflatten(-1, (-1, 32))
    return (stream << torch.arange(32)).sum(-1).to(torch.int32)


def fp8(patch, name, dtype=torch.float8_e4m3fn):
    def encode(weight):
        steps = [step or length for step, length in zip(patch, weight.shape, strict=True)]
        scales = random_scales(weight, steps, 0.01)
        codes = (weight / spread(scales, weight.shape, steps)).to(dtype)
        parts = {
            "weight": codes,
            name: scales.squeeze() if scales.numel() == 1 else scales,
            "input_scale": torch.ones(1),
        }
        return parts, codes.float() * spread(scales, weight.shape, steps)

    return encode


def integers(weight, bits, groups=None):
    """Codes, zero points and scales by (output, group), and the weight that they stand for."""
    groups = torch.arange(weight.shape[1]) // GROUP if groups is None else groups
    scales = random_scales(weight, (1, GROUP), 0.4 / 2**bits).half()
    zeros = torch.randint(-1, 2, scales.shape) + 2 ** (bits - 1)
    codes = (weight / scales[:, groups] + zeros[:, groups]).round().clamp(0, 2**bits - 1).long()
    return codes, zeros, scales, (codes - zeros[:, groups]) * scales[:, groups].float()


def gptq(bits, less=1):
    def encode(weight):
        groups = torch.randperm(weight.shape[1]) // GROUP
        codes, zeros, scales, result = integers(weight, bits, groups)
        parts = {"qweight": pack(codes, bits).T, "qzeros": pack(zeros.T - less, bits), "scales": scales.T}
        return parts | {"g_idx": groups.int(), "bias": torch.zeros(len(weight))}, result

    return encode


def awq(weight):
    def interleaved(codes):
        return pack(codes.T.unflatten(1, (-1, 8))[..., [0, 2, 4, 6, 1, 3, 5, 7]].flatten(1), 4)

    codes, zeros, scales, result = integers(weight, 4)
    return {"qweight": interleaved(codes), "qzeros": interleaved(zeros), "scales": scales.T}, result


def packed(weight):
    codes, zeros, scales, result = integers(weight, 4)
    parts = {"weight_packed": pack_to_int32((codes - 8).to(torch.int8), 4), "weight_scale": scales}
    parts["weight_zero_point"] = pack_to_int32((zeros - 8).to(torch.int8), 4, packed_dim=0)
    return parts | {"weight_shape": torch.tensor(weight.shape)}, result


def int8(weight):
    scales = weight.abs().amax(1, keepdim=True) / 127
    codes = (weight / scales).round().to(torch.int8)
    return {"weight": codes, "weight_scale": scales}, codes * scales


def bitsandbytes(kind, nested):
    def encode(weight):
        codes, state = quantize_4bit(weight, quant_type=kind, compress_statistics=nested)
        parts = {f"weight.{key}": value.clone() for key, value in state.as_dict(packed=True).items()}
        return parts | {"weight": codes}, dequantize_4bit(codes, state)

    return encode


def compressed(form, **weights):
    return dict(quant_method="compressed-tensors", format=form, config_groups={"all": {"weights": weights}})


ENCODINGS = {
    "fp8 tensor": (fp8((0, 0), "weight_scale", torch.float8_e5m2), dict(quant_method="fp8")),
    "fp8 channel": (fp8((1, 0), "weight_scale"), compressed("float-quantized", num_bits=8, strategy="channel")),
    "fp8 block": (fp8((40, 48), "weight_scale_inv"), dict(quant_method="fp8", weight_block_size=[40, 48])),
    **{f"gptq {bits}": (gptq(bits), dict(quant_method="gptq", bits=bits, group_size=GROUP)) for bits in (2, 3, 4, 8)},
    "gptq v2": (gptq(4, 0), dict(quant_method="gptq", bits=4, group_size=GROUP, checkpoint_format="gptq_v2")),
    "awq": (awq, dict(quant_method="awq", bits=4, group_size=GROUP, version="gemm")),
    "packed": (packed, compressed("pack-quantized", num_bits=4, group_size=GROUP, symmetric=False)),
    "int8": (int8, compressed("int-quantized", num_bits=8, strategy="channel")),
    "nf4": (bitsandbytes("nf4", False), dict(quant_method="bitsandbytes")),
    "nf4 nested": (bitsandbytes("nf4", True), dict(quant_method="bitsandbytes")),
    "fp4": (bitsandbytes("fp4", True), dict(quant_method="bitsandbytes")),
}


def save_encoded(model, choose):
    """`choose` gives a weight's encoder, or None. The model takes the decoded weights."""
    folder, stored = save_model(model), {}
    for key, weight in model.state_dict().items():
        parts, result = choose(key)(weight) if choose(key) else ({"weight": weight}, weight)
        weight.copy_(result)
        stored |= {key.removesuffix("weight") + part: value.contiguous() for part, value in parts.items()}
    save_file(stored, folder / "model.safetensors")
    return folder


def test_deepseek_with_fp8_weights():
    encode, settings = ENCODINGS["fp8 block"]
    model = make_model("deepseek_v3")
    stored, decoded = {}, {}
    for key, weight in load_file(save_model(model) / "model.safetensors").items():
        parts, result = encode(weight) if "_proj" in key else ({"weight": weight}, weight)
        stored |= (
            {key.removesuffix("weight") + part: value for part, value in parts.items()}
            if "_proj" in key
            else {key: weight}
        )
        decoded[key] = result
    save_file(decoded, "model/model.safetensors")
    model = type(model).from_pretrained("model")
    save_file(stored | {"model.layers.3.eh_proj.weight": torch.ones(64, 128)}, "model/model.safetensors")
    edit_json("model/config.json", lambda config: config | {"quantization_config": settings})
    assert_converts(model)


@pytest.mark.parametrize("name", ENCODINGS)
def test_every_encoding(name):
    encode, settings = ENCODINGS[name]
    model = make_model("linear", hidden_size=128, intermediate_size=352)
    folder = save_encoded(model, lambda key: encode if "_proj" in key else None)
    edit_json(folder / "config.json", lambda config: config | {"quantization_config": settings})
    assert_converts(model)
    run("gguf-convert", save_model(model, "plain"), "--outfile", "plain.gguf")
    run("gguf-inspect", "diff", "--max-error", "1e-6", "plain.gguf", "model.gguf")

    edit_json(folder / "config.json", lambda config: config | {"dtype": "bfloat16"})
    run("gguf-convert", folder, "--outfile", "whole.gguf")
    run("quantize", "whole.gguf", "two.gguf", "Q5_0")
    run("quantize", folder, "one.gguf", "Q5_0")
    assert Path("one.gguf").read_bytes() == Path("two.gguf").read_bytes()


@pytest.mark.parametrize("file", ["config.json", "quantize_config.json"])
def test_gptq_with_modules_left_out_or_at_other_widths(file):
    model = make_model("linear", hidden_size=128, intermediate_size=352)
    folder = save_encoded(model, lambda key: gptq(8) if "down_proj" in key else gptq(4) if "mlp" in key else None)
    settings = dict(bits=4, group_size=GROUP, dynamic={"-:.*attn.*": {}, "+:.*down_proj": {"bits": 8}})
    if file == "config.json":
        edit_json(folder / file, lambda config: config | {"quantization_config": settings | {"quant_method": "gptq"}})
    else:
        (folder / file).write_text(json.dumps(settings))
    assert_converts(model)


def test_compressed_tensors_with_a_scheme_for_each_group():
    model = make_model("linear", hidden_size=128, intermediate_size=352)
    folder = save_encoded(model, lambda key: packed if "mlp" in key else int8 if "_proj" in key else None)
    groups = {"a": {"weights": dict(num_bits=8)}, "b": {"weights": dict(num_bits=4, group_size=GROUP, symmetric=False)}}
    settings = compressed("mixed-precision") | {"config_groups": groups}
    edit_json(folder / "config.json", lambda config: config | {"quantization_config": settings})
    assert_converts(model)


@pytest.mark.parametrize("name", ["fp8 tensor", "nf4 nested"])
def test_weights_that_describe_themselves_need_no_config(name):
    model = make_model("linear", hidden_size=128, intermediate_size=352)
    save_encoded(model, lambda key: ENCODINGS[name][0] if "_proj" in key else None)
    assert_converts(model)


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("patch", [(24, 24), (0, 0)])
def test_fused_fp8_experts(patch, transposed):
    """gate_up_proj is square here, so only down_proj tells the orientation."""
    model = make_model("qwen3_moe")
    folder, stored = save_model(model), model.state_dict()
    for key in [key for key in stored if ".experts." in key]:
        weight = stored[key].mT if transposed else stored[key]
        parts, results = zip(*map(fp8(patch, "scale"), weight), strict=True)
        weight.copy_(torch.stack(results))
        stored[key] = torch.stack([part["weight"] for part in parts]).contiguous()
        stored[f"{key}_scale_inv"] = torch.stack([part["scale"] for part in parts])
    save_file(stored, folder / "model.safetensors")
    settings = dict(quant_method="fp8", weight_block_size=patch if patch[0] else None)
    edit_json(folder / "config.json", lambda config: config | {"quantization_config": settings})
    assert_converts(model)


@pytest.mark.parametrize(("name", "kept_as"), [("awq", "Q4_1"), ("packed", "Q5_0"), ("int8", "Q8_0")])
def test_integer_weights_keep_their_codes(name, kept_as):
    encode, settings = ENCODINGS[name]
    model = make_model("linear", hidden_size=128, intermediate_size=352)
    folder = save_encoded(model, lambda key: encode if "_proj" in key else None)
    edit_json(folder / "config.json", lambda config: config | {"quantization_config": settings})
    run("quantize", "--pure", folder, "out.gguf", kept_as)

    written = next(tensor for tensor in GGUFReader("out.gguf").tensors if tensor.name == "blk.0.ffn_down.weight")
    values = torch.from_numpy(dequantize(written.data, written.tensor_type))
    weight = model.state_dict()["model.layers.0.mlp.down_proj.weight"]
    assert (values - weight).abs().max() <= weight.abs().max() * 2**-10  # the rounding of a scale and an offset
