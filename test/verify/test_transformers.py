"""`epifuse verify` and the self-test on indices, masks, limits and caches."""

import json
import re

import pytest

from support import epifuse
from support.commands import execute
from support.transformers import model_file

DECODER = [
    "x = rms_norm(table[ids] + positions[P : P + S], gain);"
    "k = transpose(reshape(x @ w, (B, S, 2, 8)), (0, 2, 1, 3));"
    "keys = concat((past, k), axis=2);"
    "y = attention(k, keys, keys, causal=True);"
    "logits = reshape(transpose(y, (0, 2, 1, 3)), (B, S, 16)) @ table.T;"
    "logits, argmax(logits, axis=-1), keys",
    *["table=50x16xf32", "ids=BxSxi64", "positions=64x16xf32", "gain=16xf32", "w=16x16xf32"],
    "past=Bx2xPx8xf32",
]
HEADS = ["q=2xMx8xf32", "k=2xNx8xf32", "v=2xNx8xf32"]


def verify(*arguments):
    (machine,) = json.loads(epifuse("verify", *arguments, "--json").stdout)["machines"]
    assert machine["agreement"] == "bit for bit"
    return machine


@pytest.mark.parametrize(
    "arguments",
    [
        ["table[ids]", "table=VxNxf32", "ids=Mxi64"],
        ["table[:, ids + 2]", "table=Nx9xi64", "ids=Mxi32"],
        ["x + p[1:9]", "x=8x40xf32", "p=Px40xf32"],
        ["x[2:] - x[:-2]", "x=MxNxf32"],
        ["argmax(x, axis=0), sum(x, axis=-1)", "x=MxNxf32"],
        ["concat((old, new), axis=-1)", "old=MxPxi8", "new=MxSxi8"],
        ["attention(q, k, v, mask=m)", *HEADS, "m=MxNxf32"],
        ["attention(q, k, v, mask=where(m, 0.0, -inf))", *HEADS, "m=Nxi64"],
        ["softmax(q @ k.mT + m) @ (v * 1e-44)", *HEADS, "m=Nxf32"],
    ],
    ids=lambda arguments: arguments[0],
)
def test_programs_of_every_form(arguments):
    assert verify(*arguments)["cases"] > 10


@pytest.mark.slow
@pytest.mark.parametrize("target", [["host"], ["riscv32", "--vlen", "128"]], ids=lambda x: x[0])
def test_a_decoder_is_verified_up_to_its_last_position(target):
    machine = verify(*DECODER, "--target", *target)
    assert machine["cases"] > 30
    assert machine["refused"] > 0


@pytest.mark.slow
def test_a_selftest_times_a_decoder(tmp_path):
    epifuse("compile", *DECODER, "--emit", "selftest", "-o", tmp_path / "selftest")
    output = execute(tmp_path / "selftest", "B=1", "S=4", "P=9").stdout
    assert re.search(r"PASSED: \d+ cases.*\n.*GFLOPS", output)


def test_indices_that_no_draw_can_satisfy_are_no_success():
    arguments = ["table[ids * 0 + 9]", "table=5x3xf32", "ids=4xi32"]
    assert "out of range" in epifuse("verify", *arguments, status=2).stderr


@pytest.mark.slow
@pytest.mark.parametrize("model", ["bert.script", "llama.dynamo"])
def test_an_exported_model(model):
    (machine,) = json.loads(epifuse("verify", model_file(model), "--json").stdout)["machines"]
    assert machine["cases"] > 30
