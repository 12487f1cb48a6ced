"""One faked visible GPU turns on the GPU's settings, and the CPU then runs with them."""

import subprocess
import sys

import pytest
import tensorflow as tf
import tiny

import tpugan
from tpugan import tf_private
from tpugan.optimizers import SGD

layers = tf.keras.layers
switch_seen = []


class Pooling(tpugan.Autoencoder):
    optimizer = SGD(0.5)

    def encoder(self, data):
        return tf.keras.Sequential(
            [layers.Conv2D(4, 3, padding="same", activation="tanh"), layers.MaxPool2D()]
        )

    def decoder(self, data):
        switch_seen.append(tf_private.is_deterministic())
        return tf.keras.Sequential([layers.UpSampling2D(interpolation="bilinear"), layers.Conv2D(3, 1)])


EXPERIMENT = tiny.small_experiment(Pooling(), steps=2)


@pytest.fixture(scope="module")
def expected():
    return tiny.run_steps(EXPERIMENT, 2, engine="distribute")[1]


@pytest.mark.parametrize("deterministic", [pytest.param(True, marks=pytest.mark.both_versions), False])
def test_pooling_and_upsampling_train_and_the_switch_is_put_back(
    deterministic, expected, tmp_path, monkeypatch, capsys
):
    switch_seen.clear()
    monkeypatch.setattr(tf.config, "get_visible_devices", lambda kind=None: ["a GPU"])
    tpugan.train(EXPERIMENT, model_dir=tmp_path, engine="distribute", deterministic=deterministic)
    assert "1 GPU" in capsys.readouterr().err
    tiny.assert_within_tolerance(expected, tiny.latest_weights(tmp_path))
    assert set(switch_seen) == {deterministic}
    assert not tf_private.is_deterministic()


def test_tensorflow_takes_a_gpu_s_memory_as_it_needs_it_unless_the_user_has_chosen(monkeypatch):
    line = [sys.executable, "-c", "import os, tpugan; print(os.environ['TF_FORCE_GPU_ALLOW_GROWTH'])"]
    monkeypatch.delenv("TF_FORCE_GPU_ALLOW_GROWTH")
    assert subprocess.check_output(line, text=True) == "true\n"
    monkeypatch.setenv("TF_FORCE_GPU_ALLOW_GROWTH", "false")
    assert subprocess.check_output(line, text=True) == "false\n"
