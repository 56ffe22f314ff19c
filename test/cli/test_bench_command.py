"""What `epifuse bench` reports. Nothing here depends on how long anything takes."""

import json

import numpy as np
import pytest

from support import epifuse
from support.graphs import save_graph, save_perceptron
from support.profiles import read_profile
from support.transformers import model_file

STATIC = ["relu(a @ b + bias)", "a=16x24xf32", "b=24x40xf32", "bias=40xf32"]


def bench(*arguments):
    return json.loads(epifuse("bench", *arguments, "--json").stdout)


def test_the_figures_fit_together():
    report = bench(*STATIC, "--pack", "b", "--threads", "2")
    assert report["flops"] == 2 * 16 * 24 * 40
    assert report["threads"] == 2
    assert report["shapes"] == {"a": [16, 24], "b": [24, 40], "bias": [40]}
    assert report["gflops"] == pytest.approx(report["flops"] / report["seconds"] / 1e9)
    assert report["share_of_peak"] == pytest.approx(report["gflops"] / report["peak_gflops"])
    assert report["fusion_speedup"] == pytest.approx(report["unfused_seconds"] / report["seconds"])


def test_the_text_has_every_figure():
    text = epifuse("bench", *STATIC).stdout
    for word in ["a=16x24xf32", "1 thread\n", "GFLOPS", "% of the measured peak", "unfused"]:
        assert word in text


def test_data_and_named_sizes_give_the_shapes(tmp_path):
    np.save(tmp_path / "w.npy", np.ones((8, 12), np.float32))
    operands = ["x=Mx8xf32", f"g={tmp_path / 'w.npy'}", "u=8x12xf32", "M=5"]
    report = bench("silu(x @ g) * (x @ u)", *operands)
    assert report["shapes"] == {"x": [5, 8], "g": [8, 12], "u": [8, 12]}
    assert report["flops"] == 2 * 2 * 5 * 8 * 12


def test_a_profile_has_a_line_for_each_distinct_step(tmp_path):
    report = bench(save_perceptron(tmp_path, 6, 32), "batch=7", "--profile", "--threads", "2")
    profile = report["profile"]
    assert [(line["runs"], line["nodes"][0][0]) for line in profile] == [
        (1, "/layer.0/Gemm"),
        (4, "/layer.1/Gemm"),
        (1, "/layer.5/Gemm"),
    ]
    total = sum(line["seconds"] for line in profile)
    for line in profile:
        assert line["flops"] == 2 * 7 * 32 * 32 * line["runs"]
        assert line["share_of_time"] == pytest.approx(line["seconds"] / total)
        assert line["gflops"] == pytest.approx(line["flops"] / line["seconds"] / 1e9)
        assert line["share_of_peak"] == pytest.approx(line["gflops"] / report["peak_gflops"])
    assert report["flops"] == sum(line["flops"] for line in profile)


def test_the_time_goes_to_the_step_that_takes_it():
    # One step has 30,000 times the work of the others, which no noise can hide.
    types = ["a=4x4xf32", "b=512x64xf32", "c=64x64xf32"]
    lines = read_profile(epifuse("bench", "a @ a, b @ c, exp(a)", *types, "--profile").stdout)
    assert len(lines) == 3
    assert (lines[0].nodes, len(lines[0].bar)) == ("@ at 10", 24)
    assert [line.gflops is None for line in lines if line.computes == "loop"] == [True]


def test_one_step_takes_the_time_of_the_call():
    report = bench(*STATIC, "--profile")
    (line,) = report["profile"]
    assert (line["seconds"], line["flops"]) == (report["seconds"], report["flops"])


def test_a_transformer_gets_indices_inside_its_tables():
    report = bench(model_file("bert.script"), "batch_size=2", "sequence_length=9")
    assert report["shapes"]["token_type_ids"] == [2, 9]
    assert "profile" not in report


def test_a_recurrence_counts_its_time_steps(tmp_path):
    graph = "(float[T, 1, 8] x) => (float[T, 1, 1, 16] y) { y = RNN <hidden_size = 16> (x, w, r) }"
    weights = {"w": np.ones((1, 16, 8), np.float32), "r": np.ones((1, 16, 16), np.float32)}
    assert bench(save_graph(tmp_path, graph, **weights), "T=50")["flops"] == 2 * 50 * 16 * (8 + 16)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["a @ b", "a=Mx8xf32", "b=8x8xf32"], ["size M", "M=128"]),
        (["a @ b", "a=Mx8xf32", "b=8x8xf32", "M=1.5"], ["M=1.5", "whole number"]),
        ([*STATIC, "--target", "riscv64"], ["riscv64", "selftest"]),
    ],
)
def test_what_cannot_be_timed_is_refused(arguments, words):
    message = epifuse("bench", *arguments, status=2).stderr
    for word in words:
        assert word in message
