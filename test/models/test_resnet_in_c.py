"""The example of examples/resnet, with its trained model and a photograph."""

import sys
import textwrap

import numpy as np
import pytest
from matplotlib.cbook import get_sample_data
from PIL import Image, ImageOps

from support import ROOT
from support.commands import execute
from support.graphs import run_runtime

pytestmark = pytest.mark.slow

MEAN, DEVIATION = np.float32([0.485, 0.456, 0.406]), np.float32([0.229, 0.224, 0.225])


def test_a_photograph_is_classified(tmp_path):
    def classify(file, status=0):
        return execute(tmp_path / "host/classify", file, status=status)

    # This is what `make demo` runs. A smaller picture keeps the emulator's time short.
    demo = [sys.executable, ROOT / "examples/resnet/demo.py", "--folder", tmp_path]
    shown = execute(*demo, "--side", "64").stdout
    assert Image.open(tmp_path / "photo.ppm").size == (64, 75)
    answer = textwrap.indent(classify(tmp_path / "photo.ppm").stdout, "    ")
    assert len(answer.splitlines()) == 5
    assert f"This CPU\n{answer}" in shown
    assert f"under qemu\n{answer}" in shown
    assert "cannot read the picture" in execute(*demo, tmp_path / "labels.inc", status=2).stderr

    # Grace Hopper, in the uniform of the United States Navy.
    photograph = Image.open(get_sample_data("grace_hopper.jpg", asfileobj=False))
    picture = ImageOps.cover(photograph, (224, 224))
    picture.save(file := tmp_path / "picture.ppm")
    printed = classify(file).stdout
    odds, labels = zip(*(line.split("  ") for line in printed.splitlines()), strict=True)
    assert labels[0] == "military uniform"

    planes = ((np.float32(picture) / 255 - MEAN) / DEVIATION).transpose(2, 0, 1)
    ((logits,),) = run_runtime(tmp_path / "resnet18.onnx", {"picture": planes[None]})
    expected = np.sort(np.exp(logits) / np.exp(logits).sum())[:-6:-1]
    np.testing.assert_allclose(np.float64(odds), expected, atol=1e-5)

    smaller = ImageOps.cover(photograph, (64, 64))
    file.write_bytes(b"P6\n# A comment\n%d %d\n255\n" % smaller.size + smaller.tobytes())
    assert textwrap.indent(classify(file).stdout, "    ") == answer

    for contents, reason in {
        b"P3 1 1 255 0 0 0": "not a binary PPM",
        b"P6 0 1 255 ": "three numbers",
        b"P6 99999999999 1 255 ": "three numbers",
        b"P6 1 1 15 abc": "eight bits",
        b"P6 2 1 255 abc": "cut short",
    }.items():
        file.write_bytes(contents)
        assert reason in classify(file, status=1).stderr
