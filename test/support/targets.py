"""The targets, and which of them `epifuse run` can execute on this computer."""

from dataclasses import dataclass
from pathlib import Path

import pytest

VECTOR_LENGTHS = {
    "host": [None],
    "x86-64-v3": [None],
    "x86-64-v4": [None],
    "riscv64": [128, 256, 512, 1024],
    "riscv32": [128, 256, 512, 1024],
    "aarch64": [None],
    "aarch64-sve": [128, 256, 512],
}
TARGETS = list(VECTOR_LENGTHS)


def cpu_has(*flags):
    return set(flags) <= set(Path("/proc/cpuinfo").read_text().split())


# qemu emulates every other target. The kernel suite does not mind: it has Bochs.
HAS_AVX512 = cpu_has("avx512f", "avx512bw", "avx512cd", "avx512dq", "avx512vl")
NOT_EXECUTED = [] if HAS_AVX512 else ["x86-64-v4"]


def if_executed(target, value):
    """A test's parameter, which skips the test where epifuse itself cannot execute `target`."""
    reason = f"epifuse executes {target} only on a CPU that has it"
    return pytest.param(value, marks=pytest.mark.skipif(target in NOT_EXECUTED, reason=reason))


EXECUTED = [if_executed(target, target) for target in TARGETS]


@dataclass(frozen=True)
class Machine:
    """A target, and for a scalable one the vector length that it runs at."""

    target: str
    vlen: int | None = None

    @property
    def options(self):
        """What `epifuse run` and `epifuse verify` take."""
        return ["--target", self.target, *(["--vlen", str(self.vlen)] if self.vlen else [])]

    def __str__(self):
        return f"{self.target}@{self.vlen}" if self.vlen else self.target


@dataclass(frozen=True)
class ScalarCore:
    """RISC-V without vectors, and a CPU of qemu's that has nothing more than it names."""

    target: str
    refinement: tuple[str, str]
    cpu: str

    @property
    def options(self):
        return ["--target", self.target, *self.refinement]

    def __str__(self):
        return self.refinement[1]


# With an older version, qemu gives `fmax` the meaning that it had before F was ratified.
_IMAFC = "m=true,a=true,f=true,c=true,zicsr=true,zifencei=true,priv_spec=v1.12.0"
RV32IMAFC = ScalarCore("riscv32", ("--march", "rv32imafc"), f"rv32i,{_IMAFC}")
RV64GC = ScalarCore("riscv64", ("--march", "rv64gc"), f"rv64i,{_IMAFC},d=true")
U74 = ScalarCore("riscv64", ("--cpu", "sifive-u74"), RV64GC.cpu)
SCALAR_CORES = [RV32IMAFC, RV64GC, U74]


def machines_of(target):
    return [Machine(target, vlen) for vlen in VECTOR_LENGTHS[target]]


MACHINES = [if_executed(target, machine) for target in TARGETS for machine in machines_of(target)]
