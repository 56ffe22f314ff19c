"""Kernels and layers. Calls go straight to the native base class; the rest is here."""

import functools
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypedDict, Unpack, overload

from . import _native
from ._program import Program
from ._trace import Traceable, trace

if TYPE_CHECKING:
    from numpy.typing import NDArray


class Options(TypedDict, total=False):
    """The keywords of `compile` and `jit`."""

    function: str
    outputs: Sequence[str]
    types: Mapping[str, str]
    edges: Literal["auto", "static", "dynamic", "padded"]
    tile: tuple[int, int]
    max_workspace: int | None
    reassociate: bool
    quantize: Literal["i8", "i4"] | None
    openmp: bool


_DEFAULTS: Options = {
    "function": "",
    "outputs": (),
    "types": {},
    "edges": "auto",
    "tile": (0, 0),
    "max_workspace": None,
    "reassociate": False,
    "quantize": None,
    "openmp": False,
}


class Kernel(_native.Kernel):
    """A program that can be called on arrays of any size. `compile` and `jit` make one.

    `kernel(*operands, out=None, threads=None, **operands)` returns a new NumPy array, or a tuple
    of them if the program has several results.

    - An operand is a NumPy array, a DLPack array or capsule in main memory, or a number. Any
      layout will do; one whose last axis is contiguous is usually not copied.
    - `out` is a writable array of the result's shape, or a tuple with one for each result, and
      is what the call returns. It may be a view, and it may overlap the operands. Where a result
      appends to an operand and is a longer view of it, only the new part is written.
    - `threads` is the most threads to use. The default is the cores that the process may use.

    Machine code is generated, or read from the cache, at the first call with each combination of
    element types, ranks and broadcast axes. A call releases the GIL, and any number of threads may
    make one at once. A wrong type is a TypeError, a wrong shape a ValueError, an index out of
    range an IndexError, and a lack of memory a MemoryError.
    """

    def __init__(self, program: Program, order: Sequence[str], options: Options) -> None:
        if unknown := options.keys() - _DEFAULTS.keys():
            raise TypeError(f"'{min(unknown)}' is no option; there are {', '.join(_DEFAULTS)}")
        options = options | {
            "outputs": _names(options.get("outputs") or ()),
            "types": dict(options.get("types") or {}),
        }
        settings: dict[str, Any] = {**_DEFAULTS, **options}
        settings["types"] = [f"{name}={text}" for name, text in options["types"].items()]
        settings["quantize"] = settings["quantize"] or ""
        super().__init__(
            program=os.fsencode(program.source),
            files=program.files(),
            operands=list(order),
            **settings,
        )
        self._recipe = (program.source, tuple(order), options)
        self._all_operands = self.operands

    @property
    def program(self) -> str:
        """The expression, or the path of the file."""
        return self._recipe[0]

    def bind(self, /, **operands: Any) -> "Layer":
        """A layer that holds copies of these operands, and takes only the others.

        Right-hand matrices are packed, once, at the layer's first call. All layers of a kernel
        share its machine code.
        """
        _check_names(operands, self.operands, "left to bind")
        return Layer(self, operands)

    def explain(
        self,
        /,
        *,
        target: str = "host",
        cpu: str = "",
        march: str = "",
        mabi: str = "",
        pack: Iterable[str] = (),
        verbose: bool = False,
        **types: Any,
    ) -> str:
        """What the compiler makes of the program: fusion, tiles, spills and the epilogue's code.

        A model gets one line for each distinct step, unless `verbose` is set. The other arguments
        are those of `export`.
        """
        machine = target, cpu, march, mabi
        kind = "verbose" if verbose else "explanation"
        return self._emit(kind, b"", types, _names(pack), "kernel", *machine).decode()

    def assembly(
        self,
        /,
        *,
        target: str = "host",
        cpu: str = "",
        march: str = "",
        mabi: str = "",
        pack: Iterable[str] = (),
        **types: Any,
    ) -> str:
        """The assembly of the object that `export` writes, given the same arguments."""
        machine = target, cpu, march, mabi
        return self._emit("assembly", b"", types, _names(pack), "kernel", *machine).decode()

    def export(
        self,
        path: str | os.PathLike[str],
        /,
        *,
        name: str | None = None,
        target: str = "host",
        cpu: str = "",
        march: str = "",
        mabi: str = "",
        pack: Iterable[str] = (),
        **types: Any,
    ) -> None:
        """Writes an object to `path` and its C header beside it, as `epifuse compile` does.

        `name` is the C symbol, by default the file's stem. `target`, `cpu`, `march`, `mabi` and
        `pack` are the command's options. A layer's bound operands become constants of the object.

        The other keywords give each operand a type such as "Mx768xf32", or an array whose shape
        becomes static. Without any, sizes are left to run time, and ranks and broadcasts are those
        of the code that was last loaded for a call. Before any call, a product's operands are
        taken for matrices and the others for vectors.
        """
        file = Path(path)
        if file.suffix == ".h":
            raise ValueError(f"the header goes beside the object; give {file.with_suffix('.o')}")
        symbol = file.stem if name is None else name
        where = os.fsencode(file.absolute())
        self._emit("object", where, types, _names(pack), symbol, target, cpu, march, mabi)

    def __reduce__(self) -> tuple[Any, ...]:
        source, order, options = self._recipe
        return Kernel, (Program.of_files(source, self._files()), order, options)

    def __repr__(self) -> str:
        return f"<epifuse.{type(self).__name__} ({', '.join(self.operands)}): {self.program}>"


