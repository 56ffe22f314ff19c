"""Statically quantized convolutional networks, which stay in integers from layer to layer."""

import re

import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator
from onnxruntime import quantization
from onnxruntime.quantization import QuantFormat, QuantType

from support import Machine, assert_same_bits, epifuse, random_array
from support.graphs import declare, run_graph, run_runtime, save_graph

RVV = Machine("riscv64", 256)
NETWORK = """(float[1, 3, 12, 10] x) => (float[1, 5] y) {
    c = Conv<pads = [1, 1, 1, 1]>(x, first, first_b)  r = Relu(c)
    p = MaxPool<kernel_shape = [3, 3], strides = [2, 2], pads = [1, 1, 1, 1]>(r)
    d = Conv<group = 8, pads = [1, 1, 1, 1]>(p, depthwise, depthwise_b)  e = Clip(d, zero, six)
    n = Conv(e, pointwise, pointwise_b)  a = Add(n, p)
    j = Concat<axis = 1>(a, e)  u = Resize(j, "", twice)  w = Pad(u, border)
    k = Conv<strides = [2, 2]>(w, last, last_b)  s = Sigmoid(k)  m = Mul(k, s)
    g = GlobalAveragePool(m)  f = Flatten(g)  y = Gemm<transB = 1>(f, dense, dense_b) }"""


class Samples(quantization.CalibrationDataReader):
    def __init__(self, arrays):
        self.inputs = ({"x": x} for x in arrays)

    def get_next(self):
        return next(self.inputs, None)


def quantized_network(folder, rng, samples, **options):
    shapes = {"first": (8, 3, 3, 3), "depthwise": (8, 1, 3, 3), "pointwise": (8, 8, 1, 1)}
    shapes |= {"last": (9, 16, 3, 3), "dense": (5, 9)}
    weights = {"zero": np.array(0, np.float32), "six": np.array(6, np.float32)}
    weights |= {"twice": np.float32([1, 1, 2, 2]), "border": np.int64([0, 0, 0, 0, 0, 0, 1, 1])}
    for name, shape in shapes.items():
        weights[name] = random_array(rng, *shape) / np.float32(np.sqrt(np.prod(shape[1:])))
        weights[f"{name}_b"] = random_array(rng, shape[0]) / 4
    path = folder / "int8.onnx"
    floats = save_graph(folder, NETWORK, **weights)
    quantization.quantize_static(floats, path, Samples(samples), **options)
    return path


def stored_words(path):
    """The shapes of the f32 and i32 arrays that the steps write."""
    fused = epifuse("compile", path, "--emit", "mlir", "--stage", "fused").stdout
    return set(re.findall(r"tensor.empty\(\) : tensor<([\dx]+)x[fi]32>", fused))


@pytest.mark.parametrize(
    ("form", "activations", "per_channel", "machine"),
    [
        (QuantFormat.QDQ, QuantType.QUInt8, True, RVV),
        (QuantFormat.QDQ, QuantType.QInt8, False, None),
        (QuantFormat.QOperator, QuantType.QUInt8, False, None),
        (QuantFormat.QOperator, QuantType.QInt8, True, RVV),
    ],
    ids=str,
)
def test_a_network_stays_in_integers(form, activations, per_channel, machine, rng, tmp_path):
    samples = [random_array(rng, 1, 3, 12, 10) for _ in range(4)]
    options = {"quant_format": form, "activation_type": activations, "per_channel": per_channel}
    path = quantized_network(tmp_path, rng, samples, reduce_range=True, **options)
    inputs = {"x": samples[0]}
    [y], [expected] = run_graph(path, inputs), run_runtime(path, inputs)
    [step] = (x for x in onnx.load(path).graph.initializer if x.name == "y_scale")
    assert np.abs(y - expected).max() <= 1.001 * onnx.numpy_helper.to_array(step)
    if machine:
        assert_same_bits(*run_graph(path, inputs, machine), y)
    # The result, and the sums of the global pool.
    assert stored_words(path) <= {"1x5", "1x9"}
    # Only the input is divided by its scale.
    fused = epifuse("compile", path, "--emit", "mlir", "--stage", "fused").stdout
    assert fused.count("arith.divf") == 1


