"""linalg's convolutions and pools, in every layout and as exporters write them."""

from pathlib import Path

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from harness import windows
from support import assert_same_bits, epifuse, random_array, run_program, tool

INPUTS = Path(__file__).with_name("inputs")
# In a layout, p and q are the filter's taps.
SIZES = {"n": 2, "h": 7, "w": 9, "g": 2, "c": 3, "f": 5, "p": 3, "q": 2}
STRIDE, DILATION = {"h": 2, "w": 1}, {"h": 1, "w": 3}


def type_of(shape, kind, container="tensor"):
    return f"{container}<{''.join(f'{size}x' for size in shape)}{kind}>"


def write(folder, op, shapes, kinds, zeros=(), attributes="", container="tensor"):
    """A function that applies `op` to its three arguments."""
    x, w, y = (type_of(*each, container) for each in zip(shapes, kinds, strict=True))
    names = "".join(f", %z{i}" for i in range(len(zeros)))
    call = f"{op} {attributes} ins(%x, %w{names} : {x}, {w}{', i32' * len(zeros)}) outs(%y : {y})"
    lines = [f"%z{i} = arith.constant {zero} : i32" for i, zero in enumerate(zeros)]
    if container == "tensor":
        lines += [f"%r = {call} -> {y}", f"return %r : {y}"]
    else:
        lines += [call, "return"]
    results = y if container == "tensor" else "()"
    path = folder / "window.mlir"
    path.write_text(
        "\n".join([f"func.func @f(%x: {x}, %w: {w}, %y: {y}) -> {results} {{", *lines, "}"])
    )
    return path


def arrange(array, axes, layout):
    """Drops the axes that `layout` lacks, and orders the others."""
    return np.einsum(f"{axes}->{layout}", array).astype(array.dtype).copy()


def check(op, layouts, kinds, reference, folder, rng, zeros=(), is_dynamic=False, **options):
    """`reference` takes images, weights and settings of our layout, and gives the windows."""
    image, weights, result = layouts.split()
    sizes = {axis: size if axis in layouts else 1 for axis, size in SIZES.items()}
    x = random_array(rng, *(sizes[axis] for axis in "nhwgc"), kind=kinds[0])
    w = random_array(rng, *(sizes[axis] for axis in "pqcgf"), kind=kinds[1])
    stride, dilation, attributes = [1, 1], [1, 1], ""
    if "n" in image:
        stride, dilation = list(STRIDE.values()), list(DILATION.values())
        count = 1 + ("h" in image)
        form = f"dense<{{}}> : vector<{count}xi64>".format
        attributes = f"{{strides = {form(stride[-count:])}, dilations = {form(dilation[-count:])}}}"
    joined = x.reshape(*x.shape[:3], -1), w.reshape(*w.shape[:3], -1)
    found = reference(*joined, stride=stride, dilation=dilation, groups=sizes["g"])
    found = arrange(found.reshape(*found.shape[:3], sizes["g"], -1), "nhwgf", result)
    operands = [arrange(x, "nhwgc", image), arrange(w, "pqcgf", weights)]
    operands.append(random_array(rng, *found.shape, kind=kinds[2]))
    shapes = [["?"] * each.ndim if is_dynamic else each.shape for each in operands]
    path = write(folder, f"linalg.{op}", shapes, kinds, zeros, attributes, **options)
    actual = run_program(path, {f"arg{i}": each for i, each in enumerate(operands)})
    return actual, found, operands[2]


