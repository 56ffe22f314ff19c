"""What an error message suggests is cut out of it, and run as it is printed."""

import os
import re
import shlex

import numpy as np
import onnx
import pytest

import epifuse as package
from support import EPIFUSE, epifuse, tool
from support.commands import execute
from support.graphs import save_graph

DENSE = "'a @ b' a=8x8xf32 b=8x8xf32"
W = np.ones((8, 8), np.float32)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{EPIFUSE.parent}{os.pathsep}{os.environ['PATH']}")


def shell(command, status=0):
    return execute("sh", "-c", command, status=status)


def suggested(command, pattern):
    """The part of the command's refusal that the pattern's group matches."""
    message = shell(command, status=2).stderr
    found = re.search(pattern, message)
    assert found, message
    return found[1]


def graph(tmp_path, text, **weights):
    """The file as a word of the shell, under a name that has to be quoted."""
    return shlex.quote(save_graph(tmp_path, text, **weights).rename("it's a $model.onnx").name)


@pytest.mark.parametrize(
    "words",
    [
        *("run", "compile", "verify", "explain", "bench", "frobnicate"),
        *("run --frobnicate", f"run {DENSE} --emit asm"),
    ],
)
def test_whole_commands(words):
    found = suggested(f"epifuse {words}", r"(?:as in: |')(epifuse .*?)(?:' lists.*|'\))?\n")
    # The example for verify would run at four vector lengths.
    shell(found + (" --vlen 128" if words == "verify" else ""))


SIZED = {
    "batch": ("float[batch, 8] x", "y = MatMul(x, w)", "batch=128"),
    "unnamed": ("float[?, 8] x", "y = MatMul(x, w)", "D0=128"),
    "odd-names": (
        'float["n $rows", "past + 1", 8] x',
        "y = MatMul(x, w)",
        "n__rows=128 past___1=128",
    ),
    "few-positions": (
        "float[tokens, 8] x, int64[tokens] ids",
        """n = Shape<end = 1>(x)  zero = Constant<value_ints = [0]>()  p = Slice(w, zero, n)
        e = Gather(w, ids)  h = Add(x, p)  y = Add(h, e)""",
        "tokens=8",
    ),
}


@pytest.mark.parametrize("case", SIZED)
def test_sizes_of_a_model(case, tmp_path):
    inputs, nodes, expected = SIZED[case]
    path = graph(tmp_path, f"({inputs}) => (float[] y) {{ {nodes} }}", w=W)
    words = suggested(f"epifuse bench {path}", "; add (.*)")
    assert words == expected
    assert "GFLOPS" in shell(f"epifuse bench {path} {words}").stdout


def test_sizes_of_an_mlir_file_and_of_an_expression(tmp_path):
    text = shell("epifuse compile 'a @ b' a=MxKxf32 b=Kx8xf32 --emit mlir --stage linalg").stdout
    (tmp_path / "plain.mlir").write_text(re.sub(r" \{epifuse\.[^}]*\}", "", text))
    for command in ("epifuse bench plain.mlir", "epifuse bench 'a @ b' a=MxKxf32 b=KxNxf32 K=3"):
        shell(f"{command} {suggested(command, '; add (.*)')}")


def test_sizes_keep_the_work_small():
    command = "epifuse bench 'exp(x)' x=AxBxCxDxf32"
    assert suggested(command, "; add (.*)") == "A=1 B=128 C=128 D=128"


@pytest.mark.parametrize(
    "words",
    [
        "bench 'relu(a @ b)' a=Mx8xf32 b=w.npy M=4 --pack b --target=riscv64 --threads 2 --profile",
        "bench --target riscv64 --vlen 512 --json -- '--x' x=3xf32",
        "verify 'a @ b' a=4x8xu8 b=8x8xi8 --target riscv64 --march rv64gcv_xsmtvdot",
        "run 'a @ b' a=w.npy:u8 b=w.npy:i8 --target riscv64 --march rv64gcv_xsmtvdot -o y.npy",
    ],
)
def test_a_self_test_for_what_cannot_run_here(words, tmp_path):
    np.save("w.npy", W)
    shell(suggested(f"epifuse {words}", r"\n  (epifuse .*)"))
    risc_v = (243).to_bytes(2, "little")
    assert (tmp_path / "selftest").read_bytes()[18:20] == risc_v


def test_accelerate(tmp_path):
    text = "(float[8, 8] x) => (float y) { p = MatMul(x, w)  y = Det(p) }"
    path = graph(tmp_path, text, w=W)
    for words in (f"compile {path} -o model.o", f"accelerate {path} x=1"):
        shell(suggested(f"epifuse {words}", r"(?:\n  |as in: )(epifuse .*)"))
        assert "MatMul" not in {
            node.op_type for node in onnx.load("it's a $model-fast.onnx").graph.node
        }


def test_tosa_as_bytecode(tmp_path):
    (tmp_path / "tosa.mlir").write_text("""func.func @f(%x: tensor<4xf32>) -> tensor<4xf32> {
      %y = tosa.abs %x : (tensor<4xf32>) -> tensor<4xf32>
      return %y : tensor<4xf32> }""")
    tool("mlir-opt", "tosa.mlir", "--emit-bytecode", "-o", "a b.mlir")
    for path in ("a b.mlir", "a b-text.mlir"):
        shell(suggested(f"epifuse explain '{path}'", r"\n  (mlir-opt.*)"))
    assert "math.absf" in epifuse("explain", "a b-text-linalg.mlir").stdout


