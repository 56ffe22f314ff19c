"""`--emit selftest` writes a program that verifies and times a kernel by itself."""

import re

import pytest

from support import BUILD, EXECUTED, epifuse, sabotage, tool
from support.commands import execute
from support.graphs import save_perceptron
from support.profiles import read_profile

DENSE = ["relu(a @ b + bias)", "a=MxKxf32", "b=KxNxf32", "bias=Nxf32"]
TIMING = r": \d+\.\d+ [um]s, \d+\.\d+ GFLOPS\n"

LAUNCHERS = {
    "riscv64": ["qemu-riscv64", "-cpu", "max,vlen=512"],
    "riscv32": ["qemu-riscv32", "-cpu", "max,vlen=128"],
    "aarch64": ["qemu-aarch64"],
    "aarch64-sve": ["qemu-aarch64"],
}


def build(folder, target, *arguments):
    path = folder / "dense-selftest"
    epifuse("compile", *arguments, "--target", target, "--emit", "selftest", "-o", path)
    return path


def launch(path, target, *arguments, status=0):
    if target not in LAUNCHERS:
        return execute(path, *arguments, status=status)
    qemu, *options = LAUNCHERS[target]
    return execute(BUILD / "qemu" / qemu, *options, path, *arguments, status=status)


@pytest.mark.parametrize("target", EXECUTED)
def test_it_is_static_and_passes(target, tmp_path):
    path = build(tmp_path, target, *DENSE, "--pack", "b")
    assert list(tmp_path.iterdir()) == [path]
    assert "INTERP" not in tool("llvm-readelf", "--segments", path)
    output = launch(path, target, "M=5", "N=40", "K=12").stdout
    assert int(re.search(r"PASSED: (\d+) cases", output)[1]) > 40
    assert re.search("\nM=5 K=12 N=40" + TIMING, output)


def test_sizes_have_defaults(tmp_path):
    path = build(tmp_path, "host", *DENSE)
    assert len(re.findall(TIMING, launch(path, "host").stdout)) == 3
    assert re.search("\nM=3 K=256 N=256" + TIMING, launch(path, "host", "M=3").stdout)
    for argument in ["Q=3", "M=", "M=-1", "M=1x", "M=99999999999999999999", "--help"]:
        assert f"'{argument}'" in launch(path, "host", argument, status=2).stderr


def test_static_sizes_are_timed_once(tmp_path):
    path = build(tmp_path, "host", "a @ b", "a=8x8xf32", "b=8x8xf32")
    assert len(re.findall("static sizes" + TIMING, launch(path, "host").stdout)) == 1


@pytest.mark.parametrize(
    "options", ["host", "riscv64", "riscv32", "riscv32 --march rv32imafc", "aarch64-sve"]
)
def test_a_model_is_profiled(options, tmp_path):
    target, *more = options.split()
    path = build(tmp_path, target, save_perceptron(tmp_path, 5, 16), *more)
    lines = read_profile(launch(path, target, "batch=9").stdout)
    assert {(line.step, line.runs, line.computes, line.nodes) for line in lines} == {
        ("1", 1, "product", "/layer.0/Gemm and 1 more"),
        ("2", 3, "product", "/layer.1/Gemm and 1 more"),
        ("5", 1, "product", "/layer.4/Gemm and 1 more"),
    }
    for line in lines:
        work = 2 * 9 * 16 * 16 * line.runs
        assert line.gflops == pytest.approx(work / line.seconds / 1e9, rel=0.05, abs=0.06)


def test_the_time_goes_to_the_step_that_takes_it(tmp_path):
    # One step has 16,000 times the work of the others, which no noise can hide.
    types = ["a=4x4xf32", "b=Mx64xf32", "c=64x64xf32"]
    output = launch(build(tmp_path, "host", "a @ a, b @ c, exp(a)", *types), "host").stdout
    assert len(re.findall(TIMING, output)) == 3
    assert [line.nodes for line in read_profile(output)][:1] == ["@ at 10"]


def test_one_step_is_profiled_on_request(tmp_path):
    path = build(tmp_path, "host", "a @ b", "a=8x8xf32", "b=8x8xf32")
    assert "Peak" not in launch(path, "host").stdout
    (line,) = read_profile(launch(path, "host", "--profile").stdout)
    assert (line.share, line.nodes) == (100, "@ at 3")


def test_a_wrong_kernel_fails_and_is_not_timed(tmp_path):
    path = build(tmp_path, "riscv64", *DENSE)
    sabotage.plant("minimum", path)
    done = launch(path, "riscv64", status=1)
    assert done.stdout.endswith("FAILED\n")
    assert "GFLOPS" not in done.stdout
    assert "instead of" in done.stderr


@pytest.mark.parametrize(
    ("target", "emulator", "cpu"),
    [
        ("riscv64", "qemu-riscv64", "rv64"),
        ("riscv32", "qemu-riscv32", "rv32"),
        ("x86-64-v4", "qemu-x86_64", "Haswell"),
    ],
)
def test_a_cpu_without_the_vectors_is_told_so(target, emulator, cpu, tmp_path):
    path = build(tmp_path, target, *DENSE)
    done = execute(BUILD / "qemu" / emulator, "-cpu", cpu, path, status=1)
    assert "instruction that this CPU lacks" in done.stderr
