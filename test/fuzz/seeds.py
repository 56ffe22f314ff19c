"""`seeds.py FOLDER` writes each fuzzer's first inputs and its dictionary, and arrays to name."""

import io
import lzma
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
from onnx import TensorProto, helper, numpy_helper
from onnx.parser import parse_model
from safetensors.numpy import save

TESTS = Path(__file__).parents[1]
VALUES = np.arange(6).reshape(2, 3)
TYPES = ["f32", "f16", "bf16", "i64", "i32", "i8", "u8", "i4"]
FUNCTIONS = (
    "relu fmax fmin maximum minimum clip where abs sqrt exp log tanh erf sigmoid silu gelu "
    "gelu_tanh leaky_relu hardswish round dequant floor ceil rsqrt log1p expm1 softplus sin cos "
    "sum mean max min argmax argmin softmax log_softmax layer_norm rms_norm attention concat "
    "reshape transpose swapaxes broadcast_to arange conv2d conv_transpose2d max_pool2d avg_pool2d "
    "quantize"
)
SYNTAX = "[ ] ... :: ** // -1 None True axis= keepdims= causal= .shape .shape[0] .sum("
SETTINGS = "stride= padding= dilation= groups= output_padding= group="
EXTREMES = ["0", "1", "2147483648", "4294967296", "72057594037927935", "9223372036854775807"]
OPERAND_WORDS = [*TYPES, *EXTREMES, "x", "?", ":", "=", "M", ".npy", ".safetensors", "nan", "1e39"]


def npy(array, version=None):
    stream = io.BytesIO()
    np.lib.format.write_array(stream, np.asanyarray(array), version)
    return stream.getvalue()


def expression():
    inputs = [
        "relu(a @ b + bias)",
        "h = gelu(x @ w1 + b1); (h @ w2.T, -h)",
        "silu(x @ g) * (x @ u)\nx=BxMx8xf16\ng=8xNxbf16\nu=1x8xNxf32",
        "i8(clip(round((a - z) @ (b - 1) * 0.5), -128, 127))\na=MxKxu8\nb=KxNxi8\nz=u8",
        "x @ dequant(w, s)\nx=64xf32\nw=64x4xi4\ns=2x4xf16",
        "x @ dequant(w, s).mT\nx=3xf32\nw=x.npy:i4\ns=v.npy",
        "where(x @ v >= 1_0, leaky_relu(s, 1e-3), inf / 2)\nx=x.npy\nv=v.npy\ns=0.5",
        "fmax(x.mT @ w, 2 * 3 - 1) != n\nx=x.npy\nw=m.safetensors:w\nn=7:i8",
        "sum(x ** 2, axis=(0, -1), keepdims=True) / x.mean(1) + argmax(x)\nx=BxBxNxf16",
        "softmax(layer_norm(x, g, None, eps=1e-3)) + rms_norm(x, g) ** -0.5\nx=Mx8xf32\ng=8xf32",
        "attention(q, k, k, mask=m, causal=True)\nq=Bx4xSx8xf32\nk=Bx2xTx8xf32\nm=SxTxf32",
        "t[i, None, 1:-1:2] + t[i[::-1], ..., -1][:, None, None]\nt=9xNxf32\ni=Sxi64",
        "concat((x[:, N // 2:], -x[:, :N // 2], x[:1]), axis=-1)[arange(1, 3)]\nx=1xNxi8",
        "x.reshape(x.shape[:-1] + (2, -1)).transpose(1, 0, 2).swapaxes(0, -1)\nx=Mx6xu8",
        "reshape(broadcast_to(v, (*x.shape, 3)), (x.shape[0] * 3, -1))\nx=x.npy\nv=v.npy",
        "conv2d(x, w, stride=(2, 1), padding=1, groups=2)\nx=BxHxWx4xf32\nw=3x3x2x6xf32",
        "conv_transpose2d(x, w, 2, (1, 0, 2, 1), 1, 3)\nx=1xHx5x4xu8\nw=3x2x4x6xi8",
        "avg_pool2d(max_pool2d(x[None, ..., None], 2, 1, 1, 1), (1, 2))\nx=x.npy",
        "quantize(x) @ dequant(w, s, z, group=32)\nx=Mx40xf32\nw=40xNxu4\ns=2xNxf16\nz=Nxu4",
    ]
    words = [f"{name}(" for name in [*FUNCTIONS.split(), *TYPES]]
    words += [*SYNTAX.split(), *SETTINGS.split()]
    return inputs, [*words, *OPERAND_WORDS, ".T", ".mT", " @ ", "; ", "<=", "==", "\nb=x.npy"]


