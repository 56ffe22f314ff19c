"""What exporters write for shapes, masks and caches, with sizes that only a call knows."""

import re

import numpy as np
import pytest

import epifuse as package
from support import Machine, epifuse, random_array, seeded
from support.graphs import assert_close_to_runtime, run_graph, run_runtime, save_graph

RNG = seeded("idioms")
END = np.iinfo(np.int64).max


def floats(*shape):
    return random_array(RNG, *shape)


def numbers(text):
    """The constants that `text` names: `s2` is the scalar 2, and `v0_m1` the vector [0, -1]."""

    def parse(word):
        return {"end": END, "mend": -END}.get(word) or int(word.replace("m", "-"))

    found = re.findall(r"\b(([sv])((?:m?(?:\d+|end)_?)+))\b", text)
    values = {name: (kind, [parse(word) for word in rest.split("_")]) for name, kind, rest in found}
    return {
        name: np.array(x if kind == "v" else x[0], np.int64) for name, (kind, x) in values.items()
    }


def save(folder, text, **weights):
    return save_graph(folder, text, **numbers(text), **weights)


def check_in_general(path, *calls):
    """One kernel, compiled for the file's own run-time sizes, takes all calls."""
    kernel = package.compile(str(path))
    for inputs in calls:
        results = kernel(*inputs.values())
        results = results if isinstance(results, tuple) else [results]
        for result, expected in zip(results, run_runtime(path, inputs, False), strict=True):
            np.testing.assert_allclose(result, expected, rtol=1e-5, atol=1e-5, strict=True)


def header_of(path, *words):
    epifuse("compile", path, *words, "-o", path.with_name("net.o"))
    return path.with_name("net.h").read_text()


def linalg_of(path, *words):
    return epifuse("compile", path, *words, "--emit", "mlir", "--stage", "linalg").stdout


SIZES = "shape = Shape(x)  b = Gather(shape, s0)  n = Gather(shape, s1)  nv = Unsqueeze(n, v0)"


@pytest.mark.parametrize(
    ("kind", "nodes"),
    [
        ("int64", "all = Size(x)  m = Mod(all, s4)  d = Neg(m)  y = Max(d, b, n)"),
        ("int64", "p = ReduceProd(shape)  q = Div(p, nv)  y = Concat<axis = 0>(shape, q, v7)"),
        ("float", "f = Cast<to = 1>(n)  r = Sqrt(f)  y = Div(x, r)"),
        ("int64", "y = Range(n, b, sm2)"),
        ("int64", "d = Sub(n, s1)  q = Div(d, s2)  e = Add(q, s1)  y = Range(s0, e, s1)"),
        ("int64", "d = Sub(n, s7)  y = Div(d, s2)"),
        ("float", "f = Cast<to = 1>(n)  z = Cast<to = 1>(s1)  y = Range(z, f, z)"),
        (
            "float",
            "i = Cast<to = 6>(shape)  j = Add(i, i)  k = Cast<to = 7>(j)  y = ConstantOfShape(k)",
        ),
        (
            "float",
            """t = Concat<axis = 0>(nv, vm1, nv, v1)  e = Equal(t, vm1)  u = Where(e, v1, t)
            o = Equal(u, v1)  w = Where(o, v1, u)  y = Expand(x, w)""",
        ),
        ("float", "t = Concat<axis = 0>(nv, v2, v1)  y = Tile(x, t)"),
        ("float", "a = Slice(table, v0, nv)  y = Add(x, a)"),
        ("float", "y = Slice(x, vm1_1, vend_m1, v1_2)"),
        ("float", "y = Slice(x, vm1, vmend, v1, vm2)"),
        ("float", "y = Slice(x, v1, vend, v1, v3)"),
        ("float", "y = Gather<axis = 1>(x, sm1)"),
        (
            "float",
            """rest = Slice(x, v1, vend, v1)  t = Shape(rest)  e = Equal(t, vm1)
            u = Where(e, v1, t)  row = Slice(x, v0, v1, v1)  y = Expand(row, u)""",
        ),
        (
            "float",
            """row = Slice(x, v0, v1, v1)  t = Shape(row)  at = Expand(sm2, t)
            y = ScatterElements<axis = 1>(x, at, row)""",
        ),
        ("float", "r = Range(s0, n, s1)  k = Add(r, b)  a = Gather(table, k)  y = Add(x, a)"),
        ("float", "p, y = Split<axis = 1, num_outputs = 2>(x)"),
        ("float", "t = Concat<axis = 0>(v0, nv, vm1_1_0_2)  y = Pad(x, t)"),
        ("float", "d = Sub(b, n)  y = Trilu(x, d)"),
        ("float", "y = CumSum<reverse = 1>(x, s1)"),
        ("float", 'y = Einsum<equation = "bik,bjk->bji">(x, x)'),
        ("int64", "y = ArgMax<axis = 1>(x)"),
        ("float", "y = ReduceMean(x, v0_1)"),
    ],
)
def test_ops_at_run_time_sizes(kind, nodes, tmp_path):
    text = f"(float[B, N, 6] x) => ({kind}[] y) {{ {SIZES}  {nodes} }}"
    path = save(tmp_path, text, table=floats(16, 6))
    check_in_general(path, {"x": floats(2, 7, 6)}, {"x": floats(3, 4, 6)})


