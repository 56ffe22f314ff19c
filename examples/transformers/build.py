"""Builds one of the two examples into FOLDER/TARGET, and prints each command that it runs."""

import argparse
import shlex
import subprocess
import sys
from pathlib import Path

from huggingface_hub import hf_hub_download

from tokenizer_tables import MINILM, SMOLLM2, write_byte_pairs, write_wordpiece

HERE = Path(__file__).resolve().parent
BUILD = HERE.parents[1] / "build"
COMPILERS = {"host": ["clang-22"], "riscv64": ["riscv64-linux-gnu-gcc", "-static"]}


def run(*command: str | Path) -> None:
    print(shlex.join(map(str, command)), flush=True)
    subprocess.run(command, check=True)


def export_once(repository: str, file: Path) -> None:
    if not file.exists():
        unfinished = file.with_suffix(".unfinished")
        script = HERE.parent / "export/hf_export.py"
        run(sys.executable, script, repository, unfinished, "--torchscript")
        unfinished.rename(file)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("example", choices=("similarity", "generate"))
    parser.add_argument("--target", choices=COMPILERS, default="host")
    parser.add_argument("--folder", type=Path, default=BUILD / "examples")
    parser.add_argument("--quantize", choices=("i8", "i4"), help="the type of the weights")
    given = parser.parse_args()
    folder = given.folder / given.target
    folder.mkdir(parents=True, exist_ok=True)

    compile_model: list[str | Path] = [BUILD / "bin/epifuse", "compile", "--target", given.target]
    if given.quantize:
        compile_model += ["--quantize", given.quantize]
    if given.example == "similarity":
        code, tokenizer = folder / "minilm.o", "wordpiece.c"
        write_wordpiece(folder)
        run(*compile_model, hf_hub_download(MINILM, "onnx/model.onnx"), "-o", code)
    else:
        code, tokenizer = folder / "smollm2.o", "bytepairs.c"
        write_byte_pairs(folder)
        export_once(SMOLLM2, model := given.folder / "smollm2.onnx")
        run(*compile_model, model, "--weights", code.with_suffix(".weights"), "-o", code)

    sources = [HERE / name for name in (f"{given.example}.c", tokenizer, "text.c")]
    options = ["-O2", "-Wall", "-Wextra", "-Werror", f"-I{folder}"]
    run(*COMPILERS[given.target], *options, *sources, code, "-lm", "-o", folder / given.example)


if __name__ == "__main__":
    main()
