"""`epifuse explain` on programs of many steps: one line for each distinct one, and the totals."""

import ctypes
import json
import re

import numpy as np
import onnx
import pytest

import epifuse as package
from support import epifuse, tool
from support.graphs import save_graph, save_perceptron
from support.networks import network_file

LAYERS, WIDTH = 12, 32


@pytest.fixture
def model(tmp_path):
    return save_perceptron(tmp_path, LAYERS, WIDTH)


def explain(*words):
    return json.loads(epifuse("explain", *words, "--json").stdout)


def table_of(text):
    heading, *rows = text.split("\n\n")[2].splitlines()
    names = heading.split()
    return [dict(zip(names, re.split(" {2,}", row.strip()), strict=True)) for row in rows]


def test_equal_layers_share_a_line(model):
    text = epifuse("explain", model, "batch=5").stdout
    rows = table_of(text)
    # The caller chooses the strides of the first layer's input and of the last one's result.
    assert [(row["Step"], row["Runs"], row["Nodes"]) for row in rows] == [
        ("1", "1", "/layer.0/Gemm and 1 more"),
        ("2", "10", "/layer.1/Gemm and 1 more"),
        ("12", "1", "/layer.11/Gemm and 1 more"),
    ]
    figures = [rows[1][name] for name in ("Work", "Share", "Computes", "Extents")]
    assert figures == ["51.2 k", "83.3%", "product", "5x32x32"]
    assert "One call with batch=5\n  steps          12 in all, 3 distinct\n" in text
    assert f"  work           {LAYERS * 5 * WIDTH * WIDTH} multiply-adds\n" in text
    assert f"  weights        {explain(model)['weight_bytes']} bytes\n" in text


def test_verbose_prints_every_step_with_its_nodes(model):
    text = epifuse("explain", model, "--verbose").stdout
    assert re.findall(r"^Step (\d+): product", text, re.M) == [str(n + 1) for n in range(LAYERS)]
    nodes = [f"/layer.{n}/Gemm, /layer.{n}/Relu" for n in range(LAYERS)]
    assert re.findall(r"^  nodes +(.*)", text, re.M) == nodes
    assert "cache blocks" in text
    assert "multiply-adds" in text


def test_python_explains_as_the_command_does(model):
    kernel = package.compile(str(model))
    assert kernel.explain() == epifuse("explain", model).stdout
    assert kernel.explain(verbose=True) == epifuse("explain", model, "--verbose").stdout


def test_a_few_steps_are_printed_in_full_and_without_totals(tmp_path):
    text = epifuse("explain", save_perceptron(tmp_path, 8, WIDTH)).stdout
    assert text.count("\nStep ") == 8
    assert not re.search("nodes|One call", text)
    dense = ["relu(a @ b)", "a=Mx8xf32", "b=8x8xf32"]
    assert epifuse("explain", *dense, "--verbose").stdout == epifuse("explain", *dense).stdout
    assert "work           192 multiply-adds" in epifuse("explain", *dense, "M=3").stdout


def test_each_weight_counts_once(model, tmp_path):
    report = explain(model)
    lines = report["distinct_steps"]
    assert [names for line in lines for names in line["nodes"]] == [
        step["nodes"] for step in report["steps"]
    ]
    epifuse("compile", model, "-o", tmp_path / "model.o")
    stored = re.search(
        r"^\.rodata\.weights\S* +(\d+)", tool("llvm-size", "-A", tmp_path / "model.o"), re.M
    )
    assert sum(line["weight_bytes"] for line in lines) == report["weight_bytes"] == int(stored[1])
    assert lines[1]["weight_bytes"] == 10 * lines[0]["weight_bytes"] >= 10 * 4 * WIDTH * (WIDTH + 1)

    np.save(tmp_path / "w.npy", np.arange(WIDTH * WIDTH, dtype=np.float32).reshape(WIDTH, WIDTH))
    once, twice = (
        explain(program, f"x=Mx{WIDTH}xf32", f"w={tmp_path}/w.npy")["weight_bytes"]
        for program in ("x @ w", "relu(x @ w) @ w")
    )
    assert once == twice >= 4 * WIDTH * WIDTH


def test_the_workspace_is_what_the_kernel_asks_for(tmp_path):
    program = ["attention(q @ w, q, q) @ w", "q=Bx4xSx64xf32", "w=64x64xf32"]
    epifuse("compile", *program, "-o", tmp_path / "kernel.o")
    tool("clang", "-shared", tmp_path / "kernel.o", "-o", tmp_path / "kernel.so")
    size = ctypes.CDLL(str(tmp_path / "kernel.so")).kernel_workspace_size
    size.argtypes, size.restype = [ctypes.c_int64, ctypes.c_int64, ctypes.c_int], ctypes.c_size_t
    for batch, length, words in ((1, 128, []), (3, 700, ["B=3", "S=700"])):
        report = explain(*program, *words)
        assert report["sizes"] == {"B": batch, "S": length}
        needed = size(batch, length, 1)
        assert needed <= report["workspace_bytes"] < 1.25 * needed


