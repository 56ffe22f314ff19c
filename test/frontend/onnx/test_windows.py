"""Convolutions and pools of floats, against ONNX Runtime."""

import re

import numpy as np
import pytest

import epifuse as package
from support import Machine, assert_same_bits, epifuse, random_array
from support.graphs import (
    assert_close_to_runtime,
    declare,
    run_graph,
    run_runtime,
    save_graph,
    steps_of,
)

RVV = Machine("riscv64", 256)


def save_node(folder, node, inputs, outputs="float[] y", **weights):
    return save_graph(folder, f"({declare(inputs)}) => ({outputs}) {{ {node} }}", **weights)


def check_at_run_time_sizes(folder, rng, nodes, *shapes, **weights):
    """One kernel takes images of all `shapes`, which differ in all but their channels."""
    sizes = ", ".join("DHW"[5 - len(shapes[0]) :])
    text = f"(float[N, {shapes[0][1]}, {sizes}] x) => (float[] y) {{ {nodes} }}"
    path = save_graph(folder, text, **weights)
    kernel = package.compile(str(path))
    for shape in shapes:
        x = random_array(rng, *shape)
        [expected] = run_runtime(path, {"x": x}, optimize=False)
        np.testing.assert_allclose(kernel(x), expected, rtol=1e-5, atol=1e-5, strict=True)


# The attributes, and the shapes of the image and of the weights.
CONVOLUTIONS = [
    ("pads = [1, 0, 2, 1], strides = [2, 1], dilations = [1, 2]", (2, 5, 9, 8), (7, 5, 3, 2)),
    ("group = 3, pads = [1, 1, 1, 1]", (1, 6, 5, 4), (9, 2, 3, 3)),
    ('group = 11, strides = [2, 2], auto_pad = "SAME_LOWER"', (1, 11, 8, 7), (11, 1, 3, 3)),
    ('group = 2, auto_pad = "VALID", dilations = [3]', (2, 2, 20), (6, 1, 4)),
    ("pads = [3, 3, 3, 3]", (1, 3, 2, 1), (4, 3, 7, 7)),
    ("strides = [2, 1, 2], pads = [1, 0, 1, 1, 1, 0]", (2, 3, 5, 4, 5), (4, 3, 3, 2, 2)),
]
TRANSPOSED = [
    ("strides = [2, 2]", (2, 5, 4, 3), (5, 3, 2, 2)),
    ("strides = [2, 2], pads = [1, 1, 1, 1], group = 2", (1, 4, 3, 5), (4, 3, 4, 4)),
    ("strides = [2, 3], pads = [1, 0, 1, 2], output_padding = [1, 2]", (1, 3, 4, 3), (3, 2, 3, 2)),
    ("strides = [4], dilations = [6], pads = [9, 2], group = 3", (2, 3, 6), (3, 1, 5)),
    ('strides = [2, 1], auto_pad = "SAME_LOWER"', (1, 2, 3, 3), (2, 2, 3, 2)),
    ("strides = [2, 1, 1], pads = [1, 0, 0, 0, 0, 1]", (1, 2, 3, 2, 3), (2, 3, 2, 2, 2)),
]


@pytest.mark.parametrize(
    ("op", "attributes", "image", "weights"),
    [("Conv", *case) for case in CONVOLUTIONS] + [("ConvTranspose", *case) for case in TRANSPOSED],
)
def test_convolutions(op, attributes, image, weights, rng, tmp_path):
    groups = re.search(r"group = (\d+)", attributes)
    outputs = weights[0] if op == "Conv" else weights[1] * (int(groups[1]) if groups else 1)
    inputs = {"x": random_array(rng, *image)}
    constants = {"w": random_array(rng, *weights), "b": random_array(rng, outputs)}
    path = save_node(tmp_path, f"y = {op}<{attributes}>(x, w, b)", inputs, **constants)
    assert_close_to_runtime(path, inputs)


@pytest.mark.parametrize(
    ("node", "weights"),
    [
        ("Conv<group = 2, pads = [1, 1, 0, 0]>", (6, 2, 2, 3)),
        ("ConvTranspose<group = 2, strides = [2, 2], pads = [1, 0, 0, 1]>", (4, 3, 4, 3)),
    ],
)
def test_weights_that_are_an_input(node, weights, rng, tmp_path):
    inputs = {"x": random_array(rng, 2, 4, 3, 5), "w": random_array(rng, *weights)}
    assert_close_to_runtime(save_node(tmp_path, f"y = {node}(x, w)", inputs), inputs)


