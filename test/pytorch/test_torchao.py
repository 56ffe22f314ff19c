"""Linear layers that torchao has quantized, against eager PyTorch."""

import copy

import pytest
import torch
from torch import nn
from torchao import quantization as ao

from epifuse.torch_backend import NothingFusedWarning, calls

WEIGHTS_ONLY = {
    "int8 by row": ao.Int8WeightOnlyConfig(),
    "int8 by tensor": ao.Int8WeightOnlyConfig(granularity=ao.PerTensor()),
    "int8 in groups": ao.Int8WeightOnlyConfig(granularity=ao.PerGroup(32)),
    "int4": ao.IntxWeightOnlyConfig(torch.int4, ao.PerGroup(32), ao.MappingType.ASYMMETRIC),
}


def perceptron(config=None):
    model = nn.Sequential(nn.Linear(96, 64), nn.ReLU(), nn.Linear(64, 19, bias=False))
    if config:
        ao.quantize_(model, config)
    return model


@pytest.mark.parametrize("freeze", [False, True])
@pytest.mark.parametrize("kind", WEIGHTS_ONLY)
def test_weights_stay_narrow(recorder, kind, freeze, monkeypatch):
    declared = []
    register = calls.register
    monkeypatch.setattr(
        calls, "register", lambda *x: declared.extend(x[1].values()) or register(*x)
    )
    # The second model runs on the first one's graph.
    for model in perceptron(WEIGHTS_ONLY[kind]), perceptron(WEIGHTS_ONLY[kind]):
        recorder.check(model, torch.randn(2, 5, 96), options={"freeze": freeze})
    [program] = recorder.programs
    assert program.count("@ dequant(") == 2
    assert "quantize(" not in program
    assert recorder.left == []
    assert ("64x96xi4" if freeze and kind == "int4" else "64x96xi8") in declared


def test_dynamic_activations_are_summed_in_integers(recorder):
    """torchao divides a row's largest value by 127.5 and we by 127, so the roundings differ."""
    exact = perceptron()
    model = copy.deepcopy(exact)
    ao.quantize_(model, ao.Int8DynamicActivationInt8WeightConfig())
    x = torch.randn(40, 96)
    actual = recorder.compile(model, dynamic=True, options={"freeze": True})(x)
    assert recorder.programs[0].count("quantize(") == 2
    assert recorder.left == []
    assert (actual - exact(x)).norm() < 1.1 * (model(x) - exact(x)).norm()
    assert (actual - model(x)).norm() < 0.02 * model(x).norm()


@pytest.mark.slow
def test_inductor_compiles_the_rest(recorder):
    model = perceptron(WEIGHTS_ONLY["int4"])
    options = {"inductor": True, "freeze": True}
    recorder.check(model, torch.randn(3, 96), options=options)
    assert len(recorder.calls) == 1


def test_other_roundings_of_activations_stay_with_pytorch(recorder):
    model = perceptron(ao.Int8DynamicActivationIntxWeightConfig(torch.int4))
    with pytest.warns(NothingFusedWarning, match="tensor subclass"):
        recorder.check(model, torch.randn(3, 96))


def test_a_layer_that_no_kernel_takes_gets_its_own_call_back(recorder):
    model = perceptron(WEIGHTS_ONLY["int4"])
    with pytest.warns(NothingFusedWarning, match="empty"):
        recorder.check(model, torch.randn(0, 96))
    assert recorder.products_left == ["linear", "linear"]
