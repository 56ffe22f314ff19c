"""A kernel is what its files held when it was made, whatever then becomes of them."""

import os
import pickle
import shutil

import numpy as np
import onnx
import pytest

import epifuse
from epifuse._program import Program
from support import assert_same_bits, chain, random_array
from support.graphs import save_graph

# The weights fill many pages, so that a mapping of them would fault or change.
DEPTH, COLUMNS = 512, 16


@pytest.fixture(autouse=True)
def with_empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("EPIFUSE_CACHE_DIR", str(tmp_path / "cache"))


def save_inline(folder, w):
    text = f"""(float[N, {DEPTH}] x, float[{COLUMNS}] b) => (float[N, {COLUMNS}] y) {{
        p = MatMul(x, w)  y = Add(p, b) }}"""
    return save_graph(folder, text, w=w)


def save_external(folder, w):
    path = save_inline(folder, w)
    (folder / "weights").mkdir(exist_ok=True)
    # onnx.save appends to a file that is there.
    (folder / "weights/w.data").write_bytes(b"")
    onnx.save(onnx.load(path), path, save_as_external_data=True, location="weights/w.data")
    return path


def save_mlir(folder, w):
    x, y, weights = (f"tensor<{shape}xf32>" for shape in (f"3x{DEPTH}", f"3x{COLUMNS}", "512x16"))
    path = folder / "model.mlir"
    path.write_text(f"""func.func @f(%x: {x}, %b: tensor<{COLUMNS}xf32>) -> {y} {{
      %w = arith.constant dense<"0x{w.tobytes().hex()}"> : {weights}
      %zero = arith.constant dense<0.0> : {y}
      %p = linalg.matmul ins(%x, %w : {x}, {weights}) outs(%zero : {y}) -> {y}
      %rows = linalg.broadcast ins(%b : tensor<{COLUMNS}xf32>) outs(%zero : {y}) dimensions = [0]
      %y = arith.addf %p, %rows : {y}
      return %y : {y}
    }}""")
    return path


def files_in(folder):
    return [path for path in folder.rglob("*") if path.is_file()]


def replace(folder, save_other):
    shutil.rmtree(folder)
    folder.mkdir()
    save_other(folder)


def overwrite(folder, save_other):
    other = folder.with_name("other")
    other.mkdir()
    save_other(other)
    for path in files_in(folder):
        times = path.stat()
        with path.open("r+b") as file:
            file.write((other / path.relative_to(folder)).read_bytes())
        os.utime(path, ns=(times.st_atime_ns, times.st_mtime_ns))


FATES = {
    "moved": lambda folder, _: folder.rename(folder.with_name("elsewhere")),
    "deleted": lambda folder, _: shutil.rmtree(folder),
    "emptied": lambda folder, _: [os.truncate(path, 0) for path in files_in(folder)],
    "replaced": replace,
    "overwritten": overwrite,
}


@pytest.fixture
def operands(rng):
    return random_array(rng, 3, DEPTH), random_array(rng, DEPTH, COLUMNS), random_array(rng, 16)


@pytest.mark.parametrize("fate", FATES)
@pytest.mark.parametrize("save", [save_inline, save_external, save_mlir])
def test_a_kernel_outlives_its_files(save, fate, operands, tmp_path, monkeypatch):
    x, w, b = operands
    folder = tmp_path / "model"
    folder.mkdir()
    path = save(folder, w)
    monkeypatch.chdir(folder)
    kernel = epifuse.compile(path.name)
    monkeypatch.chdir(tmp_path)
    FATES[fate](folder, lambda place: save(place, -w))

    right = chain(x, w) + b
    assert_same_bits(kernel(x, b), right)
    layer = kernel.bind(**{kernel.operands[1]: b})
    assert_same_bits(layer(x), right)
    assert_same_bits(pickle.loads(pickle.dumps(layer))(x), right)
    assert kernel.program == str(path)
    if fate == "overwritten":
        # Neither kernel has put its code in the cache under the other's key.
        assert_same_bits(epifuse.compile(path)(x, b), chain(x, -w) + b)
        assert f"depth {DEPTH}" in kernel.explain()


def test_export_after_the_file_is_gone(operands, tmp_path):
    path = save_external(tmp_path, operands[1])
    kernel = epifuse.compile(path)
    kernel.export(tmp_path / "before.o", name="net")
    path.unlink()
    shutil.rmtree(tmp_path / "weights")
    kernel.export(tmp_path / "after.o", name="net")
    assert (tmp_path / "after.o").read_bytes() == (tmp_path / "before.o").read_bytes()


def test_contents_are_never_completed_from_disk(operands, tmp_path):
    x, w, b = operands
    path = save_external(tmp_path, w)
    data = {"weights/w.data": (-w).tobytes()}
    kernel = epifuse.Kernel(Program(str(path), path.read_bytes(), data), (), {})
    assert_same_bits(kernel(x, b), chain(x, -w) + b)
    with pytest.raises(ValueError, match="not among the given files"):
        epifuse.Kernel(Program(str(path), path.read_bytes()), (), {})


@pytest.mark.parametrize("columns", [0, 2])
def test_a_slice_from_the_end_of_an_axis_invents_no_rows(columns, tmp_path):
    text = f"""(float[3, {columns}] x, float[N] n) => (float[] y) {{
        end = Shape(n)  y = Slice(x, start, end) }}"""
    path = save_graph(tmp_path, text, start=np.int64([3]))
    kernel = epifuse.compile(path, types={"n": "Nxf32"})
    x = np.ones((3, columns), np.float32)
    assert kernel(x, np.ones(3, np.float32)).shape == (0, columns)
    with pytest.raises(ValueError, match="N=5"):
        kernel(x, np.ones(5, np.float32))


def test_a_file_that_cannot_be_read(tmp_path):
    with pytest.raises(FileNotFoundError):
        epifuse.compile(tmp_path / "gone.onnx")
    path = save_external(tmp_path, np.ones((DEPTH, COLUMNS), np.float32))
    shutil.rmtree(tmp_path / "weights")
    with pytest.raises(ValueError, match="which is missing"):
        epifuse.compile(path)
