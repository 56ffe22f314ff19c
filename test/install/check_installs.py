"""Installs the package as users do. `make test-install` runs this, since it takes minutes."""

import os
import re
import subprocess
import zipfile
from pathlib import Path

import numpy as np
import pytest

from epibench import minilm
from support import ROOT, assert_same_bits
from support.commands import execute
from support.graphs import run_runtime

DEBIAN_PYTHON = Path("/usr/bin/python3")
# The oldest version that the stable ABI's wheel serves, and one that it was not built with.
STABLE_PYTHONS = [ROOT / f"build/python{version}/bin/python" for version in ("3.12", "3.14")]

SCRIPT = """
import sys, importlib.metadata, numpy as np, epifuse
assert epifuse.__file__.startswith(sys.prefix), epifuse.__file__
assert importlib.metadata.version("epifuse") == epifuse.__version__
assert importlib.metadata.entry_points(group="torch_dynamo_backends", name="epifuse")
x = np.ones((300, 300), np.float32)
assert (epifuse.compile("relu(a @ b + bias)").bind(b=x, bias=x[0])(x) == 301).all()
model = epifuse.compile(sys.argv[1])
np.save("from-python", model(**{name: np.load(name + ".npy") for name in model.operands}))
print(open("/proc/self/maps").read())
"""
OPERANDS = ["a=MxKxf32", "b=KxNxf32"]


def install(python, requirement, folder, *options):
    execute(python, "-m", "venv", folder / "venv")
    pip = [folder / "venv/bin/pip", "install", "--disable-pip-version-check", "--quiet"]
    subprocess.run([*pip, *options, requirement], cwd=folder, check=True)


def check(folder):
    """Returns the shared libraries that Python loaded from outside the environment."""
    programs = folder / "venv/bin"
    clean = {"cwd": folder, "env": {"PATH": str(programs), "HOME": str(folder)}}
    model = minilm.model_file()
    inputs = minilm.encode(["A wheel runs a real model.", "So does a clone."])
    for name, array in inputs.items():
        np.save(folder / name, array)
    maps = execute(programs / "python", "-c", SCRIPT, model, **clean).stdout
    operands = [f"{name}={name}.npy" for name in inputs]
    execute(programs / "epifuse", "run", model, *operands, "-o", "from-command.npy", **clean)
    embeddings = np.load(folder / "from-python.npy")
    np.testing.assert_allclose(embeddings, run_runtime(model, inputs)[0], atol=1e-4, strict=True)
    assert_same_bits(np.load(folder / "from-command.npy"), embeddings)
    # The self-test shows that the command needs no compiler and no linker.
    options = ["--emit", "selftest", "-o", "selftest"]
    execute(programs / "epifuse", "compile", "a @ b", "a=3x4xf32", "b=4x5xf32", *options, **clean)
    execute(folder / "selftest", **clean)
    riscv = ["--target", "riscv64", "-o", "dense.o"]
    execute(programs / "epifuse", "compile", "a @ b", *OPERANDS, *riscv, **clean)
    assert (folder / "dense.h").exists()
    assert "error" in execute(programs / "epifuse", "run", "a @", status=2, **clean).stderr
    assert list(folder.glob("venv/lib/*/site-packages/epifuse/py.typed"))

    loaded = {Path(path) for path in re.findall(r" (/\S+\.so[.\d]*)$", maps, re.MULTILINE)}
    assert any(path.name == "libepifuse.so" for path in loaded)
    own = [folder, *(python.resolve().parents[1] for python in STABLE_PYTHONS)]
    return " ".join(os.fspath(path) for path in loaded if not any(map(path.is_relative_to, own)))


def wheel_for(tags):
    [wheel] = (ROOT / "dist").glob(f"epifuse-*-{tags}-manylinux*.whl")
    return wheel


@pytest.mark.parametrize(
    ("python", "tags"),
    [(DEBIAN_PYTHON, "cp311-cp311"), *((python, "cp312-abi3") for python in STABLE_PYTHONS)],
    ids=["3.11", "3.12", "3.14"],
)
def test_wheel(python, tags, tmp_path):
    install(python, wheel_for(tags), tmp_path)
    outside = check(tmp_path)
    assert not re.search(f"llvm|mlir|z3|icu|zstd|{re.escape(str(ROOT))}", outside, re.I)


NOTICES = {
    **dict.fromkeys(["llvm", "mlir", "lld"], "LLVM-EXCEPTIONS"),
    "zstd": "Yann Collet",
    "zlib": "Mark Adler",
    "protobuf": "Google",
    "onnx": "ONNX Project Contributors",
    "onnxruntime": "Microsoft",
    "nanobind": "Wenzel Jakob",
    "robin-map": "Goetghebuer-Planchon",
    "libstdc++": "RUNTIME LIBRARY EXCEPTION",
    "Apache-2.0": "END OF TERMS AND CONDITIONS",
}


@pytest.mark.parametrize("tags", ["cp311-cp311", "cp312-abi3"])
def test_wheel_has_its_notices(tags):
    with zipfile.ZipFile(wheel_for(tags)) as archive:
        files = [entry.filename for entry in archive.infolist() if not entry.is_dir()]
        notices = {Path(name).name: archive.read(name) for name in files if "/licenses/" in name}
    for name, words in NOTICES.items():
        assert words.encode() in notices[name], name
    bundled = re.findall(r"\.libs/lib([a-z]+)", " ".join(files))
    assert bundled
    assert set(bundled) <= notices.keys()


def test_git(tmp_path):
    # With its build folder where ours is, pip's clone gets our objects from ccache.
    options = ["--config-settings", "build-dir=build"]
    install(STABLE_PYTHONS[-1], f"git+{ROOT.as_uri()}", tmp_path, *options)
    assert list(tmp_path.glob("venv/lib/*/site-packages/epifuse/_native.abi3.so"))
    assert not re.search(f"llvm|mlir|{re.escape(str(ROOT))}", check(tmp_path), re.I)
