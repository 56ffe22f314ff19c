"""An accelerated model takes every shape that the original does, with a kernel or without."""

import itertools

import numpy as np
import pytest

from support import assert_same_bits, chain, epifuse
from support.accelerated import accelerate_text, fill


@pytest.fixture(scope="module")
def any_shapes(tmp_path_factory):
    """Every intermediate is an output, and the two addends never meet."""
    return accelerate_text(
        tmp_path_factory.mktemp("shapes"),
        """(float[] x, float[] w, float[] c, float[] d) => (float[] p, float[] y, float[] z) {
            p = MatMul(x, w)  y = Add(p, c)  z = Mul(p, d)
        }""",
    )


def test_every_shape_that_broadcasts(any_shapes):
    assert (any_shapes.fused, any_shapes.other_ops) == ([1], [])
    session = any_shapes.session(threads=2)
    lefts = [(4,), (1, 4), (3, 4), (0, 4), (2, 3, 4), (1, 3, 4), (2, 1, 4), (3, 1, 3, 4)]
    rights = [(4,), (4, 1), (4, 5), (4, 0), (2, 4, 5), (2, 4, 1), (1, 1, 4, 5)]
    addends = [(), (1,), (5,), (3,), (0,), (3, 1), (3, 5), (0, 1), (2, 1, 1), (2, 1, 1, 1, 5)]
    factors = [*itertools.product(lefts, rights), ((3, 0), (0, 5)), ((2, 3, 0), (2, 0, 1))]
    accepted = 0
    for (x, w), c, d in itertools.product(factors, addends, addends):
        inputs = fill({"x": x, "w": w, "c": c, "d": d})
        # Small integers make every order of summation exact.
        inputs = {name: np.asarray(np.round(2 * value)) for name, value in inputs.items()}
        try:
            p = inputs["x"] @ inputs["w"]
            expected = [p, p + inputs["c"], p * inputs["d"]]
        except ValueError:
            with pytest.raises(Exception, match=r"(?i)broadcast"):
                session.run(None, inputs)
            continue
        for actual, wanted in zip(session.run(None, inputs), expected, strict=True):
            assert actual.shape == wanted.shape and (actual == wanted).all(), (x, w, c, d)
        accepted += 1
    assert accepted > 2000


def test_kernels_take_the_usual_ranks_and_broadcasts(any_shapes):
    any_shapes.check(
        {"x": (3, 4), "w": (4, 5), "c": (5,), "d": ()},
        {"x": (3, 4), "w": (4, 5), "c": (3, 1), "d": (3, 5)},
        {"x": (2, 3, 4), "w": (4, 5), "c": (2, 1, 1), "d": (1, 3, 5)},
        {"x": (2, 6, 3, 4), "w": (6, 4, 5), "c": (2, 1, 1, 5), "d": (1,)},
        {"x": (0, 4), "w": (4, 5), "c": (1, 1), "d": (5,)},
    )


def test_other_shapes_run_the_original_nodes(any_shapes):
    any_shapes.check(
        {"x": (4,), "w": (4, 5), "c": (), "d": ()},
        {"x": (1, 4), "w": (4, 5), "c": (3, 5), "d": ()},
        {"x": (1, 3, 4), "w": (2, 4, 5), "c": (), "d": ()},
        {"x": (1,) * 20, "w": (1, 2), "c": (), "d": ()},
        falls_back=True,
    )


@pytest.mark.parametrize(
    ("x", "w", "message"), [((3, 4), (5, 2), "dimension mismatch"), ((), (1, 2), "MatMul")]
)
def test_shapes_that_do_not_fit_fail_the_run(any_shapes, x, w, message):
    with pytest.raises(Exception, match=message):
        any_shapes.session().run(None, fill({"x": x, "w": w, "c": (), "d": ()}))


