"""Input at a limit of docs/limits.md is taken, and past one it is refused quickly."""

import os
import resource
import struct
import sys
from functools import partial
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import pytest

from support import EPIFUSE, assert_same_bits, chain, epifuse, random_array, relu, tool
from support.commands import SANITIZER, execute

LINALG = ["--emit", "mlir", "--stage", "linalg"]
MIB = 1 << 20


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def set_caps(mapped=0, seconds=2):
    seconds *= 10 if SANITIZER else 1
    resource.setrlimit(resource.RLIMIT_CPU, (seconds, seconds))
    # A sanitizer maps terabytes for itself.
    if not SANITIZER:
        resource.setrlimit(resource.RLIMIT_DATA, (256 * MIB + mapped,) * 2)


def refusal(*arguments, **more):
    """The message of `compile`, which has two seconds of CPU time and 256 MiB to refuse in."""
    caps = partial(set_caps, **more)
    message = epifuse("compile", *arguments, "-o", "k.o", status=2, preexec_fn=caps).stderr
    assert len(message) < 500
    return message


def sum_of_tokens(count):
    return [("1+" * count)[:count][::-1]]


def scalars(count):
    names = [f"a{index}" for index in range(count)]
    return ["+".join(names), *(f"{name}=f32" for name in names)]


def joined(count, size="N{}"):
    names = [f"a{index}" for index in range(count)]
    return [f"concat(({','.join(names)}))", *(f"{x}={size.format(x.upper())}xf32" for x in names)]


def quantized_product(group):
    return [f"x @ dequant(w, s, group={group})", "x=2xf32", "w=2x2xi8", "s=1x2xf32"]


def transposed(taps, stride, dilation):
    call = f"conv_transpose2d(x, w, {stride}, dilation={dilation})"
    return [call, "x=1x1x1x1xf32", f"w=1x{taps}x1x1xf32"]


def mlir(text):
    Path("f.mlir").write_text(text)
    return ["f.mlir"]


def function(attribute="0", location="unknown", arguments=1):
    listed = ", ".join(f"%x{index}: f32" for index in range(arguments))
    return f"""func.func @f({listed}) -> f32 {{
      %y = arith.addf %x0, %x0 {{note = {attribute}}} : f32 loc({location})
      return %y : f32
    }}"""


def identity(shape, results=1):
    kind = f"tensor<{shape}i8>"
    kinds, values = (", ".join([each] * results) for each in (kind, "%x"))
    return mlir(f"func.func @f(%x: {kind}) -> ({kinds}) {{ return {values} : {kinds} }}")


def last_result(count):
    kinds = ", ".join(["f32"] * min(count, 2000))
    return mlir(f"""func.func @f(%x: f32) -> f32 {{
      %y:{count} = builtin.unrealized_conversion_cast %x : f32 to {kinds}
      return %y#{count - 1} : f32
    }}""")


def splat(shape):
    kind = f"tensor<{shape}i8>"
    return mlir(f"""func.func @f(%x: i8) -> {kind} {{
      %y = tensor.splat %x : {kind}
      return %y : {kind}
    }}""")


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


def onnx_joined(count):
    names = [f"x{index}" for index in range(count)]
    inputs = ", ".join(f"float[{name.upper()}] {name}" for name in names)
    return model(f"({inputs}) => (float[] y) {{ y = Concat<axis = 0>({', '.join(names)}) }}")


def onnx_outputs(count):
    outputs = ", ".join(f"float[2] y{index}" for index in range(count))
    nodes = " ".join(f"y{index} = Neg(x)" for index in range(count))
    return model(f"(float[2] x) => ({outputs}) {{ {nodes} }}")


def node(nodes, shape, integers=(0,)):
    """`nodes` give y from the input x and the list n."""
    constant = f"int64[{len(integers)}] n = {{{', '.join(map(str, integers))}}}"
    return model(f"(float{shape} x) => (float[] y) <{constant}> {{ {nodes} }}")


