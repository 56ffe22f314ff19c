"""What the suites share that time an ONNX file as a C function, in ONNX Runtime and in OpenVINO."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from .compiled import CompiledModel, aligned
from .experiments import ratio
from .feeds import Arrays
from .kernels import Variant
from .options import Options
from .results import Column, Row, Style
from .runtimes import Contender, OpenVino, bound_session
from .tools import OUTPUT, BenchError
from .turns import CALLS_IN_A_TURN, take_turns, wait_until_idle

THREADS = {1: "one thread", 2: "two threads"}
_PEERS = {"ORT": "onnxruntime", "OpenVINO": "openvino"}
_TURN_SECONDS = 0.15


def compile_variants(
    name: str, file: Path, options: Options, words: Sequence[str] = ()
) -> dict[str, CompiledModel]:
    """`words` are options of the compiler that all variants get."""
    models = {}
    for variant in (Variant("epifuse", (), ()), *options.variants):
        environment = os.environ | dict(variant.environment)
        compiler = Path(dict(variant.environment).get("EPIFUSE", options.epifuse)).resolve()
        folder = OUTPUT / "compiled" / "-".join([name, *words, variant.name])
        flags = (*words, *variant.options)
        models[variant.name] = CompiledModel(compiler, file, folder, flags, environment)
    return models


def on_own_pages(inputs: Arrays) -> Arrays:
    copies = {name: aligned(array.shape, array.dtype) for name, array in inputs.items()}
    for name, array in inputs.items():
        copies[name][...] = array
    return copies


def _ours(model: CompiledModel, inputs: Arrays, threads: int) -> Contender:
    prepared = model.prepare(inputs, threads, in_place=True)

    def call() -> None:
        if status := prepared.run():
            raise BenchError(f"the model returned status {status}")

    return Contender(call, lambda: prepared.results)


def line_up(
    ours: Mapping[str, CompiledModel],
    session: Any | None,
    openvino: OpenVino | None,
    inputs: Arrays,
    expected: Arrays,
    threads: int,
) -> dict[str, Contender]:
    contenders = {key: _ours(model, inputs, threads) for key, model in ours.items()}
    if session:
        contenders["ORT"] = bound_session(session, inputs, expected)
    if openvino:
        contenders["OpenVINO"] = openvino.static(inputs)
    return contenders


def check(name: str, actual: Arrays, expected: Arrays, unquantized: Arrays | None = None) -> None:
    """In f32, to 10^-4 of the largest value. In int8, one rounding that falls the other way changes
    all later ones, so two right results may be as far apart as two draws of the rounding noise."""
    shared = actual.keys() & expected.keys()
    if next(iter(expected)) not in shared:
        raise BenchError(f"{name} lacks the first result")
    for key in shared:
        if unquantized is None:
            error = np.abs(actual[key] - expected[key]).max()
            bound = 1e-4 * np.abs(expected[key]).max()
        else:
            error = np.linalg.norm(actual[key] - expected[key])
            bound = 2**0.5 * np.linalg.norm(unquantized[key] - expected[key])
        if not error <= bound:
            raise BenchError(f"{name}: {key} is off by {error:.3g}, and {bound:.3g} is allowed")


def check_and_time(
    label: str,
    contenders: Mapping[str, Contender],
    expected: Arrays,
    unquantized: Arrays | None,
    options: Options,
    most_calls: int = CALLS_IN_A_TURN,
) -> dict[str, list[float]]:
    # Twice, since the calls that are timed must do what the first one does.
    for key, contender in 2 * [*contenders.items()]:
        contender.rewind()
        contender.call()
        check(f"{key} on {label}", contender.results(), expected, unquantized)
    return take_turns(
        {key: contender.call for key, contender in contenders.items()},
        options.seconds,
        options.rounds,
        before_turn=wait_until_idle,
        before_call={key: contender.rewind for key, contender in contenders.items()},
        turn_seconds=_TURN_SECONDS,
        most_calls=most_calls,
    )


def timed_row(label: str, speeds: dict[str, list[float]]) -> Row:
    times = {f"{key} ms": [1000 / speed for speed in each] for key, each in speeds.items()}
    return Row(label, samples=speeds | times)


def race_columns(options: Options, style: Style = "seconds") -> list[Column]:
    ours = ["epifuse", *(variant.name for variant in options.variants)]
    peers = [peer for peer, option in _PEERS.items() if option in options.peers]
    columns = [Column(f"{name} ms", f"{name} ms", style=style) for name in (*ours, *peers)]
    columns += [ratio(f"epifuse /{peer}", "epifuse", peer) for peer in peers]
    columns += [ratio("epifuse /best", "epifuse", *peers)] if peers else []
    return columns + [ratio(f"{name} /epifuse", name, "epifuse") for name in ours[1:]]
