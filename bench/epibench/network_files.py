"""The ONNX files of convolutional and recurrent networks, and inputs for them.

A name is a family and then what sets it apart, as in `resnet18-small-script-int8`:

- `small`: narrow and shallow, with random weights, for small images;
- `script`: by the TorchScript exporter, and not by Dynamo;
- `dynamic`: with run-time batch, height and width, and not for one image of one size;
- `int8`, `qop`: after ONNX Runtime's static quantizer, in QDQ or in QOperator form;
- `full`: with weights of eight bits, and not of the seven of `reduce_range`;
- `signed`: with activations in i8, and not in u8.
"""

import os
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from numpy.typing import NDArray

from .feeds import Arrays, Signature, signature
from .tools import OUTPUT, SOURCES, note, run

# The first input without its batch: at full size, and for the small form.
SHAPES = {
    "resnet18": ((3, 224, 224), (3, 45, 70)),
    "resnet50": ((3, 224, 224), (3, 45, 70)),
    "mobilenetv2": ((3, 224, 224), (3, 45, 70)),
    "mobilenetv3": ((3, 224, 224), (3, 45, 70)),
    "dscnn": ((1, 49, 10), (1, 49, 10)),
    "gru": ((49, 40), (7, 40)),
    "yolo": ((3, 640, 640), (3, 64, 96)),
    "unet": ((3, 256, 256), (3, 20, 28)),
}
_CALIBRATIONS = 8


@dataclass(frozen=True)
class Network:
    family: str
    small: bool = False
    script: bool = False
    dynamic: bool = False
    int8: bool = False
    qop: bool = False
    full: bool = False
    signed: bool = False

    @staticmethod
    def parse(name: str) -> "Network":
        family, *traits = name.split("-")
        return Network(family, **dict.fromkeys(traits, True))

    def __str__(self) -> str:
        traits = (field.name for field in fields(self) if getattr(self, field.name) is True)
        return "-".join([self.family, *traits])

    @property
    def shape(self) -> tuple[int, ...]:
        return SHAPES[self.family][self.small]

    @property
    def unquantized(self) -> "Network":
        return Network(self.family, self.small, self.script, self.dynamic)


def pictures(shape: Sequence[int], seed: int = 0) -> NDArray[np.float32]:
    """Noise of unit variance, in patches of several sizes. White noise would look all the same to
    a network's later layers."""
    rng = np.random.default_rng(seed)
    *outer, height, width = shape
    sides = (1, 4, 16, 64)
    total = np.zeros(shape, np.float32)
    for side in sides:
        patches = rng.standard_normal((*outer, height // side + 1, width // side + 1), np.float32)
        total += patches.repeat(side, -2).repeat(side, -1)[..., :height, :width]
    return total / np.float32(len(sides) ** 0.5)


def network_feeds(network: Network, inputs: Signature, seed: int = 0, **sizes: int) -> Arrays:
    """Run-time sizes that are not given are those of the static form."""
    first = next(iter(inputs.values()))
    extents = dict(zip(first, (1, *network.shape), strict=True)) | sizes
    return {
        name: pictures([size if isinstance(size, int) else extents[size] for size in shape], seed)
        for name, shape in inputs.items()
    }


def _quantize(network: Network, source: Path, file: Path) -> None:
    from onnxruntime import quantization  # type: ignore[import-untyped]

    inputs = signature(source)
    samples = (network_feeds(network, inputs, seed) for seed in range(1, _CALIBRATIONS + 1))
    forms, types = quantization.QuantFormat, quantization.QuantType
    quantization.quantize_static(
        source,
        file,
        SimpleNamespace(get_next=lambda: next(samples, None)),
        quant_format=forms.QOperator if network.qop else forms.QDQ,
        per_channel=True,
        reduce_range=not network.full,
        activation_type=types.QInt8 if network.signed else types.QUInt8,
        weight_type=types.QInt8,
    )


def _export_in_another_process(network: Network, file: Path) -> None:
    note(f"Exporting {network}")
    module = [sys.executable, "-m", "epibench.network_exports"]
    run(*module, str(network), file, environment=os.environ | {"PYTHONPATH": str(SOURCES)})


def network_file(
    network: Network,
    folder: Path = OUTPUT / "models",
    export: Callable[[Network, Path], None] = _export_in_another_process,
) -> Path:
    """Each file is made once and kept in `folder`."""
    file = folder / f"{network}.onnx"
    if not file.exists():
        folder.mkdir(parents=True, exist_ok=True)
        unfinished = file.with_suffix(".unfinished.onnx")
        if network == network.unquantized:
            export(network, unfinished)
        else:
            _quantize(network, network_file(network.unquantized, folder, export), unfinished)
        unfinished.rename(file)
    return file
