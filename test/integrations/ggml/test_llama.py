"""Whole models under llama.cpp, its threads, and a llama.cpp that the plug-in was not built for."""

import importlib
import re
from pathlib import Path

import numpy as np
import pytest

from support import ROOT, random_array
from support.commands import execute
from support.ggml import BOARD, HOST, Q2_K, SOURCE, TYPES, compile_for, quantize, run_on

pytestmark = pytest.mark.slow

HERE = Path(__file__).parent
WIDTH, HIDDEN, HEADS, WORDS, LAYERS = 256, 512, 4, 300, 3
HEAD = WIDTH // HEADS
MATRICES = {
    "attn_q": (WIDTH, WIDTH),
    "attn_k": (2 * HEAD, WIDTH),
    "attn_v": (2 * HEAD, WIDTH),
    "attn_output": (WIDTH, WIDTH),
    "ffn_gate": (HIDDEN, WIDTH),
    "ffn_up": (HIDDEN, WIDTH),
    "ffn_down": (WIDTH, HIDDEN),
}
# What each architecture has in a layer besides those, and the norms before them.
ROWS = {
    "llama": {},
    "qwen2": {"attn_q.bias": WIDTH, "attn_k.bias": 2 * HEAD, "attn_v.bias": 2 * HEAD},
    "qwen3": {"attn_q_norm.weight": HEAD, "attn_k_norm.weight": HEAD},
    "gemma": {},
}


@pytest.fixture(scope="module")
def run_model(tmp_path_factory):
    program = tmp_path_factory.mktemp("llama") / "run_model"
    return compile_for(HOST, HERE / "run_model.cpp", program, "-lllama")


@pytest.fixture
def gguf(monkeypatch):
    monkeypatch.syspath_prepend(SOURCE / "gguf-py")
    return importlib.import_module("gguf")


def finish(writer):
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


@pytest.fixture
def write_model(tmp_path, gguf, rng):
    def write(architecture, kinds):
        writer = gguf.GGUFWriter(tmp_path / "model.gguf", architecture)
        writer.add_tokenizer_model("none")
        writer.add_vocab_size(WORDS)
        writer.add_context_length(256)
        writer.add_block_count(LAYERS)
        writer.add_embedding_length(WIDTH)
        writer.add_feed_forward_length(HIDDEN)
        writer.add_head_count(HEADS)
        writer.add_head_count_kv(2)
        writer.add_layer_norm_rms_eps(1e-5)
        matrices, rows = {"token_embd": (WORDS, WIDTH)}, {"output_norm.weight": WIDTH}
        own = ROWS[architecture] | {"attn_norm.weight": WIDTH, "ffn_norm.weight": WIDTH}
        for layer in range(LAYERS):
            matrices |= {f"blk.{layer}.{name}": shape for name, shape in MATRICES.items()}
            rows |= {f"blk.{layer}.{name}": size for name, size in own.items()}
        for number, (name, shape) in enumerate(matrices.items()):
            kind = gguf.GGMLQuantizationType(kinds[number % len(kinds)])
            blocks = quantize(random_array(rng, *shape) / 32, int(kind))
            writer.add_tensor(f"{name}.weight", blocks, raw_dtype=kind)
        for name, size in rows.items():
            writer.add_tensor(name, 1 + random_array(rng, size) / 4)
        finish(writer)
        return tmp_path / "model.gguf"

    return write


def logits_and_log(run_model, model, threads=1, *adapter, **options):
    logits = model.with_name("logits")
    log = run_on(HOST, run_model, model, logits, threads, *adapter, **options).stderr
    return np.fromfile(logits, "f4").reshape(3, WORDS), log


def check_close(ours, theirs):
    # The two sides round the rows of a product to bytes in groups of different lengths.
    assert np.all(np.mean((ours - theirs) ** 2, 1) < 2e-3 * np.mean(theirs**2, 1))


