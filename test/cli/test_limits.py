"""Input at a limit of docs/limits.md is taken, and past one it is refused quickly."""

import resource
import struct
import sys
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import pytest

import epifuse as library
from support import EPIFUSE, assert_same_bits, chain, epifuse, random_array, relu, tool
from support.commands import SANITIZER, execute

LINALG = ["--emit", "mlir", "--stage", "linalg"]
MIB = 1 << 20


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def refusal(*arguments, mapped=0):
    """The message of `compile`, which has two seconds of CPU time and 256 MiB to refuse in."""

    def set_caps():
        seconds = 20 if SANITIZER else 2
        resource.setrlimit(resource.RLIMIT_CPU, (seconds, seconds))
        # A sanitizer maps terabytes for itself.
        if not SANITIZER:
            resource.setrlimit(resource.RLIMIT_DATA, (256 * MIB + mapped,) * 2)

    message = epifuse("compile", *arguments, "-o", "k.o", status=2, preexec_fn=set_caps).stderr
    assert len(message) < 500
    return message


def sum_of_tokens(count):
    return [("1+" * count)[:count][::-1]]


def scalars(count):
    names = [f"a{index}" for index in range(count)]
    return ["+".join(names), *(f"{name}=f32" for name in names)]


def mlir(text):
    Path("f.mlir").write_text(text)
    return ["f.mlir"]


def function(attribute="0", location="unknown", arguments=1):
    listed = ", ".join(f"%x{index}: f32" for index in range(arguments))
    return f"""func.func @f({listed}) -> f32 {{
      %y = arith.addf %x0, %x0 {{note = {attribute}}} : f32 loc({location})
      return %y : f32
    }}"""


def identity(rank):
    kind = f"tensor<{'1x' * rank}f32>"
    return mlir(f"func.func @f(%x: {kind}) -> {kind} {{ return %x : {kind} }}")


def affine(expression):
    return mlir(function(f"affine_map<(i, j) -> ({expression})>"))


def call_stack(frames):
    lines = (f'#l{index + 1} = loc("f"(#l{index}))\n' for index in range(frames))
    return mlir('#l0 = loc("a.py":1:1)\n' + "".join(lines) + function(location=f"#l{frames}"))


def doubling_aliases(count):
    lines = (f"#a{index + 1} = [#a{index},\n#a{index}]\n" for index in range(count))
    return mlir("#a0 = 1\n" + "".join(lines) + function(f"#a{count}"))


def calls(count):
    lines = (f"%x{index + 1} = call @g(%x{index}) : (f32) -> f32\n" for index in range(count))
    return mlir(
        "func.func private @g(%x: f32) -> f32 { return %x : f32 }\n"
        f"func.func @f(%x0: f32) -> f32 {{ {''.join(lines)} return %x{count} : f32 }}"
    )


def npy(shape="(1,)", header_bytes=118, data=bytes(4)):
    header = f"{{'descr': '<f4', 'fortran_order': False, 'shape': {shape}}}".ljust(header_bytes)
    Path("x.npy").write_bytes(
        b"\x93NUMPY\2\0" + struct.pack("<I", header_bytes) + header.encode() + data
    )
    return ["-x", "x=x.npy"]


def safetensors(header, promised=None, file_bytes=None):
    with Path("m.safetensors").open("wb") as file:
        file.write(struct.pack("<Q", promised or len(header)) + header.encode() + bytes(4))
        file.truncate(file_bytes)
    return ["-x", "x=m.safetensors:w"]


def tensor(extent=1, note="0"):
    fields = f'"dtype": "F32", "shape": [{extent}], "data_offsets": [0, {4 * extent}]'
    return safetensors(f'{{"w": {{{fields}, "note": {note}}}}}')


def brackets(depth):
    return "[" * depth + "]" * depth


def model(graph, *functions):
    imports = 'opset_import: ["" : 21, "local" : 1]'
    texts = "".join(f'<domain: "local", {imports}> {text}\n' for text in functions)
    onnx.save(onnx.parser.parse_model(f"<ir_version: 10, {imports}> g {graph} {texts}"), "m.onnx")
    return ["m.onnx"]


def onnx_inputs(count):
    names = [f"x{index}" for index in range(count)]
    inputs = ", ".join(f"float[2] {name}" for name in names)
    return model(f"({inputs}) => (float[2] y) {{ y = Sum({', '.join(names)}) }}")


def onnx_outputs(count):
    outputs = ", ".join(f"float[2] y{index}" for index in range(count))
    nodes = " ".join(f"y{index} = Neg(x)" for index in range(count))
    return model(f"(float[2] x) => ({outputs}) {{ {nodes} }}")


def onnx_rank(rank):
    return model(f"(float{[1] * rank} x) => (float[] y) {{ y = Neg(x) }}")


