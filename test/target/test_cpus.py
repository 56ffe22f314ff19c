"""What a CPU must have, and what `host` means on it. qemu plays the CPUs."""

import functools
import json
import re
import struct
from pathlib import Path

import pytest

from harness.toolchain import new_folder
from support import BUILD, epifuse, tool
from support.accelerated import accelerate, write_model
from support.commands import PLAIN_BUILD, execute

HERE = Path(__file__).parent
KIB = 1024
RV64 = "rv64,zba=false,zbb=false,zbs=false,v=true"
X86_V3 = ["fma", "avx2", "f16c", "movbe", "bmi2", "popcnt"]


@functools.cache
def program(source, architecture):
    output = new_folder() / "program"
    flags = [f"--target={architecture}-linux-gnu", "-fuse-ld=lld", "-Wall", "-Werror"]
    tool("clang", *flags, f"-I{PLAIN_BUILD}/onnxruntime/include", HERE / source, "-o", output)
    return output


def emulate(architecture, cpu, *command, **options):
    root = [] if architecture == "x86_64" else ["-L", f"/usr/{architecture}-linux-gnu"]
    return execute(BUILD / f"qemu/qemu-{architecture}", *root, "-cpu", cpu, *command, **options)


@functools.cache
def report_of(architecture, cpu):
    return emulate(architecture, cpu, program("report.c", architecture), text=False).stdout


def describe(architecture, report, target="host", *, core="generic", cpu="", march=""):
    """The target that the options give on a host. `report` is its bytes, or qemu's name for it."""
    report = report_of(architecture, report) if isinstance(report, str) else report
    words = [f"{architecture}-unknown-linux-gnu", core, target, cpu, march]
    done = execute(BUILD / "test/target/describe-target", *words, input=report, text=False)
    return json.loads(done.stdout)


@functools.cache
def library_for(*options):
    folder = new_folder()
    text = "(float[M, 4] x) => (float[] y) { y = MatMul(x, w) }"
    model = write_model(folder / "model.onnx", text, w=(4, 5))
    return accelerate(model, folder / "fast.onnx", "--target", *options).library


@pytest.mark.parametrize(
    ("options", "architecture", "cpu", "missing"),
    [
        ("x86-64-v3", "x86_64", "Haswell", ""),
        *(("x86-64-v3", "x86_64", f"Haswell,-{name}", name) for name in X86_V3),
        ("x86-64-v3", "x86_64", "Haswell,-xsave", "xsave-ymm"),
        ("x86-64-v3 --cpu alderlake", "x86_64", "Haswell", "gfni avxvnni"),
        (
            "x86-64-v4",
            "x86_64",
            "Haswell",
            "avx512f avx512dq avx512cd avx512bw avx512vl xsave-zmm",
        ),
        ("aarch64", "aarch64", "cortex-a53", ""),
        ("aarch64 --cpu neoverse-n1", "aarch64", "cortex-a76", ""),
        ("aarch64 --cpu neoverse-n1", "aarch64", "cortex-a53", "lse fullfp16 rdm rcpc dotprod"),
        ("aarch64-sve --cpu neoverse-n2", "aarch64", "neoverse-n2", ""),
        ("aarch64-sve --cpu neoverse-n2", "aarch64", "neoverse-v1", "sve2 fptoint"),
        ("riscv64", "riscv64", RV64, ""),
        ("riscv64 --march rv64gcv_zba_zbb_zcb_zvfh", "riscv64", "max", ""),
        (
            "riscv64 --march rv64gcv_zba_zbb_zcb_zvfh",
            "riscv64",
            RV64,
            "zba zbb zcb zfhmin zvfh zvfhmin",
        ),
        ("riscv64 --march rv64gc_zve32f", "riscv64", "rv64,zve32f=true,vlen=64,elen=32", ""),
        ("riscv64 --march rv64gc_zve32f", "riscv64", "rv64,zve32f=true,vlen=32,elen=32", "zvl64b"),
        ("riscv64 --march rv64gc_zve32f", "riscv64", "rv64", "zve32f zvl64b"),
    ],
)
def test_the_custom_op_library_names_what_a_cpu_lacks(options, architecture, cpu, missing):
    command = [program("register.c", architecture), library_for(*options.split())]
    answer = emulate(architecture, cpu, *command).stdout
    assert f"(missing: {missing})" in answer if missing else answer == "registered\n"


