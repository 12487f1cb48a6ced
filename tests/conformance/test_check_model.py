"""`check_model` fails on a model that breaks the promise, and says how."""

import itertools

import pytest
import tensorflow as tf

import tpugan
from tpugan.networks import DenseDecoder, DenseEncoder
from tpugan.testing import check_model, placements


class Dense(tpugan.Autoencoder):
    encoder = DenseEncoder((), 4)
    decoder = DenseDecoder(())


class OwnShardsMean(Dense):
    def reconstruction_loss(self, real, reconstruction):
        return super().reconstruction_loss(real - tf.reduce_mean(real, 0), reconstruction)

    def evaluate(self, networks, batch):
        return {"brightness": tf.reduce_mean(batch["image"], (1, 2, 3))}


class PredictsByBatch(Dense):
    def predict(self, networks, batch):
        return {name: x - tf.reduce_mean(x, 0) for name, x in super().predict(networks, batch).items()}


class Forgetful(Dense):
    """Each graph counts its steps from zero, in Python, where no checkpoint looks."""

    def reconstruction_loss(self, real, reconstruction):
        steps = itertools.count(1)
        count = tf.numpy_function(lambda: next(steps), [], tf.int64)
        return tf.cast(tf.reshape(count, []), tf.float32) * super().reconstruction_loss(real, reconstruction)

    evaluate = OwnShardsMean.evaluate


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "replicas", "words"),
    [
        (
            OwnShardsMean,
            2,
            "between 1 replica of the distribute engine and 2 replicas of the distribute engine",
        ),
        (PredictsByBatch, 1, "between batch sizes"),
        (Forgetful, 1, "after resuming"),
    ],
)
def test_a_broken_promise_is_named(kind, replicas, words):
    with pytest.raises(AssertionError, match=words):
        check_model(kind(), replicas=[replicas], engines=["distribute"], learning_rate=1.0)


def test_each_placement_runs_once():
    found = [(x.engine, x.replicas) for x in placements([1, 2], ["distribute", "estimator", "jax"])]
    assert found == [("distribute", 2), ("estimator", None), ("jax", 1), ("jax", 2)]
