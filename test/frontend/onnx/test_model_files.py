"""Models as they are really saved, and the messages for those that cannot be compiled."""

import pickle
import shutil
import subprocess

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

import epifuse as package
from support import LLVM_BIN, assert_same_bits, chain, epifuse, random_array, seeded
from support.graphs import run_graph, save_graph

PRODUCT = "(float[N, 6] x) => (float[N, 5] y) { y = MatMul(x, w) }"
X, W = random_array(seeded("x"), 3, 6), random_array(seeded("w"), 6, 5)


def refusal(path, *words):
    output = path.with_name("net.o")
    message = epifuse("compile", path, *words, "-o", output, status=2).stderr
    assert not output.exists()
    return message


def edit(path, change):
    model = onnx.load(path, load_external_data=False)
    change(model)
    path.write_bytes(model.SerializeToString())
    return path


def save_external(folder, location="w.data", weights=W, **entries):
    """Three bytes in front leave the weights misaligned."""
    (folder / "w.data").write_bytes(b"..." + weights.tobytes())

    def move_out(model):
        [tensor] = model.graph.initializer
        tensor.ClearField("raw_data")
        tensor.data_location = TensorProto.EXTERNAL
        for key, value in {"location": location, "offset": 3, **entries}.items():
            tensor.external_data.add(key=key, value=str(value))

    return edit(save_graph(folder, PRODUCT, w=weights), move_out)


def test_external_data(tmp_path):
    folder = tmp_path / "mes modèles"
    folder.mkdir()
    assert_same_bits(run_graph(save_external(folder), {"x": X})[0], chain(X, W))
    np.save(folder / "x.npy", X)
    assert "y: 3x5xf32" in epifuse("run", "model.onnx", "x=x.npy", cwd=folder).stdout


def test_external_data_in_a_download_cache(tmp_path):
    blobs, snapshot = tmp_path / "blobs", tmp_path / "snapshot"
    blobs.mkdir()
    snapshot.mkdir()
    (snapshot / "model.onnx").symlink_to(save_external(blobs).rename(blobs / "1"))
    (snapshot / "w.data").symlink_to((blobs / "w.data").rename(blobs / "2"))
    assert_same_bits(run_graph(snapshot / "model.onnx", {"x": X})[0], chain(X, W))


@pytest.mark.parametrize("way", ["parent", "absolute", "link", "sibling"])
def test_external_data_outside_the_folder(way, tmp_path):
    folder, sibling = tmp_path / "model", tmp_path / "model2"
    folder.mkdir()
    sibling.mkdir()
    outside = save_external(sibling).with_name("w.data")
    (folder / "link").symlink_to(outside)
    (folder / "door").symlink_to(sibling)
    locations = {"parent": "../model2/w.data", "absolute": outside, "sibling": "door/w.data"}
    path = save_external(folder, locations.get(way, way))
    assert "outside the model's folder" in refusal(path)


@pytest.mark.parametrize(
    ("entries", "cause"),
    [
        ({"location": "gone.data"}, "gone.data', which is missing"),
        ({"location": "."}, "outside the model's folder"),
        ({"location": ""}, "no valid location"),
        ({"offset": 4}, "has only 123; it may be truncated"),
        ({"offset": 2**64 - 1}, "it may be truncated"),
        ({"offset": "-1"}, "the offset of its external data is '-1'"),
        ({"length": 8}, "it needs 120 bytes"),
    ],
)
def test_bad_external_data(entries, cause, tmp_path):
    message = refusal(save_external(tmp_path, **entries))
    assert "the tensor 'w'" in message
    assert cause in message


def test_weights_in_the_field_of_their_type(tmp_path):
    halves = W.astype(np.float16)
    text = "(float[N, 6] x) => (float[N, 5] y) { f = Cast<to = 1>(w)  y = MatMul(x, f) }"
    tensor = helper.make_tensor("w", TensorProto.FLOAT16, W.shape, halves.ravel())
    assert tensor.int32_data
    path = edit(save_graph(tmp_path, text), lambda model: model.graph.initializer.append(tensor))
    assert_same_bits(run_graph(path, {"x": X})[0], chain(X, halves))


def test_python_notices_other_external_data(tmp_path):
    assert_same_bits(package.compile(str(save_external(tmp_path)))(X), chain(X, W))
    assert_same_bits(package.compile(str(save_external(tmp_path, weights=-W)))(X), chain(X, -W))


def test_a_pickled_kernel_takes_its_external_data_along(tmp_path):
    folder = tmp_path / "model"
    folder.mkdir()
    pickled = pickle.dumps(package.compile(str(save_external(folder))))
    save_external(folder, weights=-W)
    assert_same_bits(pickle.loads(pickled)(x=X), chain(X, W))
    shutil.rmtree(folder)
    assert_same_bits(pickle.loads(pickled)(x=X), chain(X, W))