@pytest.mark.parametrize(
    ("options", "architecture", "cpu", "missing"),
    [
        ("x86-64-v3", "x86_64", "Haswell,-fma", "fma"),
        ("x86-64-v3", "x86_64", "Haswell,-xsave", "xsave-ymm"),
        ("aarch64-sve", "aarch64", "cortex-a76", "sve"),
        ("riscv64 --march rv64gcv_zba", "riscv64", RV64, "zba"),
    ],
)
def test_a_self_test_names_what_a_cpu_lacks(options, architecture, cpu, missing, tmp_path):
    # Whole vectors, since qemu's masked loads on x86 touch the masked lanes.
    words = ["a @ b", "a=Mx8xf32", "b=8x64xf32", "--emit", "selftest", "-o", tmp_path / "selftest"]
    epifuse("compile", *words, "--target", *options.split())
    done = emulate(architecture, cpu, tmp_path / "selftest", status=1)
    assert "an instruction that this CPU lacks" in done.stderr
    assert done.stderr.endswith(f"missing on this CPU: {missing}\n")


@pytest.mark.parametrize("feature", ["f16c", "movbe"])
def test_host_is_refused_where_its_code_could_fault(feature):
    # A sanitizer's shadow memory does not fit under qemu.
    command = [
        PLAIN_BUILD / "bin/epifuse",
        "compile",
        "x + 1",
        "x=Nxf32",
        "--emit",
        "asm",
        "-o",
        "-",
    ]
    done = emulate("x86_64", f"Haswell,-{feature}", *command, status=2)
    assert "none of the supported instruction sets" in done.stderr


@pytest.mark.parametrize(
    ("cpu", "name", "extensions", "bits"),
    [
        ("cortex-a53", "aarch64", [], 128),
        ("cortex-a76", "aarch64", ["+dotprod"], 128),
        ("max,sve=off,sme=off", "aarch64", ["+dotprod", "+dotprod,+i8mm", "+bf16"], 128),
        ("a64fx", "aarch64-sve", [], 512),
        ("neoverse-v1", "aarch64-sve", ["+i8mm", "+bf16"], 256),
        ("neoverse-n2", "aarch64-sve", ["+i8mm", "+bf16"], 128),
    ],
)
def test_host_on_arm(cpu, name, extensions, bits):
    target = describe("aarch64", cpu)
    assert (target["name"], target["vector_bits"], target["runs"]) == (name, bits, True)
    found = dict.fromkeys(target["extensions"])
    assert [each for each in found if each not in ("+neon", "+sve")] == extensions


def test_host_on_risc_v_has_its_vector_length():
    target = describe("riscv64", "rv64,v=true,vlen=1024")
    assert (target["name"], target["vector_bits"], target["runs"]) == ("riscv64", 1024, True)


def test_host_on_risc_v_may_have_no_vectors():
    target = describe("riscv64", "sifive-u54")
    assert (target["name"], target["vector_bits"], target["runs"]) == ("riscv64", 32, True)
    assert not describe("riscv64", "sifive-u54", "riscv64")["runs"]


def test_host_with_a_lesser_core_is_that_cores_instruction_set():
    target = describe("aarch64", "neoverse-v1", cpu="cortex-a76")
    assert (target["name"], target["runs"]) == ("aarch64", True)


