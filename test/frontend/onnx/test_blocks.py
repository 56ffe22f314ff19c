"""Weights with a scale for each block, mostly as ONNX Runtime's own quantizer writes them."""

import re

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnxruntime.quantization import QuantFormat
from onnxruntime.quantization import matmul_nbits_quantizer as nbits

from support import (
    Machine,
    assert_same_bits,
    chain,
    dequant,
    epifuse,
    quantized_product,
    random_array,
)
from support.accelerated import open_session
from support.graphs import assert_close_to_runtime, run_graph, run_runtime, save_graph, steps_of

LAYER = "(float[B, T, {}] x) => (float[B, T, 19] y) {{ p = MatMul(x, w)  y = Relu(p) }}"


def quantize(path, **settings):
    config = nbits.DefaultWeightOnlyQuantConfig(block_size=32, **settings)
    quantizer = nbits.MatMulNBitsQuantizer(onnx.load(path), algo_config=config)
    quantizer.process()
    onnx.save(quantizer.model.model, path)
    return [node.op_type for node in quantizer.model.model.graph.node]


def fused(path):
    return epifuse("compile", path, "--emit", "mlir", "--stage", "fused").stdout


def assert_narrow(path, depth, bits):
    text = fused(path)
    assert re.search(rf"tensor<({depth}x19|19x{depth})xi{bits}>", text)
    assert not re.search(rf"tensor<({depth}x19|19x{depth})xf", text)


@pytest.mark.parametrize("depth", [96, 71])
@pytest.mark.parametrize("is_symmetric", [True, False])
@pytest.mark.parametrize(
    ("form", "bits", "op"),
    [
        (QuantFormat.QOperator, 4, "MatMulNBits"),
        (QuantFormat.QOperator, 8, "MatMulNBits"),
        (QuantFormat.QDQ, 4, "DequantizeLinear"),
    ],
)
def test_the_quantizers_files(form, bits, op, is_symmetric, depth, rng, tmp_path):
    path = save_graph(tmp_path, LAYER.format(depth), w=random_array(rng, depth, 19))
    assert op in quantize(path, quant_format=form, bits=bits, is_symmetric=is_symmetric)
    assert_close_to_runtime(path, {"x": random_array(rng, 2, 3, depth)})
    assert_narrow(path, depth, bits)
    assert len(steps_of(path)) == 1


@pytest.mark.parametrize(("bits", "is_symmetric"), [(4, True), (4, False), (8, False)])
def test_accuracy_level_4_is_as_accurate_as_onnx_runtime(bits, is_symmetric, rng, tmp_path):
    path = save_graph(tmp_path, LAYER.format(160), w=(w := random_array(rng, 160, 19)))
    inputs = {"x": random_array(rng, 2, 20, 160)}
    quantize(path, bits=bits, is_symmetric=is_symmetric)
    [exact] = run_runtime(path, inputs)
    save_graph(tmp_path, LAYER.format(160), w=w)
    quantize(path, bits=bits, is_symmetric=is_symmetric, accuracy_level=4)
    [ours], [theirs] = run_graph(path, inputs), run_runtime(path, inputs)
    assert np.linalg.norm(ours - exact) < 0.006 * np.linalg.norm(exact)
    assert np.linalg.norm(ours - theirs) < 0.006 * np.linalg.norm(exact)
    assert "epifuse.quantize" in fused(path)


@pytest.mark.parametrize("form", [QuantFormat.QOperator, QuantFormat.QDQ])
def test_an_accelerated_model_keeps_its_meaning(form, rng, tmp_path):
    text = "(float[M, 512] x) => (float[M, 256] y) { p = MatMul(x, w)  y = Relu(p) }"
    path = save_graph(tmp_path, text, w=random_array(rng, 512, 256))
    quantize(path, quant_format=form, is_symmetric=False)
    fast, inputs = tmp_path / "fast.onnx", {"x": random_array(rng, 5, 512)}
    epifuse("accelerate", path, "-o", fast)
    [ours] = open_session(fast, fast.with_suffix(".so")).run(None, inputs)
    [theirs] = run_runtime(path, inputs, optimize=False)
    np.testing.assert_allclose(ours, theirs, rtol=0, atol=1e-5 * theirs.max())


def pack(codes, length):
    """The rows of `codes`, padded to `length`, with two in a byte."""
    padded = np.pad(codes, ((0, 0), (0, length - codes.shape[1])))
    return padded[:, ::2] | padded[:, 1::2] << 4


def save_node(folder, inputs, attributes="bits = 4", kind="float", **weights):
    text = f"""({kind}[M, 70] x) => ({kind}[M, 19] y) {{
        y = com.microsoft.MatMulNBits<K = 70, N = 19, block_size = 32, {attributes}>({inputs}) }}"""
    return save_graph(folder, text, **weights)


@pytest.fixture
def parts(rng):
    codes, zeros = (rng.integers(0, 16, (19, size), np.uint8) for size in (70, 3))
    weights = {"w": pack(codes, 96).reshape(19, 3, 16), "s": random_array(rng, 19, 3)}
    return codes, zeros, weights


