"""Without `freeze`, every call uses the weights as they are then, however they were changed."""

import copy
import ctypes
import os

import pytest
import torch
import transformers
from torch import nn, randn
from torch.nn.utils import parameters_to_vector, vector_to_parameters

from epifuse.torch_backend import weights

# Each route gets a layer before its first call, and gives the change to make after that call.


def fused_step(optimizer):
    def route(layer):
        layer.weight.grad = torch.zeros(200, 96)
        layer.weight.grad[77] = 1
        return optimizer([layer.weight], lr=0.1, weight_decay=0, fused=True).step

    return route


def clamp_of_one_outlier(layer):
    layer.weight[77, 5] = 9
    return lambda: layer.weight.data.clamp_(-1, 1)


def scaling_of_an_identity(layer):
    nn.init.eye_(layer.weight)
    return lambda: layer.weight.data.mul_(2)


def scaling_of_a_pruned_matrix(layer):
    layer.weight.mul_(torch.rand(200, 96) < 0.002)
    return lambda: layer.weight.data.mul_(2)


def vector_given_again(layer):
    vector = parameters_to_vector(layer.parameters())
    vector_to_parameters(vector, layer.parameters())

    def change():
        vector[77 * 96] += 1
        vector_to_parameters(vector, layer.parameters())

    return change


def earlier_numpy_view(layer):
    view = layer.weight.detach().numpy()
    return lambda: view[77].fill(1)


def earlier_pointer(layer):
    address = layer.weight[77].data_ptr()
    return lambda: ctypes.memset(address, 0, 4)


def another_process(layer):
    address = layer.share_memory().weight[77].data_ptr()

    def change():
        if (child := os.fork()) == 0:
            ctypes.memset(address, 0, 4)
            os._exit(0)
        os.waitpid(child, 0)

    return change


def other_storage(layer):
    changed = layer.weight.clone()
    changed[77, 5] += 1
    return lambda: layer.weight.set_(changed)


def storage_freed_and_filled_again(layer):
    changed, storage = layer.weight.clone(), layer.weight.untyped_storage()
    changed[77, 5] += 1

    def change():
        storage.resize_(0)
        storage.resize_(changed.nbytes)
        layer.weight.data.copy_(changed)

    return change


def later(change):
    return lambda layer: lambda: change(layer)


ROUTES = {
    "fused SGD": fused_step(torch.optim.SGD),
    "fused AdamW": fused_step(torch.optim.AdamW),
    "clamp": clamp_of_one_outlier,
    "identity": scaling_of_an_identity,
    "pruned": scaling_of_a_pruned_matrix,
    "vector_to_parameters": vector_given_again,
    "earlier NumPy view": earlier_numpy_view,
    "later NumPy view": later(lambda layer: layer.weight.detach().numpy()[77].fill(1)),
    "earlier pointer": earlier_pointer,
    "another process": another_process,
    "set_": other_storage,
    "resized storage": storage_freed_and_filled_again,
    "one byte": later(lambda layer: layer.weight.untyped_storage().__setitem__(7003, 0x40)),
    "load_state_dict": later(lambda layer: layer.load_state_dict(nn.Linear(96, 200).state_dict())),
}


@pytest.mark.parametrize("route", ROUTES)
def test_a_changed_weight_is_used(recorder, route):
    layer, x = nn.Linear(96, 200), randn(5, 96)
    change = ROUTES[route](layer)
    compiled = recorder.compile(layer)
    before = compiled(x)
    change()
    recorder.assert_close(compiled(x), layer(x))
    assert not torch.allclose(before, layer(x), atol=1e-3)
    assert recorder.left == []


def through_data(layer, x, alias):
    y = layer(x)
    layer.weight.data[77].add_(x[0])
    return y


def between_two_products(layer, x, alias):
    return through_data(layer, x, alias) + layer(x)


def through_an_alias(layer, x, alias):
    y = layer(x)
    alias[77].add_(x[0])
    return y + layer(x)


def by_assigning_data(layer, x, alias):
    y = layer(x)
    layer.weight.data = layer.weight + x[0]
    return y + layer(x)


@pytest.mark.filterwarnings("ignore:.*layout in place")
@pytest.mark.parametrize(
    "function", [through_data, between_two_products, through_an_alias, by_assigning_data]
)
def test_a_weight_that_the_function_changes_is_used(recorder, function):
    ours, x = nn.Linear(96, 200), randn(5, 96)
    theirs, compiled = copy.deepcopy(ours), recorder.compile(function)
    for _ in range(3):
        actual = compiled(ours, x, ours.weight.data)
        recorder.assert_close(actual, function(theirs, x, theirs.weight.data))


def test_a_changed_inference_tensor_is_used(recorder):
    with torch.inference_mode():
        layer = nn.Linear(96, 200)
        for _ in range(2):
            recorder.check(layer, randn(5, 96))
            layer.weight[77, 5] += 1
    assert recorder.left == []


def test_a_changed_weight_of_a_mapped_file_is_used(recorder, tmp_path):
    sizes = {"hidden_size": 96, "num_hidden_layers": 0, "vocab_size": 10}
    transformers.BertModel(transformers.BertConfig(**sizes)).save_pretrained(tmp_path)
    layer = transformers.BertModel.from_pretrained(tmp_path).pooler.dense
    for _ in range(2):
        recorder.check(layer, randn(5, 96))
        layer.weight.data[77, 5] += 1
    assert recorder.left == []


@pytest.mark.parametrize("options", [None, {"pack": True}, {"freeze": True, "pack": False}])
def test_no_copy_is_kept(recorder, monkeypatch, options):
    monkeypatch.delattr(weights, "_hold")
    recorder.check(nn.Linear(96, 200), randn(5, 96), options=options)
    assert recorder.left == []


def test_a_weight_stored_by_columns_is_read_by_rows(recorder):
    layer = nn.Linear(96, 200)
    layer.weight = nn.Parameter(randn(96, 200).t())
    recorder.check(layer, randn(5, 96))
    assert [node.target for node in recorder.calls[0].args[2]].count("permute") == 1