def operand():
    values = "MxKxf32 ?x768xbf16 u8 -1.5e3 128:u8 inf:f16 x.npy x.npy:i4 m.safetensors:w:f16"
    return [f"a={value}" for value in values.split()], OPERAND_WORDS


def npy_files():
    kinds = ["<f4", ">f4", "<f2", ">f8", "<i8", ">u2", "<u8", "i1", "?"]
    inputs = [npy(VALUES.astype(kind, order)) for kind in kinds for order in "CF"]
    inputs += [npy(np.float32(1), (2, 0)), npy(np.zeros((0, 3)), (3, 0)), npy(np.zeros(1, "f4,i4"))]
    return inputs, [*EXTREMES, *kinds, "<V2", "|O", "True", "False", "'shape'", "L", ", "]


def safetensors():
    kinds = ["float32", "float16", "float64", "int8", "int64", "uint16", "bool"]
    inputs = [save({"w": VALUES.astype(kind), "b": VALUES[0]}, {"a": "b"}) for kind in kinds]
    return inputs, [*EXTREMES, "BF16", "U32", "-1", "1e3", "null", "[]", '"w"', "\\u0077", "//"]


def stored_forms():
    """Tensors as raw data that is large enough to be left in the file, and as external data."""
    start = '<ir_version: 10, opset_import: ["" : 23]> g (float[M, 2] x) => (float[] y)'
    large = numpy_helper.from_array(np.ones((2, 512), "f4"), "w")
    external = TensorProto(name="w", data_type=TensorProto.FLOAT, dims=[2, 3])
    external.data_location = TensorProto.EXTERNAL
    for key, value in {"location": "x.npy", "offset": "128", "length": "24"}.items():
        external.external_data.add(key=key, value=value)
    nibbles = TensorProto(name="w", data_type=TensorProto.INT4, dims=[2, 3], raw_data=b"abc")
    for tensor in large, external, nibbles:
        model = parse_model(f"{start} {{ v = Cast<to=1>(w)  y = MatMul(x, v) }}")
        model.graph.initializer.append(tensor)
        yield model
        model.graph.initializer.pop()
        model.graph.node.append(helper.make_node("Constant", [], ["w"], value=tensor))
        yield model


def onnx():
    lines = Path(__file__).with_name("graphs.txt").read_text().replace("\n  ", " ").splitlines()
    lines = [line for line in lines if line and not line.startswith("#")]
    values = [line for line in lines if re.match(r"\w+(\[.*?\])? \w( = .*)?$", line)]
    domains = '"" : 23, "com.microsoft" : 1, "ai.onnx.ml" : 3, "local" : 1'
    function = "f<a>(x) => (y) { y = LeakyRelu<alpha: float = @a>(x) }"

    inputs = []
    for nodes in (line for line in lines if line not in values):
        words = set(re.findall(r"\w+", nodes))
        used = [value for value in values if value.split(" = ")[0][-1] in words]
        constants = ", ".join(value for value in used if " = " in value)
        arguments = ", ".join(value for value in used if " = " not in value)
        text = f"<ir_version: 10, opset_import: [{domains}]> g ({arguments}) => (float[] y)"
        text += f" <{constants}> {{ {nodes} }}"
        if "local." in nodes:
            text += f' <domain: "local", opset_import: ["" : 23]> {function}'
        inputs.append(parse_model(text).SerializeToString())
    inputs += [model.SerializeToString() for model in stored_forms()]
    return inputs, sorted(set(re.findall(r"\w{3,}", " ".join(lines))))


