"""Writes the files beside it: MODEL.SIZES.ROUTE.mlir.xz, just as each tool printed them.

No test runs this, so none needs the tools. Each file's first line names their versions.

    python -m venv --system-site-packages tools    # with the packages of requirements.txt
    tools/bin/pip install torch-mlir iree-base-compiler iree-turbine
    tools/bin/pip install --no-deps --target older iree-compiler==20241104.1068
    PYTHONPATH=test tools/bin/python test/frontend/mlir/inputs/exported/write.py older
"""

import lzma
import subprocess
import sys
import tempfile
from importlib.metadata import distributions, version
from pathlib import Path

import torch
from iree.turbine import aot
from torch_mlir import fx

from support.small_models import EXPORTED_SIZES, MODELS, make_inputs, make_model

TOOLS = Path(sys.executable).parent
COMMON = "perceptron softmaxes layer_norm broadcasts network"


def run(*command):
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def named_axes(name):
    shapes = (text.split() for text in MODELS[name][1])
    return [{i: word for i, word in enumerate(shape) if word.isalpha()} for shape in shapes]


def exported(name, is_dynamic):
    sizes = [dict.fromkeys(axes, torch.export.Dim.DYNAMIC) for axes in named_axes(name)]
    inputs = make_inputs(name, EXPORTED_SIZES)
    return torch.export.export(
        make_model(name), inputs, dynamic_shapes=sizes if is_dynamic else None
    )


def imported_onnx(name, is_dynamic, folder):
    inputs = make_inputs(name, EXPORTED_SIZES)
    axes = {f"x{index}": each for index, each in enumerate(named_axes(name))}
    options = {"input_names": list(axes), "dynamic_axes": axes if is_dynamic else None}
    path = folder / "model.onnx"
    torch.onnx.export(make_model(name), inputs, path, dynamo=False, opset_version=20, **options)
    run(TOOLS / "iree-import-onnx", path, "-o", folder / "torch.mlir")
    return folder / "torch.mlir"


def torch_mlir(name, is_dynamic, _):
    module = fx.export_and_import(exported(name, is_dynamic), output_type="linalg-on-tensors")
    return f"torch-mlir {version('torch-mlir')}", str(module)


def iree_onnx(*model):
    text = run(TOOLS / "iree-compile", imported_onnx(*model), "--compile-to=input")
    return f"iree-import-onnx and iree-compile {version('iree-base-compiler')}", text


def turbine(name, is_dynamic, folder):
    # Its formulas of sizes have no division, which a stride needs.
    has_formulas = name not in ("slices", "upsampler")
    module = aot.export(exported(name, is_dynamic), import_symbolic_shape_expressions=has_formulas)
    module.save_mlir(folder / "torch.mlir")
    text = run(TOOLS / "iree-compile", folder / "torch.mlir", "--compile-to=input")
    compiler = version("iree-base-compiler")
    return f"iree-turbine {version('iree-turbine')} and iree-compile {compiler}", text


def older_iree(*model):
    """Its optimizer moves the weights to globals, and forms linalg.softmax."""
    package = next(distributions(name="iree-compiler", path=[sys.argv[1]]))
    compiler = package.locate_file("iree/compiler/_mlir_libs/iree-compile")
    options = ["--iree-hal-target-backends=llvm-cpu", "--iree-opt-data-tiling=false"]
    text = run(compiler, imported_onnx(*model), "--compile-to=global-optimization", *options)
    return f"iree-compile {package.version}, up to global-optimization", text


# The models with static sizes, and those with run-time ones. The tools themselves go wrong on
# some others: torch-mlir casts the encoder's tokens to 1 if its batch is not static, and the
# importer of ONNX divides the variance of the upsampler's groups by -1.
ROUTES = {
    torch_mlir: ("encoder network", f"{COMMON} sentence masked slices"),
    iree_onnx: ("perceptron encoder upsampler", f"{COMMON} encoder"),
    turbine: ("encoder network", f"{COMMON} encoder causal slices upsampler"),
    older_iree: ("encoder", "perceptron softmaxes"),
}


def main():
    for route, lists in ROUTES.items():
        for sizes, names in zip(("static", "dynamic"), lists, strict=True):
            for name in names.split():
                with tempfile.TemporaryDirectory() as folder:
                    tools, text = route(name, sizes == "dynamic", Path(folder))
                note = f"// Written by {tools}, from PyTorch {version('torch')}.\n"
                path = Path(__file__).with_name(f"{name}.{sizes}.{route.__name__}.mlir.xz")
                path.write_bytes(lzma.compress((note + text).encode()))


if __name__ == "__main__":
    main()
