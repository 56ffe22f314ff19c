"""Builds the picture classifier into FOLDER/TARGET, and prints each command that it runs."""

import argparse
import json
import shlex
import subprocess
from pathlib import Path

HERE = Path(__file__).resolve().parent
BUILD = HERE.parents[1] / "build"
COMPILERS = {"host": ["clang-22"], "riscv64": ["riscv64-linux-gnu-gcc", "-static"]}


def run(*command: str | Path) -> None:
    print(shlex.join(map(str, command)), flush=True)
    subprocess.run(command, check=True)


def export(model: Path, labels: Path) -> None:
    """Writes the network, for one picture of any size, and its classes' names as C strings."""
    import timm
    import torch
    from timm.data.imagenet_info import ImageNetInfo

    names = ImageNetInfo().label_descriptions()
    labels.write_text("".join(f"{json.dumps(name)},\n" for name in names))
    unfinished = model.with_suffix(".unfinished")
    torch.onnx.export(
        timm.create_model("hf-hub:timm/resnet18.a1_in1k", pretrained=True).eval(),
        (torch.zeros(1, 3, 224, 256),),
        unfinished,
        input_names=["picture"],
        output_names=["logits"],
        dynamic_shapes=({2: "height", 3: "width"},),
        external_data=False,
        verbose=False,
    )
    unfinished.rename(model)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--target", choices=COMPILERS, default="host")
    parser.add_argument("--folder", type=Path, default=BUILD / "examples")
    given = parser.parse_args()
    folder = given.folder / given.target
    folder.mkdir(parents=True, exist_ok=True)

    model, code = given.folder / "resnet18.onnx", folder / "resnet18.o"
    if not model.exists():
        export(model, given.folder / "labels.inc")
    run(BUILD / "bin/epifuse", "compile", model, "--target", given.target, "-o", code)
    options = ["-O2", "-Wall", "-Wextra", "-Werror", f"-I{folder}", f"-I{given.folder}"]
    program = folder / "classify"
    run(*COMPILERS[given.target], *options, HERE / "classify.c", code, "-lm", "-o", program)


if __name__ == "__main__":
    main()