@pytest.mark.parametrize(
    ("attributes", "weights", "kinds"),
    [
        ("pads = [1, 2, 1, 0], strides = [1, 2]", (7, 6, 3, 3), ("u8", "i8")),
        ("strides = [2, 1], group = 3", (6, 2, 2, 3), ("u8", "i8")),
        ("pads = [1, 1, 1, 1], group = 6", (6, 1, 3, 3), ("i8", "i8")),
        ("pads = [0, 1, 1, 0], group = 2", (4, 3, 2, 2), ("u8", "u8")),
    ],
)
def test_sums_of_full_bytes_are_exact(attributes, weights, kinds, rng, tmp_path):
    """ONNX Runtime's may saturate, so NumPy is the judge."""

    def extremes(kind, *shape):
        limits = np.iinfo(random_array(rng, 1, kind=kind).dtype)
        return rng.choice([limits.min, limits.max], shape).astype(limits.dtype)

    inputs = {"x": extremes(kinds[0], 2, 6, 4, 7)}
    constants = {"w": extremes(kinds[1], *weights), "xz": np.array(3, inputs["x"].dtype)}
    # Without padding and zero points of the weights, the image's own becomes a bias.
    constants["wz"] = random_array(rng, weights[0], kind=kinds[1]) * ("pads" in attributes)
    text = f"({declare(inputs)}) => (int32[] y) {{ y = ConvInteger<{attributes}>(x, w, xz, wz) }}"
    path = save_graph(tmp_path, text, **constants)
    [expected] = ReferenceEvaluator(str(path)).run(None, inputs)
    for machine in (None, RVV):
        np.testing.assert_array_equal(*run_graph(path, inputs, machine), expected, strict=True)


def parameters(kind, **pairs):
    """A scale `Ns` and a zero point `Nz` for each name N."""
    scales = {f"{name}s": np.array(scale, np.float32) for name, (scale, _) in pairs.items()}
    return scales | {f"{name}z": np.array(zero, kind) for name, (_, zero) in pairs.items()}


@pytest.mark.parametrize(
    "nodes",
    [
        "h = Add(xf, vf)",
        "a = Add(xf, vf)  h = Relu(a)",
        "a = Mul(xf, vf)  h = Clip(a, low, high)",
        "h = Concat<axis = 1>(xf, vf)",
        "h = AveragePool<kernel_shape = [3, 3], pads = [1, 1, 1, 1]>(xf)",
        "h = ReduceMean<keepdims = 0>(xf, pixels)",
        """wf = DequantizeLinear<axis = 1>(w, ws)
            h = ConvTranspose<strides = [2, 2], group = 2, pads = [1, 0, 0, 1]>(xf, wf)""",
    ],
    ids=["add", "add-relu", "mul-clip", "concat", "average", "mean", "transposed"],
)
def test_a_layer_is_within_a_step_of_its_floats(nodes, rng, tmp_path):
    inputs = {name: random_array(rng, 1, 4, 9, 11, kind="i8") for name in "xv"}
    constants = parameters(np.int8, x=(0.021, -7), v=(0.013, 30), y=(0.0293, 11))
    constants |= {"low": np.array(-0.5, np.float32), "high": np.array(1.25, np.float32)}
    constants |= {"w": random_array(rng, 4, 3, 3, 3, kind="i8"), "ws": np.float32([2, 3, 5]) / 999}
    constants["pixels"] = np.int64([-1, -2])
    text = f"""({declare(inputs)}) => (int8[] y) {{
        xf = DequantizeLinear(x, xs, xz)  vf = DequantizeLinear(v, vs, vz)
        {nodes}  y = QuantizeLinear(h, ys, yz) }}"""
    path = save_graph(tmp_path, text, **constants)
    [y], [expected] = run_graph(path, inputs), run_runtime(path, inputs, optimize=False)
    assert np.abs(y.astype(int) - expected).max() <= 1
    assert np.mean(y != expected) < 0.01


