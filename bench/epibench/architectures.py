"""Convolutional and recurrent networks in PyTorch: timm's own, and four that it does not have.

Each also comes in a small form for the tests, whose widths fill no vector and no tile.
"""

from itertools import pairwise
from typing import Any

import timm
import torch
from torch import Tensor, nn


def _unit(
    inputs: int, outputs: int, size: int, activation: nn.Module, stride: int = 1, groups: int = 1
) -> nn.Sequential:
    convolution = nn.Conv2d(inputs, outputs, size, stride, size // 2, groups=groups, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), activation)


def keyword_spotter(width: int) -> nn.Sequential:
    """DS-CNN, which tells 12 classes from 49 frames of 10 cepstral coefficients."""
    layers = [nn.Conv2d(1, width, (10, 4), 2, (5, 1)), nn.BatchNorm2d(width), nn.ReLU()]
    for _ in range(4):
        layers += _unit(width, width, 3, nn.ReLU(), groups=width)
        layers += _unit(width, width, 1, nn.ReLU())
    head = nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(width, 12), nn.Softmax(1)
    return nn.Sequential(*layers, *head)


class Recurrent(nn.Module):
    """Classifies frames by the last state of a GRU, and returns that state for the next call."""

    def __init__(self, features: int, width: int) -> None:
        super().__init__()
        self.gru, self.head = nn.GRU(features, width, batch_first=True), nn.Linear(width, 12)

    def forward(self, frames: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        states, last = self.gru(frames, state)
        return self.head(states[:, -1]), last


def _silu_unit(inputs: int, outputs: int, size: int = 3, stride: int = 1) -> nn.Sequential:
    return _unit(inputs, outputs, size, nn.SiLU(), stride)


class _C2f(nn.Module):
    """Splits the channels, sends one half through bottlenecks, and joins every stage of it."""

    def __init__(self, inputs: int, outputs: int, depth: int = 1, residual: bool = False) -> None:
        super().__init__()
        half, self.residual = outputs // 2, residual
        self.first = _silu_unit(inputs, 2 * half, 1)
        self.bottlenecks = nn.ModuleList(
            nn.Sequential(_silu_unit(half, half), _silu_unit(half, half)) for _ in range(depth)
        )
        self.last = _silu_unit((2 + depth) * half, outputs, 1)

    def forward(self, x: Tensor) -> Any:
        parts = list(self.first(x).chunk(2, 1))
        for bottleneck in self.bottlenecks:
            y = bottleneck(parts[-1])
            parts.append(parts[-1] + y if self.residual else y)
        return self.last(torch.cat(parts, 1))


class _Sppf(nn.Module):
    """Joins an image with the results of pooling it once, twice and three times."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.first, self.last = _silu_unit(width, width // 2, 1), _silu_unit(2 * width, width, 1)
        self.pool = nn.MaxPool2d(5, 1, 2)

    def forward(self, x: Tensor) -> Any:
        parts = [self.first(x)]
        for _ in range(3):
            parts.append(self.pool(parts[-1]))
        return self.last(torch.cat(parts, 1))


class _DetectionHead(nn.Module):
    """Gives each cell of each level a box in pixels, and a score for each class.

    The distance to each side of a box is the mean of a distribution over `_BINS` values.
    """

    _BINS = 16
    _STRIDES = (8, 16, 32)

    def __init__(self, widths: tuple[int, ...], classes: int) -> None:
        super().__init__()

        def branches(inner: int, outputs: int) -> nn.ModuleList:
            return nn.ModuleList(
                nn.Sequential(
                    _silu_unit(width, inner), _silu_unit(inner, inner), nn.Conv2d(inner, outputs, 1)
                )
                for width in widths
            )

        self.boxes = branches(widths[0], 4 * self._BINS)
        self.scores = branches(max(widths[0], classes), classes)
        self.bins = nn.Buffer(torch.arange(float(self._BINS)).view(1, -1, 1, 1))

    def forward(self, *levels: Tensor) -> Tensor:
        cells, centres, strides = [], [], []
        for x, box, score, step in zip(levels, self.boxes, self.scores, self._STRIDES, strict=True):
            cells.append(torch.cat((box(x), score(x)), 1).flatten(2))
            rows, columns = (torch.arange(size, dtype=x.dtype) + 0.5 for size in x.shape[2:])
            grid = torch.meshgrid(rows, columns, indexing="ij")
            centres.append(torch.stack(grid[::-1]).flatten(1))
            strides.append(torch.full_like(centres[-1][:1], step))
        joined, centre = torch.cat(cells, 2), torch.cat(centres, 1)
        sides, scores = joined[:, : 4 * self._BINS], joined[:, 4 * self._BINS :]
        odds = torch.unflatten(sides, 1, (4, self._BINS)).transpose(1, 2).softmax(1)
        before, after = nn.functional.conv2d(odds, self.bins).flatten(1, 2).chunk(2, 1)
        low, high = centre - before, centre + after
        boxes = torch.cat(((low + high) / 2, high - low), 1) * torch.cat(strides, 1)
        return torch.cat((boxes, scores.sigmoid()), 1)


class Detector(nn.Module):
    """In the style of YOLOv8, whose smallest model has a width of 16 and 80 classes."""

    def __init__(self, width: int, classes: int) -> None:
        super().__init__()

        def stage(inputs: int, depth: int) -> nn.Sequential:
            halving = _silu_unit(inputs, 2 * inputs, stride=2)
            return nn.Sequential(halving, _C2f(2 * inputs, 2 * inputs, depth, residual=True))

        fine, middle, coarse = 4 * width, 8 * width, 16 * width
        stem = _silu_unit(3, width, stride=2)
        self.to_fine = nn.Sequential(stem, stage(width, 1), stage(2 * width, 2))
        self.to_middle = stage(fine, 2)
        self.to_coarse = nn.Sequential(stage(middle, 1), _Sppf(coarse))
        self.double_size = nn.Upsample(scale_factor=2)
        self.up_middle, self.up_fine = _C2f(coarse + middle, middle), _C2f(middle + fine, fine)
        self.halve_fine = _silu_unit(fine, fine, stride=2)
        self.down_middle = _C2f(fine + middle, middle)
        self.halve_middle = _silu_unit(middle, middle, stride=2)
        self.down_coarse = _C2f(middle + coarse, coarse)
        self.head = _DetectionHead((fine, middle, coarse), classes)

    def forward(self, image: Tensor) -> Any:
        fine = self.to_fine(image)
        middle = self.to_middle(fine)
        coarse = self.to_coarse(middle)
        middle = self.up_middle(torch.cat((self.double_size(coarse), middle), 1))
        fine = self.up_fine(torch.cat((self.double_size(middle), fine), 1))
        middle = self.down_middle(torch.cat((self.halve_fine(fine), middle), 1))
        coarse = self.down_coarse(torch.cat((self.halve_middle(middle), coarse), 1))
        return self.head(fine, middle, coarse)


class UNet(nn.Module):
    """Gives each pixel a score for each of two classes."""

    def __init__(self, width: int, halvings: int) -> None:
        super().__init__()

        def block(inputs: int, outputs: int) -> nn.Sequential:
            first = _unit(inputs, outputs, 3, nn.ReLU())
            return nn.Sequential(first, _unit(outputs, outputs, 3, nn.ReLU()))

        steps = list(pairwise(width << level for level in range(halvings + 1)))
        self.first, self.last = block(3, width), nn.Conv2d(width, 2, 1)
        self.down = nn.ModuleList(nn.Sequential(nn.MaxPool2d(2), block(*step)) for step in steps)
        self.up = nn.ModuleList(nn.ConvTranspose2d(wide, slim, 2, 2) for slim, wide in steps[::-1])
        self.merge = nn.ModuleList(block(wide, slim) for slim, wide in steps[::-1])

    def forward(self, image: Tensor) -> Any:
        x, skipped = self.first(image), []
        for down in self.down:
            skipped.append(x)
            x = down(x)
        for up, merge in zip(self.up, self.merge, strict=True):
            x = merge(torch.cat((skipped.pop(), up(x)), 1))
        return self.last(x)


def build(family: str, small: bool) -> tuple[nn.Module, bool]:
    """The network, and whether its weights are trained."""
    fewer: dict[str, Any] = {"num_classes": 37}
    match family, small:
        case "resnet18" | "resnet50", False:
            return timm.create_model(f"{family}.a1_in1k", pretrained=True), True
        case "resnet18" | "resnet50", True:
            fewer |= {"channels": (10, 14, 22, 35), "layers": (1, 2, 1, 1)}
            return timm.create_model(family, **fewer), False
        case "mobilenetv2", False:
            return timm.create_model("mobilenetv2_100"), False
        case "mobilenetv2", True:
            return timm.create_model("mobilenetv2_035", depth_multiplier=0.4, **fewer), False
        case "mobilenetv3", False:
            return timm.create_model("mobilenetv3_small_100"), False
        case "mobilenetv3", True:
            return timm.create_model("mobilenetv3_small_050", depth_multiplier=0.4, **fewer), False
        case "dscnn", _:
            return keyword_spotter(21 if small else 64), False
        case "gru", _:
            return Recurrent(40, 21 if small else 64), False
        case "yolo", _:
            return Detector(3, 5) if small else Detector(16, 80), False
        case "unet", _:
            return UNet(5, 2) if small else UNet(16, 4), False
    raise ValueError(f"there is no network called {family}")
