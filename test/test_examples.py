"""The examples run as their documentation says."""

import hashlib
import re
import sys

import numpy as np
import pytest
from safetensors.numpy import load_file

from support import ROOT, chain, relu, tool
from support.commands import execute

EXAMPLES = ROOT / "examples"


@pytest.mark.slow
def test_gpt2():
    printed = execute(sys.executable, EXAMPLES / "gpt2" / "perplexity.py").stdout
    found = re.findall(r"(\w+) +weights.*perplexity ([\d.]+)", printed)
    perplexity = {kind: float(value) for kind, value in found}
    # What Hugging Face's own implementation of the model gives on this text.
    assert abs(perplexity["f32"] - 14.97) < 0.02
    assert perplexity["f32"] < perplexity["i8"] < 1.1 * perplexity["f32"]
    assert perplexity["i8"] < perplexity["i4"] < 1.25 * perplexity["f32"]


def test_firmware(tmp_path):
    """The script itself compares the bits of every score with the host's."""
    printed = execute(sys.executable, EXAMPLES / "firmware" / "run.py", "--folder", tmp_path).stdout
    reports = re.findall(
        r"(\w+): (\d+) of 450 digits right, and every score has the host's bits\s+"
        r"flash +(\d+) bytes\s+workspace +(\d+) bytes\s+stack +(\d+) bytes, of at most (\d+)",
        printed,
    )
    assert [march for march, *_ in reports] == ["rv32imafc", "rv64gc"]
    for march, *figures in reports:
        right, flash, workspace, stack, most_stack = map(int, figures)
        assert right > 0.97 * 450
        assert 0.75 * most_stack < stack <= most_stack

        # What `explain` has said, against what the firmware has around the kernel.
        listing = tool("llvm-size", "-A", tmp_path / march / "firmware.elf")
        size = {name: int(n) for name, n in re.findall(r"^\.(\w+) +(\d+)", listing, re.MULTILINE)}
        assert abs(size["text"] + size["rodata"] - flash) < 1024
        assert size["data"] == 0
        assert 0 <= size["bss"] - workspace - 4 * (64 + 10) < 32


def test_digits():
    printed = execute(sys.executable, EXAMPLES / "digits" / "classify.py").stdout

    weights = load_file(EXAMPLES / "digits" / "weights.safetensors")
    pixels = np.load(EXAMPLES / "digits" / "digits.npz")["pixels"].astype(np.float32)
    hidden = relu(chain(pixels, weights["w1"]) + weights["b1"])
    scores = chain(hidden, weights["w2"]) + weights["b2"]
    assert printed.count(hashlib.sha256(scores.tobytes()).hexdigest()[:16]) == 5

    accuracies = [float(percent) for percent in re.findall(r"\(([\d.]+)%\)", printed)]
    assert len(accuracies) == 5
    assert min(accuracies) > 95
    assert re.search(r"vfmacc\.vf.*vfadd\.vv.*vfmax\.vf.*vs(e32|4r)\.v", printed, re.DOTALL)
