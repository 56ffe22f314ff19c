"""Convolutional networks: each layer agrees with eager PyTorch, and a block is one kernel."""

import pytest
import torch
import torch.nn.functional as F
from torch import nn, randn

from epifuse.torch_backend import calls


def check_one_kernel(recorder, function, *inputs, **settings):
    recorder.check(function, *inputs, **settings)
    assert (len(recorder.calls), recorder.left) == (1, [])


def trained(module):
    """Fresh norms change nothing, which would hide a wrong one."""
    for name, tensor in module.state_dict().items():
        if tensor.dim() == 1:
            tensor.uniform_(0.5 if "var" in name else -1, 1)
    return module.eval()


CONVOLUTIONS = {
    "strided": (lambda: nn.Conv2d(4, 6, (3, 2), (2, 1), (1, 2), (1, 2), bias=False), (2, 4, 7, 6)),
    "grouped": (lambda: nn.Conv2d(4, 6, 3, groups=2, padding_mode="reflect", padding=1), (4, 5, 6)),
    "same": (lambda: nn.Conv2d(4, 4, 2, padding="same", groups=4), (1, 4, 5, 6)),
    "signal": (lambda: nn.Conv1d(4, 5, 3, 2, 2, 2), (2, 4, 11)),
    "transposed": (lambda: nn.ConvTranspose2d(4, 6, (3, 4), 2, 1, (1, 0), 2), (2, 4, 3, 5)),
    "transposed signal": (lambda: nn.ConvTranspose1d(4, 3, 2, 3, dilation=2), (2, 4, 5)),
}


@pytest.mark.filterwarnings("ignore:Using padding='same'")
@pytest.mark.parametrize("freeze", [False, True])
@pytest.mark.parametrize("name", CONVOLUTIONS)
def test_convolutions(name, freeze, recorder):
    make, shape = CONVOLUTIONS[name]
    check_one_kernel(recorder, make(), randn(shape), options={"freeze": freeze})
    assert ("w" in "".join(calls.CALLS[recorder.calls[0].args[0]]._frozen)) == freeze


def pools(h):
    return (
        F.max_pool2d(h, 3, 2, 1),
        F.max_pool2d(h, (2, 3), (3, 2), (1, 0), (2, 1), ceil_mode=True),
        F.avg_pool2d(h, 3, 2, 1, ceil_mode=True),
        F.avg_pool2d(h, (3, 2), 1, 1, count_include_pad=False),
        F.avg_pool2d(h[0], 2, divisor_override=3),
        F.max_pool1d(h[:, :, 0], 3, 2),
        F.avg_pool1d(h[:, :, 0], 2, 2, 1, count_include_pad=False),
    )


def adaptive_pools(h):
    return (
        F.adaptive_avg_pool2d(h, 1),
        F.adaptive_avg_pool2d(h, (3, 2)),
        F.adaptive_max_pool2d(h, (4, None)),
        F.adaptive_avg_pool1d(h[:, :, 0], 2),
    )


def norms(h):
    gain, bias = h[0, :, 0, 0], h[0, :, 0, 1]
    return (
        F.group_norm(h, 2, gain, bias),
        F.instance_norm(h, weight=gain),
        F.batch_norm(h, None, None, training=True),
        F.batch_norm(h.mean((2, 3)), bias, gain.abs(), eps=0.5),
    )


def upsampling(h):
    return (
        F.interpolate(h, scale_factor=2),
        F.pixel_shuffle(F.prelu(h, h[0, :, 0, 0])[:, :4], 2),
        F.interpolate(h, (5, 13), mode="nearest-exact"),
        F.interpolate(h, scale_factor=2, mode="bilinear"),
        F.interpolate(h, (11, 3), mode="bilinear", align_corners=True),
        F.interpolate(h[:, :, 0], 20, mode="linear"),
    )


def padding(h):
    return (
        F.pad(h, (1, 2, -1, 3), value=0.5),
        *(F.pad(h, (2, 1, 0, 3), mode) for mode in ("reflect", "replicate", "circular")),
    )


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("layers", [pools, adaptive_pools, norms, upsampling, padding])
def test_layers_after_a_convolution(layers, dynamic, recorder):
    first = nn.Conv2d(3, 6, 1)
    check_one_kernel(recorder, lambda x: layers(first(x)), randn(2, 3, 8, 9), dynamic=dynamic)


def test_scale_factors_that_are_not_whole(recorder):
    first = nn.Conv2d(3, 4, 1)

    def resize(x):
        h = first(x)
        return [F.interpolate(h, scale_factor=(1.7, 0.6), mode=m) for m in ("nearest", "bilinear")]

    check_one_kernel(recorder, resize, randn(1, 3, 8, 9))


class Residual(nn.Module):
    def __init__(self, branch, shortcut):
        super().__init__()
        self.branch, self.shortcut = nn.Sequential(*branch), nn.Sequential(*shortcut)

    def forward(self, x):
        h = self.branch(x)
        h += self.shortcut(x)
        return h.relu_()


def normed(inputs, outputs, size, stride=1, groups=1):
    convolution = nn.Conv2d(inputs, outputs, size, stride, size // 2, groups=groups, bias=False)
    return convolution, nn.BatchNorm2d(outputs)


def resnet_block():
    return Residual([*normed(4, 8, 3, 2), nn.ReLU(True), *normed(8, 8, 3)], normed(4, 8, 1, 2))


def mobilenet_block():
    expanded = [*normed(4, 12, 1), nn.ReLU6(True), *normed(12, 12, 3, groups=12), nn.Hardswish()]
    return Residual([*expanded, *normed(12, 4, 1)], [])


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
@pytest.mark.parametrize("block", [resnet_block, mobilenet_block])
def test_a_block_is_one_kernel_for_all_sizes(block, layout, recorder):
    model = trained(block()).to(memory_format=layout)
    compiled = recorder.compile(model, dynamic=True, options={"freeze": True})
    for shape in (2, 4, 9, 10), (3, 4, 16, 7):
        x = randn(shape).to(memory_format=layout)
        recorder.assert_close(compiled(x), model(x))
    assert (len(recorder.graphs), len(recorder.calls), recorder.left) == (1, 1, [])


def test_halves(recorder):
    model, x = nn.Conv2d(3, 4, 3).bfloat16(), randn(1, 3, 5, 5).bfloat16()
    torch.testing.assert_close(recorder.compile(model)(x), model(x))
    assert len(recorder.calls) == 1


@pytest.mark.parametrize("norm", [nn.BatchNorm2d, nn.InstanceNorm2d])
def test_running_statistics_are_still_updated(norm, recorder):
    ours, theirs = (norm(4, track_running_stats=True) for _ in range(2))
    first, x = nn.Conv2d(3, 4, 1), randn(2, 3, 5, 6)
    recorder.assert_close(recorder.compile(nn.Sequential(first, ours))(x), theirs(first(x)))
    recorder.assert_close(ours.state_dict(), theirs.state_dict())


def test_what_has_no_translation_stays(recorder):
    first, cube = nn.Conv2d(3, 4, 1), nn.Conv3d(1, 2, 2)

    def mixed(x):
        h = first(x)
        return cube(h[:, None]), F.adaptive_max_pool2d(h, 2, return_indices=True)

    recorder.check(mixed, randn(2, 3, 5, 6))
    assert len(recorder.calls) == 1
    assert len(recorder.left) == 2
