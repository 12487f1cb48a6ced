"""No part of a model goes untrained without a word."""

import dataclasses

import numpy as np
import pytest
import stand_in
import tensorflow as tf
import tiny
from tiny import ENGINES, latest_weights

import tpugan
from tpugan import UserError
from tpugan.losses import mean_per_example
from tpugan.optimizers import SGD
from tpugan.state import State

layers = tf.keras.layers


class ThirdObjective(tpugan.GAN):
    latent_size = 2

    def generator(self, data):
        return tf.keras.Sequential([layers.Dense(8 * 8 * 3), layers.Reshape((8, 8, 3))])

    def discriminator(self, data):
        return layers.Dense(1)

    def make_networks(self, data):
        return {**super().make_networks(data), "probe": layers.Dense(1)}

    def objectives(self):
        return {**super().objectives(), "probe": tpugan.Objective(("probe",), SGD(0.1))}

    def losses(self, networks, batch, objectives):
        probe = {"probe_loss": mean_per_example(tf.square(networks.probe(batch["image"]) - 1))}
        return {**super().losses(networks, batch, objectives), **probe}


class Scheduled(ThirdObjective):
    def schedule(self):
        return [*super().schedule(), ("probe",)]


class WithSpare(tpugan.Autoencoder):
    use: str = "cut off"

    def make_networks(self, data):
        return {"encoder": layers.Dense(2), "decoder": layers.Dense(3), "spare": layers.Dense(1)}

    def objectives(self):
        listed = ("encoder", "decoder") if self.use == "unlisted" else ("encoder", "decoder", "spare")
        return {"reconstruction": tpugan.Objective(listed, SGD(0.1))}

    def periods(self):
        return (2,)

    def losses(self, networks, batch, objectives):
        loss = super().losses(networks, batch, objectives)["reconstruction_loss"]
        if self.use == "never called":
            return {"reconstruction_loss": loss}
        spare = mean_per_example(networks.spare(batch["image"]))
        is_used = self.use == "unlisted" or (self.use == "odd steps" and not tpugan.is_due(2))
        return {"reconstruction_loss": loss + (spare if is_used else tf.stop_gradient(spare))}


def train(model, folder, engine="distribute", **options):
    experiment = tiny.small_experiment(model, steps=2, validation_scores=False)
    return tpugan.train(experiment, model_dir=folder, engine=engine, **options)


def test_an_objective_outside_the_schedule_is_refused_and_the_advice_works(tmp_path):
    with pytest.raises(
        UserError, match=r"leaves out the objective 'probe'.*super\(\).schedule\(\), \('probe',\)"
    ):
        train(ThirdObjective(), tmp_path)
    train(Scheduled(), tmp_path)
    assert latest_weights(tmp_path)["probe/bias"] != 0


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize(
    ("use", "named"), [("cut off", "spare/bias, spare/kernel"), ("never called", "spare,")]
)
def test_a_weight_that_no_gradient_reaches_is_refused(use, named, engine, tmp_path):
    with pytest.raises(UserError, match=f"No gradient of 'reconstruction_loss' reaches {named}"):
        train(WithSpare(use), tmp_path, engine)
    assert latest_weights(tmp_path) is None


def test_the_check_finds_it_too():
    (problem,) = tpugan.check(tiny.small_experiment(WithSpare())).problems
    assert "reaches spare/bias" in problem.message


def test_a_weight_that_only_some_steps_reach_is_trained(tmp_path):
    train(WithSpare("odd steps"), tmp_path)
    np.testing.assert_allclose(latest_weights(tmp_path)["spare/bias"], -0.1)


def test_a_random_network_in_no_objective_is_pointed_out(tmp_path, capsys):
    stand_in.train(tiny.small_experiment(WithSpare("unlisted")), model_dir=tmp_path)
    assert "No objective trains spare" in capsys.readouterr().err


@pytest.mark.slow
def test_a_run_that_began_so_goes_on_with_a_warning(tmp_path, capsys, monkeypatch):
    initial = State.initial
    with monkeypatch.context() as before:
        before.setattr(State, "initial", lambda setup: initial(dataclasses.replace(setup, strict=False)))
        train(WithSpare(), tmp_path, steps=1)
    capsys.readouterr()
    assert train(WithSpare(), tmp_path, steps=4).step == 4
    assert capsys.readouterr().err.count("Warning: No gradient") == 1
