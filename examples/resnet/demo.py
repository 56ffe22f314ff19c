"""Classifies a photograph with a pretrained ResNet-18, on the host and on RVV under qemu."""

import argparse
import subprocess
import sys
from pathlib import Path

from matplotlib.cbook import get_sample_data
from PIL import Image, ImageOps

HERE = Path(__file__).resolve().parent
BUILD = HERE.parents[1] / "build"
MACHINES: dict[str, tuple[str, list[str | Path]]] = {
    "host": ("This CPU", []),
    "riscv64": (
        "RVV, VLEN 256, under qemu",
        [BUILD / "qemu/qemu-riscv64", "-cpu", "rv64,v=true,vlen=256"],
    ),
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("picture", nargs="?", type=Path, help="by default, one of Grace Hopper")
    parser.add_argument("--side", type=int, default=224, help="the pixels of its shorter side")
    parser.add_argument("--folder", type=Path, default=BUILD / "examples")
    given = parser.parse_args()
    if given.side < 1:
        parser.error("--side must be at least 1")

    source = given.picture or get_sample_data("grace_hopper.jpg", asfileobj=False)
    try:
        picture = ImageOps.cover(Image.open(source).convert("RGB"), (given.side, given.side))
    except OSError as error:
        parser.error(f"cannot read the picture: {error}")
    given.folder.mkdir(parents=True, exist_ok=True)
    picture.save(photo := given.folder / "photo.ppm")

    print("\nResNet-18 (timm/resnet18.a1_in1k), as one C function:\n", flush=True)
    for target in MACHINES:
        options = [f"--target={target}", f"--folder={given.folder}"]
        if status := subprocess.call([sys.executable, HERE / "build.py", *options]):
            return status

    print(f"\nThe likeliest classes of {Path(source).name}, at {picture.width}x{picture.height}:")
    answers = set()
    for target, (machine, emulator) in MACHINES.items():
        print(f"\n{machine}", flush=True)
        command = [*emulator, given.folder / target / "classify", photo]
        answer = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
        print("\n".join(f"    {line}" for line in answer.splitlines()))
        answers.add(answer)
    if len(answers) != 1:
        print("\nThe results differ, which is a fault in epifuse.", file=sys.stderr)
        return 1
    print("\nBoth machines give the same probabilities.")
    return 0


if __name__ == "__main__":
    sys.exit(main())