def onnx_functions(depth, body="y = local.f{}(x)"):
    callers = (f"f{n + 1}(x) => (y) {{ {body.format(n, n)} }}" for n in range(depth - 1))
    graph = f"(float[2] x) => (float[2] y) {{ y = local.f{depth - 1}(x) }}"
    return model(graph, "f0(x) => (y) { y = Neg(x) }", *callers)


def onnx_loop(rounds, depth=1):
    nodes = "y0 = Neg(x0)"
    for n in range(depth):
        nodes = f"""y{n + 1} = Loop<body = b(int64 i{n}, bool c{n}, float[2] x{n})
            => (bool d{n}, float[2] y{n}) {{ d{n} = Identity(c{n})  {nodes} }}>(n, "", x{n + 1})"""
    ends = f"(float[2] x{depth}) => (float[2] y{depth})"
    return model(f"{ends} <int64 n = {{{rounds}}}> {{ {nodes} }}")


def tile(side):
    return ["a @ a", "a=2x2xf32", f"--tile=8x{side}"]


# The arguments for a size, the most that is taken, a size far beyond it, and the message.
LIMITS = {
    "tokens": (sum_of_tokens, 32768, 120000, "limit is 32768"),
    "nesting": (lambda n: ["(" * (n - 1) + "1" + ")" * (n - 1)], 200, 16000, "more than 200 deep"),
    "operands": (scalars, 1024, 15000, "the limit is 1024"),
    "results": (lambda n: [",".join("a" * n), "a=f32"], 1024, 16000, "the limit is 1024"),
    "rank": (lambda n: ["-a", f"a={'2x' * n}f32"], 16, 50000, "the limit is 16"),
    "elements": (lambda n: ["-a", f"a={n}xi8"], 2**56 - 1, 2**62, "too large"),
    "npy-rank": (lambda n: npy((1,) * n, 1014), 16, 64, "the limit is 16"),
    "npy-header": (lambda n: npy(header_bytes=n), MIB, 50 * MIB, "the limit is 1048576"),
    "json-nesting": (lambda n: tensor(note=brackets(n - 2)), 32, MIB, "nested too deeply"),
    "brackets": (lambda n: mlir(function(brackets(n - 2))), 256, MIB, "more than 256 deep"),
    "signs": (lambda n: affine("-" * (n - 4) + "i"), 256, MIB, "more than 256 deep"),
    "terms": (lambda n: affine(" + ".join(("ij" * n)[: n - 3])), 256, MIB, "more than 256 deep"),
    "call-stack": (call_stack, 1022, 100000, "aliases more than 2048 deep"),
    "doubling": (doubling_aliases, 16, 200, "an alias that stands for more than 1048576"),
    "arguments": (lambda n: mlir(function(arguments=n)), 1024, 50000, "the limit is 1024"),
    "mlir-rank": (identity, 16, 5000, "the limit of 16"),
    "calls": (calls, 1000, 20000, "more than 1000"),
    "tuple": (lambda n: [f"concat(({'a,' * n}))", "a=2xf32"], 1024, 16000, "at most 1024 items"),
    "onnx-inputs": (onnx_inputs, 1024, 50000, "the limit is 1024"),
    "onnx-outputs": (onnx_outputs, 1024, 50000, "the limit is 1024"),
    "onnx-rank": (onnx_rank, 16, 50000, "the limit of 16"),
    "onnx-functions": (onnx_functions, 64, 20000, "more than 64 deep"),
    "onnx-rounds": (onnx_loop, 256, 2**62, "256"),
    "tile": (tile, 16384, 2**62, "16384"),
}


@pytest.mark.parametrize("limit", LIMITS)
def test_limit(limit):
    arguments, most, far, cause = LIMITS[limit]
    assert "func.func" in epifuse("compile", *arguments(most), *LINALG).stdout
    assert cause in refusal(*arguments(most + 1))
    assert cause in refusal(*arguments(far))


def test_a_small_model_that_unfolds_without_end():
    doubling = onnx_functions(60, "h = local.f{}(x)  y = local.f{}(h)")
    assert "more than 500000 nodes" in refusal(*doubling)
    assert "more than 500000 nodes" in refusal(*onnx_loop(256, depth=5))