CONVOLUTIONS = {
    "conv_1d": "w q w",
    "conv_2d": "hw pq hw",
    "conv_1d_nwc_wcf": "nwc qcf nwf",
    "conv_1d_ncw_fcw": "ncw fcq nfw",
    "conv_2d_nhwc_hwcf": "nhwc pqcf nhwf",
    "conv_2d_nhwc_fhwc": "nhwc fpqc nhwf",
    "conv_2d_nchw_fchw": "nchw fcpq nfhw",
    "conv_2d_ngchw_fgchw": "ngchw fgcpq ngfhw",
    "conv_2d_ngchw_gfchw": "ngchw gfcpq ngfhw",
    "conv_2d_nhwgc_gfhwc": "nhwgc gfpqc nhwgf",
    "depthwise_conv_1d_nwc_wc": "nwg qg nwg",
    "depthwise_conv_1d_ncw_cw": "ngw gq ngw",
    "depthwise_conv_1d_nwc_wcm": "nwg qgf nwgf",
    "depthwise_conv_2d_nhwc_hwc": "nhwg pqg nhwg",
    "depthwise_conv_2d_nchw_chw": "nghw gpq nghw",
    "depthwise_conv_2d_nhwc_hwcm": "nhwg pqgf nhwgf",
}
QUANTIZED = """conv_2d_nhwc_hwcf conv_2d_nhwc_fhwc conv_2d_nchw_fchw conv_2d_ngchw_gfchw
conv_2d_nhwgc_gfhwc depthwise_conv_2d_nhwc_hwc depthwise_conv_2d_nhwc_hwcm""".split()  # noqa: SIM905
FLOATS = ["f32"] * 3


@pytest.mark.parametrize("op", CONVOLUTIONS)
def test_convolutions(op, tmp_path, rng):
    actual, sums, start = check(op, CONVOLUTIONS[op], FLOATS, windows.conv2d, tmp_path, rng)
    assert_same_bits(actual, sums + start)


@pytest.mark.parametrize("container", ["tensor", "memref"])
@pytest.mark.parametrize(
    "op", ["conv_2d_nhwc_hwcf", "conv_2d_ngchw_gfchw", "depthwise_conv_2d_nhwc_hwc"]
)
def test_run_time_sizes(op, container, tmp_path, rng):
    options = {"is_dynamic": True, "container": container}
    actual, sums, start = check(
        op, CONVOLUTIONS[op], FLOATS, windows.conv2d, tmp_path, rng, **options
    )
    assert_same_bits(actual, sums + start)


@pytest.mark.parametrize("op", QUANTIZED)
def test_zero_points(op, tmp_path, rng):
    def reference(x, w, **settings):
        return windows.conv2d(x.astype(np.int32) + 128, w.astype(np.int32) - 5, **settings)

    kinds = "i8", "i8", "i32"
    actual, sums, start = check(
        f"{op}_q", CONVOLUTIONS[op], kinds, reference, tmp_path, rng, (-128, 5)
    )
    assert_same_bits(actual, sums + start)


def test_halves_are_rounded_once(tmp_path, rng):
    op = "conv_2d_nhwc_hwcf"
    actual, sums, start = check(op, CONVOLUTIONS[op], ["f16"] * 3, windows.conv2d, tmp_path, rng)
    assert_same_bits(actual, (sums + start).astype(np.float16))


@pytest.mark.parametrize(
    ("op", "kind", "result"),
    [
        ("nhwc_sum", "f32", "f32"),
        ("nchw_sum", "i8", "i32"),
        ("ncw_sum", "f32", "f32"),
        ("nchw_max", "f32", "f32"),
        ("nwc_max", "i8", "i32"),
        ("nhwc_max", "f16", "f16"),
        ("nhwc_min", "f32", "f32"),
        ("nwc_min", "i32", "i32"),
        ("nhwc_max_unsigned", "i8", "i8"),
        ("nwc_min_unsigned", "i8", "i8"),
    ],
)
def test_pools(op, kind, result, tmp_path, rng):
    layout, reduction, *is_unsigned = op.split("_")
    combine = {"sum": np.add, "max": np.maximum, "min": np.minimum}[reduction]

    def as_compared(x):
        return x.view(np.uint8) if is_unsigned else x

    def reference(x, w, groups, **settings):
        taps = windows.taps_of(as_compared(x), w.shape[:2], padding=0, fill=0, **settings)
        return combine.reduce(taps)

    layouts = f"{layout} {'pq' if 'h' in layout else 'q'} {layout.replace('c', 'f')}"
    actual, found, start = check(
        f"pooling_{op}", layouts, [kind, kind, result], reference, tmp_path, rng
    )
    assert_same_bits(actual, combine(found, as_compared(start)).astype(start.dtype))