def onnx_scan(rounds):
    body = "b(float[2] a) => (float[2] c) { c = Neg(a) }"
    return node(f"y = Scan<num_scan_inputs = 1, body = {body}>(x)", [rounds, 2])


def onnx_branches(depth):
    """Protobuf's own writers refuse to nest so deeply."""

    def field(number, contents):
        length = [len(contents) >> shift & 127 | 128 for shift in (0, 7, 14)]
        return bytes([number << 3 | 2, *length, 0]) + contents

    graph = onnx.parser.parse_graph("b() => (float[2] y) { y = Neg(x) }").SerializeToString()
    output = field(12, field(1, b"y"))
    for _ in range(depth):
        branch = field(5, field(1, b"then_branch") + field(6, graph))
        graph = field(1, field(1, b"n") + field(2, b"y") + field(4, b"If") + branch) + output
    arguments = model("(float[2] x) => () <bool n = {1}> { }")
    # A second graph is merged into the first.
    with Path("m.onnx").open("ab") as file:
        file.write(field(7, graph))
    return arguments


def onnx_scatter(updates):
    places = range(updates - 1, -1, -1)
    return node("y = ScatterElements(x, n, x)", [updates], places)


def onnx_pool(window, outputs="y"):
    return node(f"{outputs} = MaxPool<kernel_shape = {window}>(x)", [1, 1, *window])


def onnx_padding(pixels):
    return node(f"y = MaxPool<kernel_shape = [1, 1], pads = {[0, 0, pixels, pixels]}>(x)", [1] * 4)


def onnx_shrinking(factor):
    return node('y = Resize<mode = "linear", antialias = 1>(x, "", "", n)', [factor], [1])


def onnx_transposed(taps):
    return node("y = ConvTranspose<strides = [3]>(x, x)", [1, 1, taps])


def onnx_hann(length):
    return node("w = HannWindow(n)  y = Size(w)", [1], [length])


def onnx_causal_filter(taps):
    return node("y = CausalConvWithState(x, x)", [1, 1, taps])


def onnx_functions(depth, body="y = local.f{}(x)"):
    callers = (f"f{n + 1}(x) => (y) {{ {body.format(n, n)} }}" for n in range(depth - 1))
    graph = f"(float[2] x) => (float[2] y) {{ y = local.f{depth - 1}(x) }}"
    return model(graph, "f0(x) => (y) { y = Neg(x) }", *callers)


