"""Writes digits.onnx: a small convolutional network, quantized to int8 by ONNX Runtime."""

import tempfile
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from onnxruntime import quantization  # type: ignore[import-untyped]
from torch import nn

FOLDER = Path(__file__).resolve().parent
DARKEST = 16


class Samples(quantization.CalibrationDataReader):  # type: ignore[misc]
    def __init__(self, pictures: NDArray[np.float32]) -> None:
        self.feeds = ({"picture": picture[None]} for picture in pictures)

    def get_next(self) -> dict[str, NDArray[np.float32]] | None:
        return next(self.feeds, None)


def train(pictures: torch.Tensor, labels: torch.Tensor) -> nn.Module:
    torch.manual_seed(0)
    first = nn.Conv2d(1, 8, 3, padding=1)
    network = nn.Sequential(
        *(first, nn.ReLU()),
        *(nn.Conv2d(8, 16, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Flatten(), nn.Linear(16 * 4 * 4, 10)),
    )
    optimizer = torch.optim.Adam(network.parameters(), lr=3e-3)
    for _ in range(30):
        for batch in torch.split(torch.randperm(len(labels)), 32):
            optimizer.zero_grad()
            loss = nn.functional.cross_entropy(network(pictures[batch] / DARKEST), labels[batch])
            torch.autograd.backward(loss)
            optimizer.step()
    # The first layer takes over the scaling, so the network reads the pixels as they are.
    first.weight.data /= DARKEST
    return network.eval()


def main() -> None:
    digits = np.load(FOLDER.parent / "digits" / "digits.npz")
    pictures = np.delete(digits["pixels"], digits["held_out"], 0).reshape(-1, 1, 8, 8)
    pictures = pictures.astype(np.float32)
    labels = np.delete(digits["labels"], digits["held_out"]).astype(np.int64)
    network = train(torch.from_numpy(pictures), torch.from_numpy(labels))

    with tempfile.TemporaryDirectory() as scratch:
        floats = Path(scratch, "floats.onnx")
        torch.onnx.export(
            network,
            (torch.zeros(1, 1, 8, 8),),
            floats,
            input_names=["picture"],
            output_names=["scores"],
            dynamic_axes={"picture": {0: "N"}, "scores": {0: "N"}},
            opset_version=17,
            dynamo=False,
        )
        quantization.quantize_static(
            floats,
            FOLDER / "digits.onnx",
            Samples(pictures),
            per_channel=True,
            activation_type=quantization.QuantType.QInt8,
        )


if __name__ == "__main__":
    main()
