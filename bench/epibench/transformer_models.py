"""The suite for whole transformers as C functions, against ONNX Runtime and OpenVINO."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from . import race, transformers_rvv
from .compiled import CompiledModel
from .feeds import Arrays, feeds, present_name
from .model_files import model_file
from .options import Options
from .results import Row, Table
from .runtimes import OpenVino, open_session, run_session
from .tables import fill_and_print


@dataclass(frozen=True)
class Case:
    """New tokens after a cache. An image or a sound has the one length of its model."""

    tokens: int
    past: int = 0

    def __str__(self) -> str:
        return f"{self.tokens} after {self.past}" if self.past else str(self.tokens)


MODELS = {
    "MiniLM": (Case(16), Case(128), Case(512)),
    "BERT": (Case(16), Case(384)),
    "RoBERTa": (Case(32), Case(256)),
    "GPT-2": (Case(128), Case(1, 16), Case(1, 1000)),
    "SmolLM2": (Case(128), Case(1, 16), Case(1, 1000)),
    "ViT": (Case(197),),
    "Whisper-encoder": (Case(1500),),
    "Whisper-decoder": (Case(32), Case(1, 4), Case(1, 400)),
    "MiniLM-int8": (Case(16), Case(128), Case(512)),
}
_HEARD = 1500  # The length of the result of Whisper's encoder.
_STATEFUL = "stateful"


def _inputs(model: CompiledModel, session: Any, case: Case) -> tuple[Arrays, Arrays]:
    """Those of the call for the last token of the cache, if there is one, and those of the case."""
    earlier: Arrays = {}
    inputs = feeds(model.inputs, 1, case.tokens, case.past, _HEARD)
    if case.past:
        earlier = feeds(model.inputs, 1, 1, case.past - 1, _HEARD)
        results = run_session(session, earlier)
        for name in filter(lambda name: name != present_name(name), earlier):
            inputs[name] = results.get(present_name(name), earlier[name])
    return earlier, race.on_own_pages(inputs)


def _rows(name: str, threads: int, options: Options) -> Iterator[Row]:
    file = model_file(name)
    ours = race.compile_variants(name, file, options)
    session = open_session(file, threads)
    runtime = session if "onnxruntime" in options.peers else None
    openvino = OpenVino(file, threads) if "openvino" in options.peers else None
    original = name.removesuffix("-int8")
    exact = open_session(model_file(original), threads) if original != name else None
    for case in MODELS[name]:
        earlier, inputs = _inputs(ours["epifuse"], session, case)
        expected = run_session(session, inputs)
        contenders = race.line_up(ours, runtime, openvino, inputs, expected, threads)
        if openvino and case.past:
            caches = [key for key in inputs if present_name(key) in expected]
            contenders[_STATEFUL] = openvino.stateful(earlier, inputs, caches)
        unquantized = run_session(exact, inputs) if exact else None
        label = f"{name}, {case}"
        samples = race.check_and_time(label, contenders, expected, unquantized, options)
        if _STATEFUL in samples:
            ways = samples["OpenVINO"], samples.pop(_STATEFUL)
            samples["OpenVINO"] = max(ways, key=np.median)
        yield race.timed_row(label, samples)


def _table(key: str, title: str, names: list[str], threads: int, options: Options) -> Table:
    table = Table(key, title, race.race_columns(options), label_title="Model, tokens")
    rows = (row for name in names for row in _rows(name, threads, options))
    return fill_and_print(table, rows, label_width=29)


def measure(options: Options) -> Iterator[Table]:
    asked = [name for name in options.models or MODELS if name in MODELS]
    for key, title, quantized in (("transformers", "f32", False), ("int8", "Dynamic int8", True)):
        names = [name for name in asked if name.endswith("-int8") == quantized]
        for threads, words in race.THREADS.items():
            if names and options.wants(f"{key}-{threads}"):
                yield _table(f"{key}-{threads}", f"{title}, on {words}", names, threads, options)
    if options.tables or not options.models:
        yield from transformers_rvv.measure(options)