def onnx_loop(rounds, depth=1, is_counted=True):
    nodes = "y0 = Neg(x0)"
    for n in range(depth):
        test, count = (f"Identity(c{n})", "n") if is_counted else (f"Less(i{n}, n)", '""')
        nodes = f"""y{n + 1} = Loop<body = b(int64 i{n}, bool c{n}, float[2] x{n})
            => (bool d{n}, float[2] y{n}) {{ d{n} = {test}  {nodes} }}>({count}, "", x{n + 1})"""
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
    "made-rank": (lambda n: [f"a[{'None,' * n}]", "a=f32"], 16, 16000, "the limit is 16"),
    "made-elements": (lambda n: [f"broadcast_to(a, {n})", "a=i8"], 2**56 - 1, 2**62, "too large"),
    "formula": (joined, 128, 1000, "256 terms and factors"),
    "window": (lambda n: [f"max_pool2d(a, 1, {n})", "a=1x1x1x1xf32"], 2**24, 2**56, "to 16777216"),
    "group": (quantized_product, 2**24, 2**62, "to 16777216"),
    "taps": (lambda n: transposed(n, 3, 1), 65536, 2**50, "at most 65536 taps"),
    "phases": (lambda n: transposed(n, 65536, 3), 32, 65536, "at most 32 taps"),
    "npy-rank": (lambda n: npy((1,) * n, 1014), 16, 64, "the limit is 16"),
    "npy-header": (lambda n: npy(header_bytes=n), MIB, 50 * MIB, "the limit is 1048576"),
    "json-nesting": (lambda n: tensor(note=brackets(n - 2)), 32, MIB, "nested too deeply"),
    "brackets": (lambda n: mlir(function(brackets(n - 2))), 256, MIB, "more than 256 deep"),
    "signs": (lambda n: affine("-" * (n - 4) + "i"), 256, MIB, "more than 256 deep"),
    "terms": (lambda n: affine(" + ".join(("ij" * n)[: n - 3])), 256, MIB, "more than 256 deep"),
    "call-stack": (call_stack, 1022, 100000, "aliases more than 2048 deep"),
    "doubling": (doubling_aliases, 16, 200, "an alias that stands for more than 1048576"),
    "arguments": (lambda n: mlir(function(arguments=n)), 1024, 50000, "the limit is 1024"),
    "mlir-results": (lambda n: identity("", n), 1024, 50000, "the limit is 1024"),
    "op-results": (last_result, 1024, 2**31, "the limit is 1024 results"),
    "mlir-rank": (lambda n: identity("1x" * n), 16, 5000, "the limit of 16"),
    "mlir-elements": (lambda n: identity(f"{n}x"), 2**56 - 1, 2**62, "too large"),
    "mlir-made-rank": (lambda n: splat("1x" * n), 16, 5000, "the limit of 16"),
    "mlir-made-elements": (lambda n: splat(f"{n}x"), 2**56 - 1, 2**62, "too large"),
    "calls": (calls, 1000, 20000, "more than 1000"),
    "tuple": (lambda n: [f"concat(({'a,' * n}))", "a=2xf32"], 1024, 16000, "at most 1024 items"),
    "onnx-inputs": (onnx_inputs, 1024, 50000, "the limit is 1024"),
    "onnx-outputs": (onnx_outputs, 1024, 50000, "the limit is 1024"),
    "onnx-formula": (onnx_joined, 128, 1000, "256 terms and factors"),
    "onnx-rank": (lambda n: node("y = Neg(x)", [1] * n), 16, 50000, "the limit of 16"),
    "onnx-elements": (lambda n: node("y = Neg(x)", [n]), 2**56 - 1, 2**62, "too large"),
    "onnx-made-rank": (lambda n: node("y = Reshape(x, n)", [1], [1] * n), 16, 99, "limit is 16"),
    "onnx-made-elements": (lambda n: node("y = Expand(x, n)", [1], [n]), 2**56 - 1, 2**62, "large"),
    "onnx-padding": (onnx_padding, 2**28 - 2, 2**31 - 1, "too large"),
    "onnx-branches": (onnx_branches, 31, 5000, "nest more than 100 messages"),
    "onnx-scan": (onnx_scan, 256, 2**50, "256"),
    "onnx-top": (lambda n: node("y, at = TopK(x, n)", [99], [n]), 32, 2**62, "from 1 to 32"),
    "onnx-scatter": (onnx_scatter, 32, 50000, "up to 32"),
    "onnx-indices": (lambda n: onnx_pool([n], "y, at"), 256, 2**31 - 1, "at most 256 elements"),
    "onnx-planes": (lambda n: onnx_pool([n, 1, 1]), 1024, 2**31 - 1, "at most 1024 taps"),
    "onnx-taps": (onnx_transposed, 65536, 2**50, "at most 65536 taps"),
    "onnx-lrn": (lambda n: node(f"y = LRN<size = {n}>(x)", [1, 2]), 255, 2**62, "from 1 to 255"),
    "onnx-causal": (onnx_causal_filter, 64, 2**50, "1 to 64 taps"),
    "onnx-resize": (lambda n: node('y = Resize(x, "", "", n)', [1], [n]), 2**24, 2**50, "2^24"),
    "onnx-functions": (onnx_functions, 64, 20000, "more than 64 deep"),
    "onnx-rounds": (onnx_loop, 256, 2**62, "256"),
    "onnx-antialias": (onnx_shrinking, 256, 2**24, "at least 1/256"),
    "onnx-hann": (onnx_hann, 2**24, 2**62, "at most 2^24"),
    "tile": (tile, 16384, 2**62, "16384"),
}