def test_a_quotient_in_a_shape_is_never_rounded_the_wrong_way(tmp_path):
    text = f"""(float[B, N, 6] x) => (int64[] y) {{ {SIZES}
        d = Sub(n, s5)  q = Div(d, s2)  e = Add(q, s3)  y = Range(s0, e, s1) }}"""
    path = save(tmp_path, text)
    kernel = package.compile(str(path))
    assert kernel(floats(1, 8, 6)).tolist() == [0, 1, 2, 3]
    with pytest.raises(ValueError, match="assertion of the program on its shapes"):
        kernel(floats(1, 4, 6))
    # `run` compiles for the sizes of its data.
    assert run_graph(path, {"x": floats(1, 4, 6)})[0].tolist() == [0, 1, 2]


def test_shapes_may_be_computed_in_int32(tmp_path):
    text = """(float[B, T, 6] x) => (float[] y) <int32[1] two = {2}, int64[1] first = {0},
        int64[1] second = {1}, int32[1] rest = {3}> {
        s = Shape(x)  n = Cast<to = 6>(s)  b = Gather(n, first)  t = Gather(n, second)
        rows = Mul(b, t)  twice = Mul(rows, two)  c = Concat<axis = 0>(twice, rest)
        wide = Cast<to = 7>(c)  y = Reshape(x, wide) }"""
    x = np.arange(90, dtype=np.float32).reshape(3, 5, 6)
    assert_close_to_runtime(save_graph(tmp_path, text), {"x": x})


def test_int64_is_data_on_a_target_of_32_bits(tmp_path):
    text = """(int64[N] x) => (int64[N] y, float[N] f, bool[N] c) {
        d = Div(x, s3)  a = Add(d, big)  y = Clip(a, s0)  f = Cast<to = 1>(x)  c = Less(x, big) }"""
    path = save(tmp_path, text, big=np.array(2**60 + 1))
    inputs = {"x": np.int64([-(2**62), -7, 0, 2**60, 2**60 + 1])}
    assert_close_to_runtime(path, inputs, Machine("riscv32", 128))


def test_a_slice_beyond_its_axis_is_clamped_only_where_the_sizes_are_known(tmp_path):
    text = f"(float[B, N] x) => (float[] y) {{ {SIZES}  y = Slice(table, v0, nv) }}"
    path = save(tmp_path, text, table=floats(4, 3))
    assert_close_to_runtime(path, {"x": floats(2, 5)})
    with pytest.raises(ValueError, match=r"size|shape"):
        package.compile(str(path))(floats(2, 5))


def test_an_index_beyond_its_table_is_an_error(tmp_path):
    text = "(int64[N] x) => (float[] y) { y = Gather(table, x) }"
    path = save(tmp_path, text, table=floats(4, 3))
    check_in_general(path, {"x": np.int64([3, -4, 0])})
    with pytest.raises(IndexError):
        package.compile(str(path))(np.int64([4]))
    path = save(tmp_path, "() => (float[] y) { y = Gather(table, v0_4) }", table=floats(4, 3))
    assert "its index 4 is beyond" in epifuse("explain", path, status=2).stderr


# Each gives `seen`, of B x 1 x 1 x (P + N), from the mask, whose own length has another name.
LOOKUPS = {
    "slice": "cut = Slice(mask, v0, tv, v1)  seen = Unsqueeze(cut, v1_2)",
    "flat gather": """flat = Flatten<axis = 2>(mask)  ms = Shape(mask)  m = Gather(ms, v1)
        start = Mul(rows, m)  at = Add(keys, start)  picked = Gather(flat, at)
        like = Shape(at)  seen = Reshape(picked, like)""",
    "GatherND": """both = Max(rows, keys)  like = Shape(both)  r = Expand(rows, like)
        k = Expand(keys, like)  ru = Unsqueeze(r, vm1)  ku = Unsqueeze(k, vm1)
        at = Concat<axis = -1>(ru, ku)  seen = GatherND(mask, at)""",
}


