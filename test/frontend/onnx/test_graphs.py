"""What graphs mean, and what of them is fused."""

import numpy as np
import pytest

from support import Machine, assert_same_bits, chain, epifuse, maximum, random_array
from support.graphs import run_graph, run_runtime, save_graph, steps_of

RVV = Machine("riscv64", 256)
SPECIAL = np.float32([np.nan, -np.inf, np.inf, -0.0, 0, -1e-8, 1e-8, -100, 100, -2.5, 0.5, 1.5])
LAYER = "(float[N, 20] x) => (float[N, 33] y) { h = Gemm<transB = 1>(x, w, b) y = Relu(h) }"


def f32(value):
    return np.array(value, np.float32)


def i64(*values):
    return np.array(values, np.int64)


def layer_weights(rng):
    return {"w": random_array(rng, 33, 20), "b": random_array(rng, 33)}


def assert_like_runtime(path, inputs, machine=None, **tolerances):
    results = run_graph(path, inputs, machine)
    for result, expected in zip(results, run_runtime(path, inputs), strict=True):
        np.testing.assert_allclose(result, expected, **tolerances, strict=True)


def test_a_layer_has_the_same_bits_everywhere_and_keeps_nan(machine, rng, tmp_path):
    weights, x = layer_weights(rng), random_array(rng, 9, 20)
    x[3, 7] = np.nan
    [y] = run_graph(save_graph(tmp_path, LAYER, **weights), {"x": x}, machine)
    assert_same_bits(y, maximum(chain(x, weights["w"].T) + weights["b"], 0))
    assert np.isnan(y[3]).all()


def test_every_command_takes_a_graph(rng, tmp_path):
    path = save_graph(tmp_path, LAYER, **layer_weights(rng))
    [step] = steps_of(path)
    assert step["products"] == 1
    assert "agree" in epifuse("verify", path, *RVV.options).stdout
    assert "GFLOPS" in epifuse("bench", path, "x=8x20xf32").stdout
    epifuse("compile", path, "x=1x20xf32", "--target", "riscv32", "-o", tmp_path / "net.o")
    assert "x: 1x20xf32\n * y: 1x33xf32" in (tmp_path / "net.h").read_text()


def softplus(x):
    return np.logaddexp(x, 0)


ACTIVATIONS = {
    "Relu(x)": lambda x: np.maximum(x, 0),
    "Max(x, zero)": lambda x: np.maximum(x, 0),
    "Min(zero, x)": lambda x: np.minimum(x, 0),
    "Clip(x, zero)": lambda x: np.clip(x, 0, np.finfo(np.float32).max),
    "LeakyRelu<alpha = 0.25>(x)": lambda x: np.where(x < 0, x / 4, x),
    "HardSigmoid<alpha = 0.25>(x)": lambda x: np.clip(x / 4 + 0.5, 0, 1),
    "Elu(x)": lambda x: np.where(x < 0, np.expm1(x), x),
    "Softplus(x)": softplus,
    "Sign(x)": np.sign,
    "Round(x)": np.rint,
    "Pow(x, half)": lambda x: np.where(np.isinf(x), np.inf, np.sqrt(x)),
    "Pow(x, three)": lambda x: x**3,
}


def test_activations_of_special_values(tmp_path):
    outputs = ", ".join(f"float[N] y{i}" for i in range(len(ACTIVATIONS)))
    nodes = " ".join(f"y{i} = {call}" for i, call in enumerate(ACTIVATIONS))
    constants = {"zero": f32(0), "half": f32(0.5), "three": np.array(3)}
    path = save_graph(tmp_path, f"(float[N] x) => ({outputs}) {{ {nodes} }}", **constants)
    results = run_graph(path, {"x": SPECIAL}, RVV)
    for (call, function), result in zip(ACTIVATIONS.items(), results, strict=True):
        with np.errstate(all="ignore"):
            expected = function(SPECIAL.astype(np.float64))
        np.testing.assert_allclose(result, expected, rtol=1e-6, atol=1e-35, err_msg=call)


def test_casts_truncate_and_wrap(tmp_path):
    text = """(float[N] x, int32[N] d) => (int32[N] i, int8[N] b, int32[N] q) {
        i = Cast<to = 6>(x)  b = Cast<to = 3>(i)  q = Div(i, d) }"""
    inputs = {"x": f32([-2.7, 1.5, 200.9, -(2**31), 7]), "d": np.int32([2, 1, -7, -1, 0])}
    whole, byte, quotient = run_graph(save_graph(tmp_path, text), inputs)
    assert whole.tolist() == [-2, 1, 200, -(2**31), 7]
    assert byte.tolist() == [-2, 1, -56, 0, 7]
    assert quotient.tolist() == [-1, 1, -28, -(2**31), 0]


