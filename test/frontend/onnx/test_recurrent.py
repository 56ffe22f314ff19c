"""RNN, GRU and LSTM, against ONNX Runtime and as PyTorch's two exporters write them."""

import json
import warnings

import numpy as np
import onnx
import pytest
import torch
from onnx import helper, numpy_helper
from torch import nn

from support import Machine, assert_same_bits, epifuse, random_array, run_program
from support.graphs import assert_close_to_runtime, run_graph, run_runtime, save_graph, steps_of

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
INPUTS = ["x", "w", "r", "b", "lengths", "h", "c", "p"]
RVV = Machine("riscv64", 256)


class Layer:
    """A graph of one node. `has` names its optional inputs, and `given` its run-time weights."""

    def __init__(self, folder, rng, op, has="b h", *, given="", gives="y last memory", **options):
        self.rng, self.op, self.has = rng, op, has.split()
        self.dtype = options.pop("dtype", np.float32)
        self.depth, self.hidden = options.pop("sizes", (7, 19))
        self.directions = 2 if options.get("direction") == "bidirectional" else 1
        self.layout = options.get("layout", 0)
        columns = GATES[op] * self.hidden
        shapes = {"w": (columns, self.depth), "r": (columns, self.hidden)}
        shapes |= {"b": (2 * columns,), "p": (3 * self.hidden,)}
        self.weights = {
            name: self.random(self.directions, *shape, scale=1.5 / self.hidden**0.5)
            for name, shape in shapes.items()
            if name in ["w", "r", *self.has]
        }
        self.given = {name: self.weights[name] for name in given.split()}

        kind = helper.np_dtype_to_tensor_dtype(np.dtype(self.dtype))
        declared = self.shapes("T", "N") | {name: x.shape for name, x in self.given.items()}
        inputs = [
            helper.make_tensor_value_info(
                name, onnx.TensorProto.INT32 if name == "lengths" else kind, shape
            )
            for name, shape in declared.items()
        ]
        results = ["y", "last", "memory"][: 3 if op == "LSTM" else 2]
        results = [name if name in gives.split() else "" for name in results]
        used = [name if name in ["x", "w", "r", *self.has] else "" for name in INPUTS]
        node = helper.make_node(
            op, used[: 8 if op == "LSTM" else 6], results, hidden_size=self.hidden, **options
        )
        graph = helper.make_graph(
            [node],
            "layer",
            inputs,
            [helper.make_tensor_value_info(name, kind, None) for name in results if name],
            [numpy_helper.from_array(x, n) for n, x in self.weights.items() if n not in self.given],
        )
        self.path = folder / "layer.onnx"
        opsets = [helper.make_opsetid("", 21)]
        onnx.save(helper.make_model(graph, ir_version=10, opset_imports=opsets), self.path)

    def random(self, *shape, scale=1):
        return self.rng.uniform(-scale, scale, shape).astype(self.dtype)

    def shapes(self, length, rows):
        order = -1 if self.layout else 1
        state = (*(self.directions, rows)[::order], self.hidden)
        shapes = {"x": (*(length, rows)[::order], self.depth), "lengths": (rows,)}
        shapes |= {"h": state, "c": state}
        return {name: shape for name, shape in shapes.items() if name in ["x", *self.has]}

    def inputs(self, length, rows):
        arrays = {name: self.random(*shape) for name, shape in self.shapes(length, rows).items()}
        if "lengths" in arrays:
            arrays["lengths"] = np.resize([length, 0, 1, length - 1], rows).astype(np.int32)
        return arrays | self.given


