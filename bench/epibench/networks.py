"""The suite for convolutional and recurrent networks, against ONNX Runtime and OpenVINO."""

from collections.abc import Iterator, Sequence

from . import race
from .network_files import SHAPES, Network, network_feeds, network_file
from .options import Options
from .results import Column, Row, Table
from .runtimes import OpenVino, open_session, run_session
from .tables import fill_and_print

_QUANTIZED = ("resnet18-int8", "resnet50-int8", "mobilenetv2-int8")
MODELS = (*SHAPES, *_QUANTIZED)
# The title of each pair of tables, its networks, and the options that they are compiled with.
_RACES = {
    "networks": ("f32", tuple(SHAPES), ()),
    "winograd": ("f32 with `--reassociate`", ("resnet18",), ("--reassociate",)),
    "static-int8": ("Static int8", _QUANTIZED, ()),
}
# The smallest networks take a tenth of a millisecond, and their first calls of a turn are cold.
_MOST_CALLS = 100


def _timed_row(name: str, words: Sequence[str], threads: int, options: Options) -> Row:
    network = Network.parse(name)
    file = network_file(network)
    ours = race.compile_variants(name, file, options, words)
    inputs = race.on_own_pages(network_feeds(network, ours["epifuse"].inputs))
    session = open_session(file, threads)
    expected, unquantized = run_session(session, inputs), None
    if network != network.unquantized:
        unquantized = run_session(open_session(network_file(network.unquantized), 1), inputs)
    runtime = session if "onnxruntime" in options.peers else None
    openvino = OpenVino(file, threads) if "openvino" in options.peers else None
    contenders = race.line_up(ours, runtime, openvino, inputs, expected, threads)
    speeds = race.check_and_time(name, contenders, expected, unquantized, options, _MOST_CALLS)
    return race.timed_row(name, speeds)


def _memory_row(name: str, options: Options) -> Row:
    network = Network.parse(name)
    model = race.compile_variants(name, network_file(network), options)["epifuse"]
    inputs = network_feeds(network, model.inputs)
    samples: dict[str, list[float]] = {
        words: [model.workspace_bytes(inputs, threads)] for threads, words in race.THREADS.items()
    }
    return Row(name, samples=samples)


def measure(options: Options) -> Iterator[Table]:
    asked = [name for name in options.models or MODELS if name in MODELS]
    for prefix, (title, members, words) in _RACES.items():
        names = [name for name in asked if name in members]
        for threads, where in race.THREADS.items():
            if names and options.wants(key := f"{prefix}-{threads}"):
                columns = race.race_columns(options, "fine")
                table = Table(key, f"{title}, on {where}", columns, label_title="Network")
                rows = (_timed_row(name, words, threads, options) for name in names)
                yield fill_and_print(table, rows, label_width=18)
    if asked and options.wants(key := "network-workspace"):
        columns = [Column(where, where, style="count") for where in race.THREADS.values()]
        table = Table(key, "Bytes of workspace", columns, label_title="Network")
        yield fill_and_print(table, (_memory_row(name, options) for name in asked), label_width=18)