@pytest.mark.parametrize("limit", LIMITS)
def test_limit(limit):
    arguments, most, far, cause = LIMITS[limit]
    assert "func.func" in epifuse("compile", *arguments(most), *LINALG).stdout
    assert cause in refusal(*arguments(most + 1))
    assert cause in refusal(*arguments(far))


def test_equal_sizes_are_one_term_of_a_formula():
    epifuse("compile", *joined(130, "N"), "-o", "k.o")
    assert "130*N" in Path("k.h").read_text()


def test_an_alias_is_no_result_number():
    arguments = mlir("#2000 = 1\n" + function("#2000"))
    assert "arith.addf" in epifuse("compile", *arguments, *LINALG).stdout


def test_many_results_that_may_each_overwrite_many_operands():
    names = [f"a{index}" for index in range(200)]
    arguments = [", ".join(f"-{name}" for name in names), *(f"{name}=Mx3x4xf32" for name in names)]
    epifuse("compile", *arguments, "-o", "k.o", preexec_fn=partial(set_caps, seconds=30))
    assert f"with the same strides, as: {', '.join(names)}." in Path("k.h").read_text()


def test_a_small_model_that_unfolds_without_end():
    doubling = onnx_functions(60, "h = local.f{}(x)  y = local.f{}(h)")
    assert "more than 500000 nodes" in refusal(*doubling)
    assert "more than 500000 nodes" in refusal(*onnx_loop(256, depth=5))
    branch = "b() => (float[2] z) {{ h = local.f{}(x)  z = local.f{}(h) }}"
    hidden = f"c = Constant<value = bool {{{{1}}}}>()  y = If<then_branch = {branch}>(c)"
    assert "more than 500000 nodes" in refusal(*onnx_functions(30, hidden))


@pytest.mark.slow
def test_loops_that_only_their_conditions_end():
    nested = onnx_loop(200, depth=4, is_counted=False)
    assert "more than 500000 nodes" in refusal(*nested, mapped=256 * MIB, seconds=15)


def test_groups_take_no_memory_while_compiling():
    arguments = model(f"""(uint8[1, {MIB**2}, 1, 1] x, int8[{MIB**2}, 2, 1, 1] w) => (float[] y)
        <float s = {{1}}, float[2] t = {{1, 2}}> {{
        a = DequantizeLinear(x, s)  v = DequantizeLinear(w, t)
        y = ConvTranspose<group = {MIB**2}>(a, v) }}""")
    text = epifuse("compile", *arguments, *LINALG, preexec_fn=set_caps).stdout
    assert f"-> (tensor<1x{2 * MIB**2}x1x1xf32>" in text


def test_a_constant_that_doubles_takes_no_memory_while_compiling():
    doubling = "".join(f"c{step + 1} = Concat<axis = 0>(c{step}, c{step}) " for step in range(40))
    arguments = model(f"""(float[1] x) => (float[] y) <float[2] c0 = {{1, 2}}> {{
        {doubling} y = Add(c40, x) }}""")
    text = epifuse("compile", *arguments, *LINALG, preexec_fn=set_caps).stdout
    assert f"-> (tensor<{2**41}xf32>" in text


def test_an_expression_beyond_any_command_line():
    code = f"import epifuse; epifuse.compile('x = x;' * {MIB // 4} + 'x')"
    # Each of NumPy's threads would take memory of its own.
    environment = {**os.environ, "OPENBLAS_NUM_THREADS": "1"}
    failure = execute(sys.executable, "-c", code, status=1, env=environment, preexec_fn=set_caps)
    assert "ValueError: the expression is too long" in failure.stderr
    assert "1048576 in all" in failure.stderr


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
