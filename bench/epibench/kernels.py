"""Compiles kernels with the epifuse command, as a user would, and keeps them until it changes."""

import os
import re
import shlex
import shutil
import time
import zlib
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .adapter import stage_names, write_adapter
from .programs import Program, Stage
from .shapes import Shape
from .tools import OUTPUT, SOURCES, fingerprint, run

_FOLDER = OUTPUT / "kernels"


@dataclass(frozen=True)
class Kernel:
    """A way to compile a program."""

    epifuse: Path
    program: Program
    pack: bool = False
    options: tuple[str, ...] = ()
    environment: tuple[tuple[str, str], ...] = ()
    static_shape: Shape | None = None

    @property
    def gives_reference_bits(self) -> bool:
        return self.program.has_exact_reference and "--reassociate" not in self.options

    @property
    def static_sizes(self) -> dict[str, int]:
        """Those of `static_shape`. With constant weights, only the sizes that they have."""
        if not (shape := self.static_shape):
            return {}
        sizes = {"B": shape.batch, "M": shape.m, "K": shape.k, "N": shape.n}
        if self.program.group_size:
            sizes["G"] = shape.k // self.program.group_size
        fixed = "".join(item.sizes for item in self.program.stages[0].operands if item.constant)
        return {letter: size for letter, size in sizes.items() if not fixed or letter in fixed}

    def with_constants(self, shape: Shape, **arrays: NDArray[Any]) -> "Kernel":
        """The kernel that holds these operands, and takes any number of rows."""
        folder = _FOLDER / fingerprint(
            *(zlib.crc32(each.tobytes()) for each in arrays.values()), shape
        )
        folder.mkdir(parents=True, exist_ok=True)
        files = {name: folder / f"{name}.npy" for name in arrays}
        for name, file in files.items():
            np.save(file, arrays[name])
        (stage,) = self.program.stages
        operands = tuple(replace(item, constant=files.get(item.name)) for item in stage.operands)
        program = replace(self.program, stages=(replace(stage, operands=operands),))
        return replace(self, program=program, pack=False, static_shape=shape)


@dataclass(frozen=True)
class Variant:
    """A change to how kernels are compiled, to be measured beside the usual way."""

    name: str
    options: tuple[str, ...]
    environment: tuple[tuple[str, str], ...]

    def apply(self, kernel: Kernel) -> Kernel:
        return replace(
            kernel,
            epifuse=Path(dict(self.environment).get("EPIFUSE", kernel.epifuse)).resolve(),
            options=kernel.options + self.options,
            environment=self.environment,
        )


def parse_variant(text: str) -> Variant:
    name, equals, rest = text.partition("=")
    if not equals or not re.fullmatch(r"[\w.+-]+", name):
        raise ValueError(f"'{text}' is no variant; write NAME='[VARIABLE=VALUE]... [OPTION]...'")
    words, environment = shlex.split(rest), []
    while words and (setting := re.fullmatch(r"(\w+)=(.*)", words[0])):
        environment.append((setting[1], setting[2]))
        del words[0]
    return Variant(name, tuple(words), tuple(environment))


def compile_stage(kernel: Kernel, stage: Stage, output: Path) -> None:
    static, words = kernel.static_sizes, []
    for operand in stage.operands:
        sizes = "x".join(str(static.get(letter, letter)) for letter in operand.sizes)
        value = f"{operand.constant}:" if operand.constant else f"{sizes}x"
        words.append(f"{operand.name}={value}{operand.type}")
    for operand in stage.operands:
        if kernel.pack and operand.is_weight:
            words += ["--pack", operand.name]
    words += [*kernel.options, "-o", str(output)]
    environment = os.environ | dict(kernel.environment)
    run(kernel.epifuse, "compile", stage.expression, *words, environment=environment)


def link_kernel(kernel: Kernel, *link_words: str | Path) -> Path:
    """Compiles the stages, and links them and their adapter as `link_words` tell clang to."""
    adapter = write_adapter(kernel.program, kernel.pack, kernel.static_sizes)
    folder = _FOLDER / fingerprint(
        kernel, kernel.epifuse, adapter, SOURCES / "Adapter.h", *link_words
    )
    linked = folder / "linked"
    if linked.exists():
        return linked
    folder.mkdir(parents=True, exist_ok=True)
    objects = [folder / f"{name}.o" for name in stage_names(kernel.program)]
    for stage, output in zip(kernel.program.stages, objects, strict=True):
        compile_stage(kernel, stage, output)
    (folder / "adapter.c").write_text(adapter)
    inputs = [folder / "adapter.c", *objects]
    run("clang-22", "-O2", "-fuse-ld=lld", f"-I{SOURCES}", *link_words, *inputs, "-o", linked)
    return linked


def build_shared_object(kernel: Kernel) -> Path:
    return link_kernel(kernel, "-shared", "-fPIC", "-Wl,-Bsymbolic", "-Wl,--no-undefined")


def discard_old_kernels() -> None:
    """Each build of the compiler leaves its own kernels behind."""
    an_hour_ago = time.time() - 3600
    for folder in _FOLDER.glob("*"):
        if folder.stat().st_mtime < an_hour_ago:
            shutil.rmtree(folder)
