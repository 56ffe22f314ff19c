"""The test's end of the conversation with harness.c."""

import mmap
import os
import select
import signal
import struct
import subprocess
from dataclasses import dataclass

import numpy as np

from support.commands import TIMEOUT_SECONDS

from .memory import Buffer, Memory

_ARGUMENTS = 256
_REPLY = struct.Struct("<5Q")


@dataclass(frozen=True)
class Pool:
    """An `epifuse_threads` that runs its tasks one after another."""

    count: int
    reverse: bool = False
    only_task: int | None = None


@dataclass(frozen=True)
class Reply:
    value: int
    pool_calls: int
    most_tasks: int
    stack_bytes: int


class Caller:
    """A subclass has a `memory`, its address `base` in the harness, and a way to `_serve`."""

    def call(self, function, arguments, pool=None):
        """Arguments are integers, floats, None and Buffers. No other Buffer can be touched."""
        words, regions = [], []
        for argument in arguments:
            if isinstance(argument, Buffer):
                words.append(0 if argument.is_null else self.base + argument.start)
                for first, end, writable in argument.regions():
                    regions.append((self.base + 4 * first, 4 * (end - first), writable))
            elif isinstance(argument, np.generic):
                words.append(int(argument.view(f"u{argument.itemsize}")))
            else:
                words.append(int(argument or 0) % 2**64)
        pool = pool or Pool(0)
        skipped = 0 if pool.only_task is None else 2**32 - 1 - 2**pool.only_task
        head = [function, pool.count, pool.reverse, skipped, len(regions)]
        request = [*head, *words, *[0] * (_ARGUMENTS - len(words))]
        number, value, *measures = self._serve(request, regions)
        if number:
            place = self.memory.describe(value - self.base)
            raise AssertionError(f"{signal.Signals(number).name} at {value:#x}, {place}")
        return Reply(value, *measures)


class Process(Caller):
    def __init__(self, command, memory_bytes):
        self.memory = Memory(memory_bytes)
        self.child = subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            pass_fds=[self.memory.file],
        )
        os.close(self.memory.file)
        number, self.base, *_ = self._serve([self.memory.file, memory_bytes], [])
        assert not number, f"the harness starts with {signal.Signals(number).name}"

    def close(self):
        self.child.kill()
        self.child.communicate()

    def _serve(self, request, regions):
        words = list(request)
        for address, size, writable in regions:
            words += [address, size, mmap.PROT_READ | mmap.PROT_WRITE * writable]
        self.child.stdin.write(struct.pack(f"<{len(words)}Q", *words))
        self.child.stdin.flush()
        ready, _, _ = select.select([self.child.stdout], [], [], TIMEOUT_SECONDS)
        assert ready, "the call does not return"
        reply = self.child.stdout.read(_REPLY.size)
        assert reply, f"the harness ended with status {self.child.wait()}"
        return _REPLY.unpack(reply)
