from collections.abc import Callable, Sequence
from typing import Any, TypeVar, overload

from numpy.typing import NDArray

__version__: str
_Result = TypeVar("_Result")

class Kernel:
    @overload
    def __init__(
        self,
        *,
        program: bytes,
        files: list[tuple[bytes, bytes]],
        operands: list[str],
        function: str,
        outputs: Sequence[str],
        types: Sequence[str],
        edges: str,
        tile: tuple[int, int],
        max_workspace: int | None,
        reassociate: bool,
        quantize: str,
        openmp: bool,
    ) -> None: ...
    @overload
    def __init__(self, base: Kernel, values: dict[str, Any], *, borrows: bool = False) -> None: ...
    @overload
    def __init__(self, base: Kernel, name: str, source: Kernel, source_name: str, /) -> None: ...
    def __call__(
        self, /, *by_position: Any, out: Any = None, threads: int | None = None, **by_name: Any
    ) -> Any: ...
    @property
    def operands(self) -> tuple[str, ...]:
        """The operands that a call takes, in the order of its positional arguments."""

    def _load(self, *operands: Any) -> list[str]: ...
    def _bound_values(self) -> dict[str, NDArray[Any]]: ...
    def _files(self) -> list[tuple[bytes, bytes]]: ...
    def _emit(
        self,
        kind: str,
        path: bytes,
        types: dict[str, Any],
        pack: list[str],
        name: str,
        target: str,
        cpu: str,
        march: str,
        mabi: str,
    ) -> bytes: ...

def call_in_default_float_mode(function: Callable[[], _Result]) -> _Result: ...
def main(arguments: list[bytes]) -> int: ...
