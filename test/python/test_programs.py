"""Where programs come from, and what they can be turned into."""

import inspect
import pickle
import shutil

import numpy as np
import pytest

import epifuse
import support
from support import ROOT, assert_same_bits, chain, random_array, relu
from support.commands import execute

TYPES = {"a": "MxKxf32", "b": "KxNxf32", "bias": "Nxf32"}


def test_jit_is_the_expression(rng):
    @epifuse.jit
    def ffn(up, x, gate):
        """A gated layer."""
        return epifuse.silu(x @ gate) * (x @ up)

    x, gate, up = random_array(rng, 3, 20, 20)
    right = epifuse.compile("silu(x @ gate) * (x @ up)")(x, gate, up)
    assert (ffn.__name__, ffn.__doc__) == ("ffn", "A gated layer.")
    assert_same_bits(ffn(up, x, gate), right)
    assert_same_bits(pickle.loads(pickle.dumps(ffn))(up, x, gate), right)


def test_jit_keeps_the_meaning_of_operators(rng):
    def function(t0, *, inf):
        both = (2 - t0.T) / (-3 * inf) - -t0
        return both * (t0 > inf) * -0.0, 1 / abs(both) + (both >= -np.inf) * np.float32(0.1)

    x, y = random_array(rng, 2, 5, 5)
    for ours, right in zip(epifuse.jit()(function)(x, inf=y), function(x, inf=y), strict=True):
        assert_same_bits(ours, right)


def test_every_function_traces_to_its_name():
    for name, function in inspect.getmembers(epifuse._functions, inspect.isfunction):
        if name.startswith("_"):
            continue
        count = len(inspect.signature(function).parameters)
        kernel = epifuse.jit(eval(f"lambda x: epifuse.{name}(*[x] * {count})"))
        assert f"{name}({', '.join('x' * count)})" in kernel.program


@pytest.mark.parametrize(
    ("function", "error", "message"),
    [
        (lambda x: x if x > 0 else -x, TypeError, "epifuse.where"),
        (lambda x: np.ones(3, np.float32) + x, TypeError, "make it a parameter"),
        (lambda x: [*x.shape], TypeError, "cannot unpack"),
        (lambda x: x[np.arange(2)], TypeError, "make it a parameter"),
        (lambda x: 2**x, ValueError, "exponent"),
        (lambda x: None, TypeError, "returns an array"),
        (lambda *x: x[0], TypeError, "names each"),
        (lambda x, scale=2: x * scale, TypeError, "'scale' cannot have a default"),
        (lambda x, y: x + 1, ValueError, "does not use 'y'"),
    ],
)
def test_jit_errors(function, error, message):
    with pytest.raises(error, match=message):
        epifuse.jit(function)


def test_file_with_an_updated_buffer(tmp_path, rng):
    path = shutil.copy(ROOT / "test/frontend/mlir/inputs/memrefs.mlir", tmp_path)
    kernel = epifuse.compile(path, function="accumulates")
    a, b, start = random_array(rng, 3, 9, 9)
    right = chain(a, b, start)
    assert kernel.operands == ("arg0", "arg1", "arg2")
    assert_same_bits(kernel(a, b, start), right)
    assert_same_bits(kernel.bind(arg2=start)(a, b), right)
    with pytest.raises(ValueError, match="'arg1' is 8x9xf32"):
        kernel(a, b[1:], start)

    data = pickle.dumps(kernel)
    (tmp_path / "memrefs.mlir").write_text("")
    assert "depth" in kernel.explain()
    assert_same_bits(pickle.loads(data)(a, b, start, out=start), right)


def test_explain_and_assembly(operands):
    dense = epifuse.compile("relu(a @ b + bias)")
    words = [f"{name}={type}" for name, type in TYPES.items()]
    assert dense.explain(**TYPES) == support.epifuse("explain", dense.program, *words).stdout
    assert "vfmacc" in dense.assembly(target="riscv64")
    assert "columns 19, depth 21" in dense.bind(b=operands[1]).explain()
    with pytest.raises(ValueError, match="'b' has no type"):
        dense.explain(a=operands[0])


def test_export_is_what_the_command_writes(dense, tmp_path):
    (tmp_path / "command").mkdir()
    dense.export(tmp_path / "dense.o", target="aarch64", pack="b", **TYPES)
    words = [f"{name}={type}" for name, type in TYPES.items()]
    words += ["--target", "aarch64", "--pack", "b", "-o", tmp_path / "command/dense.o"]
    support.epifuse("compile", dense.program, *words)
    for name in "dense.o", "dense.h":
        assert (tmp_path / name).read_bytes() == (tmp_path / "command" / name).read_bytes()
    with pytest.raises(ValueError, match="printf"):
        dense.export(tmp_path / "printf.o")


def test_exported_layer_holds_its_weights(tmp_path):
    w = np.float32([[1, -1], [2, -2], [3, 1]])
    layer = epifuse.compile("relu(x @ w)").bind(w=w)
    x = np.ones((1, 3), np.float32)
    assert_same_bits(layer(x), relu(x @ w))
    layer.export(tmp_path / "layer.o")
    # Both headers declare epifuse_threads.
    (tmp_path / "main.c").write_text("""
        #include "epifuse.h"
        #include "layer.h"
        #include <stdlib.h>
        int main(void) {
          float x[] = {1, 1, 1}, y[2];
          size_t bytes = layer_workspace_size(1, 1);
          return layer(1, x, 3, y, 2, malloc(bytes), bytes, NULL) ? 1 : (int)(y[0] + y[1]);
        }""")
    flags = ["-std=c99", "-Wall", "-pedantic", "-Werror", f"-I{ROOT}/include"]
    support.tool("clang", *flags, "main.c", "layer.o", cwd=tmp_path)
    execute(tmp_path / "a.out", status=6)
