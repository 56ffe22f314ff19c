"""Exports networks as PyTorch does by default, or by its older TorchScript exporter.

`network_exports.py NAME FILE` is a process of its own, which keeps PyTorch's threads and memory
out of the one that times.
"""

import sys
import warnings
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from .architectures import Recurrent, build
from .network_files import Network, pictures


@torch.no_grad()
def _randomize(model: nn.Module, sample: list[Tensor]) -> None:
    """Gives each batch norm the statistics of the sample, which keeps the activations in range.

    A deep random network amplifies rounding errors far more than a trained one. Positive biases
    make its activations more nearly linear, which damps that.
    """
    for module in model.modules():
        for name, values in module.named_parameters(recurse=False):
            if isinstance(module, nn.BatchNorm2d):
                values.normal_(*((0.8, 0.4) if name == "bias" else (1, 0.1)))
                module.momentum = 1
            else:
                values.normal_(0, 0.1 if values.ndim == 1 else values[0].numel() ** -0.5)
    model.train()(*sample)


def export(network: Network, file: Path) -> None:
    torch.manual_seed(0)
    model, is_trained = build(network.family, network.small)

    def example(batch: int) -> list[Tensor]:
        if isinstance(model, Recurrent):
            return [
                torch.randn(batch, *network.shape),
                torch.randn(1, batch, model.gru.hidden_size),
            ]
        return [torch.from_numpy(pictures((batch, *network.shape)))]

    if not is_trained:
        _randomize(model, example(8 if network.small else 2))

    inputs = {"image": {0: "batch", 2: "height", 3: "width"}}
    outputs = ["out"]
    if isinstance(model, Recurrent):
        inputs = {"frames": {0: "batch", 1: "length"}, "state": {1: "batch"}}
        outputs.append("next_state")
    options: dict[str, Any] = {"opset_version": 17} if network.script else {"external_data": False}
    if network.dynamic:
        shapes = {"dynamic_shapes": tuple(inputs.values())}
        options |= {"dynamic_axes": inputs} if network.script else shapes
    with torch.no_grad(), warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            model.eval(),
            # Dynamo takes a size of 1 for a constant.
            tuple(example(2 if network.dynamic else 1)),
            file,
            input_names=list(inputs),
            output_names=outputs,
            dynamo=not network.script,
            verbose=False,
            **options,
        )


if __name__ == "__main__":
    export(Network.parse(sys.argv[1]), Path(sys.argv[2]))
