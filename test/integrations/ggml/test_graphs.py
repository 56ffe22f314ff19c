"""Weights in the plug-in's buffers, and graphs on them, against ggml's CPU back end."""

import mmap
import re
from pathlib import Path

import numpy as np
import pytest

from support import assert_same_bits, random_array
from support.ggml import Q2_K, TYPES, Session, ggml, quantize, read, write

pytestmark = pytest.mark.slow

K, N = 512, 83
kinds = pytest.mark.parametrize("kind", TYPES.values(), ids=list(TYPES))


def random_bytes(rng, kind, rows=N):
    return random_array(rng, rows, ggml("row_size", kind, K), kind="u8")


def dequantized(blocks, kind):
    cpu = Session("CPU")
    indices = cpu.input(np.arange(len(blocks), dtype=np.int32))
    return cpu.compute(cpu.get_rows(cpu.weights(blocks, kind, K), indices))[0].reshape(-1, K)


@kinds
def test_repacking_loses_no_bit(kind, rng):
    session, blocks = Session("EPIFUSE"), random_bytes(rng, kind)
    tensor, flat = session.weights(blocks, kind, K), blocks.reshape(-1)
    assert np.array_equal(read(tensor), flat)
    for offset, size in [(5, 3), (flat.size // 3, flat.size // 2 + 1), (flat.size - 1, 1)]:
        flat[offset : offset + size] = random_array(rng, size, kind="u8")
        write(tensor, flat[offset : offset + size], offset)
        assert np.array_equal(read(tensor), flat)
        assert np.array_equal(read(tensor, offset=offset, size=size), flat[offset:][:size])
    ggml("backend_buffer_clear", session.buffers[0], 0x5A)
    ggml("backend_tensor_memset", tensor, 7, 100, 1000)
    flat[:], flat[100:1100] = 0x5A, 7
    assert np.array_equal(read(tensor), flat)


@kinds
def test_repacked_weights_take_no_more_room(kind, rng):
    session, blocks = Session("EPIFUSE"), random_bytes(rng, kind, 4096)
    session.weights(blocks, kind, K)
    # Scales of six bits get a byte each.
    assert ggml("backend_buffer_get_size", session.buffers[0]) <= 1.03 * blocks.nbytes


@kinds
def test_a_product_is_exact_where_its_rows_need_no_rounding(kind, rng):
    blocks = quantize(random_array(rng, N, K), kind)
    x = rng.integers(-127, 128, (6, K)).astype("f4")
    x[:, ::16] = 127
    session = Session("EPIFUSE")
    (y,) = session.compute(session.mul_mat(session.weights(blocks, kind, K), session.input(x)))
    exact = x.astype("f8") @ dequantized(blocks, kind).T
    np.testing.assert_allclose(y, exact.ravel(), rtol=0, atol=2e-6 * np.abs(exact).max())


@kinds
def test_lookups(kind, rng):
    blocks, rows = quantize(random_array(rng, N, K), kind), np.array([N - 1, 0, 17, 17], np.int32)
    session = Session("EPIFUSE")
    (y,) = session.compute(session.get_rows(session.weights(blocks, kind, K), session.input(rows)))
    assert_same_bits(y, dequantized(blocks, kind)[rows].ravel())


@pytest.mark.parametrize("row", [-1, N])
def test_a_lookup_outside_the_table_fails(row, rng, capfd):
    session = Session("EPIFUSE")
    table = session.weights(random_bytes(rng, TYPES["q8_0"]), TYPES["q8_0"], K)
    session.compute(session.get_rows(table, session.input(np.int32([row]))), status=-1)
    assert f"has no row {row}" in capfd.readouterr().err


def layer(session, rng, names, rows, gate="swiglu_split"):
    """Its tensors, in the order of their nodes. The last is the result."""
    made = []

    def node(op, *operands):
        made.append(getattr(session, op)(*operands))
        return made[-1]

    def linear(name, x):
        weights = session.weights(
            quantize(random_array(rng, K, K) / 16, TYPES[name]), TYPES[name], K
        )
        return node("add", node("mul_mat", weights, x), session.input(random_array(rng, K)))

    x = session.input(random_array(rng, rows, K))
    normed = node("mul", node("rms_norm", x, 1e-5), session.input(random_array(rng, K)))
    gated = node(gate, linear(names[0], normed), linear(names[1], normed))
    node("add", x, linear(names[2], gated))
    return made


def run_layer(device, names, rows, threads=1, keeps_all=False, **options):
    session = Session(device, threads)
    tensors = layer(session, np.random.default_rng(1), names, rows, **options)
    result = session.compute(*tensors[0 if keeps_all else -1 :])[-1]
    assert session.splits == 1
    return result


MIXES = [("q4_0",) * 3, ("q4_K", "q6_K", "q5_0"), ("q6_K", "q6_K", "f16"), ("bf16", "f16", "q8_0")]


@pytest.mark.parametrize("gate", ["swiglu_split", "geglu_split"])
@pytest.mark.parametrize("rows", [1, 37])
@pytest.mark.parametrize("names", MIXES, ids="-".join)
def test_a_layer(names, rows, gate):
    fused = run_layer("EPIFUSE", names, rows, gate=gate)
    assert_same_bits(run_layer("EPIFUSE", names, rows, threads=3, gate=gate), fused)
    # A result that is asked for is not fused away, so ggml's code then adds and gates.
    for device in ("EPIFUSE", "CPU"):
        other = run_layer(device, names, rows, keeps_all=True, gate=gate)
        assert np.mean((other - fused) ** 2) < 5e-4 * np.mean(other**2)


def test_a_token_has_the_same_bits_alone_and_in_a_prompt(rng):
    blocks, x = quantize(random_array(rng, N, K), TYPES["q5_K"]), random_array(rng, 9, K)
    session = Session("EPIFUSE")
    w = session.weights(blocks, TYPES["q5_K"], K)
    prompt, alone = session.compute(*(session.mul_mat(w, session.input(a)) for a in (x, x[8:])))
    assert_same_bits(alone, prompt[-N:])


def views_of_weights(s, w, x):
    row = ggml("row_size", TYPES["q8_0"], K)
    return s.mul_mat(s.view_2d(w, K, 40, row, 7 * row), x)


def rows_that_change_in_place(s, w, x):
    rows = s.scale(x, 1.0)
    return s.add(s.mul_mat(w, rows), s.mul_mat(w, s.scale_inplace(rows, -3.0)))


def product_read_twice(s, w, x):
    product = s.mul_mat(w, x)
    return s.add(s.add(product, product), product)


def gate_that_comes_last(s, w, x):
    up = s.mul_mat(w, x)
    return s.add(up, s.swiglu_split(s.mul_mat(w, s.neg(x)), up))


ODD_GRAPHS = {
    "view": views_of_weights,
    "permuted": lambda s, w, x: s.mul_mat(w, s.permute(x, 0, 2, 1, 3)),
    "in-place": rows_that_change_in_place,
    "twice": product_read_twice,
    "gate-last": gate_that_comes_last,
    "broadcast": lambda s, w, x: s.add(s.mul_mat(w, x), s.sum_rows(x)),
    "computed-bias": lambda s, w, x: s.add(s.mul_mat(w, x), s.mul_mat(w, s.view_1d(x, K, 0))),
    "cast": lambda s, w, x: s.mul_mat(s.cast(w, 0), x),
}


@pytest.mark.parametrize("name", ODD_GRAPHS)
def test_graphs_that_no_kernel_takes_whole(name, rng):
    blocks, x = quantize(random_array(rng, N, K), TYPES["q8_0"]), random_array(rng, 3, 5, K)
    ours, theirs = (
        s.compute(ODD_GRAPHS[name](s, s.weights(blocks, TYPES["q8_0"], K), s.input(x)))[0]
        for s in (Session("EPIFUSE"), Session("CPU"))
    )
    assert np.mean((ours - theirs) ** 2) < 1e-5 * np.mean(theirs**2)


def test_another_type_is_left_to_ggml(rng):
    blocks, x = quantize(random_array(rng, N, K), Q2_K), random_array(rng, 3, K)
    results = (
        s.compute(s.mul_mat(s.weights(blocks, Q2_K, K), s.input(x)))[0]
        for s in (Session("EPIFUSE"), Session("CPU"))
    )
    assert_same_bits(*results)


def resident_bytes(path):
    pattern = rf"{re.escape(str(path))}\n(?:.*\n)*?Rss: +(\d+) kB"
    return 1024 * int(re.search(pattern, Path("/proc/self/smaps").read_text())[1])


@pytest.mark.parametrize("is_shared", [True, False])
def test_the_pages_of_a_mapped_file_are_given_back(is_shared, rng, tmp_path):
    blocks, path = random_bytes(rng, TYPES["q4_0"], 30_000), tmp_path / "weights"
    path.write_bytes(blocks.tobytes())
    with path.open("rb") as file:
        access = mmap.ACCESS_READ if is_shared else mmap.ACCESS_COPY
        mapped = np.frombuffer(mmap.mmap(file.fileno(), 0, access=access), np.uint8)
    if not is_shared:
        # These pages have no other copy.
        mapped[:] = blocks.ravel()[:] = ~mapped
    assert np.array_equal(mapped, blocks.ravel())
    Session("EPIFUSE").weights(mapped.reshape(blocks.shape), TYPES["q4_0"], K)
    assert (resident_bytes(path) < blocks.nbytes / 2) == is_shared
    assert np.array_equal(mapped, blocks.ravel())
