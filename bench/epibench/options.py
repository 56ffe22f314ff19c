"""What the command line asks of the suites."""

from dataclasses import dataclass
from pathlib import Path

from .kernels import Variant
from .shapes import Shape


@dataclass(frozen=True)
class Options:
    epifuse: Path
    seconds: float
    rounds: int
    peers: tuple[str, ...]
    # Each of these is empty unless the user narrows or extends a suite.
    shapes: tuple[Shape, ...]
    tables: tuple[str, ...]
    cpus: tuple[str, ...]
    variants: tuple[Variant, ...]
    models: tuple[str, ...] = ()
    seed: int = 0

    def wants(self, table: str) -> bool:
        return not self.tables or table in self.tables
