"""Exported convolutional and recurrent networks compile as they are, give what ONNX Runtime gives,
and have the same bits everywhere."""

import numpy as np
import onnx
import pytest

from support import Machine, assert_same_bits
from support.graphs import run_graph, run_runtime
from support.networks import compiled, feeds, network_file, small

pytestmark = pytest.mark.slow


STATIC = ["resnet50-script", "mobilenetv2", "dscnn", "gru", "yolo-script", "unet-script"]


def images(*shapes):
    return [dict(zip(("batch", "height", "width"), shape, strict=True)) for shape in shapes]


# The last of each is the largest. The smallest end in images of one pixel.
ANY_SIZE = images((1, 1, 1), (2, 5, 33), (1, 64, 31), (3, 97, 130))
DYNAMIC = {
    "resnet18-dynamic": ANY_SIZE,
    "mobilenetv3-script-dynamic": ANY_SIZE,
    "dscnn-script-dynamic": images((1, 1, 2), (2, 49, 10), (5, 101, 40)),
    "gru-script-dynamic": [{"batch": 1, "length": 1}, {"batch": 9, "length": 70}],
    "yolo-dynamic": images((1, 32, 32), (1, 96, 64), (2, 128, 160)),
    "unet-dynamic": images((1, 4, 4), (1, 36, 8), (3, 64, 100)),
}
# With the ops that each is here for.
QUANTIZED = {
    "resnet18-script-int8-full-signed": {"DequantizeLinear", "Conv", "MaxPool", "Add"},
    "resnet50-script-qop-full": {"QLinearConv", "QLinearAdd", "QGemm"},
    "mobilenetv2-int8": {"DequantizeLinear", "Conv", "Add"},
    "mobilenetv2-script-qop-full": {"QLinearConv", "QLinearGlobalAveragePool"},
    "dscnn-script-dynamic-int8-full": {"GlobalAveragePool", "Softmax"},
}


def assert_agrees(name, inputs, *options):
    expected = run_runtime(network_file(name), inputs, optimize=False)
    for actual, wanted in zip(compiled(name, *options)(inputs).values(), expected, strict=True):
        assert actual.shape == wanted.shape
        # A detector's boxes are in pixels, and would hide any error in its scores.
        parts = [np.s_[:, :4], np.s_[:, 4:]] if name.startswith("yolo") else [...]
        for part in parts:
            assert np.abs(actual - wanted)[part].max() <= 1e-4 * np.abs(wanted[part]).max()


@pytest.mark.parametrize("name", [*STATIC, *DYNAMIC])
def test_every_result_is_within_a_ten_thousandth_of_the_largest_value(name):
    for sizes in DYNAMIC.get(name, [{}]):
        assert_agrees(name, feeds(name, **sizes))


@pytest.mark.parametrize("name", QUANTIZED)
def test_int8_differs_by_less_than_quantizing_does(name):
    """A last bit can tip an activation to the next integer, and that tips others after it. So two
    right results may differ by part of the rounding noise, and must be close where nothing tips."""
    assert {node.op_type for node in onnx.load(network_file(name)).graph.node} >= QUANTIZED[name]
    original, errors = network_file(str(small(name).unquantized)), []
    for seed in range(8):
        inputs = feeds(name, seed)
        actual = compiled(name)(inputs)["out"]
        # Unoptimized, QDQ means what ONNX defines, where a fused softmax would round coarsely.
        # But only the optimizer keeps the ops of the other form from saturating.
        (expected,) = run_runtime(network_file(name), inputs, optimize=small(name).qop)
        (unquantized,) = run_runtime(original, inputs)
        assert np.linalg.norm(actual - expected) <= np.linalg.norm(unquantized - expected)
        errors.append(np.abs(actual - expected).max() / np.abs(expected).max())
    assert min(errors) <= 1e-4


@pytest.mark.parametrize(
    ("name", "bits"),
    [
        ("resnet18-dynamic", 256),
        ("resnet50-script", 128),
        ("mobilenetv2", 512),
        ("mobilenetv3-script-dynamic", 256),
        ("dscnn", 1024),
        ("gru", 128),
        ("yolo-script", 256),
        ("unet-dynamic", 128),
        ("resnet18-script-int8-full-signed", 128),
        ("mobilenetv2-script-qop-full", 256),
    ],
)
def test_rvv_has_the_bits_of_the_host(name, bits):
    inputs = feeds(name)
    there = run_graph(network_file(name), inputs, Machine("riscv64", bits))
    for actual, expected in zip(there, compiled(name)(inputs).values(), strict=True):
        assert_same_bits(actual, expected)


@pytest.mark.parametrize("name", [name for name in DYNAMIC if not name.startswith("gru")])
def test_an_image_alone_and_in_a_batch_on_two_threads(name):
    batch = feeds(name, **DYNAMIC[name][-1])["image"]
    together = compiled(name)({"image": batch}, threads=2)["out"]
    assert_same_bits(compiled(name)({"image": batch[-1:]})["out"], together[-1:])


def test_frames_one_by_one_and_all_at_once():
    name = "gru-script-dynamic"
    inputs = feeds(name, batch=3, length=9)
    whole, state = compiled(name)(inputs), inputs["state"]
    for frame in np.split(inputs["frames"], 9, axis=1):
        out, state = compiled(name)({"frames": frame, "state": state}).values()
    assert_same_bits(out, whole["out"])
    assert_same_bits(state, whole["next_state"])
