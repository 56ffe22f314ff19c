"""What `epifuse accelerate` takes and leaves, checked against ONNX Runtime on the original."""

import itertools

import numpy as np
import onnx
import pytest

from support import assert_same_bits, chain, maximum, random_array
from support.accelerated import accelerate, accelerate_text, fill, open_session, write_model


def test_layers_become_one_op_and_keep_nan(tmp_path, rng):
    w, v, b, c = (random_array(rng, *shape) for shape in [(9, 33), (33, 5), (33,), (1, 5)])
    fast = accelerate_text(
        tmp_path,
        """(float[M, 9] x) => (float[] y) {
            p = MatMul(x, w)  q = Add(p, b)  h = Relu(q)
            r = MatMul(h, v)  s = Add(c, r)  y = Relu(s)
        }""",
        **{"w": w, "v": v, "b": b, "c": c},
    )
    assert (fast.fused, fast.other_ops) == ([2], [])
    assert fast.work == (0, 9 * 33 + 33 * 5)
    assert "0% of the work is left" in fast.report
    x = random_array(rng, 7, 9)
    x[3, 2] = np.nan
    (y,) = fast.session().run(None, {"x": x})
    zero = np.float32(0)
    assert_same_bits(y, maximum(chain(maximum(chain(x, w) + b, zero), v) + c, zero))
    assert np.isnan(y[3]).all()
    fast.check(*({"x": (rows, 9)} for rows in (0, 1, 50)))


UNARY = [
    *("Abs(p)", "Erf(p)", "Exp(p)", "Log(p)", "Neg(p)", "Reciprocal(p)", "Round(p)", "Sqrt(p)"),
    *("Sigmoid(p)", "Tanh(p)", "HardSwish(p)", "HardSigmoid(p)", "Identity(p)", "Relu(p)"),
    *("HardSigmoid<alpha=0.3, beta=-0.25>(p)", "LeakyRelu<alpha=-2.5>(p)", "Elu<alpha=0.7>(p)"),
    *("Gelu(p)", 'Gelu<approximate="tanh">(p)', "Pow(p, two)", "Pow(p, three)"),
    *("Clip(p, half, two)", "Clip(p, two, half)", 'Clip(p, "", half)'),
]
BINARY = [
    *("Sub(row, p)", "Div(p, z)", "Max(z, p)", "Min(p, half)", "Sum(z, p, row)", "PRelu(p, row)"),
    *("Where(mask, p, two)", "com.microsoft.BiasGelu(p, row)"),
]


