"""What the onnx package's small cases leave untried: whole ranges, ties, run-time sizes, limits."""

import numpy as np
import pytest

from support import Machine, assert_same_bits, epifuse, random_array
from support.graphs import assert_close_to_runtime, run_graph, save_graph

FUNCTIONS = {
    "Acos": np.arccos,
    "Acosh": np.arccosh,
    "Asin": np.arcsin,
    "Asinh": np.arcsinh,
    "Atan": np.arctan,
    "Atanh": np.arctanh,
    "Cosh": np.cosh,
    "Sinh": np.sinh,
    "Tan": np.tan,
}


def test_functions_are_within_eight_ulp_everywhere(tmp_path):
    spread = np.arange(0, 1 << 32, 20011).astype(np.uint32).view(np.float32)
    near_one = 1 + np.arange(-200, 200) * 2.0**-24
    x = np.float32([*spread, *near_one, *-near_one, 89.4, -0.0, np.inf, -np.inf])
    outputs = ", ".join(f"float[N] y{name}" for name in FUNCTIONS)
    nodes = " ".join(f"y{name} = {name}(x)" for name in FUNCTIONS)
    results = run_graph(
        save_graph(tmp_path, f"(float[N] x) => ({outputs}) {{ {nodes} }}"), {"x": x}
    )
    for (name, function), result in zip(FUNCTIONS.items(), results, strict=True):
        with np.errstate(all="ignore"):
            exact = function(x.astype(np.float64))
            rounded = exact.astype(np.float32)
        finite = np.isfinite(rounded)
        np.testing.assert_array_equal(result[~finite], rounded[~finite], name)
        errors = np.abs(result[finite] - exact[finite]) / np.spacing(np.abs(rounded[finite]))
        assert errors.max() <= 8, (name, x[finite][errors.argmax()])


@pytest.mark.parametrize("largest", [0, 1])
def test_top_k_with_ties_and_infinities(largest, rng, tmp_path):
    text = f"""(float[N, C] x) => (float[N, 6] y, int64[N, 6] at) {{
        y, at = TopK<largest = {largest}>(x, k) }}"""
    path = save_graph(tmp_path, text, k=np.int64([6]))
    x = rng.choice(np.float32([-np.inf, -1, 2, np.inf]), (50, 7))
    values, places = run_graph(path, {"x": x})
    expected = np.argsort(-x if largest else x, axis=1, kind="stable")[:, :6]
    np.testing.assert_array_equal(places, expected)
    assert_same_bits(values, np.take_along_axis(x, expected, 1))


@pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
@pytest.mark.parametrize(("mode", "corners"), [("linear", 0), ("linear", 1), ("nearest", 0)])
def test_grid_sample_far_outside(mode, corners, padding, rng, tmp_path):
    text = f"""(float[N, 3, H, W] x, float[N, A, B, 2] grid) => (float[N, 3, A, B] y) {{
        y = GridSample<mode = "{mode}", align_corners = {corners}, padding_mode = "{padding}">
            (x, grid) }}"""
    inputs = {"x": random_array(rng, 2, 3, 5, 4), "grid": 2 * random_array(rng, 2, 6, 7, 2)}
    assert_close_to_runtime(save_graph(tmp_path, text), inputs)


def test_scan_backwards_along_another_axis(rng, tmp_path):
    text = """(float[N, 4] h, float[N, 5, 4] x) => (float[N, 4] last, float[N, 4, 5] all) {
        last, all = Scan<num_scan_inputs = 1, scan_input_axes = [1], scan_input_directions = [1],
            scan_output_axes = [-1], scan_output_directions = [1],
            body = step (float[N, 4] h0, float[N, 4] row) => (float[N, 4] h1, float[N, 4] each) {
                p = MatMul(h0, w)  s = Add(p, row)  h1 = Tanh(s)  each = Neg(h1) }>(h, x) }"""
    path = save_graph(tmp_path, text, w=random_array(rng, 4, 4))
    inputs = {"h": random_array(rng, 3, 4), "x": random_array(rng, 3, 5, 4)}
    assert_close_to_runtime(path, inputs, Machine("riscv64", 128))


def test_a_loop_ends_when_its_condition_does(tmp_path):
    text = """(float[2] x) => (float[2] y) {
        y = Loop<body = step (int64 i, bool go, float[2] a) => (bool more, float[2] b) {
            more = Less(i, two)  b = Add(a, a) }>(many, yes, x) }"""
    path = save_graph(tmp_path, text, two=np.int64(2), many=np.int64(10**6), yes=np.bool_(True))
    assert_same_bits(run_graph(path, {"x": np.float32([1, 3])})[0], np.float32([8, 24]))


@pytest.mark.parametrize("node", ["ScatterElements(x, at, new)", "ScatterND(x, column, new)"])
def test_a_scatter_checks_its_indices(node, tmp_path):
    text = f"""(float[N] x, int64[2] at, float[2] new) => (float[N] y) {{
        column = Unsqueeze(at, last)  y = {node} }}"""
    path = save_graph(tmp_path, text, last=np.int64([1]))
    inputs = {"x": np.zeros(4, np.float32), "new": np.float32([5, 6])}
    assert_close_to_runtime(path, {**inputs, "at": np.int64([-1, 1])})
    with pytest.raises(AssertionError, match="out of range"):
        run_graph(path, {**inputs, "at": np.int64([4, 1])})


COPY = "body = step (float a) => (float b) { b = Neg(a) }"


@pytest.mark.parametrize(
    ("inputs", "nodes", "cause"),
    [
        ("float[N] x", f"y = Scan<num_scan_inputs = 1, {COPY}>(x)", "1 to 256 rounds"),
        ("float[300] x", f"y = Scan<num_scan_inputs = 1, {COPY}>(x)", "1 to 256 rounds"),
        ("int64 x", f'y = Loop<{COPY}>(x, "")', "known at compile time"),
        ("float[N] x", "y, at = TopK(x, forty)", "its k must be from 1 to 32"),
        ("float[3] x", "y, at = TopK(x, five)", "it reads beyond the axis"),
        ("int64[40] x", "y = ScatterElements(x, x, x)", "updates, up to 32"),
        ("float[1, 5, 2] x", "y = GroupNormalization<num_groups = 2>(x, x, x)", "must divide"),
        ("float[1, 6, 2, 2] x", "y = DepthToSpace<blocksize = 2>(x)", "does not fit"),
        ("float[N] x", "y = BitwiseNot(x)", "it takes integers"),
        ("float[N] x", "y = SoftmaxCrossEntropyLoss(x, forty)", "there is no axis 1"),
    ],
)
def test_refusals(inputs, nodes, cause, tmp_path):
    counts = {"five": np.int64([5]), "forty": np.int64([40])}
    path = save_graph(tmp_path, f"({inputs}) => (float[] y) {{ {nodes} }}", **counts)
    assert cause in epifuse("explain", path, status=2).stderr
