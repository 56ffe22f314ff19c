"""Runs clang-tidy, in less time than one run for each source takes.

Nearly all of such a run goes into MLIR's headers, and a precompiled header does not help, since
clang-tidy walks through all of it. So the sources of a folder that share their flags are joined
into one file. Those that do not compile together are checked apart.
"""

import contextlib
import hashlib
import json
import re
import shlex
import subprocess
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
CONFIG = ROOT / ".clang-tidy"
# An empty file for each text that has passed.
PASSED = ROOT / "build/lint/passed"
MOST_JOINED = 20
# These folders are left out. Their tests make warnings errors.
NEED_GENERATED_HEADERS = (
    "firmware",
    "freestanding",
    "in-place",
    "resnet",
    "riscv64-linux",
    "transformers",
)


@dataclass(frozen=True)
class Batch:
    """Sources of one folder, and the flags that compile them in `directory`."""

    sources: list[Path]
    flags: tuple[str, ...]
    directory: Path

    @property
    def all_flags(self) -> list[str]:
        """The joined file lies elsewhere, but includes what lies beside the sources."""
        return [*self.flags, "-iquote", str(self.sources[0].parent)]


def _cmake_commands() -> dict[Path, Batch]:
    commands = {}
    for entry in json.loads((ROOT / "build/compile_commands.json").read_text()):
        unwanted = r"-Xclang -include(-pch)? -Xclang \S+| -[oc] \S+"
        _, *flags = shlex.split(re.sub(unwanted, "", entry["command"]))
        source = Path(entry["file"]).resolve()
        commands[source] = Batch([source], tuple(flags), Path(entry["directory"]))
    return commands


def batches_of(sources: list[Path]) -> list[Batch]:
    """The largest come first. A source that CMake does not build has a compile_flags.txt."""
    built = _cmake_commands()
    groups = defaultdict(list)
    for source in sources:
        if source.parent.name in NEED_GENERATED_HEADERS:
            continue
        if source in built:
            flags, directory = built[source].flags, built[source].directory
        else:
            directory = source.parent
            flags = tuple((directory / "compile_flags.txt").read_text().splitlines())
        # C's headers take no time.
        company = source.parent if source.suffix == ".cpp" else source
        groups[flags, directory, company].append(source)
    batches = [
        Batch(group[start : start + MOST_JOINED], flags, directory)
        for (flags, directory, _), group in groups.items()
        for start in range(0, len(group), MOST_JOINED)
    ]
    return sorted(batches, key=lambda batch: -len(batch.sources))


def _run(*command: str | Path, directory: Path) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        command, cwd=directory, capture_output=True, text=True, errors="replace", check=False
    )


@contextlib.contextmanager
def _joined(batch: Batch) -> Iterator[Path]:
    if len(batch.sources) == 1:
        yield batch.sources[0]
        return
    with tempfile.TemporaryDirectory() as folder:
        joined = Path(folder, "joined.cpp")
        joined.write_text("".join(source.read_text() + "\n" for source in batch.sources))
        yield joined


def _place_of(line: int, batch: Batch) -> tuple[Path, int]:
    """The source and the line that a line of the joined file comes from."""
    for source in batch.sources:
        length = source.read_text().count("\n") + 1
        if line <= length:
            break
        line -= length
    return source, line


def _findings(batch: Batch) -> str:
    with _joined(batch) as file:
        tidy: list[str | Path] = ["clang-tidy-22", "--quiet", f"--config-file={CONFIG}", file]
        done = _run(*tidy, "--", *batch.all_flags, "-ferror-limit=0", directory=batch.directory)
    if not done.returncode:
        return ""
    report = f"{done.stdout}{done.stderr}\n"
    if len(batch.sources) == 1:
        return report

    place = rf"{re.escape(str(file))}:(\d+)"
    if done.returncode > 0 and "[clang-diagnostic-error]" not in report:
        return re.sub(place, lambda at: "{}:{}".format(*_place_of(int(at[1]), batch)), report)
    # Two sources may use one name, and then neither has been checked properly.
    blamed = {_place_of(int(line), batch)[0] for line in re.findall(rf"{place}:\d+: error", report)}
    if len(blamed) in (0, len(batch.sources)):
        blamed = set(batch.sources[::2])
    others = [source for source in batch.sources if source not in blamed]
    return "".join(_findings(replace(batch, sources=part)) for part in (others, sorted(blamed)))


def _stamp_of(batch: Batch) -> Path:
    """Named for the rules, the flags, and the text of the sources and of all that they include."""
    with _joined(batch) as file:
        rule = _run("clang-22", *batch.all_flags, "-M", file, directory=batch.directory).stdout
    headers = shlex.split(rule.replace("\\\n", " "))[2:]
    digest = hashlib.sha256(repr(batch).encode())
    for path in [CONFIG, Path(__file__), *batch.sources, *map(Path, headers)]:
        digest.update((batch.directory / path).read_bytes())
    return PASSED / digest.hexdigest()


def check(batch: Batch) -> str:
    """What is wrong with the sources, if anything."""
    stamp = _stamp_of(batch)
    report = "" if stamp.exists() else _findings(batch)
    if not report:
        PASSED.mkdir(parents=True, exist_ok=True)
        stamp.touch()
    return report