def test_an_expression_beyond_any_command_line():
    with pytest.raises(ValueError, match="1048576 in all"):
        library.compile("x = x;" * (MIB // 4) + "x")


def test_threads():
    assert "42" in epifuse("run", "x + x", "x=21", "--threads=1024").stdout
    assert "1024" in epifuse("run", "x + x", "x=1", "--threads=1025", status=2).stderr


def test_headers_that_promise_too_much():
    assert "4398046511104 bytes, but it holds 4" in refusal(*npy((MIB, MIB)))
    assert "may be truncated" in refusal(*tensor(extent=1 << 40))
    assert "promises a header of 99999999 bytes" in refusal(*safetensors("{}", 99_999_999))
    whole = safetensors("{}", 100_000_001, file_bytes=101 * MIB)
    assert "the limit is 100000000" in refusal(*whole)
    Path("x.npy").write_bytes(b"\x93NUMPY\2\0\xff\xff\xff\xff{")
    assert "ends in its header" in refusal("-x", "x=x.npy")


def test_a_model_beyond_protobuf():
    with Path("model.onnx").open("wb") as file:
        file.truncate(2048 * MIB)
    assert "save its weights as external data" in refusal("model.onnx", mapped=2048 * MIB)


@pytest.mark.parametrize("name", ["f.mlir", "model.onnx"])
def test_a_program_that_git_has_not_fetched(name):
    Path(name).write_text("version https://git-lfs.github.com/spec/v1\nsize 1234\n")
    assert "git lfs pull" in refusal(name)


def test_constants_must_fit_an_object():
    kind = "tensor<100000x100000xf32>"
    arguments = mlir(f"""func.func @f(%x: {kind}, %y: {kind}) -> {kind} {{
      %w = arith.constant dense<2.0> : {kind}
      %z = linalg.matmul ins(%x, %w : {kind}, {kind}) outs(%y : {kind}) -> {kind}
      return %z : {kind}
    }}""")
    assert "constants have 40000000000 bytes" in refusal(*arguments)
    np.lib.format.open_memmap("w.npy", "w+", np.float32, (1024, MIB // 2))
    assert "with --weights" in refusal("x @ w", "x=Mx1024xf32", "w=w.npy", mapped=2048 * MIB)


def test_a_chain_of_100_layers(rng):
    h = x = random_array(rng, 1, 4)
    statements, operands = [], ["h=1x4xf32"]
    for layer in range(100):
        w, b = np.eye(4, dtype=np.float32) + random_array(rng, 4, 4) / 50, random_array(rng, 4)
        np.save(f"w{layer}.npy", w)
        np.save(f"b{layer}.npy", b)
        statements.append(f"h = relu(h @ w{layer} + b{layer}) * s{layer}")
        operands += [f"w{layer}=w{layer}.npy", f"b{layer}=b{layer}.npy", f"s{layer}=0.875"]
        h = relu(chain(h, w) + b) * np.float32(0.875)
    # Under `run` every size would be left to run time, which takes ten times as long to compile.
    epifuse("compile", ";".join(statements), *operands, "-o", "deep.o")
    Path("main.c").write_text("""
        #include "deep.h"
        #include <stdio.h>
        #include <stdlib.h>
        int main(void) {
          float x[4], y[4];
          size_t bytes = deep_workspace_size(1);
          return fread(x, 4, 4, stdin) != 4 || deep(x, 4, y, 4, malloc(bytes), bytes, NULL) ||
                 fwrite(y, 4, 4, stdout) != 4;
        }""")
    tool("clang", "main.c", "deep.o", "-o", "main")
    printed = execute("./main", input=x.tobytes(), text=False).stdout
    assert h.any()
    assert_same_bits(np.frombuffer(printed, np.float32), h[0])


def peak_bytes(*arguments):
    """The most resident memory of a command, with the pages of the files that it maps."""
    # A child of this process would start with this process's own peak.
    measure = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    return int(execute(sys.executable, "-Sc", measure, EPIFUSE, *arguments).stdout) * 1024


@pytest.mark.parametrize(
    ("mebibytes", "dtype", "is_fortran", "target"),
    [(4100, "<f4", False, "host"), (64, ">f8", True, "host"), (32, "<f4", False, "aarch64")],
)
def test_memory_stays_near_the_size_of_the_operands(mebibytes, dtype, is_fortran, target, rng):
    rows = mebibytes * MIB // 4096
    # The file is sparse, apart from these rows.
    filled, values = [0, rows // 2 + 1, rows - 1], random_array(rng, 3, 1024)
    x = np.lib.format.open_memmap("x.npy", "w+", dtype, (rows, 1024), is_fortran)
    x[filled] = values
    del x
    np.save("w.npy", w := random_array(rng, 1024, 1))
    np.save("small.npy", values)
    run = ["run", "x @ w", "w=w.npy", "-o", "y.npy", "--target", target]
    overhead = peak_bytes(*run, "x=small.npy")
    # ASan keeps a byte for every eight.
    allowed = mebibytes * (1.15 if SANITIZER else 1.01) + 24
    assert peak_bytes(*run, "x=x.npy") - overhead < allowed * MIB
    expected = np.zeros((rows, 1), np.float32)
    expected[filled] = chain(values, w)
    assert_same_bits(np.load("y.npy"), expected)