@pytest.mark.parametrize("machine", [None, Machine("riscv64", 256)])
@pytest.mark.parametrize("level", [0, 4])
def test_the_bits_are_those_of_the_language(level, machine, parts, rng, tmp_path):
    codes, zeros, weights = parts
    x, bias = random_array(rng, 5, 70), random_array(rng, 19)
    attributes = f"bits = 4, accuracy_level = {level}"
    path = save_node(tmp_path, 'x, w, s, z, "", b', attributes, z=pack(zeros, 4), b=bias, **weights)
    right = codes.T, weights["s"].T, zeros.T, 32
    sums = quantized_product(x, *right) if level else chain(x, dequant(*right))
    assert_same_bits(run_graph(path, {"x": x}, machine)[0], sums + bias)


@pytest.mark.parametrize("fraction", [0, 0.3])
def test_zero_points_of_floats(fraction, parts, rng, tmp_path):
    _, zeros, weights = parts
    path = save_node(tmp_path, "x, w, s, z", z=zeros.astype(np.float32) + fraction, **weights)
    assert_close_to_runtime(path, {"x": random_array(rng, 5, 70)})
    assert_narrow(path, 70, 4)
    assert "nothing to quantize" in epifuse("explain", path, "--quantize", "i4", status=2).stderr


def test_halves_are_rounded_once(parts, rng, tmp_path):
    codes, _, weights = parts
    x, scales = random_array(rng, 5, 70).astype(np.float16), weights["s"].astype(np.float16)
    path = save_node(tmp_path, "x, w, s", kind="float16", w=weights["w"], s=scales.ravel())
    [ours], [theirs] = run_graph(path, {"x": x}), run_runtime(path, {"x": x})
    sums = chain(x.astype(np.float32), dequant(codes.T, scales.T, 8, 32))
    assert_same_bits(ours, sums.astype(np.float16))
    np.testing.assert_allclose(ours, theirs, rtol=0, atol=2e-3 * np.abs(theirs).max())


@pytest.mark.parametrize(
    ("inputs", "attributes", "words"),
    [
        ("x, w, s", "bits = 2", "its bits must be 4 or 8, not 2"),
        ('x, w, s, "", s', "bits = 4", "its input 'g_idx' is not supported"),
        ("x, w, s", "bits = 8", "its weights must be [19, 3, 32]"),
        ("x, w, s, w", "bits = 4", "its zero points must be [19, 2]"),
    ],
)
def test_refusals(inputs, attributes, words, parts, tmp_path):
    path = save_node(tmp_path, inputs, attributes, **parts[2])
    assert words in epifuse("explain", path, status=2).stderr


@pytest.mark.parametrize("depth", [64, 45])
@pytest.mark.parametrize("kind", [ml_dtypes.int4, ml_dtypes.uint4, np.int8, np.uint8])
def test_blocks_in_front_of_a_gemm(kind, depth, rng, tmp_path):
    limits = ml_dtypes.iinfo(kind)
    w, z = (
        rng.integers(limits.min, limits.max + 1, (19, size)).astype(kind)
        for size in (depth, -(-depth // 16))
    )
    text = f"""(float[M, {depth}] x) => (float[M, 19] y) {{
        f = DequantizeLinear<axis = 1, block_size = 16>(w, s, z)
        y = Gemm<transB = 1>(x, f, b) }}"""
    path = save_graph(tmp_path, text, w=w, z=z, s=random_array(rng, *z.shape), b=np.ones(19, "f"))
    assert_close_to_runtime(path, {"x": random_array(rng, 5, depth)})
    assert_narrow(path, depth, limits.bits)


@pytest.mark.parametrize("columns", [32, 27])
@pytest.mark.parametrize("use", ["MatMul(x, f)", "MatMul(f, t)", "Add(x, f)"])
def test_blocks_that_no_product_reads(use, columns, rng, tmp_path):
    w, z = (rng.integers(0, 16, (columns, n)).astype(ml_dtypes.uint4) for n in (columns, 2))
    text = f"""(float[{columns}, {columns}] x) => (float[] y) {{ t = Neg(x)
        f = DequantizeLinear<axis = 1, block_size = 16>(w, s, z)  y = {use} }}"""
    path = save_graph(tmp_path, text, w=w, z=z, s=random_array(rng, columns, 2))
    assert_close_to_runtime(path, {"x": random_array(rng, columns, columns)})


@pytest.mark.parametrize(("is_symmetric", "width"), [(True, 64), (False, 70)])
def test_a_quantized_embedding(is_symmetric, width, rng, tmp_path):
    text = f"(int64[B, T] x) => (float[B, T, {width}] y) {{ y = Gather(w, x) }}"
    path = save_graph(tmp_path, text, w=random_array(rng, 50, width))
    ops = quantize(path, is_symmetric=is_symmetric, op_types_to_quantize=("Gather",))
    assert ops == ["GatherBlockQuantized"]
    assert_close_to_runtime(path, {"x": rng.integers(0, 50, (2, 3))})
    assert f"50x{width}xf32" not in fused(path)


@pytest.mark.parametrize(("bits", "zeros"), [(4, ""), (4, ", z"), (8, "")])
def test_an_embedding_in_bytes(bits, zeros, rng, tmp_path):
    text = f"""(int64[T] x) => (float[T, 96] y) {{
        y = com.microsoft.GatherBlockQuantized<bits = {bits}, block_size = 32>(w, x, s{zeros}) }}"""
    w, z = (rng.integers(0, 256, (50, size), np.uint8) for size in (12 * bits, 2))
    path = save_graph(tmp_path, text, w=w, z=z, s=random_array(rng, 50, 3))
    assert_close_to_runtime(path, {"x": rng.integers(0, 50, 7)})