@pytest.mark.parametrize("lookup", LOOKUPS)
def test_attention_reads_its_cache_and_its_mask_in_place(lookup, tmp_path):
    text = f"""(float[B, 2, N, 8] x, float[B, 2, P, 8] past, int64[B, T] mask)
            => (float[] y, float[] present) {{
        present = Concat<axis = 2>(past, x)  shape = Shape(present)
        b = Gather(shape, s0)  t = Gather(shape, s2)  tv = Unsqueeze(t, v0)
        br = Range(s0, b, s1)  rows = Unsqueeze(br, v1_2_3)
        tr = Range(s0, t, s1)  keys = Unsqueeze(tr, v0_1_2)
        {LOOKUPS[lookup]}
        shown = Cast<to = 9>(seen)  bias = Where(shown, zero, hidden)
        scaled = Mul(present, root)  kt = Transpose<perm = [0, 1, 3, 2]>(scaled)  q = Mul(x, root)
        dots = MatMul(q, kt)  scores = Add(dots, bias)  p = Softmax(scores)
        y = MatMul(p, present) }}"""
    path = save(
        tmp_path, text, zero=np.float32(0), hidden=np.float32(-np.inf), root=np.float32(0.5)
    )

    def call(rows, past):
        mask = np.ones((2, past + rows), np.int64)
        mask[1, 0] = 0
        return {"x": floats(2, 2, rows, 8), "past": floats(2, 2, past, 8), "mask": mask}

    check_in_general(path, call(3, 0), call(1, 5))
    assert_close_to_runtime(path, call(1, 2) | {"mask": np.ones((2, 9), np.int64)})
    assert "mask: Bx(N + P)xi64" in header_of(path)
    module = linalg_of(path)
    assert "tensor.extract " not in module
    # The one factor is that of the scores.
    assert "2.500000e-01" in module
    assert "5.000000e-01" not in module


def test_assigning_to_a_slice(tmp_path):
    text = """(float[B, N] x, float[B, M] new) => (float[] y) {
        shape = Shape(new)  b = Gather(shape, s0)  m = Gather(shape, s1)  last = Add(m, s1)
        br = Range(s0, b, s1)  rows = Reshape(br, vm1_1)  columns = Range(s1, last, s1)
        r = Expand(rows, shape)  c = Expand(columns, shape)
        ru = Unsqueeze(r, vm1)  cu = Unsqueeze(c, vm1)  at = Concat<axis = -1>(ru, cu)
        y = ScatterND(x, at, new) }"""
    calls = [{"x": floats(3, 5), "new": floats(3, width)} for width in (2, 4)]
    check_in_general(save(tmp_path, text), *calls)


def test_many_caches_with_names_of_their_own_have_one_length(tmp_path):
    inputs = ", ".join(f"float[B{n}, P{n}] past{n}" for n in range(200))
    nodes = " ".join(f"sum{n + 1} = Add(sum{n}, past{n})" for n in range(200))
    text = f"(float[B, P] sum0, {inputs}) => (float[] sum200) {{ {nodes} }}"
    assert linalg_of(save(tmp_path, text)).count('epifuse.size_names = ["B", "P"]') == 201


@pytest.mark.parametrize(
    ("attributes", "scales"),
    [
        ("", ()),
        ("<axis = 0>", (50,)),
        ("<axis = 1>", (8,)),
        ("<axis = 1, block_size = 4>", (50, 2)),
    ],
)
def test_only_the_rows_that_are_picked_are_dequantized(attributes, scales, tmp_path):
    text = f"""(int64[B, N] x) => (float[] y) {{
        wide = DequantizeLinear{attributes}(table, scales)  y = Gather(wide, x) }}"""
    weights = {"table": random_array(RNG, 50, 8, kind="i8"), "scales": np.asarray(floats(*scales))}
    path = save(tmp_path, text, **weights)
    check_in_general(path, {"x": RNG.integers(0, 50, (2, 3))})
    assert not re.search(r"50x(8|2x4)xf32", linalg_of(path))


@pytest.mark.parametrize(
    ("attributes", "kernel"),
    [
        ("strides = [4, 2]", (4, 2)),
        ("strides = [2, 1], pads = [1, 0, 2, 1], dilations = [1, 2]", (3, 2)),
        ("strides = [2], pads = [1, 1]", (3,)),
    ],
)
def test_convolutions_at_run_time_sizes(attributes, kernel, tmp_path):
    pixels = ", ".join("HW"[: len(kernel)])
    text = f"(float[B, 3, {pixels}] x) => (float[] y) {{ y = Conv<{attributes}>(x, w, bias) }}"
    path = save(tmp_path, text, w=floats(5, 3, *kernel), bias=floats(5))
    check_in_general(path, *({"x": floats(2, 3, *[n] * len(kernel))} for n in (8, 11)))


def test_patches_must_be_as_many_as_the_table_has_positions(tmp_path):
    text = """(float[B, C, H, W] x) => (float[] y) {
        c = Conv<strides = [2, 2]>(x, w)  r = Reshape(c, v0_0_m1)
        t = Transpose<perm = [0, 2, 1]>(r)  y = Add(t, table) }"""
    path = save(tmp_path, text, w=floats(5, 3, 2, 2), table=floats(1, 6, 5))
    check_in_general(path, {"x": floats(2, 3, 4, 6)}, {"x": floats(1, 3, 7, 4)})
    with pytest.raises(ValueError, match=r"size|shape"):
        package.compile(str(path))(floats(1, 3, 4, 4))


def test_a_table_is_resized_at_compile_time(tmp_path):
    text = """() => (float[] y) { t = Transpose<perm = [0, 3, 1, 2]>(table)
        y = Resize<mode = "cubic">(t, "", "", v1_40_4_5) }"""
    path = save(tmp_path, text, table=floats(1, 9, 9, 40))
    assert_close_to_runtime(path, {})
    assert "linalg.generic" not in linalg_of(path)
