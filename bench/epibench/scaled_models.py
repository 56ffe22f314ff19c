"""ONNX models that grow with one number, and whose weights are tiny."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike
from onnx import helper, numpy_helper

_WIDTH = 32


class Graph:
    """Names each value itself. With `quantized`, convolutions stand between Q and DQ nodes."""

    def __init__(self, quantized: bool = False) -> None:
        self._quantized = quantized
        self._rng = np.random.default_rng(0)
        self._graph = onnx.GraphProto(name="scaled")

    def input(self, *shape: int | str) -> str:
        name = f"x{len(self._graph.input)}"
        self._graph.input.append(helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape))
        return name

    def output(self, name: str) -> None:
        self._graph.output.append(helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None))

    def constant(self, values: ArrayLike) -> str:
        name = f"c{len(self._graph.initializer)}"
        self._graph.initializer.append(numpy_helper.from_array(np.asarray(values), name))
        return name

    def weights(self, *shape: int) -> str:
        return self.constant(self._rng.uniform(0.01, 0.1, shape).astype(np.float32))

    def op(self, kind: str, *inputs: str, **attributes: Any) -> str:
        name = f"v{len(self._graph.node)}"
        self._graph.node.append(helper.make_node(kind, inputs, [name], **attributes))
        return name

    def dense(self, x: str, inputs: int = _WIDTH, outputs: int = _WIDTH) -> str:
        product = self.op("MatMul", x, self.weights(inputs, outputs))
        return self.op("Add", product, self.weights(outputs))

    def rounded(self, x: str) -> str:
        if not self._quantized:
            return x
        grid = self.weights(), self.constant(np.uint8(self._rng.integers(1, 256)))
        return self.op("DequantizeLinear", self.op("QuantizeLinear", x, *grid), *grid)

    def convolve(self, x: str, inputs: int, outputs: int, size: int, groups: int = 1) -> str:
        shape = (outputs, inputs // groups, size, size)
        if self._quantized:
            integers = self.constant(self._rng.integers(-127, 128, shape, np.int8))
            filters = [self.op("DequantizeLinear", integers, self.weights(outputs), axis=0)]
        else:
            filters = [self.weights(*shape), self.weights(outputs)]
        return self.op("Conv", x, *filters, pads=[size // 2] * 4, group=groups)

    def save(self, path: Path) -> Path:
        opsets = [helper.make_opsetid("", 21)]
        onnx.save(helper.make_model(self._graph, opset_imports=opsets), path)
        return path


def _attend(g: Graph, x: str, mask: str, caches: bool) -> str:
    heads, depth = 2, _WIDTH // 2

    def swap(value: str, order: Sequence[int] = (0, 2, 1, 3)) -> str:
        return g.op("Transpose", value, perm=order)

    def project(is_cached: bool) -> str:
        value = swap(g.op("Reshape", g.dense(x), g.constant([0, 0, heads, depth])))
        if is_cached:
            value = g.op("Concat", g.input("batch", heads, "past", depth), value, axis=2)
            g.output(value)
        return value

    scores = g.op("MatMul", project(False), swap(project(caches), (0, 1, 3, 2)))
    mixed = g.op("MatMul", g.op("Softmax", g.op("Add", scores, mask)), project(caches))
    return g.dense(g.op("Reshape", swap(mixed), g.constant([0, 0, _WIDTH])))


def transformer(layers: int, caches: bool = False) -> Graph:
    g = Graph()
    x = g.input("batch", "tokens", _WIDTH)
    mask = g.input("batch", 1, 1, "keys")

    def normalize(value: str) -> str:
        return g.op("LayerNormalization", value, g.weights(_WIDTH), g.weights(_WIDTH))

    for _ in range(layers):
        x = g.op("Add", x, _attend(g, normalize(x), mask, caches))
        hidden = g.op("Gelu", g.dense(normalize(x), outputs=2 * _WIDTH))
        x = g.op("Add", x, g.dense(hidden, inputs=2 * _WIDTH))
    g.output(x)
    return g


def resnet(blocks: int, quantized: bool = False, growth: int = 0) -> Graph:
    """Each block is `growth` channels wider inside than the one before it."""
    g = Graph(quantized)
    x = g.rounded(g.input("batch", 8, 28, 28))
    for block in range(blocks):
        inner = 8 + growth * block
        y = g.rounded(g.op("Relu", g.convolve(x, 8, inner, 3)))
        x = g.rounded(g.op("Relu", g.op("Add", x, g.rounded(g.convolve(y, inner, 8, 3)))))
    g.output(x)
    return g


def mobilenet(blocks: int, quantized: bool = False) -> Graph:
    """In f32, its images are large enough to run band by band."""
    g = Graph(quantized)
    x = g.rounded(g.input(1, 8, 112, 112))
    inner = 48
    for _ in range(blocks):
        y = g.rounded(g.op("Relu", g.convolve(x, 8, inner, 1)))
        y = g.rounded(g.op("Relu", g.convolve(y, inner, inner, 3, groups=inner)))
        x = g.rounded(g.op("Add", x, g.rounded(g.convolve(y, inner, 8, 1))))
    g.output(x)
    return g


def additions(count: int) -> Graph:
    g = Graph()
    x = g.input("rows", _WIDTH)
    for _ in range(count):
        x = g.op("Add", x, g.weights(_WIDTH))
    g.output(x)
    return g


def branches(count: int) -> Graph:
    """Layers that all read one value, and whose results are concatenated."""
    g = Graph()
    x = g.dense(g.input("rows", _WIDTH))
    g.output(g.op("Concat", *(g.op("Relu", g.dense(x)) for _ in range(count)), axis=1))
    return g


def towers(count: int) -> Graph:
    """Layers side by side, each with an input and an output of its own."""
    g = Graph()
    for _ in range(count):
        g.output(g.op("Relu", g.dense(g.input("rows", _WIDTH))))
    return g