@pytest.mark.parametrize("architecture", ROWS)
def test_models(architecture, run_model, write_model):
    model = write_model(architecture, list(TYPES.values()))
    ours, log = logits_and_log(run_model, model)
    check_close(ours, logits_and_log(run_model, model, plugin=False)[0])
    assert np.array_equal(logits_and_log(run_model, model, threads=3)[0], ours)

    mebibytes = dict(re.findall(r"(\w+) model buffer size = +(\S+)", log))
    # The embeddings, which are the last product's weights too, are there once.
    assert 0.95 < float(mebibytes["EPIFUSE"]) * 2**20 / model.stat().st_size < 1.05
    assert "Flash Attention enabled" in log
    # A layer leaves the plug-in once, to store its keys and values. The rest is at the two ends.
    splits = re.search(r"splits = (\d+)", log)
    assert int(splits[1]) <= 2 * LAYERS + 5


def test_a_model_with_other_types_too(run_model, write_model):
    model = write_model("llama", [Q2_K, TYPES["q4_0"], 0])
    ours, theirs = (logits_and_log(run_model, model, plugin=plugin)[0] for plugin in (True, False))
    check_close(ours, theirs)


@pytest.mark.parametrize("dtype", ["f2", "f4"])
def test_an_adapter_stays_in_the_plugin(dtype, run_model, write_model, gguf, rng):
    model = write_model("llama", [TYPES["q8_0"]])
    adapter = model.with_name("adapter.gguf")
    writer = gguf.GGUFWriter(adapter, "llama")
    writer.add_type("adapter")
    writer.add_string("adapter.type", "lora")
    for name, (rows, depth) in MATRICES.items():
        for part, shape in {"a": (8, depth), "b": (rows, 8)}.items():
            matrix = (random_array(rng, *shape) / 8).astype(dtype)
            writer.add_tensor(f"blk.1.{name}.weight.lora_{part}", matrix)
    finish(writer)
    ours, log = logits_and_log(run_model, model, 1, adapter)
    check_close(ours, logits_and_log(run_model, model, 1, adapter, plugin=False)[0])
    assert np.abs(ours - logits_and_log(run_model, model)[0]).max() > 0.1
    first, *_, last = re.findall(r"splits = (\d+)", log)
    assert last == first


@pytest.mark.parametrize("folder", [HOST, BOARD], ids=["openmp", "own-pool"])
def test_the_plugin_runs_on_ggmls_threads(folder, tmp_path):
    program = compile_for(folder, HERE / "count_threads.cpp", tmp_path / "count")
    assert run_on(folder, program, "pool").stdout == run_on(folder, program).stdout == "2\n"


@pytest.mark.parametrize(
    ("function", "answer"), [("ggml_version", "0.9.4"), ("ggml_op_name", "OTHER")]
)
def test_another_ggml_gets_a_message_and_goes_on(function, answer, run_model, write_model):
    model = write_model("llama", [TYPES["q4_0"]])
    other = model.with_name("other.so")
    source = f'const char *{function}(void) {{ return "{answer}"; }}'
    execute("clang-22", "-shared", "-xc", "-", "-o", other, input=source)
    logits, log = logits_and_log(run_model, model, variables={"LD_PRELOAD": str(other)})
    assert re.search(r"built for ggml \S+ \(API version \d+\).* has another.*make ggml", log)
    assert np.array_equal(logits, logits_and_log(run_model, model, plugin=False)[0])


@pytest.mark.parametrize("folder", [HOST, BOARD], ids=["host", "board"])
def test_the_plugin_needs_only_the_system_and_ggml(folder):
    dynamic = execute("readelf", "--dynamic", "--dyn-syms", "--wide", folder / "libggml-epifuse.so")
    needed = re.findall(r"Shared library: \[(\w[\w+]*)", dynamic.stdout)
    assert set(needed) <= {"libstdc++", "libm", "libgcc_s", "libc", "ld"}
    assert re.findall(r"FUNC +\w+ +DEFAULT +\d+ (\w+)", dynamic.stdout) == ["ggml_backend_init"]


def test_an_unknown_target_is_refused():
    done = execute("env", "TARGET=sparc", "scripts/build-ggml.sh", "1", cwd=ROOT, status=2)
    assert "TARGET must be host, riscv64 or aarch64, not 'sparc'" in done.stderr
