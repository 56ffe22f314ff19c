"""Convolutions and pools between guard pages, bit for bit. No window reads beyond its image."""

import numpy as np
import pytest

from harness import AT_END, Pool, Program, Status, build, windows
from harness.windows import count_places
from support import relu, saturate

VLENS = [128, 1024]


def program(source, operands, result):
    names = {**windows.FUNCTIONS, "relu": relu, "u8": lambda x: saturate(x, "u8")}
    names["f32"] = lambda x: x.astype(np.float32)
    return Program(source, operands, f"out={result}", lambda **given: eval(source, names | given))


def images(down, across, channels):
    """Each axis is (size, stride, the padding of both ends, dilation)."""
    return f"Bx{count_places('H', *down)}x{count_places('W', *across)}x{channels}"


HALVED = (3, 2, 2, 1)
DENSE = program(
    "relu(conv2d(x, w, padding=1) + bias + residual)",
    "x=BxHxWx5 w=3x3x5x19 bias=19 residual=BxHxWx19",
    "BxHxWx19",
)
DEPTHWISE = program(
    "relu(conv2d(x, w, stride=2, padding=1, groups=19) + bias)",
    "x=BxHxWx19 w=3x3x1x19 bias=19",
    images(HALVED, HALVED, 19),
)
BYTES = program(
    "u8(f32(conv2d(x, w, padding=1)) * 0.002)", "x=BxHxWx6:u8 w=3x3x6x17:i8", "BxHxWx17:u8"
)
MAX_POOL = program("max_pool2d(x, 3, 2, 1)", "x=BxHxWxC", images(HALVED, HALVED, "C"))
# These run on every instruction set.
USUAL = {"dense": DENSE, "depthwise": DEPTHWISE, "bytes": BYTES, "max pool": MAX_POOL}
OTHERS = {
    "first layer": program(
        "conv2d(x, w, stride=2, padding=3)",
        "x=BxHxWx3 w=7x7x3x16",
        images((7, 2, 6, 1), (7, 2, 6, 1), 16),
    ),
    "dilated": program(
        "conv2d(x, w, (1, 3), (4, 0, 1, 3), (2, 3))",
        "x=BxHxWx4 w=3x2x4x9",
        images((3, 1, 5, 2), (2, 3, 3, 3), 9),
    ),
    "wide padding": program(
        "conv2d(x, w, 3, 4)", "x=BxHxWx2 w=1x1x2x33", images((1, 3, 8, 1), (1, 3, 8, 1), 33)
    ),
    "pointwise": program("conv2d(x, w)", "x=BxHxWx7 w=1x1x7x18", "BxHxWx18"),
    "run-time channels": program("conv2d(x, w, padding=1)", "x=BxHxWxC w=3x3xCxN", "BxHxWxN"),
    "grouped": program("conv2d(x, w, padding=1, groups=3)", "x=BxHxWx6 w=3x3x2x15", "BxHxWx15"),
    "multiplier": program("conv2d(x, w, padding=1, groups=3)", "x=BxHxWx3 w=3x3x1x6", "BxHxWx6"),
    "halves": program("conv2d(x, w, padding=1)", "x=BxHxWx3:f16 w=3x3x3x9:bf16", "BxHxWx9"),
    "signed bytes": program(
        "conv2d(x, w, 2, 1)", "x=BxHxWx3:i8 w=3x3x3x9:i8", images(HALVED, HALVED, "9:i32")
    ),
    "depthwise bytes": program(
        "conv2d(x, w, 1, 4, 2, 35)", "x=BxHxWx35:u8 w=5x5x1x35:i8", "BxHxWx35:i32"
    ),
    "view": program(
        "conv2d(x[:, ::2, :, 1:6:2], w, padding=1)",
        "x=BxHxWx7 w=3x3x3x9",
        "Bx((H+1)//2)xWx9",
    ),
    "channels first": program(
        "conv2d(x.transpose(0, 2, 3, 1), w.transpose(2, 3, 1, 0), padding=1).transpose(0, 3, 1, 2)",
        "x=Bx3xHxW w=9x3x3x3",
        "Bx9xHxW",
    ),
    "max pool of bytes": program(
        "max_pool2d(x, (2, 3), 1, (1, 2), (2, 2))", "x=BxHxWxC:u8", "BxHxWxC:u8"
    ),
    "mean": program("avg_pool2d(x, 3, 1, 1) - x", "x=BxHxWxC", "BxHxWxC"),
    "mean of bytes": program("avg_pool2d(x, 2)", "x=BxHxWxC:i8", "Bx(H//2)x(W//2)xC"),
    "layers": program(
        "max_pool2d(conv2d(relu(conv2d(x, w, padding=1)), d, padding=1, groups=9), 2)",
        "x=BxHxWx3 w=3x3x3x9 d=3x3x1x9",
        "Bx(H//2)x(W//2)x9",
    ),
}
# Images smaller than any filter, rows around a tile, and nothing at all.
SIZES = [(1, 1, 1), (2, 2, 1), (1, 1, 2), (1, 3, 5), (2, 4, 7), (1, 5, 13), (1, 2, 33), (3, 9, 6)]
SIZES += [(0, 3, 3), (1, 0, 4), (2, 3, 0)]
CASES = [
    {"B": b, "H": h, "W": w, "C": [1, 3, 8, 37][i % 4], "N": [17, 1, 40][i % 3]}
    for i, (b, h, w) in enumerate(SIZES)
]


