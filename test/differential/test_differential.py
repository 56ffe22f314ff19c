"""A slice of the seeds, and proof that a trial can fail."""

import itertools
import re
import shlex
from contextlib import nullcontext

import numpy as np
import pytest

from differential import meaning
from differential.draw import Draw
from differential.programs import draw_expression
from differential.trial import Trial, replay_command
from harness import toolchain
from support import DTYPES, epifuse, run_program, sabotage
from support.activations import ACTIVATIONS, assert_accurate
from support.commands import execute


@pytest.mark.parametrize("seed", range(50))
def test_seed(seed):
    Trial(seed).run()


def test_every_function_is_drawn():
    message = epifuse("explain", "unknown(x)", "x=f32", status=2).stderr
    functions = message.partition("the functions are")[2].split("'")[1::2]
    assert "relu" in functions
    sources = " ".join(draw_expression(Draw(seed)).source for seed in range(1000))
    assert [name for name in [*functions, *DTYPES] if f"{name}(" not in sources] == []


@pytest.mark.parametrize(
    ("source", "is_checked"),
    [
        ("(a[i] @ w) ** 2", True),
        ("(a[i] @ w) ** 0", False),
        ("t = a[i]; t ** 0 @ w, t", True),
        ("t = a[i]; broadcast_to(w[0], t.shape)", False),
    ],
)
def test_an_index_is_checked_just_where_a_trial_expects_it(source, is_checked):
    operands = {"a": np.ones((3, 4), np.float32), "w": np.ones((4, 4), np.float32)}
    assert ("i" in meaning.needed_names(source)) == is_checked
    with pytest.raises(AssertionError, match="range") if is_checked else nullcontext():
        run_program(source, operands | {"i": np.int32([3])}, results=1 + source.endswith(", t"))


@pytest.fixture(scope="module")
def seed_with_relu():
    """The first dense layer of f32 on RVV with run-time sizes."""
    for seed in itertools.count():
        expression = draw_expression(Draw(seed))
        kinds = {operand.kind for operand in expression.operands.values()}
        if re.fullmatch(r"relu\(l0 @ w1( . s2)?\)( . s.)?", expression.source) and kinds == {"f32"}:
            settings = Trial(seed).settings
            if settings.target == "riscv64" and not settings.static:
                return seed


@pytest.mark.parametrize(
    ("fault", "symptom"),
    [("minimum", "the kernel against both oracles"), ("overread", "elements differ|SIGSEGV")],
)
def test_a_fault_in_the_kernel_is_found(fault, symptom, seed_with_relu, monkeypatch):
    def link_harness(*arguments, intact=toolchain.link_harness):
        executable = intact(*arguments)
        sabotage.plant(fault, executable)
        return executable

    monkeypatch.setattr(toolchain, "link_harness", link_harness)
    with pytest.raises(AssertionError, match=symptom) as failure:
        Trial(seed_with_relu).run()
    assert str(failure.value).endswith(replay_command(seed_with_relu))


def test_a_fault_in_an_oracle_is_found(seed_with_relu, monkeypatch):
    monkeypatch.setitem(meaning.FUNCTIONS, "relu", np.abs)
    with pytest.raises(AssertionError, match="the scalar lowering against NumPy"):
        Trial(seed_with_relu).run()


def test_the_printed_command_replays_the_same_trial(seed_with_relu):
    trial = Trial(seed_with_relu)
    trial.run()
    lines = execute(*shlex.split(replay_command(seed_with_relu))).stdout.splitlines()
    assert {f"{count:7} {name}" for name, count in trial.counts.items()} <= set(lines)


@pytest.mark.parametrize("function", ACTIVATIONS)
def test_the_bound_on_an_activation_can_fail(function):
    x = np.float32([3.25])
    right = ACTIVATIONS[function][0](x.astype(np.float64)).astype(np.float32)
    assert_accurate(function, x, right)
    for wrong in right + 5 * np.spacing(right), right * np.nan:
        with pytest.raises(AssertionError, match=function):
            assert_accurate(function, x, wrong)
