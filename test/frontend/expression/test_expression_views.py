"""Slices, gathers, concatenations and reshapes give NumPy's result for the same text."""

import numpy as np
import pytest

import epifuse
import support
from support import Machine, assert_same_bits, random_array, run_program

NUMPY = {
    "concat": np.concatenate,
    **{name: getattr(np, name) for name in ["reshape", "transpose", "broadcast_to", "arange"]},
    **{name: getattr(np, name) for name in ["swapaxes", "concatenate", "max", "argmin", "where"]},
}


def check(program, kernel=None, **operands):
    kernel = kernel or epifuse.compile(program)
    given = {name: operands[name] for name in kernel.operands}
    actual, expected = kernel(**given), eval(program, NUMPY | operands)
    if not isinstance(expected, tuple):
        actual, expected = (actual,), (expected,)
    for position, (ours, right) in enumerate(zip(actual, expected, strict=True)):
        assert_same_bits(ours, right, f"result {position} of {program}")


@pytest.mark.parametrize(
    "program",
    [
        "x[1], x[-1], x[:, 2], x[..., -3], x[1, 2, 3], x[0][1]",
        "x[:2], x[:, 1:], x[..., 2:-1], x[..., ::2], x[:, -3:, 1::3], x[...], x[:, :, ]",
        "x[::-1], x[..., ::-2], x[:, 3:0:-1], x[..., -2::-3], x[:, :1:-1], x[..., None:3:None]",
        "x[:100], x[:, -100:2], x[..., 100:], x[:, 3:1], x[..., 100:-100:-1], x[:, ::100]",
        "x[:9223372036854775807], x[:, -99999999999999999999:], x[::-9223372036854775808]",
        "x[:0, 2], x[1:1, ::2], x[:, 4:][1, :, ::-1], x[:0][:, 1:]",
        "x[None], x[:, None], x[..., None], x[None, 1, ..., None, ::2]",
        "x[: y.shape[0]], x[:, -y.shape[0] :], x[..., x.shape[2] // 2 :], x[x.shape[0] - 1]",
        "x[..., 1:] - x[..., :-1], x[..., ::2] * x[..., 1::2], x[0, :2] + y",
        "x[i], x[:, i], x[..., i], x[i, 1:], x[i[0, 0]], x[i[::-1]]",
        "x[i, j], x[:, i, j], x[i, :, j], x[1, :, j], x[:, 1, j]",
        "x[j, None, j], x[None, j, ..., 0]",
        "x[:, arange(3)], x[arange(x.shape[0]), j[0]], y[:, arange(2, y.shape[1])]",
        "concat((x, x[:1])), concat([x, x * 2, x[:, :0]], 1), concatenate((y, y), axis=-1)",
        "concat((-x[..., 3:], x[..., :3]), axis=-1) * x, concat((x,))",
        "concat((x[: y.shape[0]], x[y.shape[0] :])) + x",
        "reshape(x, (12, 6)), reshape(x, -1), reshape(x, (2, -1, 3)), x[:1, :1, :1].reshape(())",
        "reshape(x, (x.shape[0] * x.shape[1], -1)), x.reshape(x.shape[:-1] + (2, 3))",
        "reshape(x, (*x.shape[:2], -1, 2)), x.reshape(-1).reshape(x.shape), y[0, 0].reshape(1, 1)",
        "transpose(x), transpose(x, (1, -1, 0)), x.transpose(0, 2, 1), swapaxes(x, 0, -1)",
        "x.transpose(1, 0, 2).reshape(x.shape[1], -1), x[:, 1:].reshape(-1, 3)",
        "broadcast_to(y[0], x.shape), broadcast_to(x[:, None], (3, 2, 4, 6)).reshape(6, 4, 6)",
        "x / x.shape[-1], i * x.shape[0] + 1, where(arange(6) < y.shape[0], x, 0)",
    ],
)
def test_views(program, rng):
    i, j = rng.integers(-3, 3, (2, 5), np.int32), rng.integers(-3, 3, 5)
    check(program, x=random_array(rng, 3, 4, 6), y=random_array(rng, 2, 6), i=i, j=j)


@pytest.mark.parametrize("kind", ["f16", "bf16", "i8", "u8", "i32", "i64"])
def test_views_keep_their_type(kind, rng):
    x, ids = random_array(rng, 200, 5, kind=kind), np.uint8([199, 0, 130])
    check("x[ids], x[::3, 1:], concat((x, x[ids])), reshape(x, (-1, 2))", x=x, ids=ids)


def test_concat_of_two_types_is_arithmetic(rng):
    small, halves = random_array(rng, 4, kind="u8"), random_array(rng, 3, kind="f16")
    joined = epifuse.compile("concat((a, b))")(small, halves)
    assert_same_bits(joined, np.concatenate((small, halves), dtype=np.float32))


