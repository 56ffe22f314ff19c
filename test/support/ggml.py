"""llama.cpp's programs and ggml's functions, with the plug-in that `make test` has built."""

import ctypes
import functools
import os
from ctypes import c_bool, c_char_p, c_float, c_int, c_int64, c_size_t, c_void_p

import numpy as np

from .commands import PLAIN_BUILD, execute

SOURCE = PLAIN_BUILD / "llama.cpp/source"
HOST = PLAIN_BUILD / "ggml"
BOARD = HOST / "riscv64"
# ggml's numbers for its types, which GGUF files hold too.
TYPES = {"q4_0": 2, "q4_1": 3, "q5_0": 6, "q5_1": 7, "q8_0": 8, "q4_K": 12, "q5_K": 13, "q6_K": 14}
TYPES |= {"f16": 1, "bf16": 30}
F32, Q2_K, I32 = 0, 10, 26


def run_on(folder, *command, cpu="rv64,v=true,vlen=256,zfh=true,zvfh=true", plugin=True, **options):
    """Runs a program of the host's build or of the board's."""
    environment = {name: value for name, value in os.environ.items() if "GGML" not in name}
    environment |= options.pop("variables", {})
    if plugin:
        environment["GGML_BACKEND_PATH"] = str(folder / "libggml-epifuse.so")
    if folder == BOARD:
        qemu = PLAIN_BUILD / "qemu/qemu-riscv64"
        command = (qemu, "-L", "/usr/riscv64-linux-gnu", "-cpu", cpu, *command)
    # ggml looks for its CPU back end there.
    return execute(*command, env=environment, cwd=folder / "bin", **options)


def compile_for(folder, source, program, *libraries):
    target = ["--target=riscv64-linux-gnu", "-fuse-ld=lld"] if folder == BOARD else []
    includes = [f"-I{SOURCE}/include", f"-I{SOURCE}/ggml/include"]
    links = [f"-L{folder}/bin", f"-Wl,-rpath,{folder}/bin", "-lggml", "-lggml-base", *libraries]
    execute("clang++-22", "-std=c++20", *target, *includes, source, "-o", program, *links)
    return program


class Parameters(ctypes.Structure):
    _fields_ = (("bytes", c_size_t), ("memory", c_void_p), ("allocates_nothing", c_bool))


@functools.cache
def _library():
    # The plug-in takes ggml's functions from the process.
    library = ctypes.CDLL(str(HOST / "bin/libggml.so"), ctypes.RTLD_GLOBAL)
    library.ggml_backend_load.restype = c_void_p
    for backend in ("bin/libggml-cpu.so", "libggml-epifuse.so"):
        assert library.ggml_backend_load(bytes(HOST / backend))
    return library


def ggml(name, *arguments, result=c_void_p):
    """Calls `ggml_NAME`. An integer, which may be a pointer, goes as a whole register."""

    def convert(argument):
        if isinstance(argument, np.ndarray):
            return c_void_p(argument.ctypes.data)
        kinds = {int: c_int64, bool: c_bool, float: c_float, bytes: c_char_p}
        return kinds.get(type(argument), lambda same: same)(argument)

    function = _library()[f"ggml_{name}"]
    function.restype = result
    return function(*map(convert, arguments))


def quantize(floats, kind):
    """The bytes of each row."""
    rows, depth = floats.shape
    blocks = np.empty((rows, ggml("row_size", kind, depth)), np.uint8)
    ggml("quantize_chunk", kind, np.ascontiguousarray(floats, "f4"), blocks, 0, rows, depth, None)
    return blocks


def write(tensor, array, offset=0):
    ggml("backend_tensor_set", tensor, array, offset, array.nbytes)


def read(tensor, dtype=np.uint8, offset=0, size=None):
    data = np.empty(ggml("nbytes", tensor) if size is None else size, np.uint8)
    ggml("backend_tensor_get", tensor, data, offset, data.nbytes)
    return data.view(dtype)


class Session:
    """Weights in one device's buffers, and graphs that the scheduler divides."""

    def __init__(self, device, threads=1):
        self.device = ggml("backend_dev_by_name", device.encode())
        self.backends = [ggml("backend_dev_init", self.device, None)]
        if device != "CPU":
            self.backends.append(ggml("backend_init_by_name", b"CPU", None))
        registry = ggml("backend_dev_backend_reg", self.device)
        setter = ggml("backend_reg_get_proc_address", registry, b"ggml_backend_set_n_threads")
        ctypes.CFUNCTYPE(None, c_void_p, c_int)(setter)(self.backends[0], threads)
        self.context = ggml("init", Parameters(1 << 20, None, True))
        self.buffers, self.inputs = [], {}

    def __getattr__(self, op):
        return functools.partial(ggml, op, self.context)

    def weights(self, blocks, kind, depth):
        context = ggml("init", Parameters(1 << 10, None, True))
        tensor = ggml("new_tensor_2d", context, kind, depth, len(blocks))
        place = ggml("backend_dev_buffer_type", self.device)
        self.buffers.append(ggml("backend_alloc_ctx_tensors_from_buft", context, place))
        ggml("backend_buffer_set_usage", self.buffers[-1], 1)
        write(tensor, blocks)
        return tensor

    def input(self, array):
        sizes = [*array.shape[::-1], 1, 1, 1][:4]
        tensor = self.new_tensor_4d(I32 if array.dtype == np.int32 else F32, *sizes)
        ggml("set_input", tensor)
        self.inputs[tensor] = array
        return tensor

    def compute(self, *results, status=0):
        graph = self.new_graph()
        for result in results:
            ggml("set_output", result)
            ggml("build_forward_expand", graph, result)
        backends = np.array(self.backends, np.uint64)
        scheduler = ggml("backend_sched_new", backends, None, len(backends), 2048, False, True)
        assert ggml("backend_sched_alloc_graph", scheduler, graph, result=c_bool)
        for tensor, array in self.inputs.items():
            write(tensor, array)
        assert ggml("backend_sched_graph_compute", scheduler, graph, result=c_int) == status
        self.splits = ggml("backend_sched_get_n_splits", scheduler, result=c_int)
        arrays = [read(result, "f4") for result in results]
        ggml("backend_sched_free", scheduler)
        return arrays
