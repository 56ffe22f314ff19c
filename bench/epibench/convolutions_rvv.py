"""The suite of modelled cycles for single convolutions on RISC-V, against XNNPACK's kernels."""

import json
import math
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .cycles import PEAK_FLOPS_PER_CYCLE, model_cycles
from .feeds import Arrays
from .options import Options
from .results import Column, Row, Table
from .runtimes import open_session, run_session
from .rvv import trace_layer
from .tables import fill_and_print
from .tools import SOURCES, BenchError, run

CPU = "spacemit-x60"
BASELINE = json.loads((SOURCES / "rvv/xnnpack-convolutions.json").read_text())


@dataclass(frozen=True)
class Layer:
    """A convolution of one channels-last image with a bias, clamped as by ReLU6."""

    height: int
    width: int
    inputs: int
    outputs: int
    window: tuple[int, int] = (3, 3)
    stride: int = 1
    depthwise: bool = False
    int8: bool = False

    def __str__(self) -> str:
        image = f"{self.height}×{self.width}×{self.inputs}"
        work = "depthwise" if self.depthwise else f"to {self.outputs}"
        stride = f", stride {self.stride}" if self.stride > 1 else ""
        kind = "i8" if self.int8 else "f32"
        return f"{kind} {image} {work} by {self.window[0]}×{self.window[1]}{stride}"

    @property
    def padding(self) -> tuple[int, int]:
        return (self.window[0] - 1) // 2, (self.window[1] - 1) // 2

    @property
    def image_shape(self) -> tuple[int, ...]:
        return 1, self.height, self.width, self.inputs

    @property
    def weight_shape(self) -> tuple[int, ...]:
        return self.outputs, 1 if self.depthwise else self.inputs, *self.window

    @property
    def result_shape(self) -> tuple[int, ...]:
        axes = zip((self.height, self.width), self.padding, self.window, strict=True)
        places = ((length + 2 * pad - size) // self.stride + 1 for length, pad, size in axes)
        return 1, *places, self.outputs

    @property
    def depth(self) -> int:
        """The products in each sum."""
        return math.prod(self.weight_shape[1:])


def _depthwise(height: int, width: int, channels: int, stride: int = 1) -> Layer:
    return Layer(height, width, channels, channels, stride=stride, depthwise=True)


def _in_int8(*layers: Layer) -> tuple[Layer, ...]:
    return tuple(replace(layer, int8=True) for layer in layers)


LAYERS = {
    "3×3": (
        Layer(14, 14, 32, 32),
        Layer(7, 7, 64, 64),
        Layer(16, 16, 16, 16),
        Layer(20, 20, 24, 48, stride=2),
    ),
    "First": (
        Layer(48, 48, 3, 32, stride=2),
        Layer(32, 32, 3, 16),
        Layer(28, 28, 3, 64, (7, 7), 2),
        Layer(49, 10, 1, 64, (10, 4), 2),
    ),
    "Depthwise": (
        _depthwise(28, 28, 32),
        _depthwise(28, 28, 144, 2),
        _depthwise(14, 14, 192),
        _depthwise(25, 5, 64),
    ),
    "int8": _in_int8(
        Layer(14, 14, 32, 32),
        Layer(48, 48, 3, 32, stride=2),
        Layer(14, 14, 32, 192, (1, 1)),
        Layer(25, 5, 64, 64, (1, 1)),
        _depthwise(14, 14, 192),
        _depthwise(28, 28, 96, 2),
    ),
}


def make_operands(layer: Layer) -> tuple[NDArray[Any], Arrays]:
    """The image, and the constants in the order in which ONNX's op and then `Clip` take them."""
    rng = np.random.default_rng(0)
    if not layer.int8:
        return rng.standard_normal(layer.image_shape, np.float32), {
            "w": rng.standard_normal(layer.weight_shape, np.float32) * 3 / layer.depth**0.5,
            "bias": rng.standard_normal(layer.outputs, np.float32),
            "low": np.array(0, np.float32),
            "high": np.array(6, np.float32),
        }
    # After ReLU6, a quantizer spreads 0 to 6 over all the bytes, and saturating is the clamp.
    scale, zero = np.array(6 / 255, np.float32), np.array(-128, np.int8)
    scales = rng.uniform(0.005, 0.015, layer.outputs) / layer.depth**0.5
    return rng.integers(-128, 128, layer.image_shape, np.int8), {
        "x_scale": scale,
        "x_zero": zero,
        "w": rng.integers(-127, 128, layer.weight_shape, np.int8),
        "w_scale": scales.astype(np.float32),
        "w_zero": np.zeros(layer.outputs, np.int8),
        "out_scale": scale,
        "out_zero": zero,
        "bias": rng.integers(-5000, 5000, layer.outputs, np.int32),
    }


def write_layer(layer: Layer, constants: Arrays, file: Path) -> None:
    # Imported late, because it takes longer than a short trial does.
    import onnx.parser

    window = (
        f"<strides = {[layer.stride] * 2}, pads = {[*layer.padding] * 2}, "
        f"group = {layer.inputs if layer.depthwise else 1}>"
    )
    kind, work = "float", f"sums = Conv {window} (planes, w, bias)  y = Clip (sums, low, high)"
    if layer.int8:
        kind, work = "int8", f"y = QLinearConv {window} (planes, {', '.join(constants)})"
    model = onnx.parser.parse_model(
        f"""<ir_version: 10, opset_import: ["" : 21]>
        layer ({kind}{[*layer.image_shape]} x) => ({kind}{[*layer.result_shape]} out) {{
          planes = Transpose <perm = [0, 3, 1, 2]> (x)
          {work}
          out = Transpose <perm = [0, 2, 3, 1]> (y)
        }}"""
    )
    for name, array in constants.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(array, name))
    onnx.save(model, file)


