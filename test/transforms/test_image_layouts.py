"""Images stay channels-last between the convolutions of a channels-first model."""

import numpy as np
import pytest

from support import epifuse
from support.graphs import assert_close_to_runtime, save_graph, steps_of

# Each takes `a`, a convolution's 8 channels of 6 x 10 pixels, to `b`, which another one reads.
# name: (the nodes, the channels of b, the loops that they need)
BETWEEN = {
    "activation": ("b = Sigmoid(a)", 8, 0),
    "broadcasts": ("s = Mul(a, perChannel) b = Add(s, perPixel)", 8, 0),
    "residual": ("c = Conv(a, square) s = Add(c, a) b = Relu(s)", 8, 0),
    "several-users": ("s = Sigmoid(a) t = Mul(a, s) c = Conv(t, square) b = Sub(c, s)", 8, 0),
    "concat": ("c = Conv(a, square) r = Relu(c) b = Concat<axis = 1>(a, r)", 16, 0),
    "concat-down": ("c = Conv(a, square) b = Concat<axis = 2>(a, c)", 8, 0),
    "split": ("l, r = Split<axis = 1, num_outputs = 2>(a) c = Conv(l, half) b = Add(c, r)", 4, 0),
    "split-and-concat": (
        "l, r = Split<axis = 1, num_outputs = 2>(a) c = Conv(r, half)"
        " b = Concat<axis = 1>(l, r, c)",
        12,
        0,
    ),
    "swapped-halves": (
        "l, r = Split<axis = 1, num_outputs = 2>(a) b = Concat<axis = 1>(r, l)",
        8,
        2,
    ),
    "crop": ("b = Slice(a, starts, ends, axes, steps)", 8, 0),
    # Two sums, their division, and the scaling.
    "excitation": (
        "m = ReduceMean(a, axes) c = Conv(m, square) s = Sigmoid(c) b = Mul(a, s)",
        8,
        4,
    ),
    "channel-maximum": ("m = ReduceMax(a, one) b = Sub(a, m)", 8, 2),
    "upsampling": ("u = Reshape(a, spread) e = Expand(u, repeated) b = Reshape(e, doubled)", 8, 1),
    # The upsampled image is written into the concatenation, and also read from there.
    "upsampling-and-concat": (
        "u = Reshape(a, spread) e = Expand(u, repeated) r = Reshape(e, doubled) c = Conv(r, square)"
        " b = Concat<axis = 1>(c, r)",
        16,
        1,
    ),
    "depth-to-space": (
        "u = Reshape(a, blocks) t = Transpose<perm = [0, 3, 4, 1, 5, 2]>(u)"
        " r = Reshape(t, spaced) b = Relu(r)",
        2,
        1,
    ),
    "shuffle": (
        "u = Reshape(a, groups) t = Transpose<perm = [0, 2, 1, 3, 4]>(u) b = Reshape(t, same)",
        8,
        1,
    ),
    "lookup": ("g = Gather<axis = 2>(a, places) b = Gather<axis = 3>(g, places)", 8, 2),
    "instance-mean": (
        "u = Reshape(a, flat) m = ReduceMean(u, last) d = Sub(u, m) b = Reshape(d, same)",
        8,
        2,
    ),
    "group-mean": (
        "u = Reshape(a, flatGroups) m = ReduceMean(u, axes) d = Sub(u, m) b = Reshape(d, same)",
        8,
        4,
    ),
    # A sum that runs through several channels has to have them one after another.
    "joined-group-mean": (
        "u = Reshape(a, joined) m = ReduceMean(u, last) d = Sub(u, m) b = Reshape(d, same)",
        8,
        3,
    ),
}

