"""The small forms of the benchmark's networks, as the exporters and the quantizer write them.

Names are those of bench/epibench/network_files.py, without `small`. Each file is made once and
kept in the build folder, as is its compiled form, so the tests' processes share both.
"""

import fcntl
import functools
from contextlib import contextmanager
from dataclasses import replace
from importlib.metadata import version

from epibench import network_files
from epibench.compiled import CompiledModel
from epibench.feeds import signature
from epibench.network_files import Network
from epibench.tools import SOURCES, fingerprint

from .commands import BUILD, EPIFUSE


def small(name):
    return replace(Network.parse(name), small=True)


@functools.cache
def _folder():
    modules = ("architectures", "network_exports", "network_files")
    sources = [(SOURCES / f"epibench/{name}.py").read_text() for name in modules]
    versions = [version(name) for name in ("torch", "timm", "onnxscript", "onnxruntime")]
    folder = BUILD / "test/networks" / fingerprint(*versions, *sources)
    folder.mkdir(parents=True, exist_ok=True)
    return folder


@contextmanager
def _locked(name):
    with (_folder() / f"{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def _export(network, file):
    # Imported late, because it takes seconds and a file that is kept does not need it.
    from epibench.network_exports import export

    export(network, file)


def network_file(name):
    with _locked(small(name).unquantized):
        return network_files.network_file(small(name), _folder(), _export)


def feeds(name, seed=0, **sizes):
    return network_files.network_feeds(small(name), signature(network_file(name)), seed, **sizes)


@functools.cache
def compiled(name, *options):
    """The C function for this computer."""
    file, key = network_file(name), "_".join([name, *options])
    with _locked(f"{key}.compiled"):
        return CompiledModel(EPIFUSE, file, _folder() / key, options)