def test_threads_give_the_same_bits(any_shapes):
    one, three = any_shapes.session(), any_shapes.session(threads=3)
    for x, w in [
        ((150, 130), (130, 170)),
        ((5, 70, 60), (5, 60, 50)),
        ((3, 99, 300), (3, 300, 300)),
    ]:
        inputs = fill({"x": x, "w": w, "c": (x[-2], 1), "d": w[-1:]})
        # A node settles on a number of tasks over its first runs.
        for session in [one, three] * 5:
            p, y, _ = session.run(None, inputs)
            assert_same_bits(p, chain(inputs["x"], inputs["w"]))
            assert_same_bits(y, p + inputs["c"])


def test_an_input_is_repeated_only_where_nothing_would_notice(tmp_path):
    fast = accelerate_text(
        tmp_path,
        """(float[M, 4] x, float[A, 5] a, float[B, 5] b, float[C, 5] c)
            => (float[] y, float[] s, float[] t) {
            p = MatMul(x, w)  s = Add(a, b)  q = Add(p, s)  y = Mul(q, c)  t = Softmax<axis=0>(c)
        }""",
        w=(4, 5),
    )
    assert fast.other_ops == []

    def case(a, b, c):
        return {"x": (3, 4), "a": (a, 5), "b": (b, 5), "c": (c, 5)}

    fast.check(case(3, 3, 3), case(3, 1, 3))
    fast.check(case(1, 1, 3), case(3, 3, 1), falls_back=True)


def test_addends_that_are_wider_than_the_product(tmp_path):
    fast = accelerate_text(
        tmp_path,
        """(float[M, 4] x) => (float[] y, float[] z, float[] v) {
            p = MatMul(x, column)  y = Add(p, row)
            q = MatMul(x, w)  z = Add(q, table)
            r = MatMul(x, vector)  v = Add(r, row)
        }""",
        **{"column": (4, 1), "row": (3,), "w": (4, 5), "table": (2, 1, 3, 5), "vector": (4,)},
    )
    assert fast.other_ops == []
    fast.check({"x": (3, 4)})
    fast.check({"x": (1, 4)}, falls_back=True)


def test_a_slice_that_does_not_fit_is_clamped(tmp_path):
    fast = accelerate_text(
        tmp_path,
        """(float[T, 4] x) => (float[] y) { s = Slice(x, start, end)  y = MatMul(s, w) }""",
        **{"start": np.array([0]), "end": np.array([6]), "w": (4, 5)},
    )
    assert fast.other_ops == []
    fast.check({"x": (6, 4)}, {"x": (9, 4)})
    fast.check({"x": (2, 4)}, {"x": (0, 4)}, falls_back=True)


def test_one_name_may_stand_for_two_sizes(tmp_path):
    text = (
        "(float[N, 4] x, float[N, 4] z) => (float[] y, float[] u) {y=MatMul(x, w) u=MatMul(z, w)}"
    )
    fast = accelerate_text(tmp_path, text, w=(4, 5))
    fast.check({"x": (2, 4), "z": (3, 4)}, falls_back=True)


def test_an_index_out_of_range_fails_the_run(tmp_path):
    text = "(int64[T] ids) => (float[] y) { e = Gather(table, ids)  y = MatMul(e, w) }"
    fast = accelerate_text(tmp_path, text, table=(7, 4), w=(4, 5))
    assert fast.other_ops == []
    fast.check({"ids": np.array([0, 6, -1, -7])})
    for index in 7, -8:
        with pytest.raises(Exception, match="epifuse: an index is out of range"):
            fast.session().run(None, {"ids": np.array([0, index])})


HEADS = """(float[] q, float[] k, float[] v, float[] mask) => (float[] y) {
    a = Transpose<perm=[0, 2, 1, 3]>(q)  b = Transpose<perm=[0, 2, 3, 1]>(k)
    c = Transpose<perm=[0, 2, 1, 3]>(v)
    s = MatMul(a, b)  t = Div(s, root)  m = Add(t, mask)  p = Softmax<axis=3>(m)
    o = MatMul(p, c)  y = Transpose<perm=[0, 2, 1, 3]>(o)
}"""


