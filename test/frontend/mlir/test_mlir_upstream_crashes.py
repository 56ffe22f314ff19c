"""Files on which MLIR's own parser or verifier crashes."""

import os

import pytest

from support import epifuse, run_program

MALFORMED = {
    "linalg.matmul indexing_maps = [] ins(%x, %x : !t, !t) outs(%x : !t) -> !t": "3:8: 'linalg",
    "linalg.map { math.exp } ins(%i : i32) outs(%i : i32)": "2:30: the first operation",
    "linalg.elementwise kind=#linalg.elementwise_kind<exp> ins(%x : !t) outs(%x : !t) -> !t": "2:",
}


@pytest.mark.parametrize("op", MALFORMED)
def test_malformed_op_is_refused(op, tmp_path):
    path = tmp_path / "f.mlir"
    path.write_text(
        "!t = tensor<3xi32> func.func @f(%x: !t) {\n"
        f"  %i = arith.constant 1 : i32\n  %y = {op}\n  return\n}}"
    )
    # What upstream had allocated is lost.
    environment = {**os.environ, "LSAN_OPTIONS": "detect_leaks=0"}
    message = epifuse("compile", path, "--emit", "mlir", status=2, env=environment).stderr
    assert f"f.mlir:{MALFORMED[op]}" in message
    assert "is malformed" in message


@pytest.mark.parametrize("side", ["low", "high"])
def test_a_width_that_upstream_takes_for_a_run_time_one(side, tmp_path):
    widths = "low[1] high[1]".replace(f"{side}[1]", f"{side}[{-(2**63)}]")
    path = tmp_path / "f.mlir"
    path.write_text(
        f"""func.func @f(%x: tensor<2xf32>, %filler: f32) -> tensor<4xf32> {{
          %y = tensor.pad %x {widths} {{ ^bb0(%i: index): tensor.yield %filler : f32 }}
            : tensor<2xf32> to tensor<4xf32>
          return %y : tensor<4xf32>
        }}"""
    )
    message = epifuse("compile", path, "--emit", "mlir", status=2).stderr
    assert f"f.mlir:2:16: expected 1 dynamic {side} values" in message


@pytest.mark.parametrize(("array", "result"), [("tensor", "%z = "), ("memref", "")])
def test_transpose_of_rank_zero(array, result, tmp_path):
    ending = ("-> !t", "%z : !t") if result else ("", "")
    path = tmp_path / "f.mlir"
    path.write_text(
        f"""!t = {array}<f32>
        func.func @f(%x: !t, %y: !t) {ending[0]} {{
          {result}linalg.transpose ins(%x : !t) outs(%y : !t) permutation = []
          return {ending[1]}
        }}"""
    )
    assert run_program(path, {"arg0": 2.5, "arg1": 1.0}) == 2.5
