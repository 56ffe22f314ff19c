"""The suites that are timed on this machine."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from . import programs, shapes
from .experiments import Experiment, Other, Ours, ratio, share_of_peak
from .kernels import Kernel
from .peers import BLAS_LIBRARIES
from .programs import Program
from .results import PEAK, Column
from .shapes import Shape
from .tools import CORES, BenchError

_PEAK = Other(PEAK, ("peak", "1"))
_ONEDNN = Other("oneDNN", ("onednn", "plain", "gate-first"), "onednn")
_ONEDNN_PACKED = Other("oneDNN packed", ("onednn", "reordered", "gate-first"), "onednn")


def _blas(routine: str, suffix: str = "") -> list[Other]:
    return [
        Other(name + suffix, (routine, str(BLAS_LIBRARIES[name.lower()])), name.lower())
        for name in ("OpenBLAS", "MKL")
    ]


def all_peers(pack: bool, has_vector: bool) -> list[Other]:
    """Those that may race a kernel. `has_vector` says that M or N is 1."""
    return [
        *([_ONEDNN_PACKED] if pack else []),
        _ONEDNN,
        *_blas("sgemm"),
        *(_blas("sgemv", " sgemv") if has_vector else []),
    ]


def _both_ways(epifuse: Path, program: Program, *options: str) -> list[Ours]:
    return [
        Ours("packed", Kernel(epifuse, program, True, options)),
        Ours("plain", Kernel(epifuse, program, False, options)),
    ]


def _against_best(subject: str, rivals: list[Other]) -> Column:
    return ratio(f"{subject} /best", subject, *(rival.name for rival in rivals))


def _against_all_peers(
    epifuse: Path, key: str, sizes: tuple[Shape, ...], *options: str
) -> Experiment:
    plain = [_ONEDNN, *_blas("sgemm")]
    return Experiment(
        key,
        "`relu(a @ b + bias)`, GFLOPS on one thread",
        sizes,
        _both_ways(epifuse, programs.RELU, *options),
        [_ONEDNN_PACKED, *plain, _PEAK],
        [
            share_of_peak("packed"),
            _against_best("packed", [_ONEDNN_PACKED, *plain]),
            _against_best("plain", plain),
        ],
    )


def host(epifuse: Path) -> list[Experiment]:
    experiment = _against_all_peers(epifuse, "host", shapes.MAIN)
    experiment.comparisons.append(ratio("plain /oneDNN", "plain", _ONEDNN.name))
    return [experiment]


def held_out(epifuse: Path) -> list[Experiment]:
    return [_against_all_peers(epifuse, "held-out", shapes.HELD_OUT)]


def avx2(epifuse: Path) -> list[Experiment]:
    experiment = _against_all_peers(epifuse, "avx2", shapes.MAIN, "--target", "x86-64-v3")
    return [replace(experiment, avx2_only=True)]


def threads(epifuse: Path) -> list[Experiment]:
    if CORES < 2:
        raise BenchError("the threads suite needs two cores, and this process may use one")
    single = _both_ways(epifuse, programs.RELU)
    double = [replace(item, name=f"{item.name}×2", threads=2) for item in single]
    plain, packed = (replace(item, name=f"{item.name}×2") for item in (_ONEDNN, _ONEDNN_PACKED))
    return [
        Experiment(
            "threads",
            "`relu(a @ b + bias)`, GFLOPS on one thread and on two (×2)",
            shapes.MAIN,
            single + double,
            [packed, plain, _PEAK, Other("peak×2", ("peak", "2"))],
            [
                *(ratio(f"{name}×2 /one", f"{name}×2", name) for name in (PEAK, "packed", "plain")),
                _against_best("packed×2", [packed, plain]),
                _against_best("plain×2", [plain]),
            ],
        )
    ]


def static(epifuse: Path) -> list[Experiment]:
    dynamic = _both_ways(epifuse, programs.RELU)
    return [
        Experiment(
            "static",
            "`relu(a @ b + bias)`, GFLOPS with run-time sizes and with static ones",
            shapes.MODEL,
            dynamic + [replace(item, name=f"static {item.name}", static=True) for item in dynamic],
            [],
            [ratio(f"{item.name} /static", item.name, f"static {item.name}") for item in dynamic],
        )
    ]


def fusion(epifuse: Path) -> list[Experiment]:
    fused = _both_ways(epifuse, programs.RELU)
    unfused = _both_ways(epifuse, programs.UNFUSED_RELU)
    return [
        Experiment(
            "fusion",
            "`relu(a @ b + bias)` against `a @ b` followed by `relu(x + bias)` in place, GFLOPS",
            shapes.FUSION,
            fused + [replace(item, name=f"unfused {item.name}") for item in unfused],
            [],
            [ratio(f"{item.name} /unfused", item.name, f"unfused {item.name}") for item in fused],
        )
    ]


def _against_onednn(epifuse: Path, key: str, program: Program) -> Experiment:
    plain, packed = [_ONEDNN], [_ONEDNN_PACKED]
    if program is programs.GATED:
        plain.append(Other("up-first", ("onednn", "plain", "up-first"), "onednn"))
        packed.append(Other("up-first packed", ("onednn", "reordered", "up-first"), "onednn"))
    return Experiment(
        key,
        f"`{program.stages[0].expression}`, GFLOPS of the product on one thread",
        shapes.MODEL,
        _both_ways(epifuse, program),
        [*packed, *plain, _PEAK],
        [_against_best("packed", packed + plain), _against_best("plain", plain)],
    )


def epilogues(epifuse: Path) -> list[Experiment]:
    # Both sides of attention are new in each call, so nothing is packed ahead.
    attention = Experiment(
        "attention",
        "`q @ k.mT`, GFLOPS on one thread",
        shapes.ATTENTION,
        [Ours("plain", Kernel(epifuse, programs.ATTENTION))],
        [_ONEDNN, _PEAK],
        [_against_best("plain", [_ONEDNN])],
    )
    layers = {
        layer.problem: layer
        for layer in (programs.GELU, programs.SILU, programs.RESIDUAL, programs.GATED)
    } | {"transposed": programs.TRANSPOSED}
    return [*(_against_onednn(epifuse, *layer) for layer in layers.items()), attention]


def reassociate(epifuse: Path) -> list[Experiment]:
    ordered = Ours("ordered", Kernel(epifuse, programs.TRANSPOSED))
    free = Ours("reassoc", replace(ordered.kernel, options=("--reassociate",)))
    rivals = all_peers(pack=False, has_vector=True)
    both = [ordered, free]
    return [
        Experiment(
            "reassociate",
            "`a @ b.T` on plain weights, GFLOPS without and with `--reassociate`",
            shapes.VECTOR,
            both,
            rivals,
            [
                ratio("reassoc /ordered", free.name, ordered.name),
                *(_against_best(item.name, rivals) for item in both),
            ],
        ),
        Experiment(
            "stride",
            "`a @ b.T`, GFLOPS with the rows of `b` K and K + 16 (padded) elements apart",
            shapes.POWER_OF_TWO,
            both + [replace(item, name=f"padded {item.name}", padding=16) for item in both],
            [],
            [ratio(f"{item.name} /padded", item.name, f"padded {item.name}") for item in both],
        ),
    ]


SUITES: dict[str, Callable[[Path], list[Experiment]]] = {
    "host": host,
    "held-out": held_out,
    "avx2": avx2,
    "threads": threads,
    "static": static,
    "fusion": fusion,
    "epilogues": epilogues,
    "reassociate": reassociate,
}