@pytest.mark.parametrize(
    "node",
    [
        "QLinearAveragePool<kernel_shape = [3, 3], channels_last = 1>(x, xs, xz, ys, yz)",
        "QLinearGlobalAveragePool<channels_last = 0>(x, xs, xz, ys, yz)",
        "QLinearConcat<axis = 2>(ys, yz, x, xs, xz, v, ys, yz)",
        "QLinearWhere(mask, x, xs, xz, v, vs, vz, ys, yz)",
    ],
)
def test_ops_on_bytes(node, rng, tmp_path):
    inputs = {name: random_array(rng, 2, 4, 5, 7, kind="u8") for name in "xv"}
    constants = parameters(np.uint8, x=(0.021, 7), v=(0.013, 130), y=(0.0193, 11))
    text = f"({declare(inputs)}) => (uint8[] y) {{ y = com.microsoft.{node} }}"
    path = save_graph(tmp_path, text, mask=rng.random(7) < 0.5, **constants)
    np.testing.assert_array_equal(*run_graph(path, inputs), *run_runtime(path, inputs), strict=True)


def test_equal_parameters_leave_only_the_bytes(tmp_path):
    text = """(uint8[1, 4, 6, 6] x) => (uint8[] y) { f = DequantizeLinear(x, xs, xz)
        p = MaxPool<kernel_shape = [2, 2]>(f)  r = Relu(p)  y = QuantizeLinear(r, xs, xz) }"""
    path = save_graph(tmp_path, text, **parameters(np.uint8, x=(0.021, 200)))
    inputs = {"x": np.arange(100, 244, dtype=np.uint8).reshape(1, 4, 6, 6)}
    np.testing.assert_array_equal(*run_graph(path, inputs), *run_runtime(path, inputs), strict=True)
    assert "f32" not in epifuse("compile", path, "--emit", "mlir", "--stage", "linalg").stdout


def test_a_constant_scale_rounds_as_a_division_does(rng, tmp_path):
    """At each tie, and at the floats around it."""
    scales = np.float32([*np.exp(rng.uniform(-30, 30, 5)), np.nextafter(np.float32(2), 0), 0.1])
    zeros = [0, 1, -128, 127, -3, 4, 9]
    near = np.arange(-3, 4, dtype=np.int32)[:, None]
    ties = np.arange(-260, 260, dtype=np.float32) + 0.5
    inputs, constants, nodes = {}, {}, ""
    for index, (scale, zero) in enumerate(zip(scales, zeros, strict=True)):
        around = ((ties * scale).view(np.int32) + near).view(np.float32).ravel()
        inputs[f"x{index}"] = np.append(around, np.float32([np.inf, -np.inf, 3e38, 1e-45, -0.0]))
        constants |= parameters(np.int8, **{f"p{index}": (scale, zero)})
        nodes += f" n{index} = Neg(x{index})"
        nodes += f" y{index} = QuantizeLinear(n{index}, p{index}s, p{index}z)"
    outputs = ", ".join(f"int8[] y{index}" for index in range(len(zeros)))
    path = save_graph(tmp_path, f"({declare(inputs)}) => ({outputs}) {{ {nodes} }}", **constants)
    for y, x, scale, zero in zip(
        run_graph(path, inputs), inputs.values(), scales, zeros, strict=True
    ):
        with np.errstate(over="ignore", under="ignore"):
            np.testing.assert_array_equal(y, np.clip(np.rint(-x / scale) + zero, -128, 127))


def test_a_flattened_image_is_multiplied_as_bytes(rng, tmp_path):
    text = """(float[N, 3, 6, 6] x) => (float[N, 5] y) {
        c = Conv(x, filters)  f = Flatten(c)  y = Gemm<transB = 1>(f, dense) }"""
    weights = {"filters": random_array(rng, 4, 3, 3, 3), "dense": random_array(rng, 5, 64)}
    samples = [random_array(rng, 2, 3, 6, 6)]
    path = tmp_path / "int8.onnx"
    floats = save_graph(tmp_path, text, **weights)
    quantization.quantize_static(floats, path, Samples(samples), reduce_range=True)
    fused = epifuse("compile", path, "--emit", "mlir", "--stage", "fused").stdout
    assert fused.count("epifuse.matmul") == 2
    [y], [expected] = run_graph(path, {"x": samples[0]}), run_runtime(path, {"x": samples[0]})
    [step] = (x for x in onnx.load(path).graph.initializer if x.name == "y_scale")
    assert np.abs(y - expected).max() <= 1.001 * onnx.numpy_helper.to_array(step)
