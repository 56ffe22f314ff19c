"""Measures epifuse against its peers, and writes the report.

With no suite named, all of them run. A whole suite's results are kept in build/bench/results, and
their sections of the report there are rewritten; the word `report` does only that. A run that is
narrowed, shortened by --quick or given variants is a trial, and never enters the report.
"""

import argparse
import os
import shlex
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TypeVar

from epibench import (
    cliffs,
    convolutions_rvv,
    limits,
    llama_cpp,
    low_precision,
    models,
    networks,
    onnx_runtime,
    peers,
    python,
    quantized,
    quantized_rvv,
    results,
    rvv,
    setting,
    sweep,
    timed,
    transformer_models,
)
from epibench.cycles import VECTOR_BITS
from epibench.experiments import run_experiment
from epibench.goals import GOALS, judge
from epibench.kernels import discard_old_kernels, parse_variant
from epibench.options import Options
from epibench.report import SECTIONS, write_report
from epibench.shapes import parse_shape
from epibench.tools import BUILD, OUTPUT, ROOT, BenchError, note

Item = TypeVar("Item")

_MEASURED_IN_PYTHON = {
    "cliffs": cliffs.measure,
    "limits": limits.measure,
    "llama": llama_cpp.measure,
    "low-precision": low_precision.measure,
    "models": models.measure,
    "networks": networks.measure,
    "onnx": onnx_runtime.measure,
    "python": python.measure,
    "quantized": quantized.measure,
    "rvv": rvv.measure,
    "rvv-conv": convolutions_rvv.measure,
    "rvv-quantized": quantized_rvv.measure,
    "sweep": sweep.measure,
    "transformers": transformer_models.measure,
}


def _explained(parse: Callable[[str], Item]) -> Callable[[str], Item]:
    """argparse shows the message of its own exception only."""

    def parse_or_explain(text: str) -> Item:
        try:
            return parse(text)
        except ValueError as error:
            raise argparse.ArgumentTypeError(str(error)) from error

    return parse_or_explain


def _list_of(parse: Callable[[str], Item]) -> Callable[[str], tuple[Item, ...]]:
    return _explained(lambda text: tuple(map(parse, text.split(","))))


def _one_of(*names: str) -> Callable[[str], str]:
    def check(text: str) -> str:
        if text not in names:
            raise ValueError(f"'{text}' is none of {', '.join(names)}")
        return text

    return check


def _make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    suites = [*SECTIONS, "report"]
    add("suites", nargs="*", type=_explained(_one_of(*suites)), help=", ".join(suites))
    add("--publish", action="store_true", help="also write the report and the plot into docs/")
    add("--epifuse", type=Path, default=BUILD / "bin/epifuse", help="the compiler to measure")
    add("--seconds", type=float, help="least time on each shape (default 1, or 0.25 with --quick)")
    add("--rounds", type=int, help="least rounds on each shape (default 7, or 3 in a trial)")
    add("--install-peers", action="store_true", help="install the peers, and measure nothing")
    add("--warm-up", action="store_true", help="compile what `models` times, and measure nothing")

    add = parser.add_argument_group("trials; lists are separated by commas").add_argument
    add("--quick", action="store_true", help="spend less time on each shape")
    add("--shapes", type=_list_of(parse_shape), default=(), help="as in 128x768x768,17x33x9")
    add(
        "--peers",
        type=_list_of(_one_of(*peers.NAMES, "none")),
        default=(),
        help=f"some of {', '.join(peers.NAMES)}; or none",
    )
    add(
        "--tables", type=_list_of(str), default=(), help="some of a suite's tables, as in gelu,silu"
    )
    add(
        "--models",
        type=_list_of(_one_of(*transformer_models.MODELS, *networks.MODELS)),
        default=(),
        help=f"for transformers, some of {', '.join(transformer_models.MODELS)}; "
        f"for networks, some of {', '.join(networks.MODELS)}",
    )
    add("--seed", type=int, default=0, help="draws other shapes and layouts for sweep")
    add("--cpu", type=_list_of(_one_of(*VECTOR_BITS)), default=(), help="the cores for rvv")
    add(
        "--variant",
        type=_explained(parse_variant),
        action="append",
        default=[],
        metavar="NAME='[VARIABLE=VALUE]... [OPTION]...'",
        help="also measure kernels compiled with this environment and these options; "
        "EPIFUSE=PATH picks another compiler",
    )
    return parser


