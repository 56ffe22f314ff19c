"""A slice of the seeds, and proof that a trial can fail."""

import faulthandler
import itertools
import re
import shlex
from contextlib import nullcontext
from types import SimpleNamespace

import numpy as np
import pytest

from differential import meaning
from differential.draw import Draw
from differential.expressions import Expression, Operand
from differential.programs import draw_expression
from differential.quick import QuickTrial
from differential.run import run_trials
from differential.thorough import ThoroughTrial
from epifuse import Layer
from epifuse import compile as compile_kernel
from harness import toolchain
from support import DTYPES, epifuse, run_program, sabotage
from support.activations import ACTIVATIONS, assert_accurate
from support.commands import execute


@pytest.mark.parametrize("seed", range(50))
def test_seed(seed):
    ThoroughTrial(seed).run()


@pytest.mark.parametrize("seed", range(30))
def test_quick_seed(seed):
    QuickTrial(seed).run()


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
        ("(a[i] @ w) ** 0 - i", False),
        ("t = a[i]; t ** 0 @ w, t", True),
        ("t = a[i]; broadcast_to(w[0], t.shape)", False),
    ],
)
def test_an_index_is_checked_just_where_a_trial_expects_it(source, is_checked):
    operands = {"a": np.ones((3, 4), np.float32), "w": np.ones((4, 4), np.float32)}
    assert ("i" in meaning.checked_indices(source)) == is_checked
    with pytest.raises(AssertionError, match="range") if is_checked else nullcontext():
        run_program(source, operands | {"i": np.int32([3])}, results=1 + source.endswith(", t"))


@pytest.fixture(scope="module")
def seed_with_relu():
    """The first dense layer of f32 on RVV with run-time sizes."""
    for seed in itertools.count():
        expression = draw_expression(Draw(seed))
        kinds = {operand.kind for operand in expression.operands.values()}
        if re.fullmatch(r"relu\(l0 @ w1( . s2)?\)( . s.)?", expression.source) and kinds == {"f32"}:
            settings = ThoroughTrial(seed).settings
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
        ThoroughTrial(seed_with_relu).run()
    assert str(failure.value).endswith(ThoroughTrial(seed_with_relu).replay_command)


def test_a_fault_in_an_oracle_is_found(seed_with_relu, monkeypatch):
    monkeypatch.setitem(meaning.FUNCTIONS, "relu", np.abs)
    with pytest.raises(AssertionError, match="the scalar lowering against NumPy"):
        ThoroughTrial(seed_with_relu).run()


def test_the_printed_command_replays_the_same_trial(seed_with_relu):
    trial = ThoroughTrial(seed_with_relu)
    trial.run()
    lines = execute(*shlex.split(trial.replay_command)).stdout.splitlines()
    assert {f"{count:7} {name}" for name, count in trial.counts.items()} <= set(lines)


@pytest.fixture
def dense_layer(monkeypatch):
    """Every quick trial draws this program."""
    operands = {"l0": Operand((5, 9), "f32", "left"), "w1": Operand((9, 17), "f32", "array")}
    expression = Expression("relu(l0 @ w1)", operands, [(5, 17)], [(5, 17, 9)])
    monkeypatch.setattr("differential.quick.draw_expression", lambda draw: expression)


def _sabotage_calls(monkeypatch, fault):
    """`fault(operands, results)` alters the arrays between a quick trial and the kernel."""

    def call(layer, /, *, out, threads, intact=Layer.__call__, **operands):
        # The crash that may follow is no news.
        faulthandler.disable()
        results = list(out)
        fault(operands, results)
        intact(layer, out=tuple(results), threads=threads, **operands)

    monkeypatch.setattr(Layer, "__call__", call)


def _shifted(array, elements):
    """The same shape, that many elements further on in memory."""
    interface = array.__array_interface__
    interface["data"] = array.ctypes.data + elements * array.itemsize, False
    return np.asarray(SimpleNamespace(__array_interface__=interface))


def _overread(operands, results):
    operands["l0"] = _shifted(operands["l0"], 1)


def _overwrite(operands, results):
    results[0] = _shifted(results[0], 1)


def _write_nothing(operands, results):
    results[0] = results[0].copy()


def _write_an_operand(operands, results):
    _shifted(operands["w1"], 0)[...] += 0


@pytest.mark.parametrize(
    ("fault", "symptom"),
    [
        (_overread, "elements differ|terminated abruptly"),
        (_overwrite, "not written whole|terminated abruptly"),
        (_write_nothing, "not written whole"),
        (_write_an_operand, "terminated abruptly"),
    ],
)
def test_a_quick_trial_finds_a_stray_access(fault, symptom, dense_layer, monkeypatch, capsys):
    _sabotage_calls(monkeypatch, fault)
    failed = []
    assert list(run_trials("quick", [0, 1], failed)) == []
    assert failed == [0, 1]
    assert re.search(symptom, capsys.readouterr().out)


def test_a_quick_trial_finds_wrong_code(dense_layer, monkeypatch):
    QuickTrial(0).run()

    def compile_wrongly(source, **options):
        return compile_kernel(source.replace("relu", "abs"), **options)

    monkeypatch.setattr("epifuse.compile", compile_wrongly)
    trial = QuickTrial(0)
    with pytest.raises(AssertionError, match="the kernel against NumPy") as failure:
        trial.run()
    assert str(failure.value).endswith(trial.replay_command)


@pytest.mark.parametrize("function", ACTIVATIONS)
def test_the_bound_on_an_activation_can_fail(function):
    x = np.float32([3.25])
    right = ACTIVATIONS[function][0](x.astype(np.float64)).astype(np.float32)
    assert_accurate(function, x, right)
    for wrong in right + 5 * np.spacing(right), right * np.nan:
        with pytest.raises(AssertionError, match=function):
            assert_accurate(function, x, wrong)