def test_a_recurrence_counts_its_time_steps(tmp_path):
    graph = "(float[T, 1, 8] x) => (float[T, 1, 1, 16] y) { y = RNN <hidden_size = 16> (x, w, r) }"
    weights = {"w": np.ones((1, 16, 8), np.float32), "r": np.ones((1, 16, 16), np.float32)}
    report = explain(save_graph(tmp_path, graph, **weights), "T=50")
    assert report["multiply_adds"] == 50 * 16 * (8 + 16)
    assert report["steps"][-1]["time_steps"] == "T"
    assert report["distinct_steps"][-1]["computes"].startswith("recurrence of product")


def multiply_adds_of(path):
    """Of the convolutions and products, from the shapes that ONNX infers."""
    graph = onnx.shape_inference.infer_shapes(onnx.load(path)).graph
    shapes = {tensor.name: list(tensor.dims) for tensor in graph.initializer}
    for value in [*graph.value_info, *graph.output]:
        shapes[value.name] = [size.dim_value for size in value.type.tensor_type.shape.dim]
    return {
        node.name: int(np.prod(shapes[node.output[0]]) * np.prod(shapes[node.input[1]][1:]))
        for node in graph.node
        if node.op_type in ("Conv", "Gemm")
    }


def test_a_network_has_the_work_of_its_nodes():
    path = network_file("mobilenetv2")
    work, report = multiply_adds_of(path), explain(path)
    assert report["multiply_adds"] == sum(work.values())
    lines = [line for line in report["distinct_steps"] if line["multiply_adds"]]
    assert {names[0] for line in lines for names in line["nodes"]} == work.keys()
    assert "depthwise convolution" in {line["computes"] for line in lines}


def test_the_bands_of_a_layer_share_a_line():
    program = "conv2d(relu(conv2d(relu(conv2d(x, a)), d, padding=1, groups=96)), b)"
    types = ["x=1x112x112x16xf32", "a=1x1x16x96xf32", "d=3x3x1x96xf32", "b=1x1x96x16xf32"]
    report = explain(program, *types, "--target", "riscv64")
    lines = [line for line in report["distinct_steps"] if line["multiply_adds"]]
    assert [line["multiply_adds"] for line in lines] == [112 * 112 * 96 * k for k in (16, 9, 16)]
    assert min(line["runs"] for line in lines) > 2


def test_mlir_ops_go_by_their_names_or_else_their_lines(tmp_path):
    matrix = "tensor<8x8xf32>"
    operands = f"{matrix}, {matrix}) outs(%arg2 : {matrix}) -> {matrix}"
    (tmp_path / "two.mlir").write_text(
        f"func.func @f(%arg0: {matrix}, %arg1: {matrix}, %arg2: {matrix}) -> {matrix} {{\n"
        f'  %0 = linalg.matmul ins(%arg0, %arg1 : {operands} loc("encoder.fc")\n'
        f"  %1 = linalg.matmul ins(%0, %arg1 : {operands}\n"
        f"  return %1 : {matrix}\n}}\n"
    )
    steps = explain(tmp_path / "two.mlir")["steps"]
    assert [step["nodes"] for step in steps] == [["encoder.fc"], ["two.mlir:3"]]


def test_an_expression_goes_by_its_tokens():
    (step,) = explain("relu(a @ b)", "a=8x8xf32", "b=8x8xf32")["steps"]
    assert step["nodes"] == ["@ at 8", "relu at 1"]


def test_a_name_cannot_steer_the_terminal(model):
    graph = onnx.load(model)
    graph.graph.node[0].name = "first\n\x1b[2Jlayer"
    onnx.save(graph, model)
    for words in ([], ["--verbose"]):
        assert "first??[2Jlayer" in epifuse("explain", model, *words).stdout
    assert explain(model)["steps"][0]["nodes"][0] == graph.graph.node[0].name


def test_a_constant_may_have_the_name_of_a_size():
    report = explain("a @ b * M", "a=Mx8xf32", "b=8x8xf32", "M=3")
    assert report["sizes"] == {"M": 1}


def test_an_unknown_size_is_refused(model):
    message = epifuse("explain", model, "bach=3", status=2).stderr
    assert "no input and no run-time size 'bach'; its run-time sizes are 'batch'" in message