@pytest.mark.parametrize(("value", "is_stored"), [(0, False), (1, True)])
def test_a_pad_with_zeros_is_not_stored(value, is_stored, rng, tmp_path):
    inputs = {"x": random_array(rng, 1, 3, 6, 5)}
    nodes = "p = Pad(x, pads, value)  y = Conv<strides = [2, 2], pads = [0, 1, 0, 0]>(p, w)"
    constants = {"pads": np.int64([0, 0, 0, 2, 0, 0, 1, 1]), "value": np.array(value, np.float32)}
    path = save_node(tmp_path, nodes, inputs, w=random_array(rng, 4, 3, 3, 3), **constants)
    assert_close_to_runtime(path, inputs)
    linalg = epifuse("compile", path, "--emit", "mlir", "--stage", "linalg").stdout
    assert ("tensor.concat" in linalg) == is_stored


def test_an_infinity_reaches_only_its_own_pixels_when_transposed(rng, tmp_path):
    x = random_array(rng, 1, 1, 5)
    x[0, 0, 2] = np.inf
    node = "y = ConvTranspose<strides = [2]>(x, w)"
    path = save_node(tmp_path, node, {"x": x}, w=np.ones((1, 1, 3), np.float32))
    [y] = run_graph(path, {"x": x})
    assert np.flatnonzero(~np.isfinite(y)).tolist() == [4, 5, 6]


@pytest.mark.parametrize(
    ("node", "shape"),
    [
        ("MaxPool<kernel_shape = [3, 2], strides = [2, 2], ceil_mode = 1>", (2, 5, 8, 7)),
        ("MaxPool<kernel_shape = [2], pads = [1, 1], strides = [3], ceil_mode = 1>", (1, 3, 5)),
        ('MaxPool<kernel_shape=[3], strides=[2], auto_pad="VALID", ceil_mode=1>', (1, 2, 6)),
        ("MaxPool<kernel_shape = [2, 2, 2], pads = [1, 0, 0, 1, 0, 1]>", (1, 2, 3, 4, 3)),
        ('AveragePool<kernel_shape = [3, 4], auto_pad = "SAME_UPPER">', (1, 9, 5, 2)),
        ("AveragePool<kernel_shape = [3], dilations = [2], pads = [2, 1]>", (2, 3, 1100)),
        (
            "AveragePool<kernel_shape = [3, 3], strides = [2, 2], pads = [1, 1, 1, 1],"
            " ceil_mode = 1, count_include_pad = 1>",
            (1, 4, 6, 7),
        ),
        ("LpPool<kernel_shape = [2, 2], p = 3>", (1, 3, 4, 4)),
        ("GlobalAveragePool", (2, 19, 7, 7)),
        ("GlobalMaxPool", (2, 3, 9)),
    ],
)
def test_pools(node, shape, rng, tmp_path):
    inputs = {"x": random_array(rng, *shape)}
    assert_close_to_runtime(save_node(tmp_path, f"y = {node}(x)", inputs), inputs)


@pytest.mark.parametrize("order", [0, 1])
def test_the_indices_are_those_of_the_first_maxima(order, rng, tmp_path):
    inputs = {"x": rng.integers(-2, 2, (2, 3, 5, 4)).astype(np.float32)}
    node = f"""y, i = MaxPool<kernel_shape = [2, 3], strides = [2, 1], pads = [1, 1, 0, 1],
        storage_order = {order}>(x)"""
    assert_close_to_runtime(save_node(tmp_path, node, inputs, "float[] y, int64[] i"), inputs)


@pytest.mark.parametrize(
    ("nodes", "weights"),
    [
        ('y = Conv<strides = [2, 3], auto_pad = "SAME_UPPER">(x, w)', (4, 3, 3, 4)),
        ("y = ConvTranspose<strides = [2, 2], pads = [1, 1, 0, 1]>(x, w)", (3, 2, 3, 4)),
        ("y = Conv<pads = [1, 0, 0, 0, 0, 0]>(x, w)", (4, 3, 2, 1, 1)),
        (
            """p = AveragePool<kernel_shape = [3, 3], strides = [2, 2], pads = [1, 0, 1, 1],
                ceil_mode = 1>(x)  m = GlobalAveragePool(x)  y = Mul(p, m)""",
            (1, 1, 1, 1),
        ),
    ],
    ids=["same", "transposed", "volume", "pools"],
)
def test_run_time_sizes(nodes, weights, rng, tmp_path):
    axes = len(weights) - 2
    shapes = [(2, 3, *[8, 7, 3][:axes]), (1, 3, *[3, 12, 4][:axes])]
    check_at_run_time_sizes(tmp_path, rng, nodes, *shapes, w=random_array(rng, *weights))


