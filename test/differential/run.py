"""Runs differential trials one after another, and counts what they covered.

run.py 1234                   # replays one seed
run.py 0:5000 --log FILE      # a range; seeds that FILE has as passed are not run again
run.py 0:100000 --kind quick  # the host alone, in a fifth of the time for each
"""

import argparse
import faulthandler
import json
import multiprocessing
import os
import signal
import sys
import tempfile
from collections import Counter
from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor
from pathlib import Path

import pytest

sys.path[0] = str(Path(__file__).resolve().parents[1])

from differential.quick import QuickTrial  # noqa: E402
from differential.thorough import ThoroughTrial  # noqa: E402
from support.commands import TIMEOUT_SECONDS  # noqa: E402

KINDS = {each.kind: each for each in (ThoroughTrial, QuickTrial)}


def seeds_of(text):
    first, _, end = text.partition(":")
    return range(int(first), int(end or int(first) + 1))


def run_trial(kind, seed):
    """The program's digest and what it covered, or None if it is skipped."""
    # This ends a hang. It counts CPU time, so the run may be paused or starved.
    signal.setitimer(signal.ITIMER_PROF, TIMEOUT_SECONDS)
    trial = KINDS[kind](seed)
    try:
        trial.run()
    except pytest.skip.Exception as reason:
        print(f"seed {seed} is skipped: {reason}", flush=True)
        return None
    return trial.digest, dict.fromkeys(trial.features, 1) | trial.counts


def run_trials(kind, seeds, failed):
    """Yields each seed that passes, with its record. A crash takes only a worker with it."""

    def start_worker():
        return ProcessPoolExecutor(1, multiprocessing.get_context("fork"))

    worker = start_worker()
    for seed in seeds:
        try:
            if record := worker.submit(run_trial, kind, seed).result():
                yield seed, record
        except (AssertionError, BrokenProcessPool) as error:
            print(f"{kind} seed {seed} FAILED\n{error}\n", flush=True)
            failed.append(seed)
            worker.shutdown()
            worker = start_worker()
    worker.shutdown()


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("seeds", type=seeds_of, nargs="+", help="SEED, or FIRST:END")
    parser.add_argument("--kind", choices=KINDS, default="thorough")
    parser.add_argument("--log", type=Path, help="gets a line for each seed that passes")
    arguments = parser.parse_args()
    kind, log = arguments.kind, arguments.log
    lines = map(json.loads, log.read_text().splitlines() if log and log.exists() else [])
    passed = {seed: record for its_kind, seed, *record in lines if its_kind == kind}

    faulthandler.enable()
    # Each program is compiled afresh, and stays out of the user's cache.
    os.environ["EPIFUSE_CACHE_BYTES"] = "0"
    seeds, failed = [seed for each in arguments.seeds for seed in each], []
    # A worker ends without removing its files.
    with tempfile.TemporaryDirectory() as tempfile.tempdir:
        for seed, record in run_trials(kind, (x for x in seeds if x not in passed), failed):
            passed[seed] = record
            if log:
                with log.open("a") as file:
                    print(json.dumps([kind, seed, *record]), file=file)

    records, totals = [passed[seed] for seed in seeds if seed in passed], Counter()
    for _, covered in records:
        totals.update(covered)
    for name, count in sorted(totals.items()):
        print(f"{count:7} {name}")
    print(f"{len({digest for digest, _ in records}):7} distinct programs")
    print(f"{len(records)} {kind} trials passed, {len(failed)} failed", *failed)
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main())