@pytest.mark.parametrize("name", USUAL)
def test_usual_layers(name, distinct_target):
    constants = "w" * ("w" in USUAL[name].operands)
    for runner in build(USUAL[name], distinct_target, constants=constants).runners(VLENS):
        runner.sweep(CASES)


@pytest.mark.parametrize("target", ["host", "riscv64"])
@pytest.mark.parametrize("name", OTHERS)
def test_other_windows(name, target):
    with build(OTHERS[name], target).start() as runner:
        runner.sweep(CASES)


@pytest.mark.parametrize("name", USUAL)
def test_static_sizes(name):
    for sizes in CASES[0], CASES[4], CASES[-1]:
        with build(USUAL[name].with_static(**sizes), "host").start() as runner:
            runner.sweep([{}])


# Whether the weights become panels, and not dense rows.
PACKED = {
    "dense": (DENSE, True),
    "bytes": (program("conv2d(x, w, padding=1)", "x=BxHxWx8:i8 w=3x3x8xN:u8", "BxHxWxN:i32"), True),
    "odd bytes": (OTHERS["signed bytes"], None),
    "depthwise": (DEPTHWISE, False),
    "grouped": (OTHERS["grouped"], None),
    **{name: (OTHERS[name], True) for name in ("pointwise", "run-time channels", "halves")},
}


@pytest.mark.parametrize("target", ["host", "riscv64"])
@pytest.mark.parametrize("name", PACKED)
def test_weights_that_the_caller_packs(name, target):
    layer, in_panels = PACKED[name]
    with build(layer, target, pack="w").start() as runner:
        runner.sweep(CASES)
        layout = runner.pack("w", runner.random_operands(**CASES[0])["w"])[7]
        assert in_panels in (None, layout % 2)
        assert "copies an array" not in runner.kernel.planned


@pytest.mark.parametrize("name", USUAL)
def test_threads(name):
    with build(USUAL[name], "host").start() as runner:
        for b, h, w in (1, 151, 149), (5, 3, 1501):
            operands = runner.random_operands(B=b, H=h, W=w, C=37)
            for pool in Pool(2), Pool(7, reverse=True):
                runner.check(operands, pool=pool)
                assert runner.reply.most_tasks > 1


def test_windows_deeper_than_a_cache_block():
    deep = program("conv2d(x, w, padding=1)", "x=BxHxWxC w=3x3xCxN", "BxHxWxN")
    with build(deep, "host").start() as runner:
        runner.sweep([{"B": 1, "H": 4, "W": 7, "C": c, "N": 50} for c in (129, 700)])