BOTH = {"direction": "bidirectional"}
FORMS = {
    "rnn": ("RNN", "b h", {"direction": "reverse"}),
    "gru": ("GRU", "", {}),
    "gru_reset_first": ("GRU", "b h lengths", BOTH),
    "gru_linear": ("GRU", "b h", {"linear_before_reset": 1, "clip": 0.6, **BOTH}),
    "gru_run_time_weights": ("GRU", "b", {"given": "w r b", "gives": "last", **BOTH}),
    "lstm": ("LSTM", "b h c p lengths", {"clip": 0.7, **BOTH}),
    "lstm_coupled": ("LSTM", "c", {"input_forget": 1, "gives": "memory", "direction": "reverse"}),
    "lstm_one_column": ("LSTM", "b h c p", {"sizes": (1, 1)}),
    "lstm_activations": (
        "LSTM",
        "b",
        {
            "activations": ["HardSigmoid", "Elu", "ScaledTanh", "Softsign", "LeakyRelu", "Affine"],
            "activation_alpha": [0.3, 0.8, 1.2, 0.1, 0.7],
            "activation_beta": [0.4, 0.9, 0.2],
            **BOTH,
        },
    ),
    "rnn_activations": ("RNN", "b", {"activations": ["Relu", "Softplus"], **BOTH}),
    "gru_activations": (
        "GRU",
        "b",
        {"activations": ["HardSigmoid", "ThresholdedRelu"], "activation_alpha": [0.2, 0.1]},
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_as_onnx_runtime(form, tmp_path, rng):
    op, has, options = FORMS[form]
    layer = Layer(tmp_path, rng, op, has, **options)
    assert_close_to_runtime(layer.path, layer.inputs(6, 5))


def test_the_batch_may_come_first(tmp_path, rng):
    """ONNX Runtime lacks this layout, which has the bits of the other."""
    state = rng.bit_generator.state
    layer = Layer(tmp_path, rng, "LSTM", "b h c lengths", **BOTH)
    inputs = layer.inputs(4, 3)
    y, *states = run_graph(layer.path, inputs)
    rng.bit_generator.state = state
    layer = Layer(tmp_path, rng, "LSTM", "b h c lengths", layout=1, **BOTH)
    swapped = {name: x.swapaxes(0, x.ndim // 2).copy() for name, x in inputs.items()}
    wanted = [y.transpose(2, 0, 1, 3), *(x.swapaxes(0, 1) for x in states)]
    for result, expected in zip(run_graph(layer.path, swapped), wanted, strict=True):
        assert_same_bits(result, expected)


@pytest.mark.parametrize(("op", "dtype"), [("GRU", np.float32), ("LSTM", np.float16)])
def test_a_stream_has_the_bits_of_one_call(op, dtype, tmp_path, rng):
    layer = Layer(tmp_path, rng, op, "b h c" if op == "LSTM" else "b h", dtype=dtype)
    inputs = layer.inputs(5, 3)
    whole = run_graph(layer.path, inputs)
    for result, expected in zip(whole, run_runtime(layer.path, inputs), strict=True):
        np.testing.assert_allclose(result, expected, rtol=0, atol=20 * np.finfo(dtype).eps)

    # One row alone, in pieces of 1, 0 and 4 time steps.
    inputs = {name: x[:, 1:2].copy() for name, x in inputs.items()}
    pieces = []
    for x in np.split(inputs["x"], [1, 1]):
        y, *states = run_graph(layer.path, inputs | {"x": x})
        inputs |= zip("hc", states, strict=False)
        pieces.append(y)
    for result, expected in zip([np.concatenate(pieces), *states], whole, strict=True):
        assert_same_bits(result, expected[..., 1:2, :])


@pytest.mark.parametrize("rows", [1, 40], ids=["by_columns", "by_rows"])
def test_threads_change_no_bit(rows, tmp_path, rng):
    layer = Layer(tmp_path, rng, "LSTM", sizes=(8, 400))
    inputs = layer.inputs(3, rows)
    results = run_program(layer.path, inputs, options=["--threads", "2"], results=3)
    for result, expected in zip(results, run_graph(layer.path, inputs), strict=True):
        assert_same_bits(result, expected)


@pytest.mark.parametrize("machine", [Machine("host"), RVV], ids=str)
@pytest.mark.parametrize("form", ["gru_reset_first", "lstm"])
def test_verify(form, machine, tmp_path, rng):
    op, has, options = FORMS[form]
    epifuse("verify", Layer(tmp_path, rng, op, has, **options).path, *machine.options)


@pytest.mark.parametrize("words", [["--pack", "r"], ["x=5x1x7xf32"], ["x=0x2x7xf32"]], ids=" ".join)
def test_verify_with_packed_weights_and_static_sizes(words, tmp_path, rng):
    layer = Layer(tmp_path, rng, "GRU", given="r", linear_before_reset=1)
    epifuse("verify", layer.path, *words)


def test_a_time_step_is_one_product_and_one_loop_at_any_length(tmp_path, rng):
    path = Layer(tmp_path, rng, "GRU", linear_before_reset=1, sizes=(40, 64)).path
    short, long = (
        json.loads(epifuse("explain", path, f"x={length}x1x40xf32", "--json").stdout)
        for length in (60, 60000)
    )
    assert [(step["extents"], "rows" in step) for step in short["steps"]] == [
        (["60", "192", "40"], False),
        (["1", "192", "64"], True),
        (["1", "64"], True),
    ]
    assert long["code_bytes"] < 2 * short["code_bytes"]
    text = epifuse("explain", path).stdout
    assert "  repeated       once for each of T time steps" in text
    assert "bands" not in text


def test_layers_that_differ_in_a_number_share_their_code(tmp_path, rng):
    path = save_graph(
        tmp_path,
        """(float[T, N, 8] x, float[1, N, 8] h) => (float[] y) {
            a = RNN<hidden_size=8, clip=0.9>(x, w, r, "", "", h)  b = Squeeze(a, one)
            c = RNN<hidden_size=8, clip=0.5>(b, r, w, "", "", h)  d = Squeeze(c, one)
            y = MatMul(d, v)
        }""",
        w=random_array(rng, 1, 8, 8),
        r=random_array(rng, 1, 8, 8),
        v=random_array(rng, 8, 3),
        one=np.array([1]),
    )
    assert_close_to_runtime(
        path, {"x": random_array(rng, 4, 3, 8), "h": random_array(rng, 1, 3, 8)}
    )
    symbols = [step["symbol"] for step in steps_of(path) if "rows" in step]
    assert len(symbols) == 4
    assert symbols[:2] == symbols[2:]


def test_the_weights_are_packed_into_the_weight_file(tmp_path, rng):
    layer = Layer(tmp_path, rng, "LSTM", sizes=(64, 64))
    weights = tmp_path / "layer.weights"
    epifuse("compile", layer.path, "-o", tmp_path / "layer.o", "--weights", weights)
    assert 0 <= weights.stat().st_size - sum(x.nbytes for x in layer.weights.values()) < 1024
    tiled = epifuse("compile", layer.path, "--emit", "mlir", "--stage", "tiled", "-o", "-").stdout
    assert "epifuse.tile" in tiled
    assert "epifuse.pack " not in tiled


@pytest.mark.parametrize("stage", ["linalg", "planned"])
def test_the_text_of_a_stage_compiles_again(stage, tmp_path, rng):
    layer = Layer(tmp_path, rng, "GRU", direction="reverse")
    text = tmp_path / "layer.mlir"
    epifuse("compile", layer.path, "--emit", "mlir", "--stage", stage, "-o", text)
    inputs = layer.inputs(3, 2)
    results = run_program(text, {"arg0": inputs["x"], "arg1": inputs["h"]}, results=2)
    for result, expected in zip(results, run_graph(layer.path, inputs), strict=True):
        assert_same_bits(result, expected)


@pytest.mark.parametrize(
    ("options", "words", "message"),
    [
        ({"direction": "up"}, [], "its direction is forward, reverse or bidirectional, not 'up'"),
        ({"activations": ["Sigmoid"]}, [], "it needs 2 activations, not 1"),
        ({"activations": ["Sigmoid", "Sine"]}, [], "its activation 'Sine' is not supported"),
        ({"activation_alpha": [1]}, [], "'activation_alpha' must have the type FLOATS"),
        ({"linear_before_reset": 1.0}, [], "'linear_before_reset' must have the type INT"),
        ({"clip": -1.0}, [], "its clip must be above 0"),
        ({"layout": 2}, [], "its layout is 0 or 1"),
        ({}, ["x=Tx2x7xf32", "h=1x3x19xf32"], "its initial_h must be"),
    ],
)
def test_refusals(options, words, message, tmp_path, rng):
    path = Layer(tmp_path, rng, "GRU", **options).path
    assert message in epifuse("explain", path, *words, status=2).stderr


class Tagger(nn.Module):
    """Stacked layers in both directions, which start from zeros."""

    def __init__(self):
        super().__init__()
        self.layers = nn.LSTM(10, 24, num_layers=2, bidirectional=True, batch_first=True)
        self.head = nn.Linear(48, 5)

    def forward(self, x):
        y, (h, _) = self.layers(x)
        return torch.softmax(self.head(y), -1), h


class Spotter(nn.Module):
    """Stacked layers whose state the caller keeps."""

    def __init__(self):
        super().__init__()
        self.layers = nn.GRU(10, 24, num_layers=2)
        self.head = nn.Linear(24, 5)

    def forward(self, x, h):
        y, h = self.layers(x, h)
        return self.head(y[-1]), h


@pytest.mark.parametrize("dynamo", [False, True], ids=["torchscript", "dynamo"])
@pytest.mark.parametrize("module", [Tagger, Spotter])
def test_exported(module, dynamo, tmp_path):
    torch.manual_seed(0)
    model, path = module().eval(), tmp_path / "model.onnx"
    axes = {"x": {0: "N", 1: "T"}} if module is Tagger else {"x": {0: "T", 1: "N"}, "h": {1: "N"}}

    def sample(first, second):
        arrays = {"x": torch.randn(first, second, 10), "h": torch.randn(2, second, 24)}
        return {name: arrays[name] for name in axes}

    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            model,
            tuple(sample(3, 4).values()),
            path,
            input_names=list(axes),
            dynamo=dynamo,
            verbose=False,
            **{"dynamic_shapes" if dynamo else "dynamic_axes": axes},
        )
    inputs = sample(6, 2)
    arrays = {name: x.numpy() for name, x in inputs.items()}
    results = run_graph(path, arrays)
    for result, expected in zip(results, model(**inputs), strict=True):
        np.testing.assert_allclose(result, expected.detach().numpy(), 0, 1e-5, strict=True)
    for result, expected in zip(run_graph(path, arrays, RVV), results, strict=True):
        assert_same_bits(result, expected)
    in_time = [s for s in steps_of(path) if "rows" in s and s["extents"][-1] == "24"]
    assert len(in_time) == (8 if module is Tagger else 4)
