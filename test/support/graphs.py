"""Writes ONNX graphs, and runs them with epifuse and with ONNX Runtime."""

import json

import numpy as np
import onnx
import onnx.parser
import onnxruntime
from onnx import numpy_helper

from .commands import epifuse, run_program


def save_graph(folder, text, opset=21, **weights):
    """Saves a graph that is written in ONNX's text form, with `weights` as initializers."""
    header = f'<ir_version: 10, opset_import: ["" : {opset}, "com.microsoft" : 1]>\ngraph '
    model = onnx.parser.parse_model(header + text)
    for name, array in weights.items():
        model.graph.initializer.append(numpy_helper.from_array(array, name))
    path = folder / "model.onnx"
    onnx.save(model, path)
    return path


def save_perceptron(folder, layers, width):
    """Equal layers on `x`, of `batch` rows, whose nodes are `/layer.0/Gemm` and so on."""
    rng = np.random.default_rng(0)
    nodes, weights = [], {}
    for n in range(layers):
        weights[f"w{n}"] = rng.standard_normal((width, width), np.float32) / width
        weights[f"b{n}"] = rng.standard_normal(width, np.float32)
        nodes.append(f'["/layer.{n}/Gemm"] p{n} = Gemm({f"h{n - 1}" if n else "x"}, w{n}, b{n})')
        nodes.append(f'["/layer.{n}/Relu"] h{n} = Relu(p{n})')
    rows = f"float[batch, {width}]"
    text = f"({rows} x) => ({rows} h{layers - 1}) {{ {' '.join(nodes)} }}"
    return save_graph(folder, text, **weights)


def run_graph(path, inputs, machine=None):
    """The list of outputs that `epifuse run` gives."""
    count = len(onnx.load(path, load_external_data=False).graph.output)
    results = run_program(path, inputs, machine, results=count)
    return results if count > 1 else [results]


def run_runtime(path, inputs, optimize=True):
    """The list of outputs that ONNX Runtime gives."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    # Without VNNI, its u8 x i8 products otherwise saturate at 16 bits.
    options.add_session_config_entry("session.x64quantprecision", "1")
    if not optimize:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(path, options).run(None, inputs)


def steps_of(path, *words):
    """What `epifuse explain` says of each step."""
    return json.loads(epifuse("explain", path, "--json", *words).stdout)["steps"]


def declare(arrays):
    """The inputs of a graph's text, with the arrays' types and shapes."""

    def typed(name, array):
        kind = onnx.TensorProto.DataType.Name(onnx.helper.np_dtype_to_tensor_dtype(array.dtype))
        return f"{kind.lower()}{list(array.shape) or ''} {name}"

    return ", ".join(typed(*item) for item in arrays.items())


def assert_close_to_runtime(path, inputs, machine=None):
    """Integers are equal, and floats within 1e-5 of the largest."""
    results = run_graph(path, inputs, machine)
    for result, expected in zip(results, run_runtime(path, inputs, optimize=False), strict=True):
        if expected.dtype.kind == "f":
            largest = np.abs(expected[np.isfinite(expected)]).max(initial=0)
            np.testing.assert_allclose(result, expected, rtol=0, atol=1e-5 * largest, strict=True)
        else:
            wanted = expected.view(np.uint8) if expected.dtype == bool else expected
            np.testing.assert_array_equal(result, wanted, strict=True)
