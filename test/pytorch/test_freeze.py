"""With `freeze`, weights are packed once, and again when PyTorch records a change."""

import ctypes
import gc
import mmap
from pathlib import Path

import pytest
import torch
from torch import nn, randn

from epifuse.torch_backend import forget_weights, weights

FREEZE = {"freeze": True}


@pytest.fixture
def bindings(monkeypatch):
    """One entry for each time that a weight is copied."""
    made, hold = [], weights._hold

    def counted(weight):
        made.append(weight.shape)
        return hold(weight)

    monkeypatch.setattr(weights, "_hold", counted)
    return made


def make_model():
    return nn.Sequential(nn.Linear(64, 64), nn.ReLU())


def test_weights_are_packed_once_for_all_graphs(recorder, bindings):
    model = make_model()
    for shape in ((5, 64), (5, 64), (9, 64), (1, 64), (2, 3, 64)):
        recorder.check(model, randn(shape), options=FREEZE)
    assert len(recorder.graphs) > 2
    assert len(bindings) == 1


def test_only_the_weight_that_changed_is_copied_again(recorder, bindings):
    model, x = nn.Sequential(make_model(), make_model()), randn(5, 64)
    for _ in range(2):
        recorder.check(model, x, options=FREEZE)
        model[1][0].weight[3, 4] += 1
    assert (len(recorder.calls), len(bindings)) == (1, 3)


def test_a_tied_weight_is_packed_for_its_product_alone(recorder, bindings):
    table = nn.Embedding(64, 64)
    ids = torch.tensor([3, 1, 4])
    recorder.check(lambda ids: table(ids) @ table.weight.T @ table.weight / 64, ids, options=FREEZE)
    assert (len(recorder.calls[0].args[1]), len(bindings), recorder.left) == (2, 1, [])


def swap_twice(layer):
    # The second tensor is likely to get the address of the packed one.
    changed = layer.weight.detach().clone()
    changed[3, 4] += 1
    layer.weight.data = torch.zeros(64, 64)
    layer.weight.data = changed.clone()


def in_inference_mode(layer):
    with torch.inference_mode():
        layer.weight[3, 4] += 1


def optimizer_step(layer):
    layer.weight.grad = randn(64, 64)
    torch.optim.Adam([layer.weight], lr=0.1).step()


def one_element_behind_the_back(layer):
    layer.weight.data[3, 4] += 1
    forget_weights()


CHANGES = {
    "one element": lambda layer: layer.weight[3, 4].add_(1),
    "bias": lambda layer: layer.bias.data[3].add_(1),
    "load_state_dict": lambda layer: layer.load_state_dict(nn.Linear(64, 64).state_dict()),
    "assign": lambda layer: layer.load_state_dict(nn.Linear(64, 64).state_dict(), assign=True),
    "replaced": lambda layer: setattr(layer, "weight", nn.Parameter(randn(64, 64))),
    "data swapped": lambda layer: setattr(layer.weight, "data", randn(64, 64)),
    "data transposed": lambda layer: setattr(layer.weight, "data", layer.weight.data.t()),
    "data swapped twice": swap_twice,
    "in inference mode": in_inference_mode,
    "optimizer": optimizer_step,
    "forget_weights": one_element_behind_the_back,
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_change_is_noticed(recorder, change):
    model, x = make_model(), randn(5, 64)
    compiled = recorder.compile(model, options=FREEZE)
    before = compiled(x)
    CHANGES[change](model[0])
    recorder.assert_close(compiled(x), model(x))
    assert not torch.equal(before, model(x))


def test_a_new_model_at_the_address_of_a_freed_one(recorder):
    memory = torch.empty(64, 64).numpy()
    for _ in range(3):
        model = make_model()
        memory[:] = model[0].weight.detach().numpy()
        model[0].weight = nn.Parameter(torch.from_numpy(memory))
        recorder.check(model, randn(5, 64), options=FREEZE)
        del model


def test_the_promise_holds_only_for_the_callable_that_made_it(recorder):
    model, x = make_model(), randn(5, 64)
    frozen, plain = recorder.compile(model, options=FREEZE), recorder.compile(model)
    assert torch.equal(frozen(x), plain(x))
    model[0].weight.data[3].add_(x[0])
    recorder.assert_close(plain(x), model(x))


def test_instances_share_a_graph_but_not_weights(recorder, bindings):
    models = [make_model(), make_model()]
    for model in models * 2:
        recorder.check(model, randn(5, 64), options=FREEZE)
    assert (len(recorder.graphs), len(bindings)) == (1, 2)


def test_inference_mode_packs_ordinary_weights(recorder, bindings):
    model = make_model()
    with torch.inference_mode():
        recorder.check(model, randn(5, 64), options=FREEZE)
    assert len(bindings) == 1


def test_weights_without_a_version_are_packed(recorder, bindings):
    with torch.inference_mode():
        model = make_model()
        for _ in range(2):
            recorder.check(model, randn(5, 64), options=FREEZE)
    assert (recorder.left, len(bindings)) == ([], 1)


def test_a_weight_that_the_graph_writes_is_read_in_place(recorder, bindings):
    def function(x, w):
        before = x @ w
        w[3, 4] += 1
        return before, x @ w

    x, w = randn(5, 8), randn(8, 8)
    actual = recorder.compile(function, options=FREEZE)(x, nn.Parameter(w.clone()))
    recorder.assert_close(actual, function(x, w))
    assert (recorder.products_left, bindings) == ([], [])


def test_packed_weights_are_freed_with_the_tensors(recorder):
    model = make_model()
    recorder.check(model, randn(5, 64), options=FREEZE)
    assert weights._layers
    model[0].weight = nn.Parameter(randn(64, 64))
    gc.collect()
    assert not weights._layers


def resident_mebibytes():
    ctypes.CDLL(None).malloc_trim(0)
    return int(Path("/proc/self/statm").read_text().split()[1]) * mmap.PAGESIZE / 2**20


@pytest.mark.parametrize(("options", "copies"), [({}, 0), (FREEZE, 1)])
def test_only_a_packed_copy_takes_memory(recorder, options, copies):
    layers, x = [nn.Linear(4096, 4096) for _ in range(2)], randn(5, 4096)
    recorder.check(layers[0], x, options=options)
    before = resident_mebibytes()
    recorder.check(layers[1], x, options=options)
    assert recorder.products_left == []
    assert round((resident_mebibytes() - before) / 64) == copies