def _measure(suite: str, options: Options) -> Iterator[results.Table]:
    if suite in _MEASURED_IN_PYTHON:
        yield from _MEASURED_IN_PYTHON[suite](options)
        return
    for experiment in timed.SUITES[suite](options.epifuse):
        if options.wants(experiment.key):
            yield run_experiment(experiment, options)


def _run_suite(suite: str, options: Options, is_trial: bool) -> bool:
    path = OUTPUT / ("trials" if is_trial else "results") / f"{suite}.json"
    try:
        facts = setting.describe(options.epifuse)
        tables = list(_measure(suite, options))
        if not tables:
            raise BenchError("--tables, --models and --cpu select none of its tables")
    except BenchError as error:
        note(f"The suite '{suite}' failed: {error}")
        # Figures from before the failure would hide it.
        path.unlink(missing_ok=True)
        return False

    command = ["bench/run.py", suite]
    if suite != "limits" and not suite.startswith("rvv"):
        command += ["--seconds", f"{options.seconds:g}", "--rounds", str(options.rounds)]
    words = ["bench/run.py", *sys.argv[1:]] if is_trial else command
    results.save(results.Result(suite, shlex.join(words), facts, tables), path)
    return True


def _report(publish: bool) -> None:
    paths = [OUTPUT / "results" / f"{suite}.json" for suite in SECTIONS]
    stored = [results.load(path) for path in paths if path.exists()]
    if not stored:
        raise BenchError("there are no results to report; run a whole suite first")
    tables = {table.key: table for result in stored for table in result.tables}
    print()
    for goal in GOALS:
        if goal.table in tables:
            description, bound, figure, verdict = judge(goal, tables)
            print(f"{verdict.strip('*'):7}{figure:>8} {bound:10} {description}")
    if missing := [path.stem for path in paths if not path.exists()]:
        print(f"Not measured: {', '.join(missing)}")
    for folder in [OUTPUT, ROOT / "docs"] if publish else [OUTPUT]:
        print(f"Wrote {os.path.relpath(write_report(stored, folder))}")


def main() -> int:
    parser = _make_parser()
    given = parser.parse_args()
    if given.install_peers:
        peers.install()
        return 0
    if given.warm_up:
        models.warm_up()
        return 0

    narrowed = any((given.shapes, given.peers, given.tables, given.models, given.cpu, given.seed))
    is_trial = narrowed or given.quick or bool(given.variant)
    if is_trial and given.publish:
        parser.error("--publish takes whole suites against all peers; drop the trial's options")
    if given.rounds is not None and given.rounds < 1:
        parser.error("--rounds must be at least 1")
    options = Options(
        epifuse=given.epifuse.resolve(),
        seconds=(0.25 if given.quick else 1) if given.seconds is None else given.seconds,
        rounds=given.rounds or (3 if is_trial else 7),
        peers=given.peers or peers.NAMES,
        shapes=given.shapes,
        tables=given.tables,
        cpus=given.cpu,
        variants=tuple(given.variant),
        models=given.models,
        seed=given.seed,
    )
    suites = [suite for suite in given.suites or SECTIONS if suite != "report"]
    compilers = [dict(variant.environment).get("EPIFUSE") for variant in options.variants]
    for compiler in filter(None, [options.epifuse, *compilers]):
        if suites and not Path(compiler).is_file():
            parser.error(f"there is no compiler at {compiler}; run `make` first")

    discard_old_kernels()
    succeeded = True
    for number, suite in enumerate(suites, 1):
        if len(suites) > 1:
            note(f"\n[{number}/{len(suites)}] {suite}")
        succeeded &= _run_suite(suite, options, is_trial)
    if not is_trial:
        _report(given.publish)
    return 0 if succeeded else 1


if __name__ == "__main__":
    try:
        sys.exit(main())
    except BenchError as failure:
        sys.exit(str(failure))