@pytest.mark.parametrize(
    "activation",
    [
        'activation = "Relu"',
        'activation = "Clip", activation_params = [-0.25, 0.5]',
        'activation = "HardSigmoid", activation_params = [0.3, 0.4]',
    ],
)
def test_fused_convolution(activation, rng, tmp_path):
    inputs = {"x": random_array(rng, 1, 3, 4, 5), "z": random_array(rng, 1, 4, 3, 4)}
    node = f"y = com.microsoft.FusedConv<{activation}>(x, w, b, z)"
    weights = {"w": random_array(rng, 4, 3, 2, 2), "b": random_array(rng, 4)}
    assert_close_to_runtime(save_node(tmp_path, node, inputs, **weights), inputs)


def test_a_network_has_the_same_bits_on_rvv(rng, tmp_path):
    nodes = """c = Conv<pads = [1, 1, 1, 1]>(x, w)
        n = BatchNormalization(c, gain, bias, mean, variance)  r = Relu(n)
        p = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(r)
        d = Conv<group = 9, pads = [1, 1, 1, 1]>(p, v)
        u = ConvTranspose<strides = [2, 2]>(d, t)  s = Add(u, r)  y = GlobalAveragePool(s)"""
    shapes = {"w": (9, 3, 3, 3), "v": (9, 1, 3, 3), "t": (9, 9, 2, 2)}
    shapes |= dict.fromkeys(["gain", "bias", "mean"], (9,))
    weights = {name: random_array(rng, *shape) for name, shape in shapes.items()}
    weights["variance"] = rng.uniform(0.5, 2, 9).astype(np.float32)
    inputs = {"x": random_array(rng, 2, 3, 6, 10)}
    path = save_node(tmp_path, nodes, inputs, **weights)
    assert_close_to_runtime(path, inputs)
    assert_same_bits(*run_graph(path, inputs, RVV), *run_graph(path, inputs))
    assert sum(step["products"] for step in steps_of(path)) == 2
    linalg = epifuse("compile", path, "--emit", "mlir", "--stage", "linalg").stdout
    assert re.search(r"arith.constant dense_resource<\w+> : tensor<3x3x3x9xf32>", linalg)
    assert not re.search(r"math.sqrt|arith.subf", linalg)


@pytest.mark.parametrize(
    ("node", "words"),
    [
        ("Conv<group = 2>(x, w)", "[4, 4, 3, 3] in 2 groups do not fit an input of [1, 4, 5, 5]"),
        ("Conv<group = 0>(x, w)", "in 0 groups do not fit"),
        ("Conv<strides = [0, 1]>(x, w)", "its strides must be 2 numbers from 1"),
        ("Conv<pads = [1, 1]>(x, w)", "its pads must be 4 numbers from 0"),
        ("Conv<kernel_shape = [2, 2]>(x, w)", "its kernel_shape is not that of its weights"),
        ("Conv<dilations = [4, 1]>(x, w)", "its window of [9] does not fit an axis of [5]"),
        ('Conv<auto_pad = "SAME">(x, w)', "SAME_UPPER or VALID, not SAME"),
        ("Conv(x, w, w)", "its bias must be [4]"),
        ("ConvTranspose<pads = [4, 0, 4, 0]>(x, w)", "its pads leave nothing of [7]"),
        ("ConvTranspose<output_shape = [7]>(x, w)", "its output_shape must be 2 numbers"),
        ("MaxPool(x)", "it lacks the attribute 'kernel_shape'"),
        ("AveragePool<kernel_shape = [2]>(x)", "its kernel_shape must be 2 numbers"),
        (
            "AveragePool<kernel_shape = [2, 2], dilations = [3, 1], strides = [2, 1],"
            " ceil_mode = 1, count_include_pad = 1>(x)",
            "count its last window differently",
        ),
        ("LpPool<kernel_shape = [2, 2], p = 0>(x)", "its p must be positive"),
        ('com.microsoft.FusedConv<activation = "Clip">(x, w)', "needs 2 activation_params"),
    ],
)
def test_refusals(node, words, tmp_path):
    text = f"(float[1, 4, 5, 5] x) => (float[] y) {{ y = {node} }}"
    path = save_graph(tmp_path, text, w=np.ones((4, 4, 3, 3), np.float32))
    assert words in epifuse("explain", path, status=2).stderr
