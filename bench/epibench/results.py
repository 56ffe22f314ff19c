"""What a suite measured, the statistics drawn from it, and its JSON file.

Raw samples are stored, so every table, goal and plot comes from the same arithmetic.
"""

import json
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from statistics import geometric_mean, median
from typing import Literal

PEAK = "peak"
Style = Literal["speed", "count", "seconds", "fine", "ratio", "share"]


@dataclass
class Row:
    """One shape: each contender's speed in each round, or one exact figure."""

    label: str
    origin: str = ""
    samples: dict[str, list[float]] = field(default_factory=dict)
    implementations: dict[str, str] = field(default_factory=dict)


@dataclass
class Column:
    """A figure for each row: the subject's own, or its ratio to the best of its rivals."""

    title: str
    subject: str
    rivals: Sequence[str] = ()
    style: Style = "speed"

    def value(self, row: Row) -> float | None:
        if not all(name in row.samples for name in (self.subject, *self.rivals)):
            return None
        ours = row.samples[self.subject]
        if not self.rivals:
            return median(ours)
        return min(paired_ratio(ours, row.samples[rival]) for rival in self.rivals)


@dataclass
class Table:
    key: str
    title: str
    columns: list[Column]
    rows: list[Row] = field(default_factory=list)
    label_title: str = "Shape"

    def values(self, title: str, labels: Iterable[object] | None = None) -> dict[str, float]:
        """One column by row label, for all rows or for those named."""
        column = next(column for column in self.columns if column.title == title)
        values = {row.label: column.value(row) for row in self.rows}
        known = {label: value for label, value in values.items() if value is not None}
        return known if labels is None else {str(label): known[str(label)] for label in labels}


@dataclass
class Result:
    suite: str
    command: str
    setting: dict[str, str]  # The machine and the versions.
    tables: list[Table]


def paired_ratio(ours: Sequence[float], theirs: Sequence[float]) -> float:
    """The median ratio within a round: a slow spell that both sides meet cancels out."""
    return median(a / b for a, b in zip(ours, theirs, strict=True))


def mean_of(values: dict[str, float]) -> float:
    return geometric_mean(values.values())


def lowest_of(values: dict[str, float]) -> float:
    return min(values.values())


def highest_of(values: dict[str, float]) -> float:
    return max(values.values())


def save(result: Result, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(asdict(result)) + "\n")


def load(path: Path) -> Result:
    fields = json.loads(path.read_text())
    for table in fields["tables"]:
        table["columns"] = [Column(**column) for column in table["columns"]]
        table["rows"] = [Row(**row) for row in table["rows"]]
    return Result(**fields | {"tables": [Table(**table) for table in fields["tables"]]})
