"""The figures that the project aims for, each tied to a column of a table."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from . import cliffs, shapes
from .results import Table, highest_of, lowest_of, mean_of


@dataclass(frozen=True)
class Goal:
    description: str
    table: str
    column: str
    summarize: Callable[[dict[str, float]], float]
    bound: float
    labels: Sequence[object] | None = None  # The rows that count, if not all.
    format: str = ".3f"

    @property
    def is_ceiling(self) -> bool:
        return self.summarize is highest_of

    def measure(self, tables: Mapping[str, Table]) -> float | None:
        if self.table not in tables:
            return None
        return self.summarize(tables[self.table].values(self.column, self.labels))

    def is_met_by(self, figure: float) -> bool:
        return figure <= self.bound if self.is_ceiling else figure >= self.bound


_WAYS = ("packed", "plain")


def _one_thread() -> Iterator[Goal]:
    # Those of the host are the goals for AVX-512; AVX2 has higher ones, in its own suite.
    for table, name, means in (
        ("host", "Host", (1.12, 1.10)),
        ("held-out", "Held-out shapes", (1.07, 1.05)),
        ("avx2", "AVX2", (1.20, 1.13)),
    ):
        for way, mean in zip(_WAYS, means, strict=True):
            text = f"{name}, {way}, against the best peer"
            yield Goal(f"{text}: geometric mean", table, f"{way} /best", mean_of, mean)
            yield Goal(f"{text}: lowest", table, f"{way} /best", lowest_of, 0.95)
    text = "Host, packed, share of the FMA peak on the square shapes: lowest"
    yield Goal(text, "host", "packed /peak", lowest_of, 0.95, shapes.SQUARE, ".1%")
    three = ("128x768x3072", "3136x64x256", "1000x1000x1000")
    text = f"Host, plain, against oneDNN at {', '.join(three).replace('x', '×')}: lowest"
    yield Goal(text, "host", "plain /oneDNN", lowest_of, 0.9, three)
    for way in _WAYS:
        text = f"Run-time sizes against static ones, {way}: lowest"
        yield Goal(text, "static", f"{way} /static", lowest_of, 0.97)
    for way in _WAYS:
        yield Goal(f"Fused against unfused, {way}", "fusion", f"{way} /unfused", lowest_of, 1)


def _corners() -> Iterator[Goal]:
    text = "Random shapes and layouts against the best peer: lowest"
    yield Goal(text, "sweep", "epifuse /best", lowest_of, 0.9)
    for table, (name, _) in cliffs.AGAINST_NUMPY.items():
        yield Goal(f"{name}, against NumPy: lowest", table, "epifuse /NumPy", lowest_of, 1)
    for table, name in (
        ("left-stride", "`a.T @ b` with rows a power of two apart"),
        ("one-row", "One row of `a @ b.T`, in order"),
    ):
        yield Goal(f"{name}, against the best peer: lowest", table, "epifuse /best", lowest_of, 0.9)
    text = "spacemit-x60, modelled, share of peak at 128×100×10"
    yield Goal(text, "narrow-spacemit-x60", "epifuse /peak", lowest_of, 0.6, format=".1%")


def _two_threads() -> Iterator[Goal]:
    large = shapes.BERT + shapes.SQUARE
    for way in _WAYS:
        text, scaling = f"Two threads, {way}, against", f"{way}×2 /one"
        yield Goal(
            f"{text} one, BERT and square shapes: lowest",
            "threads",
            scaling,
            lowest_of,
            1.85,
            large,
        )
        yield Goal(f"{text} one, all shapes: lowest", "threads", scaling, lowest_of, 1)
        yield Goal(
            f"{text} oneDNN on two: geometric mean", "threads", f"{way}×2 /best", mean_of, 1.05
        )


def _low_precision() -> Iterator[Goal]:
    text = "u8×i8 with requantization and relu, packed, against oneDNN: geometric mean"
    yield Goal(text, "quantized", "packed /best", mean_of, 1.05)
    text = "bf16 with `--reassociate` against oneDNN, given bf16 instructions: geometric mean"
    yield Goal(text, "bf16", "packed /best", mean_of, 1.05)
    for kind, bound in (("f16", 1.8), ("i8", 3), ("i4", 4)):
        text = f"1×4096×4096 from memory, {kind} weights against f32"
        yield Goal(text, "decode", f"{kind} /f32", lowest_of, bound)
    text = "1×4096×4096 from memory, i4 weights against ONNX Runtime's MatMulNBits"
    yield Goal(text, "decode", "i4 /MatMulNBits", lowest_of, 1.1)


def _quantized() -> Iterator[Goal]:
    for kind, rival in (("i4", "Q4_0"), ("i8", "Q8_0")):
        for cpu, lowest in (("spacemit-x60", 1.4), ("sifive-x280", 1.2), ("sifive-p670", 1.2)):
            text = f"{cpu}, modelled, quantized rows by {kind} weights against ggml"
            table, column = f"ggml-{cpu}", f"{kind} /{rival}"
            if cpu == "spacemit-x60":
                yield Goal(f"{text}: geometric mean", table, column, mean_of, 2)
            yield Goal(f"{text}: lowest", table, column, lowest_of, lowest)
    for kind, name, mean in (("u8×i8", "u8×i8", 1.5), ("f16", "f16 weights", 1)):
        text = f"spacemit-x60, modelled, {name} against f32: geometric mean"
        yield Goal(text, "types-spacemit-x60", f"{kind} /f32", mean_of, mean)
    for kind, bound in (("i8", 3.3), ("i4", 5.5)):
        text = f"1×4096×4096 from memory, a quantized row by {kind} weights against f32"
        yield Goal(text, "grouped-decode", f"{kind} /f32", lowest_of, bound)
    text = "i4 weights at 1, 8 and 128 rows against MatMulNBits at `accuracy_level=4`"
    yield Goal(f"{text}: geometric mean", "nbits", "epifuse /ORT", mean_of, 1.25)
    yield Goal(f"{text}: lowest", "nbits", "epifuse /ORT", lowest_of, 1)
    text = "Large u8×i8 with constant weights of 7 bits against oneDNN: lowest"
    yield Goal(text, "large-bytes", "constant /best", lowest_of, 1)


def _epilogues() -> Iterator[Goal]:
    for table, name, mean in (
        ("gelu", "gelu", 1.07),
        ("silu", "silu", 1.07),
        ("residual", "relu with a residual", 1.07),
        ("gated", "Gated layer", 1.10),
        ("transposed", "`a @ b.T`", 1.05),
    ):
        for way in _WAYS:
            text = f"{name}, {way}, against oneDNN: geometric mean"
            yield Goal(text, table, f"{way} /best", mean_of, mean)
    yield Goal("Attention scores against oneDNN", "attention", "plain /best", mean_of, 1.05)
    text = "`a @ b.T` with rows a power of two apart, against padded rows"
    yield Goal(text, "stride", "ordered /padded", lowest_of, 0.9)


def _python() -> Iterator[Goal]:
    text = "Microseconds for a call of a bound 8×8×8 layer from Python"
    yield Goal(text, "call", "bound", highest_of, 2, format=".2f")
    for way in ("bound", "unbound"):
        yield Goal(f"Python, {way}, against NumPy: lowest", "numpy", f"{way} /NumPy", lowest_of, 1)
    yield Goal(
        "Milliseconds for a cache hit", "cache", "milliseconds", highest_of, 20, format=".1f"
    )


def _models() -> Iterator[Goal]:
    for table, threads in (("models-1", "one thread"), ("models-2", "two threads")):
        for peer, mean in (("eager", 1.15), ("Inductor", 1)):
            text = f"PyTorch models, {threads}, against {peer}: geometric mean"
            yield Goal(text, table, f"epifuse /{peer}", mean_of, mean)
        for column, way in (("epifuse", "without"), ("frozen", "with")):
            text = f"PyTorch models, {threads}, {way} `freeze`, against Inductor: lowest"
            yield Goal(text, table, f"{column} /Inductor", lowest_of, 1.25)
    for table, threads in (("onnx-1", "one thread"), ("onnx-2", "two threads")):
        text = f"Accelerated MiniLM, {threads}, against ONNX Runtime: lowest"
        yield Goal(text, table, "epifuse /ORT", lowest_of, 1.1)


def _transformers() -> Iterator[Goal]:
    for count, threads in ((1, "one thread"), (2, "two threads")):
        against = f"{threads}, against the faster of ONNX Runtime and OpenVINO"
        table, text = f"transformers-{count}", f"Transformers, {against}"
        yield Goal(f"{text}: geometric mean", table, "epifuse /best", mean_of, 1.25)
        yield Goal(f"{text}: lowest", table, "epifuse /best", lowest_of, 1)
        text = f"MiniLM in dynamic int8, {against}: lowest"
        yield Goal(text, f"int8-{count}", "epifuse /best", lowest_of, 1.1)
    text = "Time to compile MiniLM for riscv64 over that of one dense layer"
    yield Goal(text, "compile-model", "model /dense", highest_of, 20, format=".1f")
    text = "Bytes of MiniLM's RVV code"
    yield Goal(text, "compile-model", "code bytes", highest_of, 200_000, format=".0f")
    text = "spacemit-x60, modelled, share of peak in one encoder layer"
    yield Goal(text, "encoder-layer", "epifuse /peak", lowest_of, 0.75, format=".1%")


def _networks() -> Iterator[Goal]:
    for count, threads in ((1, "one thread"), (2, "two threads")):
        against = f"{threads}, against the faster of ONNX Runtime and OpenVINO"
        for key, kind, mean in (("networks", "f32", 1.15), ("static-int8", "static int8", 1.05)):
            table, text = f"{key}-{count}", f"Networks in {kind}, {against}"
            yield Goal(f"{text}: geometric mean", table, "epifuse /best", mean_of, mean)
            yield Goal(f"{text}: lowest", table, "epifuse /best", lowest_of, 1)
        text = f"ResNet-18 with `--reassociate`, {against}"
        yield Goal(text, f"winograd-{count}", "epifuse /best", lowest_of, 1.6)
    text, rows = "Bytes of MobileNetV2's workspace at 224×224, in int8", ["mobilenetv2-int8"]
    yield Goal(text, "network-workspace", "one thread", highest_of, 1_500_000, rows, ".0f")
    text = "Convolutions on spacemit-x60, modelled, against XNNPACK"
    yield Goal(f"{text}: geometric mean", "convolutions", "speed /XNNPACK", mean_of, 1.5)
    yield Goal(f"{text}: lowest", "convolutions", "speed /XNNPACK", lowest_of, 1)


def _rvv() -> Iterator[Goal]:
    for cpu, mean in (("spacemit-x60", 1.8), ("sifive-x280", 1.35)):
        text = f"{cpu}, modelled,"
        yield Goal(f"{text} against XNNPACK: geometric mean", cpu, "speed /XNNPACK", mean_of, mean)
        yield Goal(f"{text} against XNNPACK: lowest", cpu, "speed /XNNPACK", lowest_of, 1)
        text += " share of peak at 84×128×128"
        yield Goal(text, cpu, "epifuse /peak", lowest_of, 0.85, ["84x128x128"], ".1%")


def _llama_cpp() -> Iterator[Goal]:
    for measure, mean in (("prompt", 1.6), ("decoding", 1.2)):
        text = f"llama.cpp with the plug-in against without, {measure}"
        yield Goal(f"{text}: geometric mean", "llama", f"{measure} /ggml", mean_of, mean)
        yield Goal(f"{text}: lowest", "llama", f"{measure} /ggml", lowest_of, 1)
    text = "llama.cpp with the plug-in over without"
    yield Goal(f"{text}, peak memory: highest", "llama", "MiB /ggml", highest_of, 1.1)
    for name, extreme, bound in (("highest", highest_of, 1.01), ("lowest", lowest_of, 0.99)):
        yield Goal(
            f"{text}, perplexity: {name}", "llama-perplexity", "epifuse /ggml", extreme, bound
        )


def _limits() -> Iterator[Goal]:
    rvv = ("riscv64", "spacemit-x60", "sifive-x280")
    for way in _WAYS:
        text = f"Seconds to compile one kernel, {way}: highest"
        yield Goal(text, "compile", f"{way} seconds", highest_of, 1, format=".2f")
        text = f"Bytes of RVV code, {way}: highest"
        yield Goal(text, "compile", f"{way} bytes", highest_of, 32 << 10, rvv, ".0f")
        text = f"Bytes of workspace a thread, {way}: highest"
        yield Goal(text, "workspace", way, highest_of, 4 << 20, format=".0f")
    for unit, what in (("seconds", "Time to compile"), ("bytes", "Code of")):
        text = f"{what} 100 equal layers over that of 10: highest"
        yield Goal(text, "chain", f"{unit} 100/10", highest_of, 2, format=".2f")
    for column, way, bound in (("object", "", 2.5), ("--weights", " with `--weights`", 1.5)):
        text = f"Peak memory to compile a 512 MiB model{way}, over its size: highest"
        yield Goal(text, "memory", f"{column} /model", highest_of, bound, format=".2f")
    text = "Workspace of a chain over the most that one of its steps needs: highest"
    yield Goal(text, "chain-workspace", "used /needed", highest_of, 1.1)
    for unit, what in (("seconds", "CPU time"), ("MiB", "Peak memory")):
        text = f"{what} to compile a model of ten times the size, over that of one: highest"
        yield Goal(text, "scaling", f"{unit} 10×/1×", highest_of, 12, format=".1f")


GOALS = (
    *_one_thread(),
    *_corners(),
    *_two_threads(),
    *_epilogues(),
    *_low_precision(),
    *_quantized(),
    *_python(),
    *_transformers(),
    *_networks(),
    *_models(),
    *_llama_cpp(),
    *_rvv(),
    *_limits(),
)


def judge(goal: Goal, tables: Mapping[str, Table], published: Sequence[str] = ()) -> list[str]:
    """The goal, its bound, the measured figure and the verdict.

    Without its table, the `published` row stands, but is judged again if the bound has moved.
    """
    figure = goal.measure(tables)
    bound = f"{'≤' if goal.is_ceiling else '≥'} {goal.bound:{goal.format}}"
    if goal.table not in tables and published:
        _, old_bound, text, _ = published
        if old_bound == bound:
            return list(published)
        if text:
            figure = float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    if figure is None:
        return [goal.description, bound, "", "not measured"]
    verdict = "met" if goal.is_met_by(figure) else "**missed**"
    return [goal.description, bound, format(figure, goal.format), verdict]