GENERIC = """
func.func @f(%x: tensor<4x?xf32>, %w: tensor<3x4xf32>) -> tensor<5xf32> {
  %filler = arith.constant FILLER : f32
  %padded = tensor.pad %x low[0, 2] high[0, 1] {
  ^bb0(%i: index, %j: index):
    tensor.yield %filler : f32
  } : tensor<4x?xf32> to tensor<4x?xf32>
  %zeros = arith.constant dense<0.0> : tensor<5xf32>
  %y = linalg.generic {
      indexing_maps = [affine_map<(c, k, i) -> (k, c)>, affine_map<(c, k, i) -> (c, k + 2 * i)>,
                       affine_map<(c, k, i) -> (i)>],
      iterator_types = ["reduction", "reduction", "parallel"]}
      ins(%w, %padded : tensor<3x4xf32>, tensor<4x?xf32>) outs(%zeros : tensor<5xf32>) {
  ^bb0(%weight: f32, %sample: f32, %sum: f32):
    %next = math.fma %weight, %sample, %sum : f32
    linalg.yield %next : f32
  } -> tensor<5xf32>
  return %y : tensor<5xf32>
}
"""


def linalg_of(path, *options):
    return epifuse(
        "compile", path, *options, "--emit", "mlir", "--stage", "linalg", "-o", "-"
    ).stdout


@pytest.mark.parametrize("filler", [0.0, 1.5])
def test_a_generic_that_needs_only_a_part_of_its_padded_signal(filler, tmp_path, rng):
    path = tmp_path / "generic.mlir"
    path.write_text(GENERIC.replace("FILLER", str(filler)))
    x, w = random_array(rng, 4, 12), random_array(rng, 3, 4)
    padded = np.pad(x, ((0, 0), (2, 1)), constant_values=filler)
    expected = windows.conv2d(padded.T[None, None], w[None, :, :, None], 2)[0, 0, :5, 0]
    assert_same_bits(run_program(path, {"arg0": x, "arg1": w}), expected)
    assert ("tensor.concat" in linalg_of(path)) == (filler != 0)


def run_exported(path, arrays, results, *options):
    operands = {f"arg{i}": each for i, each in enumerate(arrays)}
    return run_program(path, operands, results=results, options=options)


def test_torch_mlir_s_convolutions(rng):
    path = INPUTS / "torch-mlir" / "convolutions.mlir"
    shapes = (2, 3, 12, 9), (4, 3, 3, 3), (4,), (4, 1, 3, 3), (6, 2, 3, 1)
    x, w, bias, d, g = arrays = [random_array(rng, *shape) for shape in shapes]
    w, d, g = (each.transpose(2, 3, 1, 0) for each in (w, d, g))
    y = np.maximum(windows.conv2d(x.transpose(0, 2, 3, 1), w, 2, 1) + bias, 0)
    y = windows.conv2d(windows.conv2d(y, d, 1, 1, groups=4), g, 1, (2, 0), (2, 1), 2)
    expected = windows.max_pool2d(y, 3, 2, 1), windows.avg_pool2d(y, 2)
    for actual, right in zip(run_exported(path, arrays, 2), expected, strict=True):
        assert_same_bits(actual, right.transpose(0, 3, 1, 2))
    assert "tensor.concat" not in linalg_of(path)
    assert "reads the product transposed" not in epifuse("explain", path, "--verbose").stdout


