"""A part of ggml's own test of a back end. docs/llama-cpp.md says how to run all of it."""

import re

import pytest

from support.ggml import BOARD, HOST, TYPES, run_on

pytestmark = pytest.mark.slow

PRODUCTS = "MUL_MAT", r"type_b=f32,m=16,n=[19],k=256,bs=\[1,1\],nr=\[1,1\]"
PARTS = {
    "products": PRODUCTS,
    "epilogues": ("MUL_MAT_ADD,MUL_MAT_FUSION", ""),
    "lookups": ("GET_ROWS", ""),
    "norms": ("RMS_NORM,RMS_NORM_MUL_ROPE", ""),
    "attention": ("FLASH_ATTN_EXT", "hsk=(40|64),.*,kv=(113|512),"),
}


def passed_cases(folder, ops, parameters, **options):
    """A case that the plug-in does not claim passes too, and is left out here."""
    command = [folder / "bin/test-backend-ops", "-b", "EPIFUSE", "-o", ops, "-p", parameters or "."]
    output = run_on(folder, *command, **options).stdout
    cases = re.findall(r"^ +(\w+\(.*\)): \S*OK", output, re.MULTILINE)
    assert cases, output
    return re.search("Device description: epifuse's kernels for (.*)", output)[1], cases


def types_of(cases):
    return {re.search(r"type_a=(\w+)", case)[1] for case in cases}


@pytest.mark.parametrize("part", PARTS)
def test_host(part):
    _, cases = passed_cases(HOST, *PARTS[part])
    assert part != "products" or types_of(cases) == set(TYPES)


@pytest.mark.parametrize(
    ("cpu", "kernels"),
    [("vlen=128,zba=false", "RVV"), ("vlen=512", "RVV with Zvfh")],
    ids=["128", "512"],
)
def test_board(cpu, kernels):
    cpu = f"rv64,v=true,zfh=true,zvfh=true,{cpu}"
    chosen, cases = passed_cases(BOARD, *PRODUCTS, cpu=cpu)
    assert chosen == kernels
    assert types_of(cases) == set(TYPES)
    passed_cases(BOARD, "FLASH_ATTN_EXT", "hsk=40,.*,kv=113,", cpu=cpu)