@pytest.mark.parametrize("name", ["run-time channels", "multiplier"])
def test_the_padding_takes_part(name):
    """Zero times an infinite weight is NaN."""
    with build(OTHERS[name], "host").start() as runner:
        operands = runner.random_operands(B=1, H=4, W=5, C=3, N=6)
        operands["w"][0, 0, 0, 0] = np.inf
        runner.check(operands)
        is_border = np.add.outer(np.arange(4) == 0, np.arange(5) == 0)
        assert (np.isnan(runner.run(operands)[0, :, :, 0]) == is_border).all()


def test_a_filter_of_run_time_size():
    anything = program("conv2d(x, w)", "x=BxHxWxC w=PxQxCxN", "Bx(H-P+1)x(W-Q+1)xN")
    with build(anything, "host").start() as runner:
        sizes = {"B": 2, "H": 4, "W": 9, "C": 3, "N": 17}
        runner.sweep([sizes | {"P": p, "Q": q} for p, q in ((1, 1), (4, 2), (2, 9), (5, 3))])
        runner.sweep([sizes | {"P": 2, "Q": 2, "C": 0}])
        call = runner.prepare(runner.random_operands(**sizes, P=4, Q=2), AT_END[0])
        for spoiled, status in ({"H": 2}, Status.INVALID_SIZE), ({"P": 0}, Status.SHAPE_ASSERTION):
            assert runner.invoke("", call.arguments | spoiled) == status


# Their rows are long enough for the K loop to read them in the image.
IN_PLACE = {
    "rows": program("conv2d(x, w, 2, 1)", "x=BxHxWx8 w=3x3x8x19", images(HALVED, HALVED, 19)),
    "pixels": program("conv2d(x, w, 1, 2, 2, 2)", "x=BxHxWx32 w=3x3x16x10", "BxHxWx10"),
    "strided channels": program(
        "conv2d(x[..., ::2], w, padding=1)", "x=BxHxWx12 w=3x3x6x9", "BxHxWx9"
    ),
    "deep": program("conv2d(x, w, padding=2)", "x=BxHxWx100 w=5x5x100x35", "BxHxWx35"),
}


@pytest.mark.parametrize("target", ["host", "riscv64", "riscv32"])
@pytest.mark.parametrize("name", IN_PLACE)
def test_windows_that_are_read_in_place(name, target):
    kernel = build(IN_PLACE[name], target, constants="w")
    assert "epifuse.run" in kernel.planned
    with kernel.start() as runner:
        runner.sweep(CASES)


@pytest.mark.parametrize("target", ["host", "riscv64"])
@pytest.mark.parametrize("taps", [3, 11])
def test_the_largest_depthwise_sums_are_exact(taps, target):
    source = f"conv2d(x, w, padding={taps // 2}, groups=9) + bias"
    layer = program(source, f"x=BxHxWx9:u8 w={taps}x{taps}x1x9:u8 bias=9:i32", "BxHxWx9:i32")
    with build(layer, target).start() as runner:
        operands = runner.random_operands(B=1, H=12, W=13)
        operands["x"][:] = operands["w"][:] = 255
        runner.check(operands)


@pytest.mark.parametrize(
    ("source", "result"),
    [
        ("conv2d(relu(conv2d(relu(conv2d(x, e)), d, padding=2, groups=48)), p) + x", "Bx121x50x8"),
        ("conv2d(conv2d(conv2d(x, e), d, 3, (4, 0, 1, 2), 2, 48), p)", "Bx40x15x8"),
        ("conv2d(max_pool2d(conv2d(conv2d(x, e), d, 1, 2, 1, 48), 2, 3), p)", "Bx40x17x8"),
    ],
    ids=["residual", "dilated", "gaps"],
)
def test_layers_share_bands_of_a_large_image(source, result):
    layers = program(source, "x=Bx121x50x8 e=1x1x8x48 d=5x5x1x48 p=1x1x48x8", result)
    with build(layers, "host", constants="e d").start() as runner:
        assert runner.workspace_size({"B": 1}) < 2 * 121 * 50 * 48 * 4 * 0.6
        assert "two bands share" in runner.kernel.planned
        for batch in 1, 2:
            runner.check(runner.random_operands(B=batch), pool=Pool(batch))
