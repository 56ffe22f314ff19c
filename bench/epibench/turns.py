"""Times calls that each take far longer than Python's part in them."""

import math
import random
import time
import timeit
from collections.abc import Callable, Mapping

from .tools import BenchError

Contenders = Mapping[str, Callable[[], object]]

CALLS_IN_A_TURN = 3
# Longer than a tick, at which the kernel counts the time of a thread that is running.
_IDLE_SECONDS = 0.012


def _nothing() -> None:
    pass


def wait_until_idle() -> None:
    """Returns once no thread of this process is running, as workers do for a while after a call."""
    for _ in range(200):
        before = time.process_time()
        time.sleep(_IDLE_SECONDS)
        if time.process_time() - before < _IDLE_SECONDS / 10:
            return
    raise BenchError("a contender's idle threads go on spinning, which would slow the others")


def take_turns(
    contenders: Contenders,
    seconds: float,
    rounds: int,
    *,
    before_turn: Callable[[], None] = _nothing,
    before_call: Contenders | None = None,
    turn_seconds: float = math.inf,
    most_calls: int = CALLS_IN_A_TURN,
) -> dict[str, list[float]]:
    """Each contender's calls a second in each round. A turn counts as its fastest call.

    All turns have as many calls as the slowest contender last fitted into `turn_seconds`.
    """
    samples: dict[str, list[float]] = {name: [] for name in contenders}
    order, generator = list(contenders), random.Random(0)
    end, calls = time.perf_counter() + seconds, CALLS_IN_A_TURN
    while rounds > 0 or time.perf_counter() < end:
        rounds -= 1
        generator.shuffle(order)
        for name in order:
            before_turn()
            setup = before_call[name] if before_call else _nothing
            times = timeit.repeat(contenders[name], setup, number=1, repeat=calls)
            samples[name].append(1 / min(times))
        fitting = turn_seconds * min(speeds[-1] for speeds in samples.values())
        calls = math.ceil(min(fitting, most_calls))
    return samples