@pytest.mark.parametrize("x_is_constant", [False, True])
def test_quantizing_rounds_to_even_before_the_zero_point(x_is_constant, tmp_path):
    x = {"x": f32([1, 3, 5, -1, -3, 1e30, -np.inf, np.nan])}
    inputs = "" if x_is_constant else "float[8] x"
    text = f"({inputs}) => (int8[8] y) {{ y = QuantizeLinear(x, s, z) }}"
    path = save_graph(
        tmp_path, text, s=f32(2), z=np.array(1, np.int8), **(x if x_is_constant else {})
    )
    [y] = run_graph(path, {} if x_is_constant else x, RVV)
    assert y.tolist() == [1, 3, 3, 1, -1, 127, -128, -128]


def test_dynamic_quantizing_of_zeros(tmp_path):
    text = """(float[N, 3] x) => (uint8[N, 3] y, float s, uint8 z) {
        y, s, z = DynamicQuantizeLinear(x) }"""
    assert_like_runtime(save_graph(tmp_path, text), {"x": np.zeros((2, 3), np.float32)}, rtol=0)


@pytest.mark.parametrize("shape", [(2, 19, 7, 9), (3, 19, 1, 1), (1, 19, 40)])
def test_pointwise_convolution(shape, rng, tmp_path):
    sizes = ", ".join(["H", "W"][: len(shape) - 2])
    text = f"""(float[N, 19, {sizes}] x) => (float[N, 19, {sizes}] y) {{
        h = Conv(x, w, b)  r = Relu(h)  y = Add(r, x) }}"""
    w = random_array(rng, 19, 19, *[1] * (len(shape) - 2))
    path = save_graph(tmp_path, text, w=w, b=random_array(rng, 19))
    assert_like_runtime(path, {"x": random_array(rng, *shape)}, RVV, rtol=1e-5, atol=1e-5)
    # The second step puts the channels first again.
    assert [step["products"] for step in steps_of(path)] == [1, 0]


def test_pointwise_convolutions_keep_the_channels_last(rng, tmp_path):
    text = """(float[N, 32, 7, 7] x) => (float[N, 5, 7, 7] y) {
        h = Conv(x, w, b)  n = Mul(h, s)  r = Relu(n)  g = Conv(r, u)  a = Add(g, r)
        y = Conv(a, v) }"""
    shapes = {"w": (33, 32, 1, 1), "u": (33, 33, 1, 1), "v": (5, 33, 1, 1)}
    shapes |= {"b": (33,), "s": (33, 1, 1)}
    weights = {name: random_array(rng, *shape) / 4 for name, shape in shapes.items()}
    path = save_graph(tmp_path, text, **weights)
    assert_like_runtime(path, {"x": random_array(rng, 2, 32, 7, 7)}, RVV, rtol=1e-5, atol=1e-5)
    assert [step["products"] for step in steps_of(path)] == [1, 1, 1, 0]


def quantized_weights(rng, *shape):
    scales = rng.uniform(0.001, 0.002, shape[0]).astype(np.float32)
    return {
        "w": random_array(rng, *shape, kind="i8"),
        "ws": scales,
        "wz": np.zeros(shape[0], np.int8),
        "b": rng.integers(-9000, 9000, shape[0], np.int32),
        "bs": scales * f32(0.02),
        "xs": f32(0.02),
        "xz": np.array(121, np.uint8),
        "ys": f32(0.01),
        "yz": np.array(99, np.uint8),
    }


PAIRS = """xf = DequantizeLinear(x, xs, xz)  wf = DequantizeLinear<axis = 0>(w, ws, wz)
    bf = DequantizeLinear<axis = 0>(b, bs)"""


@pytest.mark.parametrize(
    ("nodes", "result"),
    [
        (PAIRS + " h = Conv(xf, wf, bf)  y = QuantizeLinear(h, ys, yz)", "uint8"),
        ("y = QLinearConv(x, xs, xz, w, ws, wz, ys, yz, b)", "uint8"),
        ("y = ConvInteger(x, w, xz)", "int32"),
    ],
    ids=["pairs", "QLinearConv", "ConvInteger"],
)
def test_quantized_convolution(nodes, result, rng, tmp_path):
    text = f"(uint8[N, 21, 5, W] x) => ({result}[N, 13, 5, W] y) {{ {nodes} }}"
    path = save_graph(tmp_path, text, **quantized_weights(rng, 13, 21, 1, 1))
    assert_like_runtime(path, {"x": random_array(rng, 2, 21, 5, 11, kind="u8")}, RVV, rtol=0)
    assert [step["products"] for step in steps_of(path)] == [1, 0]