def test_each_elementwise_op_keeps_its_meaning(tmp_path):
    ops = UNARY + BINARY
    nodes = [f"p{i} = MatMul(x, w)" for i in range(len(ops) // 4)]
    nodes += [
        f"y{i} = " + op.replace("(p", f"(p{i // 4}").replace(", p", f", p{i // 4}")
        for i, op in enumerate(ops)
    ]
    outputs = ", ".join(f"float[] y{i}" for i in range(len(ops)))
    fast = accelerate_text(
        tmp_path,
        f"(float[M, 1] x, float[?, ?] z, bool[?, ?] mask) => ({outputs}) {{ {'  '.join(nodes)} }}",
        opset=20,
        **{"w": np.eye(1, 19, dtype=np.float32) + 1, "row": (19,), "half": 0.5, "two": 2},
        three=np.array(3, np.int64),
    )
    assert fast.other_ops == []
    x = np.array([[-7, -3, -1.25, -0.1, 0, 0.25, 0.75, 1.25, 3, np.nan]], np.float32).T
    fast.check(
        {"x": x, "z": (10, 19), "mask": np.arange(19).reshape(1, 19) % 3 == 0},
        {"x": x, "z": (1, 1), "mask": np.arange(10).reshape(10, 1) % 3 == 0},
    )


def test_gelu_that_is_spelled_out(tmp_path):
    fast = accelerate_text(
        tmp_path,
        """(float[M, 5] x) => (float[] y, float[] z, float[] almost) {
            p = MatMul(x, w)
            u = Div(p, root)  c = Erf(u)  s = Add(c, one)  m = Mul(p, s)  y = Mul(m, half)
            a = Pow(p, three)  b = Mul(a, cubic)  d = Add(p, b)  e = Mul(d, scale)  t = Tanh(e)
            h = Mul(p, half)  n = Mul(h, t)  z = Add(n, h)
            v = Div(p, near)  f = Erf(v)  g = Add(f, one)  k = Mul(p, g)  almost = Mul(k, half)
        }""",
        **{"root": 2**0.5, "near": 1.41, "one": 1, "half": 0.5, "three": 3, "cubic": 0.044715},
        **{"scale": (2 / np.pi) ** 0.5, "w": (5, 9)},
    )
    assert (fast.fused, fast.other_ops) == ([1], [])
    assert [x.name for x in fast.graph.initializer] == ["w"]
    fast.check({"x": (6, 5)})


def test_gemm(tmp_path):
    fast = accelerate_text(
        tmp_path,
        """(float[M, 6] x, float[6, M] t, float[5, 6] u, float[] c)
            => (float[] a, float[] b, float[] d, float[] e) {
            a = Gemm<transB=1>(x, wt, bias)
            b = Gemm<transA=1, alpha=0.5, beta=-2.0>(t, w, c)
            d = Gemm<transA=1, transB=1, beta=0.0>(t, u, nan)
            f = Transpose(wt)  g = MatMul(x, f)  e = Add(g, bias)
        }""",
        **{"w": (6, 5), "wt": (5, 6), "bias": (5,), "nan": np.nan},
    )
    assert (fast.fused, fast.other_ops) == ([4], [])
    fast.check(
        *(
            {"x": (m, 6), "t": (6, m), "u": (5, 6), "c": c}
            for m in (1, 7)
            for c in [(), (1,), (5,), (m, 1), (1, 5), (m, 5)]
        )
    )


def test_gated_pairs_and_transposes(tmp_path):
    orders = [list(order) for order in itertools.permutations(range(3))]
    nodes = [
        f"a{i} = Transpose<perm={a}>(t)  b{i} = Transpose<perm={b}>(t)  p{i} = MatMul(a{i}, b{i})"
        f"  y{i} = Transpose<perm={y}>(p{i})"
        for i, (a, b, y) in enumerate(
            zip(orders, orders[::-1], orders[2:] + orders[:2], strict=True)
        )
    ]
    outputs = ", ".join(f"float[] y{i}" for i in range(len(orders)))
    fast = accelerate_text(
        tmp_path,
        f"""(float[M, 6] x, float[N, N, N] t) => (float[] z, {outputs}) {{
            g = MatMul(x, gate)  s = Sigmoid(g)  a = Mul(g, s)  u = MatMul(x, up)  z = Mul(a, u)
            {"  ".join(nodes)}
        }}""",
        gate=(6, 20),
        up=(6, 20),
    )
    assert (fast.fused, fast.other_ops) == ([8], [])
    fast.check({"x": (1, 6), "t": (1, 1, 1)}, {"x": (13, 6), "t": (5, 5, 5)})


def test_a_foreign_op_divides_the_model_and_makes_no_cycle(tmp_path):
    path = write_model(
        tmp_path / "model.onnx",
        """(float[M, 4] x) => (float[] y, float[] h, float[] n) {
            p = MatMul(x, w)  q = Add(p, b)  h = Relu(q)
            odd = Mod<fmod=1>(q, large)  r = MatMul(odd, v)  y = Sub(h, r)
            again = Mod<fmod=1>(y, large)  n = Neg(again)
            unused = Neg(p)
        }""",
        **{"w": (4, 5), "b": (5,), "v": (5, 5), "large": np.float32([1000])},
    )
    # ONNX Runtime takes nodes in any order.
    model = onnx.load(path)
    model.graph.node.reverse()
    onnx.save(model, path)
    fast = accelerate(path, tmp_path / "fast.onnx")
    assert (fast.fused, fast.other_ops) == ([1, 1], ["Mod", "Mod", "Neg"])
    assert fast.left["Neg: its subgraph has no product"] == 1
    fast.check({"x": (3, 4)})


def test_sizes_and_masks_reach_past_a_foreign_op(tmp_path):
    fast = accelerate_text(
        tmp_path,
        """(float[B, T, 8] x, float[B, T] keep) => (float[] y, int64[3] size) {
            size = Shape(x)  lead = Slice(size, zero, two)  split = Concat<axis=0>(lead, heads)
            wide = Unsqueeze(keep, middle)  mask = Mod<fmod=1>(wide, large)
            p = MatMul(x, w)  odd = Mod<fmod=1>(p, large)
            r = Reshape(odd, split)  q = Transpose<perm=[0, 2, 1, 3]>(r)
            k = Transpose<perm=[0, 2, 3, 1]>(r)
            s = MatMul(q, k)  m = Add(s, mask)  e = Softmax(m)  y = MatMul(e, q)
        }""",
        **{"zero": np.array([0]), "two": np.array([2]), "heads": np.array([2, 4])},
        **{"middle": np.array([1, 2]), "w": (8, 8), "large": np.float32([1000])},
    )
    assert (fast.fused, fast.other_ops) == ([1, 2], ["Mod", "Mod", "Shape"])
    fast.check({"x": (3, 5, 8), "keep": (3, 5)}, {"x": (1, 1, 8), "keep": (1, 1)})


def test_a_foreign_op_that_changes_the_rank(tmp_path):
    fast = accelerate_text(
        tmp_path,
        """(float[B, T, 4, 4] x) => (float[] y) {
            d = Det(x)  t = Transpose<perm=[1, 0]>(d)  y = MatMul(t, d)
        }""",
    )
    assert (fast.fused, fast.other_ops) == ([1], ["Det"])
    fast.check({"x": (3, 5, 4, 4)})


def test_a_long_chain_is_one_op(tmp_path):
    count = 40
    nodes = [f"t{i + 1} = Add(t{i}, b{i})" for i in range(count)]
    fast = accelerate_text(
        tmp_path,
        f"(float[M, 4] x) => (float[] t{count}) {{ t0 = MatMul(x, w)  {'  '.join(nodes)} }}",
        w=(4, 5),
        **{f"b{i}": (5,) for i in range(count)},
    )
    assert (fast.fused, fast.other_ops) == ([1], [])
    fast.check({"x": (3, 4)})


def test_a_subgraph_that_is_refused_after_its_import_is_split(tmp_path):
    # No kernel can give `z` the type that is declared for it.
    fast = accelerate_text(
        tmp_path,
        """(float[M, 4] x) => (float[] y, float16[] z) {
            p = MatMul(x, w)  h = Relu(p)  z = Neg(h)  y = MatMul(h, v)
        }""",
        **{"w": (4, 5), "v": (5, 6)},
    )
    assert (fast.fused, fast.other_ops) == ([1, 1], ["Neg"])
    for path in fast.original, fast.path:
        model = onnx.load(path)
        model.graph.output[1].type.tensor_type.elem_type = onnx.TensorProto.FLOAT
        onnx.save(model, path)
    fast.check({"x": (3, 4)})


@pytest.mark.slow
def test_a_node_with_too_many_inputs_is_left(tmp_path):
    # A kernel takes at most 1024 operands.
    names = [f"c{i}" for i in range(1030)]
    inputs = ", ".join(f"float[5] {name}" for name in names)
    fast = accelerate_text(
        tmp_path,
        f"""(float[3, 4] x, {inputs}) => (float[] y) {{
            p = MatMul(x, w)  s = Sum(p, {", ".join(names)})  y = MatMul(s, v)
        }}""",
        **{"w": (4, 5), "v": (5, 6)},
    )
    assert (fast.fused, fast.other_ops) == ([1, 1], ["Sum"])
    assert "1024" in "".join(fast.left)
    fast.check({"x": (3, 4)} | dict.fromkeys(names, (5,)))


def test_an_initializer_that_is_an_input_can_be_replaced(tmp_path):
    fast = accelerate_text(
        tmp_path,
        """(float[M, 4] x, float[4, 5] w, float[5] b, float top) => (float[] y) {
            p = MatMul(x, w)  q = Add(p, b)  y = Clip(q, "", top)
        }""",
        **{"w": (4, 5), "b": (5,), "top": 0.5},
    )
    assert (fast.fused, fast.other_ops) == ([1], [])
    w, top = np.ones((4, 5), np.float32), np.array(1, np.float32)
    fast.check({"x": (3, 4)}, {"x": (3, 4), "w": w, "b": w[0], "top": top}, {"x": (3, 4)})


def test_subgraphs_capture_values_and_weights(tmp_path):
    fast = accelerate_text(
        tmp_path,
        """(float[M, 4] x, bool c) => (float[] y, float[] z) {
            p = MatMul(x, w)  h = Relu(p)  same = Identity(v)
            y = If(c) <
                then_branch = yes () => (float[] a) { r = MatMul(p, same)  a = Relu(r) },
                else_branch = no () => (float[] b) { b = Neg(p) }
            >
            z = Add(h, y)
        }""",
        w=(4, 5),
        v=(5, 5),
    )
    assert (fast.fused, fast.other_ops) == ([1, 1], ["Add", "Identity", "If", "Relu"])
    fast.check(*({"x": (3, 4), "c": np.array(c)} for c in (False, True, True)))


@pytest.mark.parametrize(
    "nodes",
    [
        """g = MatMul(x, w)
        y = Scan<num_scan_inputs=1, body=b(float[] h) => (float[] o) { o = Tanh(h) }>(g)""",
        """y = Loop<body=b(int64 i, bool c) => (bool d, float[] o) {
            d = Identity(c)  g = MatMul(x, w)  o = Tanh(g) }>(n, yes)""",
    ],
    ids=["Scan", "Loop"],
)
def test_stacked_outputs_keep_their_shapes(nodes, tmp_path):
    text = f"""(float[3, 2, 4] x, int64 n) => (float[] y, float[] z) {{
        {nodes}  z = MatMul(x, w)
    }}"""
    path = write_model(tmp_path / "model.onnx", text, w=(4, 4), yes=np.array(True))
    cases = [{"x": (3, 2, 4), "n": np.array(n)} for n in (0, 2)]
    fast = accelerate(path, tmp_path / "fast.onnx")
    assert fast.fused == [1]
    assert any(x.startswith("MatMul") and "run onnx.shape_inference" in x for x in fast.left)
    fast.check(*cases)
    onnx.save(onnx.shape_inference.infer_shapes(onnx.load(path)), path)
    fast = accelerate(path, tmp_path / "fast.onnx")
    assert sum(fast.fused) == 2
    fast.check(*cases)


def test_views_and_sizes_leave_a_valid_model(tmp_path):
    path = write_model(
        tmp_path / "model.onnx",
        """(float[N, 4] x) => (float[2, N, 3] y, int64[3] size, float[N, 2, 3] z) {
            p = MatMul(x, w)  r = Reshape(p, heads)  t = Transpose<perm=[1, 0, 2]>(r)
            size = Shape(t)  s = Mul(t, half)  y = Tanh(s)
            q = MatMul(x, w)  u = Reshape(q, heads)  z = Add(u, row)
        }""",
        **{"w": (4, 6), "heads": np.array([0, 2, 3]), "half": 0.5, "row": (3,)},
    )
    onnx.save(onnx.shape_inference.infer_shapes(onnx.load(path)), path)
    fast = accelerate(path, tmp_path / "fast.onnx")
    assert (len(fast.fused), fast.other_ops) == (1, ["Shape"])
    onnx.checker.check_model(fast.path, full_check=True)
    fast.check({"x": (5, 4)})


def test_quantized_products_are_taken(tmp_path):
    fast = accelerate_text(
        tmp_path,
        """(float[M, 4] x) => (float[] a, int32[] b, float[] d) {
            codes = QuantizeLinear(x, scale, zero)  rounded = DequantizeLinear(codes, scale, zero)
            weights = DequantizeLinear(bytes, scale, zero)  a = MatMul(rounded, weights)
            b = MatMulInteger(codes, bytes)
            twice = Add(w, w)  d = MatMul(x, twice)
        }""",
        **{"scale": 0.1, "zero": np.array(0, np.int8), "w": (4, 5)},
        bytes=np.arange(20, dtype=np.int8).reshape(4, 5),
    )
    assert (len(fast.fused), fast.other_ops) == (1, [])
    fast.check({"x": (3, 4)})


def test_a_recurrent_layer_between_products(tmp_path):
    fast = accelerate_text(
        tmp_path,
        """(float[T, B, 8] x) => (float[] y) {
            p = MatMul(x, w)  r = GRU<hidden_size=4>(p, into, around)
            s = Squeeze(r, one)  q = MatMul(s, v)  y = Softmax(q)
        }""",
        **{"w": (8, 6), "into": (1, 12, 6), "around": (1, 12, 4), "v": (4, 9)},
        one=np.array([1]),
    )
    assert (fast.fused, fast.other_ops) == ([5], [])
    fast.check({"x": (5, 2, 8)})


def test_what_is_left_says_why_and_how_much_work_it_is(tmp_path):
    fast = accelerate_text(
        tmp_path,
        """(float[B, T, 4] x, double[B, T, 4] wide, float[T, 1, 4] steps)
            => (float[] a, double[] b, double[] c, float[] d) {
            a = MatMul(x, w)
            b = MatMul(wide, doubles)
            c = Einsum<equation="...k,kj->...j">(wide, doubles)
            d = RNN<hidden_size=3>(steps, into, around)
        }""",
        **{"w": (4, 5), "doubles": np.ones((4, 7)), "into": (1, 3, 4), "around": (1, 3, 3)},
    )
    assert (fast.fused, fast.other_ops) == ([3], ["Einsum", "MatMul"])
    assert fast.left["MatMul: no kernel takes a tensor of double with 3 axes"] == 1
    left = 128 * 2 * 4 * 7
    assert fast.work == (left, left + 128 * (4 * 5 + 3 * (4 + 3)))
    assert "57.7% of the work is left" in fast.report
    assert "counts as 1 on an input's first axis and as 128 on others" in fast.report
    fast.check({"x": (2, 3, 4), "wide": np.ones((2, 3, 4)), "steps": (3, 1, 4)})


def test_a_depthwise_convolution_counts_as_work_when_it_is_taken(tmp_path):
    fast = accelerate_text(
        tmp_path,
        """(float[1, 8, 6, 6] x) => (float[] y) {
            h = Conv<group=8>(x, each)  y = Conv(h, across)
        }""",
        **{"each": (8, 1, 3, 3), "across": (5, 8, 1, 1)},
    )
    assert fast.work == (0, 4 * 4 * (8 * 3 * 3 + 5 * 8))


def test_a_model_with_nothing_to_take_is_unchanged(tmp_path):
    fast = accelerate_text(
        tmp_path,
        """(float[3, 4] x) => (float[] e, float[] g) {
            e = MatMul(square, w)
            list = SequenceConstruct(x)  item = SequenceAt(list, first)
            t = Transpose(item)  m = MatMul(item, t)  g = Relu(m)
        }""",
        **{"w": (4, 5), "square": (4, 4), "first": np.array(0)},
    )
    assert "Nothing was fused" in fast.report
    reason = "the type of an input is not known; run onnx.shape_inference.infer_shapes on the model"
    assert fast.left[f"MatMul: {reason}"] == 1
    assert onnx.load(fast.path) == onnx.load(fast.original)
    inputs = fill({"x": (3, 4)})
    results = fast.session().run(None, inputs), open_session(fast.original).run(None, inputs)
    assert all(np.array_equal(*pair) for pair in zip(*results, strict=True))


def test_convolutions_and_pools_are_taken(tmp_path, rng):
    shapes = {"w": (8, 3, 3, 3), "d": (8, 1, 3, 3), "t": (8, 2, 2, 2)}
    fast = accelerate_text(
        tmp_path,
        """(float[N, 3, H, W] x) => (float[] y) {
            c = Conv<pads = [1, 1, 1, 1]>(x, w)  r = Relu(c)
            p = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(r)
            e = Conv<group = 8, pads = [1, 1, 1, 1]>(p, d)
            y = ConvTranspose<strides = [2, 2]>(e, t)
        }""",
        **{name: random_array(rng, *shape) for name, shape in shapes.items()},
    )
    assert (fast.fused, fast.other_ops) == ([2], [])
    assert "0% of the work is left" in fast.report
    fast.check({"x": (2, 3, 9, 6)}, {"x": (1, 3, 2, 21)})
