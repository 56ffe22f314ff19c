"""`epifuse verify` passes right kernels, and fails wrong ones."""

import json
import os
import re
import shlex
import sys

import numpy as np
import pytest

from support import BUILD, EXECUTED, epifuse, machines_of, random_array, sabotage

DENSE = ["relu(a @ b + bias)", "a=MxKxf32", "b=KxNxf32", "bias=Nxf32"]

ASSERTING = """
func.func @f(%x: tensor<?xf32>) -> tensor<?xf32> {{
  %c0 = arith.constant 0 : index
  %least = arith.constant {least} : index
  %n = tensor.dim %x, %c0 : tensor<?xf32>
  %enough = arith.cmpi sge, %n, %least : index
  cf.assert %enough, "too short"
  %y = linalg.mul ins(%x, %x : tensor<?xf32>, tensor<?xf32>) outs(%x : tensor<?xf32>)
      -> tensor<?xf32>
  return %y : tensor<?xf32>
}}
"""


def verify(*arguments):
    return json.loads(epifuse("verify", *arguments, "--json").stdout)["machines"]


@pytest.mark.parametrize("name", EXECUTED)
def test_every_vector_length_is_verified(name):
    machines = verify(*DENSE, "--target", name)
    assert [each["vlen"] for each in machines] == [each.vlen for each in machines_of(name)]
    for each in machines:
        assert each["cases"] > 40
        assert each["agreement"] == "bit for bit"


def test_vlen_picks_one_length():
    (line,) = epifuse("verify", *DENSE, "--target", "riscv64", "--vlen", "512").stdout.splitlines()
    assert "512-bit" in line


@pytest.mark.parametrize(
    "arguments",
    [
        [*DENSE, "--pack", "b", "--seed", "7"],
        ["gelu(a @ b.T) * s + r", "a=MxKxf32", "b=NxKxf32", "s=f32", "r=MxNxf32"],
        ["silu(x @ g) * (x @ u)", "x=BxMx24xf32", "g=24xNxf32", "u=24xNxf32"],
        ["h = relu(x @ v); h @ w", "x=MxKxf32", "v=KxHxf32", "w=HxNxf32"],
        ["x @ y", "x=Kxf32", "y=Kxf32"],
        ["a @ b", "a=5x7xf32", "b=7x9xf32"],
        ["fmax(x, y)", "x=MxNxf32", "y=Nxf32"],
    ],
    ids=lambda arguments: arguments[0],
)
def test_programs_of_every_form(arguments):
    (machine,) = verify(*arguments)
    assert machine["cases"] > 5
    assert machine["agreement"] == "bit for bit"


def test_data_is_a_constant(tmp_path, rng):
    np.save(tmp_path / "w.npy", random_array(rng, 19, 35))
    arguments = ["x @ w", "x=Mx19xf32", f"w={tmp_path / 'w.npy'}"]
    assert verify(*arguments)[0]["agreement"] == "bit for bit"
    assert "tolerance" in verify(*arguments, "--reassociate")[0]["agreement"]


def test_a_reassociated_sum_is_checked_exactly():
    (machine,) = verify("a @ b.T", "a=MxKxf32", "b=NxKxf32", "--reassociate")
    assert machine["agreement"] == "exactly, on small integers"


@pytest.mark.parametrize("target", ["host", "riscv32"])
def test_a_tolerance_holds_for_long_integers_on_both_sides_of_zero(target):
    """The difference is a rounding error, so the order of the sums decides between 0 and -1."""
    program = "i64(floor(a @ (b + c) - a @ b - a @ c))", "a=8x300xf32", "b=300xf32", "c=300xf32"
    for machine in verify(*program, "--reassociate", "--target", target):
        assert "tolerance" in machine["agreement"]


def test_sizes_that_an_assertion_refuses_are_passed_over(tmp_path):
    path = tmp_path / "f.mlir"
    path.write_text(ASSERTING.format(least=5))
    (machine,) = verify(path)
    assert machine["refused"] > 0
    assert machine["cases"] > 0

    path.write_text(ASSERTING.format(least=10**6))
    assert "refuse every size" in epifuse("verify", path, status=2).stderr


def verify_with_fault(fault, folder, *arguments):
    stand_in = folder / "qemu-riscv64"
    command = [sys.executable, "-P", sabotage.__file__, fault, str(BUILD / "qemu" / stand_in.name)]
    stand_in.write_text(f'#!/bin/sh\nexec {shlex.join(command)} "$@"\n')
    stand_in.chmod(0o755)
    environment = {**os.environ, "EPIFUSE_QEMU_DIR": str(folder)}
    return epifuse("verify", *arguments, "--target", "riscv64", env=environment, status=1).stderr


def test_a_wrong_element_is_reported(tmp_path):
    message = verify_with_fault("minimum", tmp_path, *DENSE, "--seed", "42")
    assert "--seed 42" in message
    element = r"row \d+, column \d+ of out is 0x\w{8} instead of 0x\w{8} at M=\d+ K=\d+ N=\d+"
    assert re.search(element, message)
    assert verify_with_fault("minimum", tmp_path, *DENSE, "--seed", "42") == message


def test_a_read_past_the_end_is_reported(tmp_path):
    message = verify_with_fault("overread", tmp_path, "x + 1", "x=3xf32")
    assert "touched memory" in message


def test_a_fault_behind_a_gather_is_found(tmp_path):
    arguments = ["relu(table[ids] @ w)", "table=300x8xf32", "ids=Mxi64", "w=8xNxf32"]
    assert "instead of" in verify_with_fault("minimum", tmp_path, *arguments)
