"""The cases of the sweep, and the tables of the cliffs that need no peer."""

from collections import Counter

from epibench import cliffs, programs, sweep
from epibench.goals import GOALS
from epibench.options import Options
from epibench.results import Row
from support import BUILD


def options(*tables):
    return Options(BUILD / "bin/epifuse", 0, 1, (), (), tables, (), ())


def test_a_seed_gives_the_same_cases_of_every_kind():
    cases = sweep.draw_cases(0)
    assert cases == sweep.draw_cases(0) != sweep.draw_cases(1)
    assert len(set(map(str, cases))) == 200
    assert len(Counter((case.layout, case.pack) for case in cases)) == 2 * len(programs.LAYOUTS)
    for axis in "mkn":
        sizes = [getattr(case.shape, axis) for case in cases]
        assert min(sizes) == 1
        assert max(sizes) > 3000


def test_the_peers_are_told_each_layout():
    assert [program.layout for program in programs.LAYOUTS.values()] == ["nn", "nt", "tn", "tt"]


def test_the_worst_ten_are_those_with_the_lowest_ratios(monkeypatch):
    def prepare(case, _):
        return lambda: Row(str(case), samples={"epifuse": [case.shape.flops], "best peer": [1]})

    monkeypatch.setattr(sweep, "_prepare", prepare)
    worst, whole = sweep.measure(options())
    ratios = sorted(whole.values("epifuse /best").values())
    assert len(ratios) == 200
    assert list(worst.values("epifuse /best").values()) == ratios[:10]


def test_ten_columns_meet_their_goal_in_the_model():
    (table,) = cliffs.measure(options("narrow-spacemit-x60"))
    (goal,) = (goal for goal in GOALS if goal.table == table.key)
    assert goal.is_met_by(goal.measure({table.key: table}))
