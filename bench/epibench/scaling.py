"""What it costs to compile a model at one and at ten times its size."""

import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from . import scaled_models as models
from .chains import cost_of
from .options import Options
from .results import Column, Row, Table
from .tables import fill_and_print

_SCALES = (1, 10)
# What is counted, how many of those the smaller model has, and how it is built.
_KINDS: list[tuple[str, int, Callable[[int], models.Graph]]] = [
    ("encoder layers", 6, models.transformer),
    ("decoder layers with caches", 6, partial(models.transformer, caches=True)),
    ("ResNet blocks", 8, models.resnet),
    ("ResNet blocks in int8", 8, partial(models.resnet, quantized=True)),
    ("unequal ResNet blocks", 3, partial(models.resnet, growth=1)),
    ("MobileNet blocks", 8, models.mobilenet),
    ("MobileNet blocks in int8", 8, partial(models.mobilenet, quantized=True)),
    ("chained additions", 1000, models.additions),
    ("concatenated branches", 150, models.branches),
    ("inputs and outputs", 50, models.towers),
]


def _rows(options: Options, folder: Path) -> Iterator[Row]:
    for kind, count, build in _KINDS:
        row = Row(f"{count} {kind}")
        files = {scale: build(scale * count).save(folder / f"{scale}.onnx") for scale in _SCALES}
        for scale in _SCALES * 3:
            cost = cost_of(options.epifuse, "compile", files[scale], "-o", folder / "model.o")
            for unit, figure in zip(("seconds", "MiB"), cost, strict=True):
                row.samples.setdefault(f"{scale}× {unit}", []).append(figure)
        yield row


def measure(options: Options) -> Iterator[Table]:
    if not options.wants("scaling"):
        return
    columns = [
        *(Column(f"{n}× seconds", f"{n}× seconds", style="seconds") for n in _SCALES),
        Column("seconds 10×/1×", "10× seconds", ["1× seconds"], "ratio"),
        *(Column(f"{n}× MiB", f"{n}× MiB", style="count") for n in _SCALES),
        Column("MiB 10×/1×", "10× MiB", ["1× MiB"], "ratio"),
    ]
    title = "CPU time and peak memory to compile a model for the host, and one ten times as large"
    table = Table("scaling", title, columns, label_title="The smaller model")
    with tempfile.TemporaryDirectory() as scratch:
        yield fill_and_print(table, _rows(options, Path(scratch)), label_width=29)
