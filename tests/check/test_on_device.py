"""`tpugan-check --on_device`. Logical CPU devices stand in for the accelerator."""

import itertools
import json

import pytest
import tiny

import tpugan
from tpugan.checking import on_device
from tpugan.cli import check
from tpugan.engines import distribute

SMALL = tiny.small_experiment(tiny.dense_autoencoder(), data=tpugan.Data("no/such/folder", size=(8, 8)))


@pytest.fixture(autouse=True)
def brief_timing(monkeypatch):
    monkeypatch.setattr(on_device, "_TIMED_SECONDS", 0.01)


@pytest.mark.parametrize(
    ("engine", "replicas"),
    [
        pytest.param("distribute", 2, marks=pytest.mark.slow),
        pytest.param("estimator", 1, marks=[pytest.mark.slow, pytest.mark.estimator]),
        pytest.param("jax", 4, marks=pytest.mark.jax),
    ],
)
def test_a_sound_device_passes(engine, replicas, capsys):
    flags = [f"--experiment={tiny.__file__}", "--on_device", f"--engine={engine}", f"--replicas={replicas}"]
    assert check.main([*flags, "--set=model.discriminator_steps=1", "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    assert (result["replicas"], result["agrees"], result["resumes_exactly"]) == (replicas, True, True)
    assert "CPU" in result["device"] and result["seconds_per_step"] > 0 and result["difference"] < 1e-3


@pytest.mark.slow
def test_a_device_that_loses_a_sum_disagrees(monkeypatch):
    monkeypatch.setattr(distribute, "_packed_all_reduce", list)
    result = tpugan.check(SMALL.replace(precision="bfloat16"), on_device=True, replicas=2)
    assert result.agrees is False and result.difference > on_device.TOLERANCE
    assert "of the distance moved from the CPU's" in result.problems[0].message
    assert "Agrees     no" in check._summary(result)


@pytest.mark.slow
def test_bfloat16_is_within_the_tolerance():
    experiment = SMALL.replace(model=tiny.small_autoencoder(), precision="bfloat16")
    result = tpugan.check(experiment, on_device=True, replicas=2)
    assert result.passed and result.difference > 1e-4


@pytest.mark.slow
@pytest.mark.parametrize("deterministic", [True, False])
def test_a_resume_that_differs_in_a_bit_is_a_problem_unless_it_was_allowed(deterministic, monkeypatch):
    load, loads = distribute.DistributeEngine.load, itertools.count()

    def load_with_a_flaw(engine, weights):
        bias = "decoder/layers/0/bias"
        load(engine, {**weights, bias: weights[bias] * (1 + 1e-6 * next(loads))})

    monkeypatch.setattr(distribute.DistributeEngine, "load", load_with_a_flaw)
    result = tpugan.check(SMALL, on_device=True, engine="distribute", deterministic=deterministic)
    assert (result.agrees, result.resumes_exactly, result.passed) == (True, False, not deterministic)


@pytest.mark.parametrize(
    ("options", "words"),
    [({"replicas": 2}, "--on_device"), ({"on_device": True, "tpu_type": "v2-8"}, "leave out")],
)
def test_flags_that_would_have_no_effect_are_refused(options, words):
    with pytest.raises(tpugan.UserError, match=words):
        tpugan.check(SMALL, **options)
