"""Calls a harness's functions under Bochs. This does there what `serve` in harness.c does."""

import os
import re
import struct

import numpy as np
import pytest

from support.commands import execute

from . import toolchain
from .bochs import PAGE, Bochs, Page
from .memory import Memory
from .process import Caller

_SHARED = 2**40
_REQUEST = 2**39
# As in harness.c.
_STACK = range(2**38, 2**38 + 16 * 1024 + 512)
_PAINT = 0x5A17C3E9
_OWN_FRAME_BYTES = 128

# Right code that Bochs 3.0 gets wrong.
_LEFT_TO_HARDWARE = {
    r"vdpbf16ps": "Bochs misreads the address in a vdpbf16ps",
    r"(gather|scatter).*\(.*mm(1[6-9]|[23]\d)\b.*\)": "Bochs refuses indices in registers above 15",
}


def _pages_of(address, data, writable):
    data = bytes(address % PAGE) + data + bytes(-(address + len(data)) % PAGE)
    first = address - address % PAGE
    return [Page(first + at, data[at : at + PAGE], writable) for at in range(0, len(data), PAGE)]


def _segments(image):
    """The address, contents and permission of each segment that an ELF file loads."""
    load, may_write = 1, 2
    (table,), (entry_bytes, count) = (
        struct.unpack_from("<Q", image, 32),
        struct.unpack_from("<2H", image, 54),
    )
    for entry in range(table, table + count * entry_bytes, entry_bytes):
        kind, flags, offset, address, _, stored, size = struct.unpack_from("<2I5Q", image, entry)
        if kind == load:
            contents = image[offset : offset + stored].ljust(size, b"\0")
            yield address, contents, bool(flags & may_write)


class BochsProcess(Caller):
    base = _SHARED

    def __init__(self, executable, memory_bytes):
        listing = execute("objdump", "--disassemble", "--no-show-raw-insn", executable).stdout
        for pattern, reason in _LEFT_TO_HARDWARE.items():
            if re.search(pattern, listing):
                pytest.skip(f"this kernel needs a CPU that has its instructions: {reason}")
        self.memory = Memory(memory_bytes)
        os.close(self.memory.file)
        self._segments = list(_segments(executable.read_bytes()))
        symbols = toolchain.symbols_of(executable)
        self._symbols = {name: int(address, 16) for name, _, address, *_ in symbols}
        self._bochs = Bochs()

    def close(self):
        self._bochs.close()

    def _serve(self, request, regions):
        shared = self.memory.words.view(np.uint8)
        program = [page for segment in self._segments for page in _pages_of(*segment)]
        stack = _pages_of(_STACK.start, struct.pack("<I", _PAINT) * (len(_STACK) // 4), True)
        data = {
            address: Page(address, shared[address - _SHARED :][:PAGE].tobytes(), writable)
            for start, size, writable in regions
            for address in range(start, start + size, PAGE)
        }
        arguments = _pages_of(_REQUEST, struct.pack(f"<{len(request)}Q", *request), False)
        pages = [*program, *arguments, *stack, *data.values()]
        number, value = self._bochs.call(
            self._symbols["callFunction"], _REQUEST, _STACK.stop, pages
        )

        for page in data.values():
            if page.writable:
                shared[page.address - _SHARED :][:PAGE] = np.frombuffer(page.data, np.uint8)
        words = np.frombuffer(b"".join(page.data for page in stack), np.uint32)
        depth = len(_STACK) - 4 * int(np.argmax(words != _PAINT))
        # `runTasks` counts into the harness's own reply.
        reply = self._symbols["reply"]
        following = b"".join(page.data for page in program if page.address > reply - PAGE)
        _, _, pool_calls, most_tasks = struct.unpack_from("<4Q", following, reply % PAGE)
        return number, value, pool_calls, most_tasks, max(depth - _OWN_FRAME_BYTES, 0)
