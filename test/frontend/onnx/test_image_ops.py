"""Resize, Pad and the norms of images, against ONNX Runtime and with run-time sizes."""

import numpy as np
import pytest

from support import Machine, assert_same_bits, epifuse, random_array, seeded
from support.graphs import assert_close_to_runtime, run_graph, save_graph

WEIGHTS = {
    "twice": np.float32([1, 1, 2, 2]),
    "uneven": np.float32([1, 1, 3, 2]),
    "fractions": np.float32([1, 1, 1.5, 0.75]),
    "doubled": np.int64([1, 1, 2, 2]),
    "added": np.int64([0, 0, 3, -2]),
    "pads": np.int64([0, 0, 2, 1, 0, 0, 1, 3]),
    "cuts": np.int64([0, 0, -1, 2, 0, 0, 2, -2]),
    "grouped": np.int64([0, 3, -1]),
    "gain": np.linspace(0.5, 2, 12, dtype=np.float32),
    "bias": np.linspace(-1, 1, 12, dtype=np.float32),
    "three": np.float32([1, 2, 3]),
}
PYTORCH = 'coordinate_transformation_mode = "asymmetric", nearest_mode = "floor"'
CORNERS = 'mode = "linear", coordinate_transformation_mode = "align_corners"'
REPEATS = [
    f'y = Resize<{PYTORCH}>(x, "", uneven)',
    'y = Resize(x, "", twice)',
    f's = Shape(x)  t = Mul(s, doubled)  y = Resize<{PYTORCH}>(x, "", "", t)',
]
BODIES = [
    *REPEATS,
    f'y = Resize<{PYTORCH}>(x, "", fractions)',
    'y = Resize<mode = "linear">(x, "", twice)',
    'y = Resize<mode = "cubic">(x, "", fractions)',
    'y = Resize<mode = "linear", antialias = 1>(x, "", fractions)',
    f's = Shape(x)  t = Add(s, added)  y = Resize<{CORNERS}>(x, "", "", t)',
    'y = Pad<mode = "reflect">(x, pads)',
    'y = Pad<mode = "edge">(x, cuts)',
    'y = Pad<mode = "wrap">(x, pads)',
    "y = InstanceNormalization(x, gain, bias)",
    "y = GroupNormalization<num_groups = 3>(x, gain, bias)",
    """g = Reshape(x, grouped)  n = InstanceNormalization(g, three, three)
       s = Shape(x)  y = Reshape(n, s)""",
    "y = LRN<size = 5, alpha = 0.5>(x)",
    'y = DepthToSpace<blocksize = 2, mode = "CRD">(x)',
    "y = SpaceToDepth<blocksize = 2>(x)",
]


def save(folder, body, sizes="N, 12, H, W"):
    used = {name: array for name, array in WEIGHTS.items() if name in body}
    return save_graph(folder, f"(float[{sizes}] x) => (float[A, B, C, D] y) {{ {body} }}", **used)


def images():
    return {"x": random_array(seeded("images"), 2, 12, 6, 10)}


@pytest.mark.parametrize("body", BODIES)
def test_run_time_sizes(body, tmp_path):
    path = save(tmp_path, body)
    # Unlike `run`, this cannot fall back on the sizes of the data.
    epifuse("compile", path, "--emit", "mlir", "--stage", "fused", "-o", "-")
    assert_close_to_runtime(path, images())


@pytest.mark.parametrize("body", [BODIES[5], BODIES[12]])
def test_static_sizes_on_rvv_have_the_same_bits(body, tmp_path):
    inputs = images()
    [expected] = run_graph(save(tmp_path, body), inputs)
    [result] = run_graph(save(tmp_path, body, "2, 12, 6, 10"), inputs, Machine("riscv64", 256))
    assert_same_bits(result, expected)


@pytest.mark.parametrize("body", REPEATS)
def test_whole_factors_need_no_gather(body, tmp_path):
    text = epifuse("compile", save(tmp_path, body), "--emit", "mlir", "--stage", "fused", "-o", "-")
    assert "tensor.extract " not in text.stdout


def test_a_scale_that_no_formula_has_needs_static_sizes(tmp_path):
    graph = '(float[1, 1, H, W] x) => (float[A, B, C, D] y) { y = Resize(x, "", scales) }'
    path = save_graph(tmp_path, graph, scales=np.float32([1, 1, 0.6, 1.7]))
    assert "multiple of 1/256" in epifuse("explain", path, status=2).stderr
    assert_close_to_runtime(path, {"x": random_array(seeded("scale"), 1, 1, 10, 7)})
