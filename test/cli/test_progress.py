"""Long work shows its progress on a terminal. Here a pipe holds the command up, so no test
depends on how fast this machine is."""

import fcntl
import os
import pty
import re
import select
import struct
import subprocess
import termios
import time

import pytest

from support import EPIFUSE, epifuse
from support.commands import TIMEOUT_SECONDS

TYPES = ["x=Mx8xf32", "w=8x8xf32"]


def read_terminal(terminal, until=None):
    """Everything up to the end, or until a text has come."""
    text = b""
    while until is None or until not in text:
        assert select.select([terminal], [], [], TIMEOUT_SECONDS)[0]
        try:
            text += os.read(terminal, 1 << 16)
        except OSError:
            assert until is None, text
            break
    return text


def screen_of(text):
    """The lines that a terminal is left with."""
    lines = []
    for line in text.split("\n"):
        shown = ""
        for part in line.split("\r"):
            shown = part + shown[len(part) :]
        lines.append(shown.rstrip())
    return "\n".join(lines)


@pytest.fixture
def held(tmp_path):
    """A program's file that is a pipe, and what is to be written to it."""
    words = ["relu(x @ w) @ w", *TYPES, "--emit", "mlir", "--stage", "linalg"]
    os.mkfifo(tmp_path / "model.mlir")
    return tmp_path / "model.mlir", epifuse("compile", *words).stdout


def run_on_terminal(held, *words, columns=0):
    """Lets the command read its program once it has shown that it is waiting for that."""
    path, program = held
    terminal, device = pty.openpty()
    fcntl.ioctl(terminal, termios.TIOCSWINSZ, struct.pack("4H", 24, columns, 0, 0))
    command = [EPIFUSE, words[0], path, *words[1:]]
    with subprocess.Popen(command, stdout=device, stderr=device, cwd=path.parent):
        os.close(device)
        try:
            text = read_terminal(terminal, until=b"Reading the")
        finally:
            path.write_text(program)
        text += read_terminal(terminal)
    os.close(terminal)
    return text.decode()


@pytest.mark.parametrize(
    ("words", "activities", "result"),
    [
        ("compile -o model.o", ["Planning", "Generating code: 3 of 3", "Writing the output"], ""),
        (
            "verify",
            ["Running the scalar reference: 1 of", "Running on this CPU"],
            r"\S+ on this CPU: .*\n",
        ),
        ("bench M=4", ["Timing"], r"\S+ with arg0=.*\ntarget.*\nfused.*\nunfused.*\n"),
        ("explain --output none", [], r"epifuse: error: .*\n"),
    ],
)
def test_the_line_is_erased_before_anything_else_is_printed(words, activities, result, held):
    text = run_on_terminal(held, *words.split())
    assert min(map(int, re.findall(r"\((\d+) s\)", text))) >= 2
    for activity in activities:
        assert f"\r{activity}" in text
    assert re.fullmatch(result, screen_of(text))


def test_the_line_fits_the_terminal(held):
    text = run_on_terminal(held, "compile", "-o", "model.o", columns=16)
    assert max(map(len, text.split("\r"))) == 15


def test_a_log_gets_no_progress(held):
    path, program = held
    command = [EPIFUSE, "compile", path, "-o", path.with_suffix(".o")]
    with subprocess.Popen(command, stderr=subprocess.PIPE) as process:
        with path.open("w") as pipe:
            time.sleep(2.6)
            pipe.write(program)
        assert process.stderr.read() == b""
    assert process.returncode == 0
