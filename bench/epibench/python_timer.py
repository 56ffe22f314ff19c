"""Takes one row's samples for the suites `python` and `cliffs`, and prints them as JSON."""

import json
import random
import sys
import time
import timeit
from collections.abc import Callable
from typing import Any

import numpy as np

import epifuse

Samples = dict[str, list[float]]

_PROGRAM = "relu(a @ b + bias)"
_NUMPY = "np.maximum(a @ b + bias, 0)"


def _operands(batch: int, m: int, k: int, n: int) -> dict[str, Any]:
    rng = np.random.default_rng(0)
    batches = (batch,) if batch > 1 else ()
    shapes = {"a": (*batches, m, k), "b": (*batches, k, n), "bias": (n,)}
    return {name: rng.standard_normal(shape, np.float32) for name, shape in shapes.items()}


def _layer(sizes: list[int]) -> dict[str, Any]:
    """The names that the lines of a dense layer use."""
    names = _operands(*sizes)
    dense = epifuse.compile(_PROGRAM)
    names |= {"np": np, "dense": dense, "layer": dense.bind(b=names["b"], bias=names["bias"])}
    return names | {"y": np.empty_like(eval(_NUMPY, names))}


def _seconds(lines: dict[str, str], names: dict[str, Any], seconds: float, rounds: int) -> Samples:
    """Each line's time in each round: the fastest slice of its turn."""
    right = eval(lines["NumPy"], names)
    for line in lines.values():
        np.testing.assert_allclose(eval(line, names), right, rtol=1e-4, atol=1e-3)

    timers = {name: timeit.Timer(line, globals=names) for name, line in lines.items()}
    calls = {name: int(0.25e-3 / timer.timeit(1)) + 1 for name, timer in timers.items()}
    samples: Samples = {name: [] for name in lines}
    end = time.perf_counter() + seconds
    while rounds > 0 or time.perf_counter() < end:
        rounds -= 1
        for name in random.sample(list(lines), len(lines)):
            slices: list[float] = []
            while sum(slices) < 4e-3:
                slices.append(timers[name].timeit(calls[name]))
            samples[name].append(min(slices) / calls[name])
    return samples


def calls(seconds: float, rounds: int) -> Samples:
    lines = {
        "bound": "layer(a)",
        "with out": "layer(a, out=y)",
        "unbound": "dense(a, b, bias)",
        "NumPy": _NUMPY,
    }
    samples = _seconds(lines, _layer([1, 8, 8, 8]), seconds, rounds)
    return {name: [each * 1e6 for each in times] for name, times in samples.items()}


def against_numpy(sizes: list[int], seconds: float, rounds: int) -> Samples:
    lines = {
        "bound": "layer(a, threads=1)",
        "unbound": "dense(a, b, bias, threads=1)",
        "NumPy": _NUMPY,
    }
    work = 2e-9 * float(np.prod(sizes))
    samples = _seconds(lines, _layer(sizes), seconds, rounds)
    return {name: [work / each for each in times] for name, times in samples.items()}


def program(source: str, shapes: dict[str, list[int]], seconds: float, rounds: int) -> Samples:
    """Calls a second of an expression that NumPy reads too."""
    rng = np.random.default_rng(0)
    names: dict[str, Any] = {
        name: rng.standard_normal(shape[::-1], np.float32).T
        if name.endswith("_t")
        else rng.standard_normal(shape, np.float32)
        for name, shape in shapes.items()
    }
    names["kernel"] = epifuse.compile(source)
    lines = {"epifuse": f"kernel({', '.join(shapes)}, threads=1)", "NumPy": source}
    samples = _seconds(lines, names, seconds, rounds)
    return {name: [1 / each for each in times] for name, times in samples.items()}


def first_call() -> Samples:
    operands = _operands(1, 8, 8, 8)
    start = time.perf_counter()
    epifuse.compile(_PROGRAM)(**operands)
    return {"ms": [(time.perf_counter() - start) * 1e3]}


if __name__ == "__main__":
    measures: list[Callable[..., Samples]] = [calls, against_numpy, program, first_call]
    wanted, *arguments = json.loads(sys.argv[1])
    print(json.dumps({each.__name__: each for each in measures}[wanted](*arguments)))
