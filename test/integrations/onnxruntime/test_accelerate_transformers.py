"""Exported transformers become one custom op, or a few around ops that epifuse lacks."""

import onnx
import pytest

from epibench.feeds import feeds, signature
from support.accelerated import accelerate
from support.transformers import model_file

pytestmark = pytest.mark.slow


def cases_of(file, past=0):
    inputs = signature(file)
    return feeds(inputs, 1, 1, past), feeds(inputs, 3, 7, past, padding="right")


@pytest.mark.parametrize(("name", "past"), [("bert.dynamo", 0), ("llama.script", 5)])
def test_a_transformer_is_one_op(name, past, tmp_path):
    fast = accelerate(model_file(name), tmp_path / "fast.onnx")
    assert (len(fast.fused), fast.other_ops, fast.work[0]) == (1, [], 0)
    fast.check(*cases_of(fast.original, past), threads=2)


def test_a_foreign_op_between_layers_is_all_that_is_left(tmp_path):
    model = onnx.load(model_file("bert.script"))
    del model.graph.value_info[:]
    norms = [node for node in model.graph.node if node.op_type == "LayerNormalization"]
    middle = norms[len(norms) // 2]
    model.graph.initializer.append(
        onnx.helper.make_tensor("large", onnx.TensorProto.FLOAT, [], [1000])
    )
    model.graph.node.append(
        onnx.helper.make_node("Mod", ["normal", "large"], [middle.output[0]], fmod=1)
    )
    middle.output[0] = "normal"
    onnx.save(model, tmp_path / "model.onnx")
    fast = accelerate(tmp_path / "model.onnx", tmp_path / "fast.onnx")
    assert (len(fast.fused), set(fast.other_ops) - {"Constant"}) == (2, {"Mod"})
    fast.check(*cases_of(fast.original))