def test_pairs_around_a_product_are_one_integer_kernel(rng, tmp_path):
    text = f"""(uint8[N, 50] x) => (uint8[N, 13] y) {{
        {PAIRS}  h = Gemm<transB = 1>(xf, wf, bf)  y = QuantizeLinear(h, ys, yz) }}"""
    path = save_graph(tmp_path, text, **quantized_weights(rng, 13, 50))
    assert_like_runtime(path, {"x": random_array(rng, 40, 50, kind="u8")}, rtol=0)
    [step] = steps_of(path)
    assert step["products"] == 1
    assert "vwmacc" in epifuse("compile", path, *RVV.options[:2], "--emit", "asm").stdout


@pytest.mark.parametrize(
    "dequantize",
    [
        "wf = DequantizeLinear<axis = 1>(w, columns)",
        "wf = DequantizeLinear<axis = 0>(w, rows)",
        "wf = DequantizeLinear<axis = 1>(w, columns, zeros)",
        "wf = DequantizeLinear<axis = 0, block_size = 8>(w, blocks)",
        "q = QuantizeLinear(floats, xs, xz)  wf = DequantizeLinear(q, xs, xz)",
    ],
    ids=["by column", "along the sum", "zero points", "blocks", "quantized in the graph"],
)
@pytest.mark.parametrize("left", ["xf = DequantizeLinear(x, xs, xz)", "xf = Cast<to = 1>(x)"])
def test_quantized_weights_are_never_decoded_in_a_step_of_their_own(
    dequantize, left, rng, tmp_path
):
    text = f"(uint8[N, 24] x) => (float[N, 9] y) {{ {left}  {dequantize}  y = MatMul(xf, wf) }}"
    path = save_graph(
        tmp_path,
        text,
        w=random_array(rng, 24, 9, kind="i8"),
        zeros=random_array(rng, 9, kind="i8"),
        columns=random_array(rng, 9),
        rows=random_array(rng, 24),
        blocks=random_array(rng, 3, 9),
        floats=random_array(rng, 24, 9),
        xs=f32(0.02),
        xz=np.array(121, np.uint8),
    )
    inputs = {"x": random_array(rng, 7, 24, kind="u8")}
    [expected] = run_runtime(path, inputs, optimize=False)
    atol = 1e-6 * np.abs(expected).max()
    np.testing.assert_allclose(run_graph(path, inputs)[0], expected, rtol=0, atol=atol)
    assert not [step for step in steps_of(path) if "right matrix" in step.get("reason", "")]


def test_zero_points_by_row_and_by_column(rng, tmp_path):
    text = """(uint8[M, K] a, int8[K, N] b, uint8[M] az, int8[N] bz) => (int32[M, N] y) {
        y = MatMulInteger(a, b, az, bz) }"""
    a, az = random_array(rng, 7, 7, kind="u8"), random_array(rng, 7, kind="u8")
    b, bz = random_array(rng, 7, 7, kind="i8"), random_array(rng, 7, kind="i8")
    [y] = run_graph(save_graph(tmp_path, text), {"a": a, "b": b, "az": az, "bz": bz}, RVV)
    assert_same_bits(y, (a.astype(np.int32) - az[:, None]) @ (b.astype(np.int32) - bz))


def test_halves_are_summed_in_floats(rng, tmp_path):
    x, w = random_array(rng, 5, 300, kind="f16"), random_array(rng, 300, 9, kind="f16")
    path = save_graph(
        tmp_path, "(float16[N, 300] x) => (float16[N, 9] y) { y = MatMul(x, w) }", w=w
    )
    assert_same_bits(run_graph(path, {"x": x})[0], chain(x, w).astype(np.float16))


@pytest.mark.parametrize("opset", [11, 13])
def test_softmax_has_its_opsets_axes(opset, rng, tmp_path):
    text = "(float[N, 3, 5] x) => (float[N, 3, 5] y) { y = Softmax<axis = 1>(x) }"
    inputs = {"x": random_array(rng, 4, 3, 5) * 1000}
    assert_like_runtime(save_graph(tmp_path, text, opset), inputs, RVV, rtol=1e-5, atol=1e-30)


