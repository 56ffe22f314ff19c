"""Reads the table that `bench --profile` and a self-test print."""

import re
from dataclasses import dataclass

import pytest

_LINE = re.compile(
    r" *([\d.]+) ([um])s +([\d.]+)% +([\d.]+|-) +(\d+%|-)  ([#. ]{24}) +(\S+) +(\d+)  (.+?)  +(.+)"
)


@dataclass
class Line:
    seconds: float
    share: float
    gflops: float | None
    bar: str
    step: str
    runs: int
    computes: str
    nodes: str


def read_profile(output):
    """The lines of the one profile in `output`, whose order, shares and bars are checked."""
    (table,) = re.findall(
        r"Time +Share +GFLOPS +Peak +Step +Runs +Computes +Nodes\n(.*?)\n\n", output, re.S
    )
    peak = float(re.search(r"at the peak of ([\d.]+) GFLOPS", output)[1])
    lines = []
    for text in table.splitlines():
        time, unit, share, gflops, of_peak, bar, step, runs, *names = _LINE.fullmatch(text).groups()
        seconds = float(time) * {"u": 1e-6, "m": 1e-3}[unit]
        speed = None if gflops == "-" else float(gflops)
        lines.append(Line(seconds, float(share), speed, bar.rstrip(), step, int(runs), *names))
        if speed is not None:
            # Each figure is rounded to its last digit.
            percent = int(of_peak[:-1])
            assert (percent - 0.5) * (peak - 0.05) <= 100 * (speed + 0.05)
            assert (percent + 0.5) * (peak + 0.05) >= 100 * (speed - 0.05)
            assert bar.count("#") == pytest.approx(
                len(bar.rstrip()) * min(percent / 100, 1), abs=1.2
            )
    assert [line.share for line in lines] == sorted((line.share for line in lines), reverse=True)
    assert sum(line.share for line in lines) == pytest.approx(100, abs=0.1 * len(lines))
    for line in lines:
        assert len(line.bar) == pytest.approx(24 * line.seconds / lines[0].seconds, abs=1)
    return lines
