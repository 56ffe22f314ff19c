"""`--quantize`, for each front end."""

import json

import numpy as np
import pytest

import epifuse as library
from support import assert_same_bits, epifuse, quantized_product, random_array
from support.graphs import save_graph

GRAPH = """(float[B, T, 70] x) => (float[N, 19] y) {
    [first] p = MatMul(x, w)  h = Relu(p)  r = Flatten<axis = 2>(h)
    [second] y = Gemm<transB = 1>(r, v, b) }"""


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def layers_of(*words):
    return json.loads(epifuse("explain", *words, "--json").stdout)["quantized"]


def run(path, x, kind):
    np.save("x.npy", x)
    epifuse("run", path, "x=x.npy", "--quantize", kind, "-o", "y.npy")
    return np.load("y.npy")


def save_layer(folder, w):
    text = "(float[M, {}] x) => (float[M, {}] y) {{ y = MatMul(x, w) }}".format(*w.shape)
    return save_graph(folder, text, w=w)


@pytest.mark.parametrize(("kind", "end"), [("i8", 127), ("i4", -8)])
def test_weights_that_fit_give_the_defined_product(kind, end, rng, tmp_path):
    codes = rng.integers(-abs(end) + 1, abs(end), (70, 19), np.int8)
    codes[::32] = end
    scales = (2.0 ** rng.integers(-30, 4, (3, 19))).astype(np.float32)
    scales[1, 2] = 0
    path = save_layer(tmp_path, codes * np.repeat(scales, 32, axis=0)[:70])
    x = random_array(rng, 5, 70)
    assert_same_bits(run(path, x, kind), quantized_product(x, codes, scales, group=32))
    assert [layer["error"] for layer in layers_of(path, "--quantize", kind)] == [0]


@pytest.mark.parametrize(("kind", "most"), [("i8", 0.006), ("i4", 0.09)])
def test_the_reported_error_is_that_of_the_weights(kind, most, rng, tmp_path):
    w = rng.standard_normal((70, 19), np.float32)
    path = save_layer(tmp_path, w)
    rounded = run(path, np.eye(70, dtype=np.float32), kind)
    [layer] = layers_of(path, "--quantize", kind)
    assert layer["error"] == pytest.approx(np.linalg.norm(rounded - w) / np.linalg.norm(w), 1e-3)
    assert layer["error"] < most


def test_a_graph_from_the_command_and_from_python(rng, tmp_path):
    w, v, b = random_array(rng, 70, 64), random_array(rng, 19, 64), random_array(rng, 19)
    path = save_graph(tmp_path, GRAPH, w=w, v=v, b=b)
    report = epifuse("compile", path, "--quantize", "i4", "-o", "model.o").stderr.splitlines()
    assert [line.split()[1:] for line in report[1:]] == [["70x64", "first"], ["64x19", "second"]]
    epifuse("verify", path, "--quantize", "i4")

    x = random_array(rng, 2, 3, 70)
    exact = library.compile(path)(x)
    kernel = library.compile(path, quantize="i8")
    assert_same_bits(kernel(x), run(path, x, "i8"))
    assert 0 < np.linalg.norm(kernel(x) - exact) < 0.02 * np.linalg.norm(exact)
    assert "64x19  second" in kernel.explain()


@pytest.mark.parametrize("dtype", ["f32", "f16", "bf16"])
def test_an_expression_and_its_mlir(dtype, rng):
    np.save("w.npy", random_array(rng, 19, 64))
    program = ["relu(x @ w.T) + x @ v", "x=Mx64xf32", f"w=w.npy:{dtype}", "v=64x19xf32"]
    [layer] = layers_of(*program, "--quantize", "i8")
    assert (layer["name"], layer["depth"], layer["columns"]) == ("w", 64, 19)
    assert layer["error"] < 0.006
    epifuse("compile", *program, "--emit", "mlir", "--stage", "linalg", "-o", "m.mlir")
    assert layers_of("m.mlir", "--quantize", "i8") == [layer]


def test_a_batch_as_torch_mlir_writes_it(rng, tmp_path):
    w = random_array(rng, 5, 32)
    (tmp_path / "m.mlir").write_text(f"""
      func.func @f(%x: tensor<2x3x32xf32>, %c: tensor<2x3x5xf32>) -> tensor<2x3x5xf32> {{
        %w = arith.constant dense<"0x{w.tobytes().hex()}"> : tensor<5x32xf32>
        %e = tensor.empty() : tensor<32x5xf32>
        %t = linalg.transpose ins(%w : tensor<5x32xf32>) outs(%e : tensor<32x5xf32>)
            permutation = [1, 0]
        %f = tensor.empty() : tensor<2x32x5xf32>
        %b = linalg.broadcast ins(%t : tensor<32x5xf32>) outs(%f : tensor<2x32x5xf32>)
            dimensions = [0]
        %y = linalg.batch_matmul ins(%x, %b : tensor<2x3x32xf32>, tensor<2x32x5xf32>)
            outs(%c : tensor<2x3x5xf32>) -> tensor<2x3x5xf32>
        return %y : tensor<2x3x5xf32>
      }}""")
    x, c = random_array(rng, 2, 3, 32), random_array(rng, 2, 3, 5)
    actual, exact = library.compile("m.mlir", quantize="i8")(x, c), x @ w.T + c
    assert 0 < np.linalg.norm(actual - exact) < 0.01 * np.linalg.norm(exact)


@pytest.mark.parametrize("shape", [(64,), (3, 64), (1, 3, 64), (2, 3, 64), (2, 5, 3, 64)])
def test_weights_with_axes_of_1_in_front(shape, rng, tmp_path):
    x, w = random_array(rng, *shape), random_array(rng, 64, 19)
    text = f"(float{list(shape)} x) => (float[] y) {{ y = MatMul(x, w) }}"
    plain = run(save_graph(tmp_path, text, w=w), x, "i8")
    padded = run(save_graph(tmp_path, text, w=w[None, None]), x, "i8")
    assert_same_bits(padded, plain.reshape((x @ w[None, None]).shape))
    assert 0 < np.linalg.norm(plain - x @ w) < 0.02 * np.linalg.norm(plain)


def test_refusals(tmp_path):
    def refusal(*words):
        return epifuse("explain", *words, status=2).stderr

    assert "nothing to quantize" in refusal("x @ w", "x=3x4xf32", "w=4x5xf32", "--quantize", "i8")
    path = save_layer(tmp_path, np.full((40, 40), np.inf, np.float32))
    assert "the weights of 'y' hold NaN or infinity" in refusal(path, "--quantize", "i4")
    assert "one of i8, i4, not 'u8'" in refusal(path, "--quantize", "u8")
    with pytest.raises(ValueError, match="quantize is i8 or i4, not 'u8'"):
        library.compile(path, quantize="u8")
    with pytest.raises(ValueError, match="an expression has none"):
        library.compile("x @ w", quantize="i8")


def test_nibbles_as_zero_points_need_the_sign_of_the_weights():
    operands = "x=2x64xf32", "w=64x8xi4", "s=2x8xf32", "z=2x8xu4"
    refused = epifuse("explain", "quantize(x) @ dequant(w, s, z)", *operands, status=2)
    assert "must have the sign of the weights" in refused.stderr