def test_torch_mlir_s_other_layers(rng):
    arrays = [random_array(rng, *shape) for shape in ((2, 3, 5, 7), (4, 3, 3), (3, 2, 4, 4), (3,))]
    x, w, t, v = map(torch.tensor, arrays)
    y = F.conv_transpose2d(x, t, None, 2, 1)
    expected = [
        F.max_pool2d(y, 3, 2, ceil_mode=True),
        F.conv1d(x[:, :, 0], w, stride=2, padding=1),
        F.adaptive_avg_pool2d(y, 1),
        F.avg_pool2d(x, 3, 1, 1, count_include_pad=False),
        F.batch_norm(x, v, v * v),
        F.interpolate(x, scale_factor=2),
    ]
    actual = run_exported(INPUTS / "torch-mlir" / "images.mlir", arrays, 6)
    torch.testing.assert_close(list(map(torch.tensor, actual)), expected)


@pytest.fixture
def tosa(tmp_path):
    passes = "tosa-to-linalg-named,tosa-to-linalg,tosa-to-arith,tosa-to-tensor"
    pipeline = f"--pass-pipeline=builtin.module(func.func({passes}))"
    tool("mlir-opt", INPUTS / "tosa-windows.mlir", pipeline, "-o", tmp_path / "lowered.mlir")
    return tmp_path / "lowered.mlir"


def test_tosa_s_floats(tosa, rng):
    shapes = (2, 9, 7, 4), (5, 3, 3, 4), (5,), (3, 3, 5, 2), (10,)
    x, w, bias, d, last = arrays = [random_array(rng, *shape) for shape in shapes]
    y = windows.conv2d(x, w.transpose(1, 2, 3, 0), 2, 1) + bias
    y = windows.conv2d(y, d.reshape(3, 3, 1, 10), 1, 1, groups=5) + last
    greatest, means = run_exported(tosa, arrays, 2, "--function", "floats")
    assert_same_bits(greatest, windows.max_pool2d(y, 3, 2, (0, 0, 0, 1)))
    sums, counts = (windows.sum_pool2d(each, 3, 1, 1) for each in (y, np.ones_like(y)))
    assert_same_bits(means, sums / counts)
    assert "tensor.concat" not in linalg_of(tosa, "--function", "floats")


def test_tosa_s_bytes(tosa, rng):
    x, w = random_array(rng, 1, 7, 5, 4, kind="i8"), random_array(rng, 5, 3, 3, 4, kind="i8")
    bias = random_array(rng, 5, kind="i32")
    sums = windows.conv2d(
        x.astype(np.int32) + 7, w.transpose(1, 2, 3, 0).astype(np.int32) - 3, 2, 1
    )
    assert_same_bits(run_exported(tosa, [x, w, bias], 1, "--function", "bytes"), sums + bias)
    assert "tensor.concat" not in linalg_of(tosa, "--function", "bytes")


@pytest.mark.parametrize(
    ("op", "ranks", "kind", "zeros", "message"),
    [
        ("conv_3d", (3, 3, 3), "f32", (), "along 3 axes, and the limit is 2"),
        ("conv_1d", (1, 1, 1), "i32", (), "sums integers, so it must take i8"),
        ("conv_1d", (1, 1, 1), "f64", (), "computes with 'f64'"),
        ("conv_2d_nhwc_hwcf_q", (4, 4, 4), "i8", (128, 0), "zero points in the range"),
        ("depthwise_conv_1d_nwc_wc", (3, 2, 3), "f32", (), "needs a static number of groups"),
        ("pooling_nwc_max", (3, 1, 3), "f32", (), "needs a static size of its window"),
    ],
)
def test_refusals(op, ranks, kind, zeros, message, tmp_path):
    kinds = kind, kind, "i32" if zeros else kind
    path = write(tmp_path, f"linalg.{op}", ["?" * rank for rank in ranks], kinds, zeros)
    assert message in epifuse("explain", path, status=2).stderr
