"""How C is built for each target, and what runs it."""

import atexit
import functools
import itertools
import os
import platform
import re
import shutil
import tempfile
from pathlib import Path

from support import BUILD, tool
from support.commands import execute
from support.targets import cpu_has

SOURCES = Path(__file__).parent
HOST = platform.machine()

ARCHITECTURES = {
    "host": HOST,
    "x86-64-v3": "x86_64",
    "x86-64-v4": "x86_64",
    "riscv64": "riscv64",
    "riscv32": "riscv32",
    "aarch64": "aarch64",
    "aarch64-sve": "aarch64",
}

# What a target promises to need, and nothing more.
_RISCV_BASE = "m=true,a=true,f=true,c=true,zicsr=true,zifencei=true"
PLAINEST_CPUS = {
    "x86-64-v3": "Haswell",
    "riscv64": f"rv64i,{_RISCV_BASE},d=true,v=true",
    "riscv32": f"rv32i,{_RISCV_BASE},zve32f=true,elen=32",
    "aarch64": "cortex-a53",
    "aarch64-sve": "a64fx",
}

_RISCV_FLAGS = {
    "riscv64": ("-march=rv64gc", "-mabi=lp64d"),
    "riscv32": ("-march=rv32imafc", "-mabi=ilp32f"),
}


@functools.cache
def _scratch():
    folder = tempfile.mkdtemp(prefix="epifuse-kernels-")
    atexit.register(shutil.rmtree, folder)
    return folder


def new_folder():
    """A folder that lasts as long as this process, since tests share kernels."""
    return Path(tempfile.mkdtemp(dir=_scratch()))


def c_flags(target):
    return (
        f"--target={ARCHITECTURES[target]}-linux-gnu",
        *_RISCV_FLAGS.get(target, ()),
        *("-ffreestanding", "-nostdlibinc", "-fno-stack-protector", "-O1"),
        *("-Wall", "-Wextra", "-Werror"),
    )


@functools.cache
def _harness_object(flags):
    output = new_folder() / "harness.o"
    tool("clang", *flags, "-c", SOURCES / "harness.c", "-o", output)
    return output


def link_harness(adapter, kernel, flags):
    """Links with no library at all, not even the compiler's own."""
    compiled, program = adapter.with_suffix(".o"), adapter.with_suffix("")
    tool("clang", *flags, "-std=c99", "-pedantic", "-I", SOURCES, "-c", adapter, "-o", compiled)
    objects = _harness_object(flags), compiled, kernel
    tool("ld.lld", "--static", "--fatal-warnings", "--entry=start", *objects, "-o", program)
    return program


def symbols_of(path):
    """The words of each line of `nm -P`: a name, a kind, and if it is defined an address."""
    # GNU's tool starts ten times faster than LLVM's, and reads any ELF file whichever format is
    # named. Without one it would load the linkers' plug-ins, and all of LLVM with them.
    listing = execute("nm", "-P", "--target=elf64-little", path).stdout
    return [line.split() for line in listing.splitlines()]


@functools.cache
def _vector_extensions(x86_cpu):
    macros = tool("clang", f"-march={x86_cpu}", "-dM", "-E", "-xc", "/dev/null")
    return set(re.findall(r"__(AVX\w*|FMA|GFNI)__", macros))


def needs_bochs(target, options=()):
    """Whether code that is compiled so may use x86 instructions that this CPU and qemu lack."""
    if not target.startswith("x86"):
        return False
    cores = [core for option, core in itertools.pairwise(options) if option == "--cpu"]
    available = _vector_extensions("x86-64-v3")
    if not os.environ.get("EPIFUSE_TEST_BOCHS"):
        available = available | _vector_extensions("native")
    return any(_vector_extensions(name) - available for name in [target, *cores])


def is_native(target):
    if target == "x86-64-v3":
        return cpu_has("avx2", "fma")
    return target in ("host", "x86-64-v4", HOST) and not needs_bochs(target)


def emulator(machine, cpu=None):
    """The words that go before a program to run it on `machine`."""
    if is_native(machine.target) and not cpu:
        return []
    architecture = ARCHITECTURES[machine.target]
    properties = [cpu or "max"]
    if architecture.startswith("riscv"):
        # Lanes that the code has declared agnostic are filled with NaNs.
        properties += [f"vlen={machine.vlen}", "rvv_ta_all_1s=true", "rvv_ma_all_1s=true"]
    elif machine.vlen:
        properties += [f"sve-default-vector-length={machine.vlen // 8}"]
    return [BUILD / "qemu" / f"qemu-{architecture}", "-cpu", ",".join(properties)]
