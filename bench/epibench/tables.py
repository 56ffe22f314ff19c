"""Tables as text: line by line on a terminal, and as Markdown."""

from collections.abc import Iterable, Sequence

from .results import Column, Row, Table, lowest_of, mean_of

_FORMATS = {
    "speed": ".1f",
    "count": ".0f",
    "seconds": ".2f",
    "fine": ".3f",
    "ratio": ".3f",
    "share": ".1%",
}


def _cell(column: Column, value: float | None) -> str:
    return "" if value is None else format(value, _FORMATS[column.style])


def _cells(table: Table, row: Row) -> list[str]:
    return [_cell(column, column.value(row)) for column in table.columns]


def _summaries(table: Table) -> dict[str, list[str]]:
    ratios = [table.values(column.title) if column.rivals else {} for column in table.columns]
    if len(table.rows) < 2 or not any(ratios):
        return {}
    return {
        label: [
            _cell(column, summarize(values) if values else None)
            for column, values in zip(table.columns, ratios, strict=True)
        ]
        for label, summarize in (("Geometric mean", mean_of), ("Lowest", lowest_of))
    }


def fill_and_print(table: Table, rows: Iterable[Row], label_width: int = 15) -> Table:
    """Adds each row to the table and prints it, as soon as it has been measured."""
    # A title is folded at its last space, to keep lines short.
    titles = [column.title.rpartition(" ")[::2] for column in table.columns]
    widths = [max(7, *map(len, lines)) for lines in titles]

    def show(label: str, cells: Sequence[str]) -> None:
        line = " ".join(cell.rjust(width) for cell, width in zip(cells, widths, strict=True))
        print(f"{label:{label_width}}{line}".rstrip(), flush=True)

    print(f"\n{table.key}: {table.title}")
    show("", [first for first, _ in titles])
    show(table.label_title, [last for _, last in titles])
    for row in rows:
        table.rows.append(row)
        show(row.label, _cells(table, row))
    for label, cells in _summaries(table).items():
        show(label, cells)
    return table


def markdown_table(titles: list[str], lines: Iterable[list[str]], text_columns: int) -> str:
    rule = ["---"] * text_columns + ["---:"] * (len(titles) - text_columns)
    return "\n".join(f"| {' | '.join(cells)} |" for cells in [titles, rule, *lines])


def pretty_label(label: str) -> str:
    return label.replace("x", "×") if label[0].isdigit() else label


def to_markdown(table: Table) -> str:
    text_columns = 2 if any(row.origin for row in table.rows) else 1
    lines = [
        [pretty_label(row.label), row.origin][:text_columns] + _cells(table, row)
        for row in table.rows
    ]
    lines += [
        [f"**{label}**", ""][:text_columns] + cells for label, cells in _summaries(table).items()
    ]
    titles = [table.label_title, "From"][:text_columns] + [item.title for item in table.columns]
    return markdown_table(titles, lines, text_columns)
