"""Winograd's convolution: where it is chosen, and that its error is what the manual says."""

import json

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from support import Machine, assert_same_bits, epifuse, run_program

FAST = ["--reassociate"]
# By the side of a patch: the factor of the bound, and a little over the measured error.
GROWTH = {2: 16, 4: 176}
TYPICAL = {2: 5e-7, 4: 1e-6}


def save_convolution(folder, weights, shape):
    """A padded convolution with constant weights, which starts from the operand `start`."""
    image, padded, result = (
        f"tensor<{shape[0]}x{shape[1] + more}x{shape[2] + more}x{channels}xf32>"
        for more, channels in [(0, shape[3]), (2, shape[3]), (0, weights.shape[3])]
    )
    filters = f"tensor<{'x'.join(map(str, weights.shape))}xf32>"
    path = folder / "convolution.mlir"
    path.write_text(f"""func.func @f(%x: {image}, %start: {result}) -> {result} {{
      %w = arith.constant dense<"0x{weights.tobytes().hex()}"> : {filters}
      %zero = arith.constant 0.0 : f32
      %padded = tensor.pad %x low[0, 1, 1, 0] high[0, 1, 1, 0] {{
      ^bb0(%n: index, %i: index, %j: index, %c: index):
        tensor.yield %zero : f32
      }} : {image} to {padded}
      %y = linalg.conv_2d_nhwc_hwcf ins(%padded, %w : {padded}, {filters})
          outs(%start : {result}) -> {result}
      return %y : {result}
    }}""")
    return path


def convolve(x, weights):
    padded = np.pad(x.astype(np.float64), [(0, 0), (1, 1), (1, 1), (0, 0)])
    windows = sliding_window_view(padded, (3, 3), axis=(1, 2))
    return np.tensordot(windows, weights.astype(np.float64), [(4, 5, 3), (0, 1, 2)])


def patches_of(*words):
    steps = json.loads(epifuse("explain", *words, "--json").stdout)["steps"]
    return [step.get("winograd_patch") for step in steps if step["products"]]


def save_weights(folder, rng, shape):
    np.save(folder / "w.npy", rng.standard_normal(shape, np.float32))
    return f"w={folder / 'w.npy'}"


@pytest.mark.parametrize(
    ("program", "image", "outputs", "options", "patch"),
    [
        ("conv2d(x, w, padding=1)", "1x28x28x32", 32, FAST, 4),
        ("conv2d(x, w, padding=1)", "1x6x6x128", 128, FAST, 2),
        ("conv2d(x, w, padding=1)", "1x1x1x64", 64, FAST, None),
        ("conv2d(x, w, padding=1)", "1x28x28x3", 64, FAST, None),
        ("conv2d(x, w, stride=2)", "1x28x28x32", 32, FAST, None),
        ("conv2d(x, w, dilation=2)", "1x28x28x32", 32, FAST, None),
        ("conv2d(x, w)", "1x28x28x32", 32, [], None),
        ("conv2d(x, w)", "1x28x28x32", 32, [*FAST, "--max-workspace", "65536"], None),
    ],
)
def test_it_is_chosen_where_it_pays(program, image, outputs, options, patch, tmp_path, rng):
    weights = save_weights(tmp_path, rng, (3, 3, int(image.split("x")[-1]), outputs))
    assert patches_of(program, f"x={image}xf32", weights, *options) == [patch]


@pytest.mark.parametrize(("patch", "shape"), [(2, (1, 7, 8, 128)), (4, (2, 23, 26, 64))])
def test_the_error_is_as_stated(patch, shape, tmp_path, rng):
    channels = shape[3]
    weights = rng.standard_normal((3, 3, channels, channels), np.float32)
    path = save_convolution(tmp_path, weights, shape)
    assert patches_of(path, *FAST) == [patch]
    x = rng.standard_normal(shape, np.float32)
    operands = {"arg0": x, "arg1": np.zeros_like(x)}
    result = run_program(path, operands, options=FAST)
    exact = convolve(x, weights)
    error = np.abs(result - exact)
    assert np.sqrt(np.mean(error**2)) < TYPICAL[patch] * exact.std()
    scale = np.abs(weights).sum((0, 1)).T @ np.abs(x).max((0, 1, 2))
    assert np.all(error <= (channels + 12) * 2.0**-24 * GROWTH[patch] * scale)
    assert_same_bits(run_program(path, operands, Machine("riscv64", 256), options=FAST), result)


def test_an_infinity_reaches_only_its_patches(tmp_path, rng):
    weights = rng.standard_normal((3, 3, 32, 32), np.float32)
    x, start = rng.standard_normal((2, 1, 16, 16, 32), np.float32)
    path = save_convolution(tmp_path, weights, x.shape)
    assert patches_of(path, *FAST) == [4]
    exact = convolve(x, weights) + start
    x[0, 4, 9, 7] = np.inf
    result = run_program(path, {"arg0": x, "arg1": start}, options=FAST)
    assert not np.isfinite(result[0, 3:6, 8:11]).any()
    result[0, 0:8, 8:12] = exact[0, 0:8, 8:12]
    np.testing.assert_allclose(result, exact, rtol=0, atol=1e-3)


def test_infinite_weights_stay_direct(tmp_path, rng):
    weights = rng.standard_normal((3, 3, 32, 32), np.float32)
    weights[1, 2, 3, 4] = np.inf
    assert patches_of(save_convolution(tmp_path, weights, (1, 16, 16, 32)), *FAST) == [None]


@pytest.mark.parametrize(
    "machine",
    [Machine("host"), Machine("riscv32", 128), Machine("aarch64"), Machine("aarch64-sve", 256)],
    ids=str,
)
def test_any_size_padding_and_epilogue(machine, tmp_path, rng):
    words = [
        "gelu(conv2d(x, w, padding=(2, 0)) + bias) * gain + r",
        "x=NxHxWx19xf32",
        save_weights(tmp_path, rng, (3, 3, 19, 21)),
        *("bias=21xf32", "gain=f32", "r=Nx1x1x21xf32", *FAST),
    ]
    assert patches_of(*words) == [4]
    assert "within a tolerance" in epifuse("verify", *words, *machine.options).stdout


def test_layers_in_place_and_on_threads(tmp_path, rng):
    """The weights are so large that threads divide them, and the patches fill several bands."""
    words = [
        "h = relu(conv2d(x, w, padding=1) / 32 + x); conv2d(h, w, padding=1) / 32 + h",
        "x=1x21x23x96xf32",
        save_weights(tmp_path, rng, (3, 3, 96, 96)),
        *FAST,
    ]
    assert patches_of(*words) == [4, 4]
    assert "within a tolerance" in epifuse("verify", *words).stdout
