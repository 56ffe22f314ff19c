"""The onnx package's own cases for single ops, which it generates as its modules are imported."""

import importlib
import re
import warnings

import numpy as np
import onnx
import pytest
from onnx import TensorProto, numpy_helper
from onnx.backend.test.case import node as cases

from support import Machine, epifuse
from support.graphs import run_graph

PRODUCTS = """gemm matmul matmulinteger qlinearmatmul quantizelinear dequantizelinear
    dynamicquantizelinear"""
OTHERS = """abs add and_ batch_normalization cast ceil celu clip constant div elu equal
    erf exp expm1 flatten floor geglu gelu greater hardsigmoid hardswish isnan leakyrelu
    less_or_equal log log1p logsoftmax max mean min mish mul neg not_ or_ prelu reciprocal
    relu reshape round selu shrink sigmoid sign softmax softplus softsign sqrt squeeze sub
    sum swiglu swish tanh thresholdedrelu transpose unsqueeze where xor"""
INDEXING = """concat constantofshape expand gather gatherelements gathernd pad rangeop shape size
    slice split tile trilu mod isinf sin cos pow"""
REDUCTIONS = """argmax argmin cumsum einsum reducel1 reducel2 reduce_log_sum reduce_log_sum_exp
    reducemax reducemean reducemin reduceprod reducesum reducesumsquare"""
LAYERS = """attention conv convinteger layernormalization lpnormalization rmsnormalization resize
    rotaryembedding depthtospace spacetodepth groupnormalization instance_normalization lrn upsample"""
TYPES = {
    getattr(TensorProto, name)
    for name in ("FLOAT", "FLOAT16", "BFLOAT16", "INT64", "INT32", "INT8", "UINT8", "BOOL")
}
# The inputs that are needed at compile time. A case has them as inputs of its graph.
AFTER_THE_DATA = "CumSum Expand Pow Reduce Reshape Resize Slice Split Squeeze Tile Unsqueeze"
AFTER_THE_DATA += " Upsample"
CONSTANT_INPUTS = dict.fromkeys(AFTER_THE_DATA.split(), range(1, 5))
CONSTANT_INPUTS |= {"ConstantOfShape": [0], "Range": [0, 1, 2], "Pad": [1, 3]}
# Forms that we lack, by a part of their case's name, with the words of the refusal.
REFUSED = {
    r"^test_mod_.*float": "only for integers",
    r"^test_pow(_example|_bcast_array|_types.*)?$": "exponent must be one constant",
}


def collect(modules):
    first = len(cases._NodeTestCases)
    with warnings.catch_warnings(action="ignore"):
        for module in modules.split():
            importlib.import_module(f"{cases.__name__}.{module}")
    found = cases._NodeTestCases[first:]
    return [case for case in found if "_expanded" not in case.name and "training" not in case.name]


def has_our_types(case):
    graph = case.model.graph
    return all(value.type.tensor_type.elem_type in TYPES for value in [*graph.input, *graph.output])


def as_array(value):
    return numpy_helper.to_array(value) if isinstance(value, TensorProto) else np.asarray(value)


def save(case, folder):
    """Returns the path of the model and its inputs."""
    [(inputs, _)] = case.data_sets
    model = onnx.ModelProto()
    model.CopyFrom(case.model)
    # A case has the opset of its op's last change, which for Not is older than we read.
    model.opset_import[0].version = max(model.opset_import[0].version, 7)
    data = {value.name: as_array(x) for value, x in zip(model.graph.input, inputs, strict=True)}
    node = model.graph.node[0]
    constants = CONSTANT_INPUTS.get(re.sub("^Reduce.*", "Reduce", node.op_type), [])
    for index, name in enumerate(node.input):
        if name and index in constants:
            model.graph.initializer.append(numpy_helper.from_array(data.pop(name), name))
    onnx.save(model, folder / "case.onnx")
    return folder / "case.onnx", data


def check(case, machine, folder):
    path, data = save(case, folder)
    for pattern, words in REFUSED.items():
        if re.search(pattern, case.name):
            assert words in epifuse("explain", path, status=2).stderr
            return
    [(_, outputs)] = case.data_sets
    results = run_graph(path, data, machine)
    for result, expected in zip(results, map(as_array, outputs), strict=True):
        assert result.dtype == (np.uint8 if expected.dtype == bool else expected.dtype)
        assert result.shape == expected.shape
        if expected.dtype.kind in "iub":
            np.testing.assert_array_equal(result, expected)
        else:
            # As ONNX's own runner does, for a type of eight significant bits.
            rtol = max(case.rtol, 2**-6) if expected.dtype.name == "bfloat16" else case.rtol
            result, expected = result.astype(np.float64), expected.astype(np.float64)
            np.testing.assert_allclose(result, expected, rtol, case.atol)


def parametrize(found):
    assert found
    return pytest.mark.parametrize("case", found, ids=lambda case: case.name.removeprefix("test_"))


PRODUCT_CASES = collect(PRODUCTS)


@pytest.mark.parametrize("machine", [Machine("host"), Machine("riscv64", 256)], ids=str)
@parametrize([case for case in PRODUCT_CASES if has_our_types(case)])
def test_products_and_integer_forms(case, machine, tmp_path):
    check(case, machine, tmp_path)


@parametrize([case for case in PRODUCT_CASES if not has_our_types(case)])
def test_other_types_are_refused(case, tmp_path):
    onnx.save(case.model, tmp_path / "case.onnx")
    message = epifuse("explain", tmp_path / "case.onnx", status=2).stderr
    assert any(word in message for word in ("the types are", "only to int8", "not supported", "i4"))


@parametrize([case for case in collect(OTHERS) if has_our_types(case)])
def test_other_ops(case, tmp_path):
    check(case, None, tmp_path)


@parametrize([case for case in collect(INDEXING) if has_our_types(case)])
def test_indexing(case, tmp_path):
    check(case, None, tmp_path)


@parametrize([case for case in collect(REDUCTIONS) if has_our_types(case)])
def test_reductions(case, tmp_path):
    check(case, None, tmp_path)


@parametrize([case for case in collect(LAYERS) if has_our_types(case)])
def test_layers(case, tmp_path):
    check(case, None, tmp_path)