class Layer(Kernel):
    """A kernel with some operands bound. It never changes, so threads may share it."""

    def __init__(self, base: Kernel, operands: dict[str, Any]) -> None:
        _native.Kernel.__init__(self, base, operands)
        self._unbound: Kernel = base._unbound if isinstance(base, Layer) else base
        self._recipe = base._recipe
        self._all_operands = base._all_operands

    @property
    def bound(self) -> "dict[str, NDArray[Any]]":
        """Plain copies of the bound operands."""
        return self._bound_values()

    def rebind(self, /, **operands: Any) -> "Layer":
        """A layer with new values for these bound operands. It shares the others with this one."""
        bound = [name for name in self._all_operands if name not in self.operands]
        _check_names(operands, bound, "that is bound")
        return Layer(self, operands)

    def __reduce__(self) -> tuple[Any, ...]:
        # Packed weights and machine code are for this CPU, so neither travels.
        return Layer, (self._unbound, self.bound)


def _names(names: Iterable[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def _check_names(given: Iterable[str], known: Sequence[str], kind: str) -> None:
    for name in given:
        if name not in known:
            raise TypeError(f"'{name}' is no operand {kind}; there are: {', '.join(known)}")


def compile(program: str | os.PathLike[str], /, **options: Unpack[Options]) -> Kernel:
    """The kernel of an expression, such as "relu(a @ b + bias)", or of a .mlir or .onnx file.

    Positional operands go in order of first appearance. A mistake in the program is a ValueError.
    A file and its external data are read now, and may then be changed or deleted.

    `function`, `edges`, `tile`, `max_workspace` and `reassociate` are the command line's options.
    `outputs` names the results to compute, in their order, as `--output` does. `types` gives
    every operand of an expression, or any of a file, a type such as "Mx768xf32". Calls must then
    fit these, and the code is made for their static sizes. `quantize="i8"` or `"i4"` rounds the
    weights that a file holds, as `--quantize` does, and `Kernel.explain` gives each layer's error.

    With `openmp=True`, calls run on the OpenMP runtime that the process has already loaded, such as
    PyTorch's, so that two sets of threads do not compete for the cores. `threads` then defaults to
    that runtime's own count, which `torch.set_num_threads` sets. Where none is loaded, and in the
    child of a fork, epifuse's own threads are used.
    """
    return Kernel(Program(os.fspath(program)), (), options)


@overload
def jit(definition: Traceable, /, **options: Unpack[Options]) -> Kernel: ...
@overload
def jit(**options: Unpack[Options]) -> Callable[[Traceable], Kernel]: ...
def jit(
    definition: Traceable | None = None, /, **options: Unpack[Options]
) -> Kernel | Callable[[Traceable], Kernel]:
    """Turns a function of operators and epifuse's functions into a kernel with its parameters.

        @epifuse.jit
        def ffn(x, gate, up):
            return epifuse.silu(x @ gate) * (x @ up)

    The function runs once, here, on `Expression`s. The options are those of `compile`.
    """
    if definition is None:
        return functools.partial(jit, **options)
    source, parameters = _native.call_in_default_float_mode(lambda: trace(definition))
    kernel = Kernel(Program(source), parameters, options)
    functools.update_wrapper(kernel, definition, updated=())
    return kernel
