"""The arithmetic between the benchmark's samples and its verdicts."""

from pathlib import Path

import pytest

from epibench import results, timed
from epibench.goals import GOALS, Goal, judge
from epibench.kernels import parse_variant
from epibench.report import write_report
from epibench.results import Column, Result, Row, Table, highest_of, lowest_of, mean_of
from epibench.shapes import Shape, parse_shape
from epibench.tables import to_markdown

pytestmark = pytest.mark.unit

RATIO = Column("ours /best", "ours", ["x", "y"], "ratio")


def two_shapes():
    rows = [
        Row("1x2x3", samples={"ours": [80], "x": [10], "y": [20]}),
        Row("4x5x6", samples={"ours": [45], "x": [50], "y": [5]}),
    ]
    return Table("table", "Title", [Column("ours", "ours"), RATIO], rows)


def test_a_slow_spell_cancels_within_its_round():
    # The ratio of the two medians would be 55 / 100.
    ours, theirs = [110, 110, 55, 55, 55], [100, 100, 100, 50, 50]
    assert results.paired_ratio(ours, theirs) == pytest.approx(1.1)


def test_the_best_rival_is_chosen_for_each_shape():
    assert two_shapes().values("ours /best") == {"1x2x3": 4, "4x5x6": 0.9}


def test_the_best_rival_is_not_chosen_for_each_round():
    row = Row("1x1x1", samples={"ours": [6, 6, 6], "x": [3, 2, 2], "y": [1, 3, 1]})
    assert RATIO.value(row) == 3


def test_a_table_ends_with_the_geometric_mean_and_the_lowest():
    assert to_markdown(two_shapes()).splitlines()[2:] == [
        "| 1×2×3 | 80.0 | 4.000 |",
        "| 4×5×6 | 45.0 | 0.900 |",
        "| **Geometric mean** |  | 1.897 |",
        "| **Lowest** |  | 0.900 |",
    ]


@pytest.mark.parametrize(
    ("summarize", "bound", "labels", "verdict"),
    [
        (mean_of, 1.89, None, ["≥ 1.890", "1.897", "met"]),
        (mean_of, 1.9, None, ["≥ 1.900", "1.897", "**missed**"]),
        (lowest_of, 0.95, None, ["≥ 0.950", "0.900", "**missed**"]),
        (lowest_of, 0.95, [Shape(1, 2, 3)], ["≥ 0.950", "4.000", "met"]),
        (highest_of, 4, None, ["≤ 4.000", "4.000", "met"]),
        (highest_of, 3, None, ["≤ 3.000", "4.000", "**missed**"]),
    ],
)
def test_verdicts(summarize, bound, labels, verdict):
    goal = Goal("Goal", "table", "ours /best", summarize, bound, labels)
    assert judge(goal, {"table": two_shapes()})[1:] == verdict
    assert judge(goal, {})[-1] == "not measured"


@pytest.mark.parametrize(
    ("form", "published", "verdict"),
    [
        (".2f", ["≥ 0.90", "0.90", "**missed**"], ["≥ 0.90", "0.90", "**missed**"]),
        (".2f", ["≥ 0.80", "0.85", "met"], ["≥ 0.90", "0.85", "**missed**"]),
        (".1%", ["≥ 80.0%", "85.0%", "met"], ["≥ 90.0%", "85.0%", "**missed**"]),
        (".2f", ["≥ 0.80", "", "not measured"], ["≥ 0.90", "", "not measured"]),
    ],
)
def test_a_published_figure_is_held_to_the_present_goal(form, published, verdict):
    goal = Goal("Speed", "table", "ratio", lowest_of, 0.9, format=form)
    assert judge(goal, {}, ["Speed", *published])[1:] == verdict


def test_the_report_judges_stored_results(tmp_path):
    (experiment,) = timed.host(Path("epifuse"))
    speeds = {other.name: [50.0] for other in experiment.others}
    speeds |= {"packed": [92.0], "oneDNN packed": [80.0], "plain": [51.0], "peak": [100.0]}
    columns = [Column(name, name) for name in speeds] + experiment.comparisons
    rows = [Row(str(shape), samples=speeds) for shape in experiment.shapes]
    result = Result("host", "command", {"Processor": "CPU"}, [Table("host", "", columns, rows)])
    results.save(result, tmp_path / "host.json")

    report = write_report([results.load(tmp_path / "host.json")], tmp_path).read_text()
    assert "Host, packed, against the best peer: geometric mean | ≥ 1.120 | 1.150 | met" in report
    assert "Host, plain, against the best peer: geometric mean | ≥ 1.100 | 1.020 | **mis" in report
    assert "square shapes: lowest | ≥ 95.0% | 92.0% | **missed**" in report
    assert report.count("not measured") == sum(goal.table != "host" for goal in GOALS)
    assert (tmp_path / "benchmarks.png").read_bytes().startswith(b"\x89PNG")


def test_a_report_keeps_the_suites_that_were_not_run(tmp_path):
    def result(suite, key, speed, date):
        column = Column("epifuse /ORT", "epifuse", ["ORT"], "ratio")
        table = Table(key, "", [column], [Row("16", samples={"epifuse": [speed], "ORT": [1]})])
        return Result(suite, "command", {"Processor": "CPU (core)", "Date": date}, [table])

    first = [result("onnx", "onnx-1", 1.25, "Monday"), result("limits", "a", 2, "Monday")]
    later = [result("fusion", "b", 3, "Tuesday"), result("limits", "a", 4, "Friday")]
    (tmp_path / "whole").mkdir()
    whole = write_report([first[0], *later], tmp_path / "whole").read_text()
    for part in (first, later[:1], later[1:]):
        report = write_report(part, tmp_path).read_text()
    assert report == whole
    assert "one thread, against ONNX Runtime: lowest | ≥ 1.100 | 1.250 | met" in report
    assert "| Date | Tuesday (fusion); Monday (onnx); Friday (limits) |" in report


def test_each_section_names_the_processor_that_measured_it(tmp_path):
    for suite, processor in (("onnx", "Old"), ("transformers", "New")):
        result = Result(suite, "command", {"Processor": processor}, [two_shapes()])
        report = write_report([result], tmp_path).read_text()
    sections = {text.partition("\n")[0]: text for text in report.split("\n## ")}
    assert "Processor: Old." in sections["A whole model in ONNX Runtime"]
    assert "Processor: New." in sections["Transformers as one C function"]


def test_shapes():
    assert parse_shape("12x128x64x32") == Shape(128, 64, 32, batch=12)
    assert parse_shape("2x3x5").flops == 60
    for text in ("2x3", "0x1x1", "1x2x3x4x5", "axbxc"):
        with pytest.raises(ValueError, match="MxKxN"):
            parse_shape(text)


def test_only_leading_words_of_a_variant_are_its_environment():
    variant = parse_variant("wide=A=1 B='x y' --tile 96x128 C=2")
    assert variant.environment == (("A", "1"), ("B", "x y"))
    assert variant.options == ("--tile", "96x128", "C=2")