def test_attention_with_heads(tmp_path):
    fast = accelerate_text(tmp_path, HEADS, opset=11, root=8**0.5)
    assert (fast.fused, fast.other_ops) == ([2], [])

    def case(batch, queries, keys, heads, mask):
        shapes = {"q": (batch, queries, heads, 8), "k": (batch, keys, heads, 8)}
        return shapes | {"v": (batch, keys, heads, 5), "mask": mask}

    causal = np.triu(np.full((70, 70), -np.inf, np.float32), 1)
    spoiled = np.zeros((3, 40), np.float32)
    spoiled[0, 7], spoiled[1, 39] = np.nan, 1e4
    fast.check(
        case(2, 7, 9, 3, (2, 1, 1, 9)),
        case(1, 1, 33, 2, (33,)),
        case(1, 70, 70, 2, causal),
        case(1, 3, 40, 1, spoiled),
        case(1, 301, 700, 1, (301, 1)),
        case(1, 5, 5000, 2, ()),
        case(2, 3, 1, 2, ()),
        case(2, 0, 4, 2, ()),
        threads=2,
    )


def test_attention_with_any_shapes(tmp_path):
    fast = accelerate_text(
        tmp_path,
        """(float[?, ?] q, float[?, ?] k, float[?, ?] v, bool[?] keep, float[?, ?] r)
            => (float[] y, float[] shown, float[] z, float[] u) {
            s = MatMul(q, k)  m = Where(keep, s, low)  p = Softmax(m)  o = MatMul(p, v)
            y = Add(o, r)
            t = MatMul(q, k)  n = Where(keep, t, low)  shown = Softmax(n)  z = MatMul(shown, v)
            a = MatMul(q, k)  b = Where(keep, a, low)  c = Softmax<axis=0>(b)  u = MatMul(c, v)
        }""",
        low=-1e30,
    )
    assert (len(fast.fused), fast.other_ops) == (1, [])

    def case(q, k, v, r):
        return {"q": q, "k": k, "v": v, "keep": np.arange(6) % 4 != 0, "r": r}

    fast.check(case((3, 4), (4, 6), (6, 5), (1, 5)), case((1, 4), (4, 6), (6, 1), (1, 1)))
    fast.check(
        case((3, 4), (4, 1), (6, 5), (1, 1)),
        case((3, 4), (4, 6), (6, 1), (1, 7)),
        case((1, 4), (4, 6), (6, 5), (3, 5)),
        falls_back=True,
    )


def test_attention_that_zeroes_the_rows_without_a_key(tmp_path):
    """PyTorch's exporter follows the softmax with IsNaN and Where."""
    text = """(float[B, 2, S, 8] q, float[B, 2, T, 8] k, float[B, 2, T, 8] v, float[B, 1, S, T] m)
        => (float[] y) {
        t = Transpose<perm = [0, 1, 3, 2]>(k)  a = Mul(q, root)  b = Mul(t, root)
        s = MatMul(a, b)  z = Add(s, m)  p = Softmax<axis = -1>(z)
        n = IsNaN(p)  w = Where(n, zero, p)  y = MatMul(w, v) }"""
    fast = accelerate_text(tmp_path, text, root=8**-0.25, zero=0)
    assert (fast.fused, fast.other_ops) == ([2], [])
    plan = epifuse("compile", fast.original, "--emit", "mlir", "--stage", "planned", "-o", "-")
    [band] = plan.stdout.split("epifuse.rows ")[1:]
    assert band.count("epifuse.matmul") == 2
    mask = np.where(np.tri(5, 40, -1, bool), 0, -np.inf).astype(np.float32)[None, None]
    fast.check({"q": (1, 2, 5, 8), "k": (1, 2, 40, 8), "v": (1, 2, 40, 8), "m": mask})
