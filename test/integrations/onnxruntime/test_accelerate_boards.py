"""Cross-built libraries, loaded by that architecture's own ONNX Runtime under qemu."""

import numpy as np
import pytest

from support import Machine, assert_same_bits, machines_of
from support.accelerated import accelerate, accelerate_text, assert_close, fill, open_session
from support.boards import run_on_board
from support.targets import RV64GC

# Every node is fused, so no bit depends on ONNX Runtime's own kernels.
BLOCK = """(float[B, T, 37] x, float[B, Q, T] mask) => (float[] y) {
    a = MatMul(x, wq)  q = Add(a, bq)  k = MatMul(x, wk)  v = MatMul(x, wv)
    t = Transpose<perm=[0, 2, 1]>(k)  s = MatMul(q, t)  m = Add(s, mask)  p = Softmax(m)
    o = MatMul(p, v)
    g = MatMul(o, gate)  e = Erf(g)  u = MatMul(o, up)  h = Mul(e, u)
    d = MatMul(h, down)  y = Add(d, x)
}"""
WEIGHTS = {"wq": (37, 9), "bq": (9,), "wk": (37, 9), "wv": (37, 70), "down": (131, 37)}
WEIGHTS |= {"gate": (70, 131), "up": (70, 131)}
INPUTS = fill({"x": (2, 45, 37), "mask": (2, 1, 45)})


@pytest.fixture(scope="module")
def block(tmp_path_factory):
    fast = accelerate_text(tmp_path_factory.mktemp("block"), BLOCK, **WEIGHTS)
    assert fast.other_ops == []
    fast.check(INPUTS)
    return fast


@pytest.mark.parametrize(
    "machines",
    [machines_of("riscv64"), [Machine("aarch64")], [Machine("aarch64-sve", 256)]],
    ids=lambda machines: machines[0].target,
)
def test_a_board_gives_the_bits_of_the_host(block, machines, tmp_path):
    (expected,) = block.session().run(None, INPUTS)
    assert np.isfinite(expected).all()
    fast = accelerate(block.original, tmp_path / "fast.onnx", "--target", machines[0].target)
    assert fast.path.read_bytes() == block.path.read_bytes()
    for machine in machines:
        assert_same_bits(run_on_board(machine, fast, INPUTS), expected.ravel())


def test_a_board_without_vectors_gives_them_too(block, tmp_path):
    (expected,) = block.session().run(None, INPUTS)
    fast = accelerate(block.original, tmp_path / "fast.onnx", *RV64GC.options)
    assert_same_bits(run_on_board(Machine("riscv64"), fast, INPUTS), expected.ravel())


def test_a_board_runs_the_original_nodes_for_other_shapes(tmp_path):
    fast = accelerate_text(tmp_path, "(float[] x) => (float[] y) { y = MatMul(x, w) }", w=(4, 5))
    inputs = fill({"x": (4,)})
    (expected,) = open_session(fast.original).run(None, inputs)
    fast = accelerate(fast.original, tmp_path / "board.onnx", "--target", "aarch64")
    assert_close(run_on_board(Machine("aarch64"), fast, inputs), expected)


def test_a_board_without_vectors_is_told_so(tmp_path):
    text = "(float[M, 4] x) => (float[] y) { y = MatMul(x, w) }"
    model = accelerate_text(tmp_path, text, w=(4, 5)).original
    fast = accelerate(model, tmp_path / "board.onnx", "--target", "riscv64")
    with pytest.raises(AssertionError, match="lacks the vector instructions of riscv64"):
        run_on_board(Machine("riscv64"), fast, fill({"x": (3, 4)}))