@pytest.mark.parametrize(
    ("architecture", "host", "target", "options", "runs"),
    [
        ("aarch64", "cortex-a53", "aarch64", {"cpu": "cortex-a76"}, False),
        ("aarch64", "neoverse-v1", "aarch64-sve", {"cpu": "neoverse-v1"}, True),
        ("aarch64", "neoverse-v1", "aarch64-sve", {"cpu": "neoverse-v2"}, False),
        ("aarch64", "max", "riscv64", {}, False),
        ("riscv64", "max", "riscv64", {"cpu": "spacemit-x60"}, True),
        ("riscv64", RV64, "riscv64", {"cpu": "spacemit-x60"}, False),
        ("riscv64", RV64, "riscv64", {"cpu": "spacemit-x60", "march": "rv64gcv"}, True),
        # qemu lacks some of this core's instructions for the operating system.
        ("x86_64", "max", "x86-64-v3", {"cpu": "znver3"}, True),
        ("x86_64", "Haswell,-abm", "x86-64-v3", {}, False),
        ("x86_64", "Haswell", "x86-64-v3", {"cpu": "znver3"}, False),
    ],
)
def test_what_runs_without_an_emulator(architecture, host, target, options, runs):
    assert describe(architecture, host, target, **options)["runs"] == runs


@pytest.mark.parametrize(
    ("word", "bits", "missing"),
    [
        (0, 0, []),
        (1, 1 << 30, ["avx512bw"]),
        (2, 1 << 11, ["avx512vnni"]),
        (7, 0xE0, ["xsave-zmm"]),
    ],
)
def test_avx512_needs_each_part(word, bits, missing):
    """qemu has no AVX-512, so this CPU is one with every bit set but those given."""
    words = [2**64 - 1] * 12
    words[word] ^= bits
    report = struct.pack("<12Q4096x", *words)
    assert describe("x86_64", report, "x86-64-v4", cpu="cascadelake")["missing"] == missing
    host = describe("x86_64", report)
    assert host["name"] == ("x86-64-v4" if missing in ([], ["avx512vnni"]) else "x86-64-v3")
    assert ("+avx512vnni" in host["extensions"]) == (not missing)


@pytest.mark.parametrize(
    ("target", "cpu", "l1", "l2"),
    [
        ("aarch64", "cortex-a72", 32, 256),
        ("aarch64", "cortex-a76", 64, 256),
        ("aarch64", "neoverse-n2", 64, 1024),
        ("aarch64-sve", "neoverse-n2", 64, 1024),
        ("aarch64", "a64fx", 64, 8192 // 12),
        ("aarch64-sve", "a64fx", 64, 8192 // 12),
        ("riscv64", "xiangshan-kunminghu", 64, 1024),
        ("riscv64", "sifive-p870", 64, 1024),
        ("x86-64-v3", "raptorlake", 48, 2048),
        ("x86-64-v3", "arrowlake", 48, 3072),
    ],
)
def test_caches_of_a_core(target, cpu, l1, l2):
    tuning = describe("x86_64", "max", target, cpu=cpu)
    assert (tuning["l1"], tuning["l2"]) == (l1 * KIB, l2 * KIB)


def vector_bits_of(target, cpu):
    words = ["x + 1", "x=Nxf32", "--json", "--target", target, "--cpu", cpu]
    return json.loads(epifuse("explain", *words).stdout)["vector_bits"]


@pytest.mark.parametrize("cpu", ["a64fx", "cortex-a710", "neoverse-n2", "neoverse-v1"])
def test_an_arm_core_has_the_vector_length_of_qemus_model(cpu):
    assert vector_bits_of("aarch64-sve", cpu) == describe("aarch64", cpu)["vector_bits"]


@pytest.mark.parametrize(
    "cpu",
    ["spacemit-x60", "xiangshan-kunminghu"]
    + [f"sifive-{name}" for name in ("x280", "x390", "p470", "p670", "p870")],
)
def test_a_risc_v_core_has_the_vector_length_that_llvm_knows(cpu):
    flags = ["--target=riscv64", f"-mcpu={cpu}", "-menable-experimental-extensions"]
    macros = tool("clang", *flags, "-dM", "-E", "-xc", "-", input="")
    assert vector_bits_of("riscv64", cpu) == int(re.search(r"__riscv_v_min_vlen (\d+)", macros)[1])
