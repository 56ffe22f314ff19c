"""One row times weights that no cache holds, in each type of weights.

Every contender goes round enough copies of its weights to fill the last cache several times. A
call takes far longer than Python's part in it, so this is timed here, beside ONNX Runtime.
"""

import ctypes
import json
import math
import mmap
import random
import time
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .experiments import ratio
from .kernels import Kernel, build_shared_object
from .operands import Operands, check_result, compute_result, make_operands
from .options import Options
from .programs import Program
from .results import Column, Row, Table
from .shapes import DECODE, Shape
from .tables import fill_and_print
from .tools import BenchError, on_all_cores, run

PEER = "MatMulNBits"
_CACHE_FILLS = 4

# Runs once through all copies, and returns how many there are.
Turn = Callable[[], int]


class _Call(ctypes.Structure):
    """BenchCall of bench/Adapter.h."""

    _fields_ = (
        *((name, ctypes.c_int64) for name in ("batch", "m", "k", "n", "groups")),
        ("a", ctypes.c_void_p),
        ("weights", ctypes.c_void_p * 2),
        ("weight_stride", ctypes.c_int64),
        ("packed", ctypes.c_void_p * 2),
        *((name, ctypes.c_void_p) for name in ("scales", "bias", "residual", "out", "workspace")),
        ("workspace_bytes", ctypes.c_size_t),
        ("threads", ctypes.c_void_p),
    )


def _count_copies(size: int) -> int:
    caches = json.loads(run("lscpu", "--json", "--bytes", "--caches"))["caches"]
    return max(2, math.ceil(_CACHE_FILLS * max(int(item["one-size"]) for item in caches) / size))


def _allocate(size: int) -> NDArray[np.uint8]:
    """NumPy's own large arrays ask for huge pages, which the peer's memory does not."""
    return np.frombuffer(mmap.mmap(-1, max(size, 1), mmap.MAP_PRIVATE), np.uint8)


