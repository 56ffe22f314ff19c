"""Equal steps share their code, and the object does not depend on who compiled which step."""

import json
import os
import re

import numpy as np
import pytest

from harness import Pool, Program, build, perceptron
from support import chain, epifuse, relu, saturate, tool, wrapping_product

WIDTHS = (24, 40, 40, 40, 40, 9, 40, 40, 5)


def explained(kernel):
    assert kernel.object.exists()
    return json.loads(epifuse("explain", *kernel.arguments[1:], "--json", cwd=kernel.folder).stdout)


def test_steps_that_share_code_keep_their_own_weights(target):
    program, weights = perceptron(*WIDTHS)
    for runner in build(program, target, constants=weights).runners(vlens=(128, 512)):
        runner.sweep([{"M": rows} for rows in (0, 1, 7, 33)])
        runner.check(runner.random_operands(M=900), pool=Pool(3))


def test_explain_names_the_shared_code():
    program, weights = perceptron(*WIDTHS)
    kernel = build(program, "riscv64", constants=weights)
    numbers = [int(step["symbol"].rpartition("step")[2]) for step in explained(kernel)["steps"]]
    assert numbers == [0, 1, 1, 1, 4, 5, 1, 7]
    text = epifuse("explain", *kernel.arguments[1:], cwd=kernel.folder).stdout
    assert text.count("that of step 2") == 3


def test_a_longer_chain_has_no_more_tiles():
    def tiles(layers):
        program, weights = perceptron(*[16] * (layers + 1))
        symbols = tool("llvm-nm", build(program, "riscv64", constants=weights).object)
        return len(re.findall(r"\.tile\d", symbols))

    assert tiles(40) == tiles(3) > 0


@pytest.mark.parametrize(
    ("third", "reference"),
    [
        ("relu(h @ w) * 3", lambda h, w, c: relu(chain(h, w)) * np.float32(3)),
        ("relu(h @ w) * -0.0", lambda h, w, c: relu(chain(h, w)) * np.float32(-0.0)),
        ("relu(h @ w.T) * 2", lambda h, w, c: relu(chain(h, w.T)) * np.float32(2)),
        ("relu(h.T @ w) * 2", lambda h, w, c: relu(chain(h.T, w)) * np.float32(2)),
        ("relu(h @ h) * 2", lambda h, w, c: relu(chain(h, h)) * np.float32(2)),
    ],
)
def test_steps_that_nearly_agree_keep_their_meaning(third, reference):
    def layer(h, w, c):
        return relu(chain(h, w)) * np.float32(2) + c

    def whole(x, w, c):
        h = layer(layer(x, w, c), w, c)
        return chain(reference(h, w, c) + c, w)

    same = "h = relu(h @ w) * 2 + c"
    source = f"h = x; {same}; {same}; h = {third} + c; h @ w"
    kernel = build(Program(source, "x=8x8 w=8x8 c=8x8", "out=8x8", whole), "x86-64-v3")
    symbols = [step["symbol"] for step in explained(kernel)["steps"]]
    assert (symbols[1] == symbols[2]) == third.startswith("relu(h @ w) *")
    for runner in kernel.runners():
        runner.sweep([{}])


def test_quantized_layers_share_code_though_their_scales_differ(target):
    layers = [(0.001 + i / 7000, 100 + 9 * i, 120 - i) for i in range(5)]

    def reference(h, w):
        for scale, zero, shift in layers:
            sums = wrapping_product(h.astype(np.int32) - zero, w).astype(np.float32)
            h = saturate(sums * np.float32(scale) + np.float32(shift), "u8")
        return h

    source = "".join(f"h = u8(f32((h - {z}) @ w) * {s} + {c}); " for s, z, c in layers) + "h"
    program = Program(source, "h=Mx40:u8 w=40x40:i8", "out=Mx40:u8", reference)
    kernel = build(program, target, constants="w")
    assert len({step["symbol"] for step in explained(kernel)["steps"]}) == 3
    for runner in kernel.runners(vlens=[256]):
        runner.sweep([{"M": 1}, {"M": 14}])


def test_loops_share_code_though_their_numbers_differ():
    def reference(h):
        for factor in range(2, 7):
            product = chain(h, h)
            h = product.T * np.float32(1 / factor) - np.float32(factor)
        return h

    source = "".join(f"h = (h @ h).T * {1 / i} - {i}; " for i in range(2, 7)) + "h"
    kernel = build(Program(source, "h=5x5", "out=5x5", reference), "x86-64-v3")
    loops = [step["symbol"] for step in explained(kernel)["steps"] if not step["products"]]
    assert (len(loops), len(set(loops))) == (5, 2)
    for runner in kernel.runners():
        runner.sweep([{}])


def test_the_bytes_do_not_depend_on_the_cores(target, tmp_path):
    cores = os.sched_getaffinity(0)
    assert len(cores) > 1, "this test needs two cores"
    program, weights = perceptron(*WIDTHS)
    kernel = build(program, target, constants=weights)
    alone = tmp_path / kernel.object.name
    epifuse(
        *kernel.arguments,
        *("-o", alone),
        cwd=kernel.folder,
        preexec_fn=lambda: os.sched_setaffinity(0, [min(cores)]),
    )
    assert alone.read_bytes() == kernel.object.read_bytes()


@pytest.mark.parametrize(
    ("target", "name"),
    [("aarch64", "v2"), ("aarch64-sve", "Z31"), ("riscv64", "v1"), ("x86-64-v3", "rax")],
)
def test_a_kernel_may_be_named_like_a_register(target, name):
    program, weights = perceptron(8, 8, 8)
    assert build(program, target, constants=weights, name=name).object.exists()


@pytest.mark.parametrize("machine", ["x86-64-v3", "riscv64"])
def test_a_long_run_of_calls_is_made_in_groups(machine):
    def reference(x, v, w):
        h = chain(x, v)
        return np.concatenate([chain(h[:, i : i + 4], w) for i in range(300)], axis=-1)

    pieces = ", ".join(f"h[:, {i}:{i + 4}] @ w" for i in range(300))
    source = f"h = x @ v; concat(({pieces}), axis=-1)"
    kernel = build(Program(source, "x=Mx3 v=3x303 w=4x4", "out=Mx1200", reference), machine)
    assert len(re.findall(r"\.calls$", tool("llvm-nm", kernel.object), re.MULTILINE)) == 5
    with kernel.start() as runner:
        runner.sweep([{"M": 0}, {"M": 3}])


def test_a_group_of_calls_takes_few_parameters():
    """With over 256 of them, LLVM may fail on RISC-V, as it would for a decoder with its caches."""
    arrays = [f"a{i}=Bx2xMx4xf32" for i in range(130)]
    products = ", ".join(f"a{i} @ v @ w" for i in range(130))
    arguments = [products, *arrays, "v=4x4xf32", "w=4x4xf32", "--target", "riscv64"]
    code = epifuse("compile", *arguments, "--emit", "llvm", "-o", "-").stdout
    groups = re.findall(r"^define .*\.calls\((.*)", code, re.MULTILINE)
    assert 0 < max(parameters.count("%") for parameters in groups) <= 128
    epifuse("compile", *arguments, "--emit", "asm", "-o", "-")