INTEGERS = {
    "starts": [1, 0],
    "ends": [5, 9],
    "axes": [2, 3],
    "steps": [1, 2],
    "one": [1],
    "last": [-1],
    "places": [0, 0, 3, 5, 1],
    "spread": [2, 8, 6, 1, 10, 1],
    "repeated": [2, 8, 6, 2, 10, 2],
    "doubled": [2, 8, 12, 20],
    "blocks": [2, 2, 2, 2, 6, 10],
    "spaced": [2, 2, 12, 20],
    "groups": [2, 2, 4, 6, 10],
    "same": [2, 8, 6, 10],
    "flat": [0, 8, -1],
    "flatGroups": [2, 2, 4, 60],
    "joined": [2, 2, -1],
}


def save(folder, rng, text, **shapes):
    """Saves a graph with those of the constants that it names."""
    shapes |= {"square": (8, 8, 1, 1), "half": (4, 4, 1, 1), "bias": (8,)}
    shapes |= {"perChannel": (8, 1, 1), "perPixel": (6, 10)}
    constants = {name: rng.standard_normal(shape, np.float32) for name, shape in shapes.items()}
    constants |= {name: np.array(values) for name, values in INTEGERS.items()}
    return save_graph(folder, text, **{k: v for k, v in constants.items() if k in text})


def count_loops(path):
    return sum(step["products"] == 0 for step in steps_of(path))


@pytest.mark.parametrize("name", BETWEEN)
def test_transposes_are_left_only_at_the_border(name, tmp_path, rng):
    nodes, channels, loops = BETWEEN[name]
    text = f"""(float[2, 3, 6, 10] x) => (float[?, ?, ?, ?] y) {{
        a = Conv<pads = [1, 1, 1, 1]>(x, first, bias) {nodes} y = Conv(b, final) }}"""
    path = save(tmp_path, rng, text, first=(8, 3, 3, 3), final=(5, channels, 2, 2))
    assert_close_to_runtime(path, {"x": rng.standard_normal((2, 3, 6, 10), np.float32)})
    assert count_loops(path) == loops + 2


@pytest.mark.parametrize("name", ["residual", "split-and-concat", "excitation"])
def test_sizes_may_come_at_run_time(name, tmp_path, rng):
    nodes, channels, loops = BETWEEN[name]
    text = f"""(float[N, 3, H, W] x) => (float[?, ?, ?, ?] y) {{
        a = Conv<pads = [1, 1, 1, 1], strides = [2, 2]>(x, first) {nodes} y = Conv(b, final) }}"""
    path = save(tmp_path, rng, text, first=(8, 3, 3, 3), final=(5, channels, 2, 2))
    assert_close_to_runtime(path, {"x": rng.standard_normal((2, 3, 9, 14), np.float32)})
    assert count_loops(path) == loops + 2


def test_a_signal_stays_channels_last(tmp_path, rng):
    text = """(float[N, 3, L] x) => (float[?, ?, ?] y) {
        a = Conv(x, first) r = Relu(a) c = Conv<pads = [1, 1]>(r, middle) s = Add(c, r)
        b = Concat<axis = 1>(s, r) y = Conv(b, final) }"""
    path = save(tmp_path, rng, text, first=(8, 3, 3), middle=(8, 8, 3), final=(5, 16, 2))
    assert_close_to_runtime(path, {"x": rng.standard_normal((2, 3, 21), np.float32)})
    assert count_loops(path) == 2


@pytest.mark.parametrize("target", [["host"], ["riscv64", "--vlen", "256"]], ids=str)
def test_sums_keep_their_order(target, tmp_path, rng):
    text = """(float[1, 3, H, W] x) => (float[?, ?, ?, ?] y, float[?, ?, ?] z) {
        a = Conv(x, first) y = ReduceSum(a, axes) u = Reshape(a, whole) z = ReduceSum(u, last) }"""
    path = save_graph(
        tmp_path,
        text,
        first=rng.standard_normal((19, 3, 1, 1), np.float32),
        axes=np.array([2, 3]),
        last=np.array([-1]),
        whole=np.array([1, 19, -1]),
    )
    assert "bit for bit" in epifuse("verify", path, "--target", *target).stdout