def _strides(shape: Sequence[int]) -> str:
    return ", ".join(str(math.prod(shape[axis:])) for axis in range(1, len(shape)))


def check_layer(layer: Layer, actual: NDArray[Any], expected: NDArray[Any]) -> None:
    """A byte may be the next one where the two ways of scaling a sum round differently."""
    errors = np.abs(actual.astype(np.float64) - expected)
    if not (errors.max() <= 1 and errors.mean() <= 1e-3 if layer.int8 else errors.max() <= 1e-4):
        raise BenchError(f"{layer} is off by up to {errors.max():.3g} on RISC-V")


def trace_convolution(epifuse: Path, layer: Layer, folder: Path) -> list[str]:
    """The instructions of one call, whose result is checked against ONNX Runtime's."""
    file, code = folder / "layer.onnx", folder / "layer.o"
    image, constants = make_operands(layer)
    write_layer(layer, constants, file)
    run(epifuse, "compile", file, "--target", "riscv64", "--cpu", CPU, "-o", code)
    arguments = f"(void *)call->a, {_strides(layer.image_shape)}, "
    arguments += f"(void *)call->out, {_strides(layer.result_shape)}"
    expected = run_session(open_session(file, 1), {"x": image})["out"]
    actual, instructions = trace_layer(code, CPU, (), arguments, image, image[:0], expected)
    check_layer(layer, actual, expected)
    return instructions


def layer_row(epifuse: Path, layer: Layer, kind: str = "") -> Row:
    with tempfile.TemporaryDirectory() as scratch:
        (cycles,) = model_cycles([trace_convolution(epifuse, layer, Path(scratch))], CPU)
    flops = 2 * math.prod(layer.result_shape) * layer.depth
    row = Row(str(layer), kind, {"epifuse": [cycles], "ideal": [flops / PEAK_FLOPS_PER_CYCLE]})
    if row.label in BASELINE["cycles"]:
        row.samples["XNNPACK"] = [BASELINE["cycles"][row.label]]
    return row


def measure(options: Options) -> Iterator[Table]:
    if not options.wants(key := "convolutions"):
        return
    names = ("epifuse", "XNNPACK")
    columns = [Column(name, name, style="count") for name in names]
    columns += [Column(f"{name} /peak", "ideal", [name], "share") for name in names]
    columns.append(Column("speed /XNNPACK", "XNNPACK", ["epifuse"], "ratio"))
    table = Table(key, f"One layer with `--cpu {CPU}`, modelled cycles", columns, [], "Layer")
    rows = (layer_row(options.epifuse, layer, kind) for kind in LAYERS for layer in LAYERS[kind])
    yield fill_and_print(table, rows, label_width=42)