@pytest.mark.parametrize(
    "program",
    [
        "x[:3]",
        "x[2:-1]",
        "x[-4::2]",
        "x[3::-2]",
        "x[2]",
        "x[-y.shape[0] :]",
        "x[: y.shape[0]] + y",
        "x[::2] + x[1::2]",
        "concat((x, y)) * z",
        "reshape(x, (-1, 2))",
        "reshape(x, (y.shape[0], -1))",
        "max(x), argmin(y)",
    ],
)
def test_one_kernel_is_right_at_every_size(program, rng):
    """Code that was made for one call must not serve another whose bounds clamp otherwise."""
    kernel = epifuse.compile(program)
    for lengths in (6, 2, 8), (4, 4, 8), (5, 3, 1), (2, 1, 4), (1, 0, 1), (0, 2, 2), (9, 3, 12):
        operands = {name: random_array(rng, n) for name, n in zip("xyz", lengths, strict=True)}
        try:
            eval(program, NUMPY | operands)
        except (ValueError, IndexError) as error:
            with pytest.raises(type(error)):
                kernel(**{name: operands[name] for name in kernel.operands})
        else:
            check(program, kernel, **operands)


def test_bounds_that_fit_leave_the_size_to_run_time(tmp_path, monkeypatch, rng):
    monkeypatch.setenv("EPIFUSE_CACHE_DIR", str(tmp_path))
    program = "x[1:, :4].reshape(-1, 2, 2)[::-1] * 3"
    kernel = epifuse.compile(program)
    for rows in range(3, 9):
        check(program, kernel, x=random_array(rng, rows, rows + 2))
    assert len(list(tmp_path.glob("llvmcache-*"))) == 1


@pytest.mark.parametrize(
    ("program", "fits", "too_short"),
    [("x[:4]", 4, 3), ("x[3::-1]", 4, 3), ("x[-2]", 2, 1), ("max(x)", 1, 0), ("x[N - 2 :]", 2, 1)],
)
def test_named_size_that_is_too_short_is_refused(program, fits, too_short, rng):
    kernel = epifuse.compile(program, types={"x": "Nxf32"})
    check(program, kernel, x=random_array(rng, fits), N=fits)
    with pytest.raises(ValueError, match=f"N={too_short}"):
        kernel(random_array(rng, too_short))


@pytest.mark.parametrize(
    ("program", "rows", "fits", "too_long"),
    [("x[: N // 2]", 0, 1, 2), ("x[3:N]", 3, 3, 4), ("x[5:N:2]", 3, 3, 4)],
)
def test_slice_from_the_end_of_a_static_axis_to_a_named_size(program, rows, fits, too_long, rng):
    kernel = epifuse.compile(program, types={"x": f"{rows}xNxf32"})
    check(program, kernel, x=random_array(rng, rows, fits), N=fits)
    with pytest.raises(ValueError, match=f"N={too_long}"):
        kernel(random_array(rng, rows, too_long))


def test_name_meets_a_formula(rng):
    program = "concat((past, new)) + mask"
    kernel = epifuse.compile(program, types={"past": "Pxf32", "new": "1xf32", "mask": "Txf32"})
    past, new = random_array(rng, 4), random_array(rng, 1)
    check(program, kernel, past=past, new=new, mask=random_array(rng, 5))
    with pytest.raises(ValueError, match="T=4"):
        kernel(past, new, past)


@pytest.mark.parametrize("index", [5, -6, 2**32, -(2**63)])
def test_index_out_of_range(index, rng):
    with pytest.raises(IndexError, match="out of range"):
        epifuse.compile("table[ids]")(random_array(rng, 5, 3), np.int64([0, index, 1]))


@pytest.mark.parametrize("target", ["host", "riscv64"])
def test_run_reports_an_index_out_of_range(target, tmp_path):
    np.save(tmp_path / "table.npy", np.ones((5, 3), np.float32))
    words = ["table[id]", "table=table.npy", "id=5", "--target", target, "-o", "y.npy"]
    assert "out of range" in support.epifuse("run", *words, cwd=tmp_path, status=2).stderr
    assert not (tmp_path / "y.npy").exists()


def test_names_of_functions_and_keywords_are_still_operands():
    kernel = epifuse.compile("max + mean * axis - sum(shape, axis=0) + None * True")
    assert kernel.operands == ("max", "mean", "axis", "shape", "None", "True")
    assert kernel(1.0, 2.0, 3.0, np.float32([1, 1]), 4.0, 5.0) == 25


@pytest.mark.parametrize("machine", [Machine("riscv32", 128), Machine("aarch64")], ids=str)
def test_views_on_other_targets(machine, rng):
    program = "concat((table[ids][:, ::-1], table[1:4, ::2].reshape(3, -1) * 2), axis=-1)"
    operands = {"table": random_array(rng, 9, 37), "ids": np.int64([8, -9, 3])}
    given = operands | {"ids": (operands["ids"], "i64")}
    assert_same_bits(run_program(program, given, machine), eval(program, NUMPY | operands))