@pytest.mark.parametrize(
    "nodes",
    [
        "r = Reshape(x, rows)  p = MatMul(r, w)  y = Reshape(p, pairs)",
        "r = Flatten<axis = 2>(x)  p = MatMul(r, w)  y = Transpose(p)",
        """s = Shape(x)  n = Slice(s, first, second)  t = Gather(s, second)  m = Mul(n, t)
        shape = Concat<axis = 0>(m, rest)  r = Reshape(x, shape)  y = MatMul(r, w)""",
        """h = Reshape(x, heads)  q = Transpose<perm = [0, 2, 1, 3]>(h)
        k = Transpose<perm = [0, 2, 3, 1]>(h)  y = MatMul(q, k)""",
        "u = Unsqueeze(x, second)  p = MatMul(u, w)  y = Squeeze(p, second)",
    ],
    ids=["open size", "flatten", "computed shape", "heads", "ones"],
)
def test_reshapes_of_run_time_sizes(nodes, rng, tmp_path):
    shapes = {"rows": i64(-1, 6), "pairs": i64(-1, 2, 4), "heads": i64(0, 0, 2, 3)}
    shapes |= {"first": i64(0), "second": i64(1), "rest": i64(-1)}
    text = f"(float[B, T, 6] x) => (float[] y) {{ {nodes} }}"
    path = save_graph(tmp_path, text, w=random_array(rng, 6, 4), **shapes)
    assert_like_runtime(path, {"x": random_array(rng, 4, 3, 6)}, rtol=1e-5, atol=1e-5)


def header_of(path, *words):
    epifuse("compile", path, *words, "-o", path.with_name("net.o"))
    return path.with_name("net.h").read_text()


def test_sizes_that_must_be_equal_are_one(rng, tmp_path):
    text = """(float[rows, depth] x, float[others, ?] r, float[?] unused) => (float[] y) {
        p = MatMul(x, w)  y = Add(p, r) }"""
    path = save_graph(tmp_path, text, w=random_array(rng, 6, 4))
    assert "x: rowsx6xf32\n * r: rowsx4xf32\n * unused: D1xf32" in header_of(path)

    # Under `run`, a size of 1 broadcasts.
    x, r = random_array(rng, 5, 6), random_array(rng, 1, 4)
    assert_like_runtime(path, {"x": x, "r": r, "unused": x[0]}, rtol=1e-5, atol=1e-5)


def test_narrowing_a_symbol_narrows_it_in_every_input(tmp_path):
    path = save_graph(
        tmp_path, "(float[N, 4] a, float[N, 4] b) => (float[N, 4] y) { y = Add(a, b) }"
    )
    assert "b: 1x4xf32\n * y: 1x4xf32" in header_of(path, "a=1x4xf32")


def test_an_initializer_that_is_an_input_is_its_default(rng, tmp_path):
    text = "(float[N, 3] x, float[3, 2] w) => (float[N, 2] y) { y = MatMul(x, w) }"
    x, default, other = random_array(rng, 4, 3), random_array(rng, 3, 2), random_array(rng, 3, 2)
    path = save_graph(tmp_path, text, w=default)
    assert_same_bits(run_graph(path, {"x": x})[0], chain(x, default))
    assert_same_bits(run_graph(path, {"x": x, "w": other})[0], chain(x, other))
    assert "net_pack_w(" in header_of(path, "--pack", "w")


def test_nodes_may_be_unordered_or_unused(rng, tmp_path):
    text = """(float[N] x) => (float[N] y, float[N] h, float[N] x) {
        y = Neg(h)  unused = Sin(x)  h = Abs(x) }"""
    x = random_array(rng, 5)
    results = run_graph(save_graph(tmp_path, text), {"x": x})
    assert_same_bits(np.stack(results), np.stack([-abs(x), abs(x), x]))


@pytest.mark.parametrize(
    ("sizes", "nodes", "shape"),
    [
        ("N, 3, H, W", "r = Flatten(x)  y = Gemm(r, w)", (2, 3, 2, 2)),
        ("N, 1", "y = Squeeze(x)", (3, 1)),
        ("None, None", "y = Relu(x)", (3, 2)),
    ],
)
def test_run_takes_sizes_from_the_data_where_it_must(sizes, nodes, shape, rng, tmp_path):
    text = f"(float[{sizes}] x) => (float[] y) {{ {nodes} }}"
    path = save_graph(tmp_path, text, w=random_array(rng, 12, 3))
    assert_like_runtime(path, {"x": random_array(rng, *shape)}, rtol=1e-5, atol=1e-5)
    if "Gemm" in nodes:
        assert "x: Nx3xHxWxf32" in header_of(path)
        epifuse("explain", path, "x=Nx3x2x2xf32")
