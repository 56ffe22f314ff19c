"""All of the onnx package's cases for single ops. Each one passes unless it is listed here.

An `_expanded` case is its op's definition in terms of other ops.
"""

import os
import pickle
import re
import warnings

import numpy as np
import onnx
import pytest
from onnx import TensorProto, numpy_helper
from onnx.backend.test.case.node import collect_testcases
from onnx.reference import ReferenceEvaluator

from support import BUILD, ROOT, Machine, epifuse
from support.graphs import run_graph

TYPES = {
    getattr(TensorProto, name)
    for name in ("FLOAT", "FLOAT16", "BFLOAT16", "INT64", "INT32", "INT8", "UINT8", "BOOL")
}
# The inputs that are needed at compile time. A case has them as inputs of its graph.
AFTER_THE_DATA = """AffineGrid CenterCropPad CumProd CumSum Dropout Expand Reduce Reshape Resize
    Slice Split Squeeze Tile TopK Unpack Unsqueeze Upsample"""
CONSTANT_INPUTS = dict.fromkeys(AFTER_THE_DATA.split(), range(1, 5))
ALL_OF_THEM = "BlackmanWindow ConstantOfShape HammingWindow HannWindow If Range"
CONSTANT_INPUTS |= dict.fromkeys(ALL_OF_THEM.split(), range(3))
CONSTANT_INPUTS |= {"Loop": [0, 1], "OneHot": [1], "Pad": [1, 3]}
# The ops that we lack. A case that has one must be refused with its name.
MISSING = """Adagrad Adam Bernoulli Col2Im Compress DeformConv DequantizePacked Det DFT
    FlexAttention ImageDecoder LinearAttention MaxUnpool MelWeightMatrix Momentum NonMaxSuppression
    NonZero Pack RandomUniformLike RoiAlign STFT TfIdfVectorizer TreeEnsemble Unique Unpack"""
# The forms that we lack, by their cases' names, with the words of the refusal.
REFUSED = {
    r"mod_.*float.*": "only for integers",
    r"pow_types_int.*": "an integer's exponent must be one constant",
    r"training_dropout(_default)?(_mask)?": "it is in training mode",
    r"batchnorm_.*training_mode": "only its form for inference",
    r"averagepool_3d_dilations_large_.*_is_1_ceil_mode_is_True": "count its last window",
    r"scan_sum": "it needs opset 9",
    r"pack_.*_expanded": "it casts to uint32",
    r"(mish|selu.*|softplus.*)_expanded_ver29": "it casts to double",
    r"reduce_log_sum_exp_(float16_large_sum|empty_set)_expanded.*": "it casts to double",
    r"attention_local_window_gqa_rank4_mask_expanded": "it casts to double",
}
# Expansions that lose digits which their op keeps. They do not count as passing. Each is held to
# what ONNX's reference computes for the expansion itself, within this absolute error.
LESS_EXACT = {
    # It adds the small terms to 1, so the reference loses them too.
    r"logsoftmax_small_log_probability_.*_expanded(_ver18)?": 0,
    # The documented error of Gelu, times a gate of up to 3.
    r"geglu(_approximate_none|_float16)?_expanded": 3e-6,
    # One step of the float16 that each of its ops rounds to.
    r"attention_4d_causal_fp16_expanded": 2**-11,
}
ON_RVV_TOO = """DequantizeLinear DynamicQuantizeLinear Gemm MatMul MatMulInteger QLinearMatMul
    QuantizeLinear"""


def load_cases():
    """The package takes seconds to generate them, and every run of pytest collects this file."""
    path = BUILD / "test" / f"onnx-{onnx.__version__}-cases.pickle"
    if not path.exists():
        with warnings.catch_warnings(action="ignore"):
            cases = collect_testcases(None)
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = path.with_suffix(f".{os.getpid()}")
        partial.write_bytes(pickle.dumps(cases))
        partial.replace(path)
    return {case.name.removeprefix("test_"): case for case in pickle.loads(path.read_bytes())}


def has_our_types(case):
    graph = case.model.graph
    return all(value.type.tensor_type.elem_type in TYPES for value in [*graph.input, *graph.output])


