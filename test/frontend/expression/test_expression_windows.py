"""Convolutions and pools in expressions: their arguments, types, sizes and errors."""

import numpy as np
import pytest
import torch

import epifuse
import support
from harness import windows
from support import assert_same_bits, random_array, run_program

LINALG = ["--emit", "mlir", "--stage", "linalg", "-o", "-"]


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("conv2d", {"stride": (2, 1), "padding": (1, 2), "dilation": (1, 2), "groups": 2}),
        ("conv_transpose2d", {"stride": (2, 3), "padding": (1, 0), "output_padding": (1, 2)}),
        ("max_pool2d", {"stride": (1, 2), "padding": 1, "dilation": (2, 1)}),
        ("avg_pool2d", {"padding": (1, 0)}),
    ],
)
def test_the_reference_is_pytorch_s(name, settings, rng):
    x = random_array(rng, 2, 7, 8, 4)
    ours = theirs = (3, 2)
    if "conv" in name:
        ours = random_array(rng, 3, 2, 4 // settings.get("groups", 1), 6)
        theirs = torch.tensor(ours).permute(*((3, 2) if name == "conv2d" else (2, 3)), 0, 1)
    function = getattr(torch.nn.functional, name)
    expected = function(torch.tensor(x).permute(0, 3, 1, 2), theirs, **settings)
    actual = windows.FUNCTIONS[name](x, ours, **settings)
    np.testing.assert_allclose(actual, expected.permute(0, 2, 3, 1), atol=1e-5)


@pytest.mark.parametrize(
    ("source", "image", "weights"),
    [
        ("conv2d(x, w, groups=x.shape[3], padding=w.shape[0] // 2)", "f32", "f32"),
        ("conv2d(x, w, [2, 1], dilation=2, groups=4)", "u8", "u8"),
        ("conv2d(x, w, groups=4)", "f16", "i8"),
        ("conv2d(x, w, groups=4)", "i32", "f32"),
        ("conv_transpose2d(x, w, 2, 1, 1, groups=4)", "f32", "f32"),
        ("conv_transpose2d(x, w, (3, 1), (0, 1, 2, 0), dilation=2, groups=4)", "u8", "i8"),
        ("max_pool2d(x, size=(x.shape[1], 2))", "i32", None),
        ("max_pool2d(x, 2, stride=None, padding=2)", "f16", None),
        ("max_pool2d(x, 3, 1, 1)", "i8", None),
        ("avg_pool2d(x, 3, padding=1)", "i32", None),
    ],
)
def test_arguments_and_types(source, image, weights, rng):
    operands = {"x": random_array(rng, 2, 5, 6, 4, kind=image)}
    if weights:
        operands["w"] = random_array(rng, 3, 3, 1, 8, kind=weights)
    assert_same_bits(run_program(source, operands), eval(source, windows.FUNCTIONS | operands))


def test_a_transposed_convolution_multiplies_nothing_between_the_pixels():
    """A zero there would turn a sum of -0 into +0, and meet the infinite weight."""
    source = "conv_transpose2d(x, w, stride=(1, 2))"
    x = np.full((1, 1, 2, 1), 1e-30, np.float32)
    operands = {"x": x, "w": np.float32([-1e-30, np.inf]).reshape(1, 2, 1, 1)}
    right = np.float32([-0.0, np.inf, -0.0, np.inf]).reshape(1, 1, 4, 1)
    assert_same_bits(run_program(source, operands), right)
    assert_same_bits(eval(source, windows.FUNCTIONS | operands), right)


def test_jit_serves_images_of_any_size(rng):
    def network(functions, x, w, t):
        pooled = functions.max_pool2d(functions.conv2d(x, w, stride=(2, 1), padding=1), 2)
        return functions.avg_pool2d(functions.conv_transpose2d(pooled, t, 2), 3, 1, 1)

    w, t = random_array(rng, 3, 3, 3, 5), random_array(rng, 2, 2, 5, 4)
    layer = epifuse.jit(lambda x, w, t: network(epifuse, x, w, t)).bind(w=w, t=t)
    for shape in (1, 9, 8), (2, 4, 13), (1, 3, 2):
        x = random_array(rng, *shape, 3)
        assert_same_bits(layer(x), network(windows, x, w, t))


def test_a_call_with_too_small_an_image_is_refused(rng):
    kernel, w = epifuse.compile("conv2d(x, w)"), random_array(rng, 3, 3, 2, 4)
    assert kernel(random_array(rng, 1, 2, 5, 2), w).shape == (1, 0, 3, 4)
    with pytest.raises(ValueError, match="spans 3 pixels, but the image has 1"):
        kernel(random_array(rng, 1, 1, 5, 2), w)


def test_the_header_gives_the_sizes_as_formulas(tmp_path):
    words = "max_pool2d(conv2d(x, w, 2, 1), 2)", "x=NxHxWx3xf32", "w=3x3x3x8xf32"
    support.epifuse("compile", *words, "-o", tmp_path / "stem.o")
    header = (tmp_path / "stem.h").read_text()
    assert "(H + 1)/4" in header
    assert "(W + 1)/4" in header


@pytest.mark.unit
@pytest.mark.parametrize(
    ("source", "types", "message"),
    [
        ("conv2d(x, w)", "HxWx4xf32 3x3x4x8xf32", "takes images of NxHxWxC, not HxWx4"),
        ("conv2d(x, w)", "1xHxWx4xf32 4x8xf32", "takes weights of KHxKWx(C/groups)xO, not 4x8"),
        ("conv2d(x, w)", "1xHxWx4xf32 3x3x5x8xf32", "must equal the weights' third size"),
        ("conv2d(x, w, groups=2)", "1xHxWx4xf32 3x3x4x8xf32", "must be 2 times the weights'"),
        ("conv2d(x, w, groups=2)", "1xHxWx4xf32 3x3x2x7xf32", "2 groups do not divide"),
        ("conv2d(x, w, groups=C)", "1xHxWxCxf32 3x3x1xCxf32", "'groups' of conv2d must be static"),
        ("conv2d(x, w)", "1xHxWx4xf32 0x3x4x8xf32", "the filter of 0x3x4x8 is empty"),
        ("conv2d(x, w, dilation=3)", "1x4xWx4xf32 3x3x4x8xf32", "spans 7 pixels, but the image"),
        ("conv2d(x, w)", "1xHxWx4xi32 3x3x4x8xi8", "takes floats or bytes, not i32 and i8"),
        ("conv2d(x, w, stride=0)", "1xHxWx4xf32 3x3x4x8xf32", "'stride' of conv2d is from 1 to"),
        ("conv2d(x, w, groups=(1, 1))", "1xHxWx4xf32 3x3x4x8xf32", "is a whole number"),
        ("conv_transpose2d(x, w)", "1xHxWx4xf32 Kx3x4x8xf32", "needs weights of static sizes"),
        ("conv_transpose2d(x, w, 1, 3)", "1x2x2x4xf32 3x3x4x8xf32", "cuts off more than"),
        ("max_pool2d(x)", "1xHxWx4xf32", "lacks its argument 'size'"),
        ("max_pool2d(x, 2.0)", "1xHxWx4xf32", "a whole number or a pair of them"),
        ("max_pool2d(x, 2, padding=-1)", "1xHxWx4xf32", "'padding' of max_pool2d is from 0 to"),
        ("avg_pool2d(x, 2, padding=(1, 1, 1))", "1xHxWx4xf32", "(top, left, bottom, right)"),
        ("avg_pool2d(x, 99999999999)", "1xHxWx4xf32", "is from 1 to 16777216"),
    ],
)
def test_errors(source, types, message):
    operands = [f"{name}={each}" for name, each in zip("xw", types.split(), strict=False)]
    assert message in support.epifuse("compile", source, *operands, *LINALG, status=2).stderr