def test_names_are_made_safe(tmp_path):
    names = {"x": "input.1 */ #error", "w": "onnx::MatMul_0", "y": "/fc/int\n"}

    def rename(model):
        for value in (*model.graph.input, *model.graph.output):
            value.name = names[value.name]
        model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "2*s0 */"
        [node] = model.graph.node
        node.input[:], node.output[:] = [names["x"], names["w"]], [names["y"]]

    text = "(float[N, 6] x, float[6, 5] w) => (float[N, 5] y) { y = MatMul(x, w) }"
    path = edit(save_graph(tmp_path, text), rename)
    assert_same_bits(run_graph(path, {names["x"]: X, "onnx__MatMul_0": W})[0], chain(X, W))
    epifuse("compile", path, "--pack", names["w"], "-o", tmp_path / "net.o")
    source = '#include "net.h"\nint main(void) { return !net_pack_onnx__MatMul_0_size(); }'
    command = [LLVM_BIN / "clang", "-std=c99", "-Wall", "-Werror", "net.o", "-xc", "-"]
    subprocess.run(command, input=source, text=True, cwd=tmp_path, check=True)
    subprocess.run(tmp_path / "a.out", check=True)


def test_all_other_ops_are_listed(tmp_path):
    text = """(int64[N, 8] ids) => (float[] y) {
        e = Gather(table, ids)  ["first"] a = Unique(e)  b = Unique(a)  n = Det(b)
        c = Conv<group = 2>(n, filters)  r = Relu(c)  y = com.microsoft.MoE(r, table) }"""
    path = save_graph(tmp_path, text, table=W, filters=np.ones((2, 1, 3, 3), np.float32))
    assert refusal(path).splitlines()[1:] == [
        "  Det (1): the node that gives 'n'",
        "  Unique (2): 'first' and others",
        "  com.microsoft.MoE (1): the node that gives 'y'",
        "If only some outputs need them, choose the others with --output. "
        "To run it under ONNX Runtime with epifuse's kernels, use:",
        f"  epifuse accelerate {path} -o model-fast.onnx",
    ]


@pytest.mark.parametrize("opset", [6, 99])
def test_unknown_opset(opset, tmp_path):
    assert f"unknown opset {opset}" in refusal(save_graph(tmp_path, PRODUCT, opset, w=W))


def test_the_installed_onnx_has_a_known_opset(tmp_path):
    path = save_graph(tmp_path, PRODUCT, onnx.defs.onnx_opset_version(), w=W)
    assert_same_bits(run_graph(path, {"x": X})[0], chain(X, W))


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda data: data[: len(data) // 2], "it may be truncated"),
        (lambda data: b"", "it has no graph"),
        (lambda data: b"<!DOCTYPE html>", "no ONNX model"),
        (lambda data: b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
    ],
)
def test_damaged_file(damage, cause, tmp_path):
    path = save_graph(tmp_path, PRODUCT, w=W)
    path.write_bytes(damage(path.read_bytes()))
    assert cause in refusal(path)


@pytest.mark.parametrize(
    ("rows", "cause"), [(7, "7x5 float is 140 bytes, but it holds 120"), (-6, "claims the shape")]
)
def test_damaged_tensor(rows, cause, tmp_path):
    def resize(model):
        model.graph.initializer[0].dims[0] = rows

    assert cause in refusal(edit(save_graph(tmp_path, PRODUCT, w=W), resize))


@pytest.mark.parametrize(
    ("inputs", "nodes", "cause"),
    [
        ("float[N, 7] x", "y = MatMul(x, w)", "cannot multiply [N, 7] by [6, 5]"),
        ("float[N, 4] x", "y = Add(x, w)", "[N, 4] and [6, 5] do not broadcast"),
        ("float[1, 6] x", "y = Gemm(x, w, w)", "bias of [6, 5] does not broadcast to [1, 5]"),
        ("float16[N, 6] x", "y = MatMul(x, w)", "one type, but are f16 and f32"),
        ("double[N, 6] x", "y = Relu(x)", "the input 'x' is double"),
        ("float[] x", "y = Relu(x)", "leaves the rank of 'x' open"),
        ("float[N] x", "y = Softmax<axis = 1>(x)", "there is no axis 1"),
        ("int32[N] x", "y = Pow(x, x)", "an integer's exponent must be one constant"),
        ("int64[1] x", "y = Reshape(w, x)", "its shape must be constant or follow from Shape"),
        ("float[N] x", "y = Gather(w, x)", "its indices must be int32 or int64"),
        ("float[N, 4] x", "y = Concat<axis = 0>(w, x)", "must be [N, 5], not [N, 4]"),
        ("float[N, 4] x", 'y = Einsum<equation = "ij->k">(x)', "does not fit its inputs"),
        ("int64[N, 1] i, float[N, 5] x", "y = ScatterND(w, i, x)", "where it assigns to a slice"),
        ("float[N] x", "y = Add(x)", "an input that it needs is missing"),
        ("float[N] x", "y = Add(x, z)", "is named 'z'"),
        ("float[N] x", "z = Neg(y)  y = Add(x, z)", "depends on itself"),
        ("float[N] x", "y = Neg(x)  y = Abs(x)", "two nodes give 'y'"),
    ],
)
def test_bad_graph(inputs, nodes, cause, tmp_path):
    path = save_graph(tmp_path, f"({inputs}) => (float[] y) {{ {nodes} }}", w=W)
    assert cause in refusal(path)


@pytest.mark.parametrize(
    ("operand", "cause"),
    [
        ("input=1x6xf32", "has no input 'input'; it takes 'x'"),
        ("x=1x7xf32", "declares it as Nx6"),
        ("x=1x6xf16", "declares as f32, is given as f16"),
    ],
)
def test_bad_operand(operand, cause, tmp_path):
    assert cause in refusal(save_graph(tmp_path, PRODUCT, w=W), operand)
