"""The benchmark's adapter and driver still fit what the compiler writes."""

import numpy as np
import pytest

from epibench import convolutions_rvv, quantized_rvv, race, rvv, timed, transformers_rvv
from epibench.options import Options
from epibench.shapes import Shape
from epibench.tools import BUILD, BenchError


@pytest.mark.parametrize(("table", "kernel"), [("sifive-x280", "epifuse"), ("rvv-gelu", "unfused")])
def test_a_modelled_kernel_is_right_and_stays_below_the_peak(table, kernel):
    options = Options(
        epifuse=BUILD / "bin/epifuse",
        seconds=0,
        rounds=1,
        peers=(),
        shapes=(Shape(13, 32, 70),),
        tables=(table,),
        cpus=(),
        variants=(),
    )
    (result,) = rvv.measure(options)
    assert 0 < result.values(f"{kernel} /peak")["13x32x70"] < 1


def test_every_type_is_right_under_the_model():
    """Each contender's result is checked before it is measured."""
    options = Options(
        epifuse=BUILD / "bin/epifuse",
        seconds=0,
        rounds=1,
        peers=(),
        shapes=(Shape(3, 64, 40),),
        tables=("types-spacemit-x60",),
        cpus=(),
        variants=(),
    )
    (result,) = quantized_rvv.measure(options)
    assert all(result.values(f"{kind} /f32")["3x64x40"] > 0 for kind in ("bf16", "i4", "u8×i8"))


def test_a_power_of_two_stride_is_timed_against_a_padded_one():
    experiments = timed.SUITES["reassociate"](BUILD / "bin/epifuse")
    (stride,) = (each for each in experiments if each.key == "stride")
    assert [str(shape) for shape in stride.shapes] == ["1x2048x8192"]
    assert {kernel.padding for kernel in stride.ours} == {0, 16}


@pytest.mark.slow
def test_the_modelled_encoder_layer_is_right_and_stays_below_the_peak(tmp_path):
    samples = transformers_rvv.layer_row(BUILD / "bin/epifuse", tmp_path, tokens=2).samples
    assert 0 < samples["ideal"][0] < samples["epifuse"][0]


@pytest.mark.unit
def test_every_modelled_convolution_has_a_baseline():
    layers = [str(layer) for kind in convolutions_rvv.LAYERS.values() for layer in kind]
    assert layers == list(convolutions_rvv.BASELINE["cycles"])


@pytest.mark.parametrize("int8", [False, True])
def test_a_modelled_convolution_is_right_and_stays_below_the_peak(int8):
    layer = convolutions_rvv.Layer(5, 4, 3, 9, stride=2, int8=int8)
    samples = convolutions_rvv.layer_row(BUILD / "bin/epifuse", layer).samples
    assert 0 < samples["ideal"][0] < samples["epifuse"][0]


@pytest.mark.unit
def test_a_transformer_with_a_wrong_result_is_not_timed():
    right = {"logits": np.ones(4), "present": np.ones(4)}
    race.check("near", {"logits": np.full(4, 1.00005)}, right)
    for wrong in (1.0002, np.nan):
        with pytest.raises(BenchError, match="present is off"):
            race.check("far", right | {"present": np.full(4, wrong)}, right)
    with pytest.raises(BenchError, match="lacks the first result"):
        race.check("partial", {"present": np.ones(4)}, right)
    with pytest.raises(BenchError, match="logits is off"):
        race.check("int8", {"logits": np.full(4, 1.2)}, right, {"logits": np.full(4, 1.1)})
