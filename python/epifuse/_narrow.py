"""The element types that NumPy's buffers cannot describe: bf16, i4 and u4."""

import importlib
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True, eq=False)
class Int4:
    """An int8 array that is to be taken as i4, or a uint8 one as u4. See `epifuse.i4` and `u4`."""

    values: Any


def unwrap(value: Any) -> Any:
    """An i4 or u4 array as bytes, or the bits of a bf16 one as float16. Otherwise None."""
    if isinstance(value, Int4):
        return value.values
    name = getattr(getattr(value, "dtype", None), "name", None)
    if name == "bfloat16":
        return value[...].view("float16")
    return value.astype(name[:-1] + "8") if name in ("int4", "uint4") else None


def register_bfloat16() -> None:
    try:
        importlib.import_module("ml_dtypes")
    except ImportError as error:
        error.add_note("NumPy has no bf16 of its own: install ml_dtypes, or pass a tensor as `out`")
        raise
