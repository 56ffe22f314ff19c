"""Local functions, branches, and the choice of outputs."""

import numpy as np
import onnx
import onnx.parser
import pytest

from support import epifuse, run_program
from support.graphs import assert_close_to_runtime, save_graph

X = np.float32([[1, -2, 3], [-4, 5, -6]])
IMPORTS = 'opset_import: ["" : 21, "local" : 1]'


def save_with_functions(folder, nodes, *functions):
    text = f"<ir_version: 10, {IMPORTS}> graph (float[N, 3] x) => (float[] y) {{ {nodes} }}"
    text += "".join(f'\n<domain: "local", {IMPORTS}> {function}' for function in functions)
    onnx.save(onnx.parser.parse_model(text), folder / "model.onnx")
    return folder / "model.onnx"


def test_functions_pass_their_attributes_on(tmp_path):
    path = save_with_functions(
        tmp_path,
        """h = local.outer<slope = 0.5>(x)  g = local.outer(h)
        y = local.inner<leak = 3.0, shift = float {7}>(g)""",
        """outer<slope: float = 0.25>(x) => (y) {
            h = local.inner<leak: float = @slope>(x)  y = Neg(h) }""",
        """inner<leak, shift: tensor = float[3] {1, 2, 3}>(x, least) => (y) {
            c = Constant<value: tensor = @shift>()  h = LeakyRelu<alpha: float = @leak>(x)
            k = Clip(h, least)  y = Sub(k, c) }""",
    )
    assert_close_to_runtime(path, {"x": X})


def test_overloads_are_different_functions(tmp_path):
    functions = ["f(x) => (y) { y = Neg(x) }", "f(x) => (y) { y = Relu(x) }"]
    path = save_with_functions(tmp_path, "h = local.f(x)  y = local.f(h)", *functions)
    model = onnx.load(path)
    model.functions[1].overload = model.graph.node[1].overload = "second"
    onnx.save(model, path)
    np.testing.assert_array_equal(run_program(path, {"x": X}), np.maximum(-X, 0))


@pytest.mark.parametrize(
    ("body", "words"),
    [("y = local.f(x)", "call themselves"), ("y = Det(x)", "Det (1): the node that gives 'y'")],
)
def test_functions_that_are_refused(body, words, tmp_path):
    path = save_with_functions(tmp_path, "y = local.f(x)", f"f(x) => (y) {{ {body} }}")
    assert words in epifuse("explain", path, status=2).stderr


BRANCHES = """y = If(cached) <
    then_branch = a () => (float[] r) <float[3] w = {1, 2, 3}> { r = Add(h, w) },
    else_branch = b () => (float[] r) { r = %s(h) }>  h = Abs(x)"""


@pytest.mark.parametrize("cached", [False, True])
def test_a_branch_that_an_input_chooses(cached, tmp_path):
    text = f"(float[N, 3] x, bool[1] cached) => (float[] y) {{ {BRANCHES % 'Neg'} }}"
    path = save_graph(tmp_path, text)
    assert_close_to_runtime(path, {"x": X, "cached": np.array([cached])})
    assert "must be known at compile time" in epifuse("explain", path, status=2).stderr
    assert "cached" not in epifuse("compile", path, f"cached={cached:d}", "--emit", "mlir").stdout


def test_only_the_branch_that_sizes_choose_must_be_supported(tmp_path):
    text = f"""(float[N, 3] x) => (float[] y) {{
        n = Shape<end = 1>(x)  cached = Greater(n, one)  {BRANCHES % "Det"} }}"""
    path = save_graph(tmp_path, text, one=np.int64([1]))
    np.testing.assert_array_equal(run_program(path, {"x": X}), abs(X) + np.arange(1, 4))
    assert "Det (1)" in epifuse("explain", path, "x=1x3xf32", status=2).stderr


SEVERAL = """(float[N, 3] x, string[N] names, float[M] other)
        => (float[] a, float[] b, string[] c, float[] d) {
    a = Neg(x)  b = Abs(x)  c = StringNormalizer(names)  d = Relu(other) }"""


def test_chosen_outputs_need_only_their_own_ops_and_inputs(tmp_path):
    path = save_graph(tmp_path, SEVERAL)
    options = ["--output", "b", "--output", "a"]
    results = run_program(path, {"x": X, "other": X[0]}, options=options, results=2)
    np.testing.assert_array_equal(results, [np.abs(X), -X])
    epifuse("compile", path, *options, "-o", tmp_path / "net.o")
    assert (
        " *\n * x: Nx3xf32\n * b: Nx3xf32\n * a: Nx3xf32\n */" in (tmp_path / "net.h").read_text()
    )


def test_an_unknown_output_lists_the_known_ones(tmp_path):
    message = epifuse("explain", save_graph(tmp_path, SEVERAL), "--output", "e", status=2).stderr
    assert "has no output 'e'; it gives" in message
    assert all(name in message.split("it gives")[1] for name in "abcd")


@pytest.mark.parametrize(
    ("op", "cause"),
    [("If", "it lacks its condition"), ("Loop", "it lacks a body"), ("Scan", "inputs to scan")],
)
def test_a_branch_or_a_loop_without_inputs(op, cause, tmp_path):
    path = save_with_functions(tmp_path, f"y = {op}()")
    assert cause in epifuse("explain", path, status=2).stderr
