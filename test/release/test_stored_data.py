"""Weights that a release has packed, and layers that it has pickled, still give right results."""

import pickle

import numpy as np
import pytest

from release import RELEASES, cases, frozen, label
from release.layers import LAYERS
from support import assert_same_bits, epifuse
from support.graphs import save_graph


def packings():
    for release in RELEASES:
        with np.load(release / "packed.npz") as buffers:
            for packing in dict.fromkeys(key.partition(":")[0] for key in buffers):
                yield pytest.param(release, packing, id=f"{release.name} {packing}")


@pytest.mark.parametrize(("release", "packing"), list(packings()))
def test_packed_weights(release, packing):
    check_packed(release, packing, cases.packing_kernel(packing))


@pytest.mark.parametrize("release", RELEASES, ids=lambda release: release.name)
def test_weights_from_an_arm_host_serve_its_sve_kernel(release):
    with np.load(release / "packed.npz") as buffers:
        keys = dict.fromkeys(key.partition(":")[0] for key in buffers)
    # SVE has another instruction for integers, which takes another layout.
    packings = [key for key in keys if key.endswith(" aarch64") and "integer" not in key]
    assert packings
    for packing in packings:
        check_packed(release, packing, cases.packing_kernel(packing + "-sve"))


def check_packed(release, packing, kernel):
    with np.load(release / "packed.npz") as buffers:
        packed = {name: buffers[f"{packing}:{name}"].tobytes() for name in kernel.packed}
    # Few rows and many take different paths through the weights, unless the rows are packed too.
    has_packed_rows = any("M" in kernel.program.operands[name] for name in packed)
    for runner in kernel.runners([128, cases.PACKED_AT_VLEN]):
        for rows in [cases.PACKED_SIZES["M"]] if has_packed_rows else [1, 5, 41]:
            sizes = cases.PACKED_SIZES | {"M": rows}
            operands = cases.operands_of(kernel.program, sizes, whole="--reassociate" in packing)
            runner.check(operands, packed=packed)


@pytest.mark.parametrize("path", frozen("pickles/*.pickle"), ids=label)
def test_pickles(path):
    _, operands, expected = LAYERS[path.stem]
    layer = pickle.loads(path.read_bytes())
    assert_same_bits(layer(*operands), expected)
    assert_same_bits(pickle.loads(pickle.dumps(layer))(*operands), expected)


@pytest.mark.parametrize(
    ("shapes", "work"),
    [
        ("float[1, 6, 5, 4] x, float[9, 6, 1, 1] w", "y = Conv(x, w)"),
        ("float[5, 24] x, float[2, 3, 4, 9] w", "m = Flatten<axis = 3>(w)  y = MatMul(x, m)"),
    ],
    ids=["1x1 convolution", "reshaped weights"],
)
def test_weights_of_four_axes_that_were_packed_in_rows_still_are(shapes, work, tmp_path):
    path = save_graph(tmp_path, f"({shapes}) => (float[] y) {{ {work} }}")
    buffers = epifuse("compile", path, "--pack", "w", "--emit", "mlir", "--stage", "buffers").stdout
    assert "epifuse.matmul" in buffers
    assert "epifuse.packed_matrix" not in buffers