def _prepare_kernel(kernel: Kernel, operands: Operands) -> Turn:
    library = ctypes.CDLL(str(build_shared_object(kernel)))
    library.benchPackedSize.restype = library.benchWorkspaceSize.restype = ctypes.c_size_t
    (m, k), n = operands.a.shape, len(operands.bias)
    call = _Call(1, m, k, n, len(operands.scales), operands.a.ctypes.data, weight_stride=n)
    call.weights[0], call.bias = operands.b.ctypes.data, operands.bias.ctypes.data
    call.out = operands.out.ctypes.data
    call.workspace_bytes = library.benchWorkspaceSize(ctypes.byref(call), 1)
    workspace = _allocate(call.workspace_bytes)

    packed_bytes = library.benchPackedSize(ctypes.byref(call))
    scales_start = -(-packed_bytes // 64) * 64
    size = scales_start + operands.scales.nbytes
    # The scales follow the weights. Where the kernel packs them, that overwrites the plain ones.
    copies = [_allocate(size + packed_bytes) for _ in range(_count_copies(size))]
    copies[0][scales_start:size] = operands.scales.ravel().view(np.uint8)
    call.weights[1] = operands.scales.ctypes.data
    call.packed[0] = copies[0].ctypes.data
    call.packed[1] = copies[0].ctypes.data + scales_start
    if status := library.benchPack(ctypes.byref(call)):
        raise BenchError(f"an epifuse pack function returned {status}")
    for copy in copies[1:]:
        copy[:] = copies[0]

    def turn() -> int:
        call.workspace = workspace.ctypes.data
        for copy in copies:
            call.packed[0] = start = copy.ctypes.data
            call.scales = call.packed[1] = start + scales_start
            if status := library.benchRun(ctypes.byref(call)):
                raise BenchError(f"an epifuse kernel returned {status}")
        return len(copies)

    return turn


def peer_weights(operands: Operands) -> NDArray[Any]:
    """MatMulNBits takes each column's weights plus 8, two to a byte, with the earlier one low."""
    groups, n = operands.scales.shape
    biased = (operands.b.T + 8).astype(np.uint8).reshape(n, groups, -1)
    return np.asarray(biased[..., ::2] | biased[..., 1::2] << 4)


def _prepare_peer(operands: Operands) -> Turn:
    """One graph with a node for each copy. It leaves the relu out."""
    import onnxruntime  # type: ignore[import-untyped]
    from onnx import TensorProto, helper, numpy_helper

    (k, n), groups = operands.b.shape, len(operands.scales)
    weights = peer_weights(operands)
    count = _count_copies(weights.nbytes + operands.scales.nbytes)
    # An accuracy level of 1 computes in f32.
    settings: dict[str, Any] = {"K": k, "N": n, "bits": 4, "block_size": k // groups}
    nodes, constants, outputs = [], [], []
    for index in range(count):
        # Equal constants could be shared, so each copy has its columns in another order.
        arrays = {"w": weights, "s": operands.scales.T, "c": operands.bias}
        for name, array in arrays.items():
            constants.append(numpy_helper.from_array(np.roll(array, index, 0), f"{name}{index}"))
        inputs, output = ["a", f"w{index}", f"s{index}", "", "", f"c{index}"], f"y{index}"
        nodes.append(
            helper.make_node(
                PEER, inputs, [output], domain="com.microsoft", accuracy_level=1, **settings
            )
        )
        outputs.append(helper.make_tensor_value_info(output, TensorProto.FLOAT, None))
    a = helper.make_tensor_value_info("a", TensorProto.FLOAT, operands.a.shape)
    model = helper.make_model(
        helper.make_graph(nodes, "decode", [a], outputs, constants),
        opset_imports=[helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)],
        ir_version=10,
    )
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(
        model.SerializeToString(), options, providers=["CPUExecutionProvider"]
    )

    def turn() -> int:
        np.maximum(session.run(None, {"a": operands.a})[0], 0, out=operands.out)
        return count

    return turn


def _measure_shape(
    shape: Shape, kernels: dict[str, Kernel], options: Options, has_peer: bool
) -> Row:
    turns: dict[str, Turn] = {}
    alive = []
    for name, kernel in kernels.items():
        operands = make_operands(kernel.program, shape)
        alive.append(operands)
        expected = compute_result(kernel.program, operands)
        prepared = {name: _prepare_kernel(kernel, operands)}
        if name == "i4" and has_peer:
            prepared[PEER] = _prepare_peer(operands)
        for contender, turn in prepared.items():
            operands.out.fill(np.nan)
            turn()
            check_result(contender, operands.out, expected)
        turns |= prepared

    row = Row(str(shape), shape.origin, {name: [] for name in turns})
    end, rounds = time.perf_counter() + options.seconds, 0
    while rounds < options.rounds or time.perf_counter() < end:
        for name in random.sample(list(turns), len(turns)):
            start = time.perf_counter()
            calls = turns[name]()
            row.samples[name].append(calls * shape.flops / (time.perf_counter() - start) * 1e-9)
        rounds += 1
    return row


def measure(key: str, title: str, kinds: Mapping[str, Program], options: Options) -> Table:
    """Each of `kinds` against the one called f32."""
    kernels = {name: Kernel(options.epifuse, program, pack=True) for name, program in kinds.items()}
    # The peer computes in f32 here.
    has_peer = "onnxruntime" in options.peers and kinds["i4"].problem == "dequantized"
    ratios = [ratio(f"{name} /f32", name, "f32") for name in list(kernels)[1:]]
    for variant in options.variants:
        for usual in kinds:
            name = f"{variant.name} {usual}"
            kernels[name] = variant.apply(kernels[usual])
            ratios.append(ratio(f"{variant.name} /{usual}", name, usual))
    on_all_cores(build_shared_object, kernels.values())
    speeds = [Column(name, name) for name in kernels]
    if has_peer:
        speeds.append(Column(PEER, PEER))
        ratios.append(ratio(f"i4 /{PEER}", "i4", PEER))
    rows = (_measure_shape(shape, kernels, options, has_peer) for shape in options.shapes or DECODE)
    return fill_and_print(Table(key, title, speeds + ratios), rows)