CASES = load_cases()
OURS = [name for name, case in CASES.items() if has_our_types(case)]


def node_of(name):
    """The node that a case is about."""
    return CASES[re.sub("_expanded.*", "", name)].model.graph.node[-1]


def look_up(name, table):
    return next((entry for form, entry in table.items() if re.fullmatch(form, name)), None)


def refusal_of(name):
    """The words with which a case is refused, or None if it passes."""
    for node in CASES[name].model.graph.node:
        if node.op_type in MISSING.split():
            return f"{node.op_type} ("
    return look_up(name, REFUSED)


INEXACT = [name for name in OURS if look_up(name, LESS_EXACT) is not None]
REFUSALS = [name for name in OURS if refusal_of(name)]
PASSING = sorted(set(OURS) - {*INEXACT, *REFUSALS})


def as_array(value):
    return numpy_helper.to_array(value) if isinstance(value, TensorProto) else np.asarray(value)


def save(name, folder):
    """Returns the path of the model and its inputs."""
    [(inputs, _)] = CASES[name].data_sets
    model = onnx.ModelProto()
    model.CopyFrom(CASES[name].model)
    # A case has the opset of its op's last change, which for Not is older than we read.
    for opset in model.opset_import:
        opset.version = max(opset.version, 0 if opset.domain else 7)
    data = {value.name: as_array(x) for value, x in zip(model.graph.input, inputs, strict=True)}
    node = node_of(name)
    constants = CONSTANT_INPUTS.get(re.sub("^Reduce.*", "Reduce", node.op_type), [])
    for index, given in enumerate(node.input):
        if given in data and index in constants:
            model.graph.initializer.append(numpy_helper.from_array(data.pop(given), given))
    onnx.save(model, folder / "case.onnx")
    return folder / "case.onnx", data


def check(name, machine, folder):
    case = CASES[name]
    [(_, outputs)] = case.data_sets
    results = run_graph(*save(name, folder), machine)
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


def refusal(path):
    return epifuse("compile", path, "--emit", "mlir", "--stage", "linalg", "-o", "-", status=2)


@pytest.mark.parametrize("name", PASSING)
def test_passes(name, tmp_path):
    check(name, None, tmp_path)


@pytest.mark.parametrize(
    "name",
    [x for x in PASSING if node_of(x).op_type in ON_RVV_TOO.split() and "_expanded" not in x],
)
def test_passes_on_rvv(name, tmp_path):
    check(name, Machine("riscv64", 256), tmp_path)


@pytest.mark.parametrize("name", INEXACT)
def test_is_close_to_its_expansion(name, tmp_path):
    path, inputs = save(name, tmp_path)
    [result] = run_graph(path, inputs)
    [expected] = ReferenceEvaluator(CASES[name].model).run(None, inputs)
    error = look_up(name, LESS_EXACT)
    np.testing.assert_allclose(result, expected, CASES[name].rtol, error, strict=True)


@pytest.mark.parametrize("name", REFUSALS)
def test_is_refused(name, tmp_path):
    path, _ = save(name, tmp_path)
    assert refusal_of(name) in refusal(path).stderr


@pytest.mark.parametrize("name", [name for name in CASES if not has_our_types(CASES[name])])
def test_other_types_are_refused(name, tmp_path):
    onnx.save(CASES[name].model, tmp_path / "case.onnx")
    message = epifuse("explain", tmp_path / "case.onnx", status=2).stderr
    assert re.search("the types are|only to int8|not supported|i4|has ops that|the If ", message)


def test_the_manual_lists_what_passes():
    manual = " ".join((ROOT / "docs" / "onnx.md").read_text().split())
    for kind, wanted in [("Of one op", False), ("Expanded", True)]:
        lists = OURS, PASSING, REFUSALS, INEXACT
        counts = [f"{sum(('_expanded' in x) == wanted for x in names):,}" for names in lists]
        assert f"| {kind} | {' | '.join(counts)} |" in manual
    ops, cases = manual.split("## Ops")[1].split("## The standard's cases")
    assert {node_of(x).op_type for x in PASSING if "_expanded" not in x} <= set(
        re.findall(r"\w+", ops)
    )
    assert set(MISSING.split()) <= set(re.findall(r"\w+", cases))
