"""Builds a digit classifier into bare-metal firmware, and boots it from flash under qemu.

It sends pictures to the serial port, and compares the answers with this computer's, bit for bit.
"""

import argparse
import json
import os
import shlex
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

FOLDER = Path(__file__).resolve().parent
BUILD = FOLDER.parents[1] / "build"
EPIFUSE = BUILD / "bin" / "epifuse"
MODEL = FOLDER / "digits.onnx"

# qemu wants a file for all of the board's flash.
BOARD_FLASH_BYTES = 32 << 20
NO_MORE_PICTURES = b"\xff"


@dataclass(frozen=True)
class Core:
    march: str
    mabi: str
    target: str
    # One of qemu's with just these extensions.
    cpu: str


CORES = [
    Core("rv32imafc", "ilp32f", "riscv32", "sifive-e34"),
    Core("rv64gc", "lp64d", "riscv64", "sifive-u54"),
]


def call(*words: str | Path, given: bytes = b"") -> str:
    command = [str(word) for word in words]
    print("$", shlex.join(command), file=sys.stderr)
    done = subprocess.run(command, input=given, stdout=subprocess.PIPE, check=False, timeout=600)
    if done.returncode:
        sys.exit(f"{command[0]} ended with status {done.returncode}\n{done.stdout[-200:].decode()}")
    return done.stdout.decode()


def build(core: Core, folder: Path) -> dict[str, int]:
    """Writes flash.bin, and returns what `explain` says of the kernel."""
    kernel: list[str | Path] = [
        MODEL,
        "picture=1x1x8x8xf32",
        "--target",
        core.target,
        "--march",
        core.march,
    ]
    call(EPIFUSE, "compile", *kernel, "-o", folder / "digits.o")
    call(
        "clang-22",
        *(f"--target={core.target}-unknown-elf", f"-march={core.march}", f"-mabi={core.mabi}"),
        *("-mcmodel=medany", "-Os", "-Wall", "-Wextra", "-Werror", "-ffreestanding", "-nostdlib"),
        *("-fuse-ld=lld", "-T", FOLDER / "board.ld", "-I", folder),
        *(FOLDER / source for source in ("start.S", "board.c", "main.c")),
        *(folder / "digits.o", "-o", folder / "firmware.elf"),
    )
    call("llvm-objcopy-22", "-O", "binary", folder / "firmware.elf", folder / "flash.bin")
    os.truncate(folder / "flash.bin", BOARD_FLASH_BYTES)
    figures: dict[str, int] = json.loads(call(EPIFUSE, "explain", *kernel, "--json"))
    return figures


def boot(core: Core, folder: Path, pictures: NDArray[np.uint8]) -> NDArray[np.uint32]:
    """The numbers in the firmware's answer to each picture."""
    flash = str(folder / "flash.bin").replace(",", ",,")
    printed = call(
        f"qemu-system-{core.target}",
        *("-machine", "virt", "-cpu", core.cpu, "-bios", "none", "-icount", "shift=0"),
        *("-drive", f"if=pflash,unit=0,format=raw,readonly=on,file={flash}"),
        *("-nodefaults", "-display", "none", "-serial", "stdio"),
        given=pictures.tobytes() + NO_MORE_PICTURES,
    )
    lines = printed.splitlines()
    return np.array([[int(word, 16) for word in line.split()] for line in lines], np.uint32)


def scores_on_host(pictures: NDArray[np.uint8]) -> NDArray[np.float32]:
    with tempfile.TemporaryDirectory() as scratch:
        given, scores = Path(scratch, "pictures.npy"), Path(scratch, "scores.npy")
        np.save(given, pictures.reshape(-1, 1, 8, 8).astype(np.float32))
        call(EPIFUSE, "run", MODEL, f"picture={given}", "-o", scores)
        return np.asarray(np.load(scores), np.float32)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", type=Path, default=BUILD / "examples" / "firmware")
    parser.add_argument("--pictures", type=int, help="how many to send; by default all 450")
    arguments = parser.parse_args()

    digits = np.load(FOLDER.parent / "digits" / "digits.npz")
    held_out = digits["held_out"][: arguments.pictures]
    pictures, labels = digits["pixels"][held_out], digits["labels"][held_out]
    expected = scores_on_host(pictures).view(np.uint32)

    for core in CORES:
        folder = arguments.folder / core.march
        folder.mkdir(parents=True, exist_ok=True)
        figures = build(core, folder)
        answers = boot(core, folder, pictures)
        if len(answers) != len(pictures) or not np.array_equal(answers[:, 1:11], expected):
            print(f"{core.march} differs from the host, which is a fault in epifuse.")
            return 1
        instructions, stack = answers[:, 11:].max(axis=0)
        print(
            f"{core.march}: {(answers[:, 0] == labels).sum()} of {len(labels)} digits right, "
            "and every score has the host's bits\n"
            f"  flash         {figures['flash_bytes']} bytes\n"
            f"  workspace     {figures['workspace_max']} bytes\n"
            f"  stack         {stack} bytes, of at most {figures['stack_bytes']}\n"
            f"  instructions  {instructions} a picture",
            flush=True,
        )
    return 0


if __name__ == "__main__":
    sys.exit(main())