BRANCHES = """(float[3] x, bool[1] "use cache") => (float[3] y) { y = If("use cache") <
    then_branch = a () => (float[3] r) { r = Neg(x) },
    else_branch = b () => (float[3] r) { r = Abs(x) }> }"""


@pytest.mark.parametrize(
    "text", [BRANCHES, '(int32[] "x;1") => (int32[] y) { y = Abs("x;1") }'], ids=["flag", "rank"]
)
def test_operands_of_a_model(text, tmp_path):
    command = f"epifuse explain {graph(tmp_path, text)}"
    shell(f"{command} {suggested(command, 'as in (.*)')}")


def test_data_for_a_model(tmp_path):
    command = "epifuse run " + graph(
        tmp_path, '(float[8, 8] "x 1") => (float[] y) { y = Abs("x 1") }'
    )
    np.save("values.npy", W)
    shell(f"{command} {suggested(command, 'as in (.*)')}")


QUANTIZED = "'quantize(x) @ dequant(w, s)' x=8x64xf32 w=64x64xi8 s=2x64xf32"


@pytest.mark.parametrize(
    ("command", "pattern", "addition"),
    [
        (f"compile {DENSE}", "as in (.*)", "{}"),
        (f"compile {DENSE} --emit selftest", "as in (.*)", "{}"),
        (f"explain {DENSE} --tile 0", r"as in (\w+)", "--tile {}"),
        (f"explain {DENSE} --name 2x", "such as (.*)", "--name {}"),
        (f"compile {DENSE} --stage fused", "goes with (.*)", "{}"),
        (f"explain {DENSE} --target riscv64 --cpu x", "such as (.*)", "--cpu {}"),
        (f"explain {DENSE} --target riscv32 --cpu x", "such as (.*)", "--cpu {}"),
        (f"explain {DENSE} --target riscv64 --march rv32imafc", "is for (.*),", "{}"),
        ("explain 'a + b' a=MxNxf32", r"such as (\S+)", "{}"),
        (
            "explain 'a @ b' a=MxKxf32 b=KxNxf32 --max-workspace 1",
            r"needs (\d+)",
            "--max-workspace {}",
        ),
        (f"explain {QUANTIZED} --max-workspace 1", r"needs (\d+)", "--max-workspace {}"),
        (f"explain {QUANTIZED} --max-workspace 1", r"\((--pack)\)", "{0} w {0} s"),
        (
            "explain 'a @ a + f32(arange(8))' a=8x8xf32 --target riscv64 --march rv64gc_zve32f",
            r"add (\w+) to --march",
            "--march rv64gc_zve32f_{}",
        ),
    ],
)
def test_options_to_add(command, pattern, addition):
    shell(f"epifuse {command} {addition.format(suggested(f'epifuse {command}', pattern))}")


@pytest.mark.parametrize(
    ("options", "pattern"),
    [("--target", "choose (.*)"), ("--target riscv32 --mabi", "use one of (.*)")],
)
def test_every_choice(options, pattern):
    command = f"epifuse compile {DENSE} --emit mlir --stage planned {options}"
    for choice in suggested(f"{command} none", pattern).split(", "):
        shell(f"{command} {choice}")


def test_the_nearest_option_is_one_of_the_command():
    shell(f"epifuse explain {DENSE} " + suggested("epifuse explain --verbos", "mean (.*)\\?"))
    assert "did you mean" not in shell("epifuse run x --verbos", status=2).stderr


@pytest.mark.parametrize(
    ("wrong", "pattern", "operands"),
    [
        ("x // y", "write (.*)", "x y"),
        ("a < b < c", "as in (.*)", "a b c"),
        ("concat(a, axis=-1) + b", r"as in (concat.*?-1\))", "a b"),
        ("x[c > 0] + y", "use (.*)", "c x y"),
        ("relu + x", "as in (.*)", "x"),
        ("", "such as '(.*?)'", "a b bias"),
        ("dequant(w, scales) + x", "as in (.*) or", "x w scales"),
        ("dequant(w, scales) + x", " or (.*)", "x w scales"),
    ],
)
def test_expressions(wrong, pattern, operands):
    types = " ".join(f"{name}=8x8x{'i8' if name == 'w' else 'f32'}" for name in operands.split())
    command = f"epifuse compile {{}} {types} --emit mlir --stage fused"
    right = suggested(command.format(shlex.quote(wrong or " ")), pattern)
    shell(command.format(shlex.quote(right)))


def test_python_for_a_file_of_objects():
    names = {"numpy": np, "path": "x.npy", "array": np.array([1, -2], object)}
    np.save("x.npy", names["array"])
    exec(suggested("epifuse run 'abs(x)' x=x.npy", "as in (.*)"), names)
    assert "[1, 2]" in epifuse("run", "abs(x)", "x=x.npy").stdout


@pytest.mark.parametrize(
    ("value", "pattern", "before"),
    [([-1.0], "; (.*) makes one", ""), (np.array([-1.0]), "convert it with (.*)", "value")],
)
def test_python_for_an_argument(value, pattern, before):
    kernel = package.compile("abs(x)")
    with pytest.raises(TypeError) as refusal:
        kernel(value)
    code = before + re.search(pattern, str(refusal.value))[1]
    assert kernel(eval(code, {"numpy": np, "value": value})).tolist() == [1]
