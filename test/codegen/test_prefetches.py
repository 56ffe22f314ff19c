"""What a kernel prefetches. No result shows that, so its LLVM IR runs with a recorder."""

import ctypes
import re
from ctypes import c_int64, c_void_p

import numpy as np

from support import epifuse, tool

LINE = 64


def test_every_line_of_the_next_block_of_plain_weights(tmp_path):
    """With AVX-512, a block is 256 rows of four lines, and eight tiles share them out."""
    operands = ["a=48x512xf32", "b=512x192xf32"]
    options = ["--target", "x86-64-v4", "--cpu", "znver5", "--name", "kernel", "--emit", "llvm"]
    code = epifuse("compile", "a @ b", *operands, *options, "-o", "-").stdout
    code = re.sub(r'(?m)^target .*|"(target|tune)-\w+"="[^"]*"', "", code)
    code = re.sub(r"call void @llvm.prefetch.p0\((ptr \S+),.*", r"call void @record(\1)", code)
    recorder = """
        @addresses = global [65536 x ptr] zeroinitializer
        @count = internal global i64 0
        define internal void @record(ptr %address) {
          %count = load i64, ptr @count
          %next = add i64 %count, 1
          store i64 %next, ptr @count
          %place = getelementptr ptr, ptr @addresses, i64 %count
          store ptr %address, ptr %place
          ret void
        }"""
    (tmp_path / "k.ll").write_text(code + recorder)
    tool("clang", "-w", "-shared", "-fPIC", "k.ll", "-lm", "-o", "k.so", cwd=tmp_path)

    library = ctypes.CDLL(str(tmp_path / "k.so"))
    library.kernel.argtypes = [c_void_p, c_int64] * 4 + [c_void_p]
    a, b, out = (np.zeros(shape, np.float32) for shape in [(48, 512), (512, 192), (48, 192)])
    workspace = np.zeros(2**22, np.uint8)
    arguments = [x for each in (a, b, out, workspace) for x in (each.ctypes.data, each.shape[-1])]
    assert library.kernel(*arguments, None) == 0

    offsets = np.ctypeslib.as_array((c_int64 * 65536).in_dll(library, "addresses")) - b.ctypes.data
    prefetched = np.isin(np.arange(0, b.nbytes, LINE), offsets).reshape(512, -1)
    assert prefetched[256:].all()
    assert prefetched[:, 4:].all()
