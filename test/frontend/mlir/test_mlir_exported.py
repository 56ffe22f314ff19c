"""Whole models as torch-mlir and IREE wrote them, against eager PyTorch."""

import lzma
from pathlib import Path

import numpy as np
import pytest
import torch

import epifuse as library
from support import Machine, assert_same_bits, epifuse, run_program
from support.small_models import EXPORTED_SIZES, make_inputs, make_model

FOLDER = Path(__file__).with_name("inputs") / "exported"
FILES = sorted(path.name.removesuffix(".mlir.xz") for path in FOLDER.glob("*.xz"))
OTHER_SIZES = [{"B": 2, "T": 37, "H": 21, "W": 30}, {"B": 1, "T": 2, "H": 4, "W": 7}]


def unpacked(file, folder):
    path = folder / "model.mlir"
    path.write_bytes(lzma.decompress((FOLDER / f"{file}.mlir.xz").read_bytes()))
    return path


def listed(results):
    return list(results) if isinstance(results, tuple) else [results]


@pytest.mark.parametrize("file", FILES)
def test_the_results_are_those_of_pytorch(file, tmp_path):
    name, kind, _ = file.split(".")
    kernel, model = library.compile(unpacked(file, tmp_path)), make_model(name)
    for sizes in [EXPORTED_SIZES] if kind == "static" else OTHER_SIZES:
        inputs = make_inputs(name, sizes)
        ours = listed(kernel(*(tensor.numpy() for tensor in inputs)))
        for actual, expected in zip(ours, listed(model(*inputs)), strict=True):
            torch.testing.assert_close(torch.from_numpy(actual), expected, atol=1e-5, rtol=1e-5)


@pytest.mark.parametrize("file", ["encoder.dynamic.turbine", "network.dynamic.iree_onnx"])
def test_rvv_has_the_same_bits(file, tmp_path):
    path = unpacked(file, tmp_path)
    [x] = (tensor.numpy() for tensor in make_inputs(file.split(".")[0], EXPORTED_SIZES))
    on_board = run_program(path, {"arg0": x}, Machine("riscv64", 256))
    assert_same_bits(on_board, library.compile(path)(x))
    assert np.ptp(on_board) > 0


@pytest.mark.parametrize("route", ["torch_mlir", "iree_onnx", "turbine", "older_iree"])
def test_each_layer_of_a_perceptron_is_one_step(route, tmp_path):
    path = unpacked(f"perceptron.dynamic.{route}", tmp_path)
    text = epifuse("compile", path, "--emit", "mlir", "--stage", "fused", "-o", "-").stdout
    assert (text.count("epifuse.matmul"), text.count("linalg.generic")) == (2, 0)