def packed_header():
    offset, width = 8, 12
    edits = [[], [width, 1], [width, 0, width + 1, 4], [offset, 40], [width, 64, offset, 104]]
    inputs = [bytes([kernel, 4, 9, 11, 1, *edit]) for kernel in range(6) for edit in edits]
    return inputs, [bytes([width, 1 << shift]) for shift in range(8)]


def weight_file():
    cut, summed = 1, 2
    edits = [[], [4, 0, 2], [8, 0, 1], [20, 0, 7], [40, 0, 1], [70, 0, 9], [0, 4, 255]]
    starts = [[0, 0, 0], [summed, 0, 0], [cut, 31, 0], [cut | summed, 0, 1], [cut, 0, 128]]
    inputs = [[model, *start, *edit] for model in range(4) for start in starts for edit in edits]
    return list(map(bytes, inputs)), [bytes([place, 0]) for place in range(0, 96, 4)]


def mlir():
    files = sorted((TESTS / "frontend/mlir/inputs").rglob("*.mlir"))
    inputs = [path.read_bytes() for path in files]
    exported = sorted((TESTS / "frontend/mlir/inputs/exported").glob("*.xz"))
    inputs += [lzma.decompress(path.read_bytes()) for path in exported]
    inputs = [text for text in inputs if len(text) < 20000]
    ops = {op for text in inputs for op in re.findall(rb"\b[a-z_]+\.[a-z_.0-9]+ ", text)}
    return inputs, [*sorted(ops), *TYPES, *EXTREMES, "?x", "index", "-1", "#map", "floordiv"]


def target():
    inputs = [
        "host",
        "x86-64-v3\nznver3",
        "aarch64-sve\nneoverse-v1",
        "riscv64\nspacemit-x60",
        "riscv64\n\nrv64gcv_zvl256b_zvfh_xsmtvdot\nlp64d",
        "riscv32\n\nrv32imafc_zve32f_zvl128b\nilp32f",
    ]
    return inputs, ["_zve64x", "_zvl65536b", "_zicfilp", "2p0", "rva23u64", "native", "+", "lp64"]


def own_output():
    release = TESTS / "release/0.1.0"
    files = [release / "include/dense.h", release / "stages/dense.riscv64.fused.mlir"]
    files.append(TESTS / "integrations/onnxruntime/released/fast.so")
    inputs = [path.read_bytes() for path in files]
    assembler = ["clang-22", "-c", "-x", "assembler", "-", "-o", "-"]
    for source in b'.file "epifuse"\nf: ret', b'.ident "epifuse"':
        inputs.append(subprocess.check_output(assembler, input=source))
    inputs += ['\t.text\n\t.file\t"epifuse"\n', "; ModuleID = 'epifuse'\n", "EPFS\1"]
    return inputs, ["epifuse", "epifuse.job", "epifuse_reference", ".comment", "module "]


def as_bytes(text):
    return text if isinstance(text, bytes) else text.encode()


def write_seeds(folder):
    targets = {"npy": npy_files, "packed-header": packed_header}
    targets |= {"own-output": own_output, "weight-file": weight_file}
    targets |= {
        make.__name__: make for make in (expression, operand, safetensors, onnx, mlir, target)
    }
    for name, make in targets.items():
        inputs, words = make()
        (folder / name).mkdir(parents=True, exist_ok=True)
        for index, contents in enumerate(inputs):
            (folder / name / f"seed-{index}").write_bytes(as_bytes(contents))
        escaped = ("".join(f"\\x{byte:02x}" for byte in as_bytes(word)) for word in words)
        (folder / f"{name}.dict").write_text("".join(f'"{word}"\n' for word in escaped))
    (folder / "x.npy").write_bytes(npy(VALUES.astype("f4")))
    (folder / "v.npy").write_bytes(npy(VALUES[1].astype("f2")))
    (folder / "m.safetensors").write_bytes(save({"w": VALUES.astype("i1")}))


if __name__ == "__main__":
    write_seeds(Path(sys.argv[1]))
