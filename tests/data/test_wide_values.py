"""Values that float32, or a network's usual last activation, cannot hold."""

import csv

import numpy as np
import pytest
import tensorflow as tf

import tpugan
from tpugan import networks
from tpugan.data import Data, DataSpec, Field, eval_stream, prepare
from tpugan.errors import UserError
from tpugan.experiment import Experiment
from tpugan.optimizers import SGD
from tpugan.state import State

NOISE = np.random.default_rng(0).normal(size=(60, 2))


def table(path, rows):
    np.savetxt(path, rows, "%.17g", ",", header="time,a,b", comments="")
    return Data(path)


def linear(code_size, **settings):
    coders = {"encoder": networks.DenseEncoder((), code_size), "decoder": networks.DenseDecoder(())}
    return tpugan.Autoencoder(**{**coders, "optimizer": SGD(0.3), **settings})


@pytest.mark.parametrize(
    "column",
    [1.7e9 + np.arange(60), -1.7e12 + 1e9 * np.arange(60) + 1, 48.85 + 1e-7 * np.arange(60)],
    ids=["seconds", "years of milliseconds", "latitude"],
)
@pytest.mark.parametrize("source", ["table", "arrays"])
def test_a_column_far_from_zero_keeps_its_digits_and_is_standardised(column, source, tmp_path):
    rows = np.column_stack([column, NOISE])
    data = table(tmp_path / "t.csv", rows) if source == "table" else Data.from_arrays(rows, kind="numbers")
    prepared = prepare(data)
    trained = rows[list(map(int, prepared.names("train")))]
    np.testing.assert_array_equal(next(prepared.read("train", 60))["image"], trained)
    np.testing.assert_allclose(prepared.spec.deviation, trained.std(0), rtol=1e-6)
    assert (np.abs(prepared.spec.mean - trained.mean(0)) < 1e-5 * trained.std(0)).all()


@pytest.mark.both_versions
def test_a_stream_of_such_a_column_is_float32(tmp_path):
    prepared = prepare(table(tmp_path / "t.csv", np.column_stack([1.7e9 + np.arange(60), NOISE])))
    streamed = next(iter(eval_stream(prepared, "train", batch_size=8)))["image"]
    assert streamed.dtype == tf.float32
    assert list(streamed[:, 0]) == [int(name) - 29.5 for name in prepared.names("train")][:8]


@pytest.mark.slow
def test_timestamps_come_back_whole_and_spoil_no_other_column(tmp_path):
    rows = np.column_stack([1.7e9 + np.arange(60), NOISE])
    experiment = Experiment(linear(3), table(tmp_path / "t.csv", rows), batch_size=32, steps=300)
    run = tpugan.train(experiment, model_dir=tmp_path / "run", engine="distribute").model_dir
    np.testing.assert_allclose(tpugan.load(run).reconstruct(rows), rows, atol=0.01, rtol=0)
    # These have another middle.
    others = (table(tmp_path / "late.csv", rows[50:]), Data.from_arrays(rows[50:], kind="numbers"))
    for other in others:
        assert tpugan.evaluate(run, data=other.source, split="all", engine="distribute").metrics["mse"] < 1e-4
    (path,) = tpugan.sample(run, tmp_path / "out", data=others[0].source).files
    with open(path, newline="") as file:
        np.testing.assert_allclose(np.array([*csv.reader(file)][1:], float), rows[50:], atol=0.01, rtol=0)


def reach(network, inputs):
    """The least and the greatest output for inputs large enough to saturate it."""
    outputs = network(1e4 * np.random.default_rng(0).normal(size=inputs).astype(np.float32))
    return np.min(outputs), np.max(outputs)


def test_a_dense_decoder_reaches_embeddings_and_keeps_its_sigmoid_for_probabilities():
    embeddings, shares = (prepare(Data.from_arrays(x)).spec for x in (NOISE / 50, 1.0 * (NOISE > 0)))
    assert reach(networks.DenseDecoder(())(embeddings), (16, 2))[0] < 0
    assert reach(networks.DenseDecoder(())(shares), (16, 2)) == (0, 1)
    with pytest.raises(UserError, match="from 0 to 1, and these reach from -"):
        linear(1, loss="cross_entropy").make_networks(embeddings)


@pytest.mark.parametrize(
    ("maker", "inputs"),
    [
        (networks.ConvDecoder(2, 1), (8, 2, 2, 2)),
        (networks.ConvDecoder(2, 1, code_size=2), (8, 2)),
        (networks.ResidualDecoder(2, 1, blocks=0), (8, 2, 2, 2)),
        (networks.ResidualTranslator(2, 1, blocks=0, norm="none"), (8, 4, 4, 5)),
        (networks.DCGANGenerator(2), (8, 2)),
        (networks.SNGANGenerator(2), (8, 2)),
        (networks.UNet(2, 1), (8, 4, 4, 5)),
    ],
    ids=lambda x: type(x).__name__,
)
def test_a_network_of_pictures_reaches_the_values_of_feature_maps(maker, inputs):
    low, high = reach(maker(DataSpec((Field("image", (4, 4, 5), "float32"),), bounds=(-3, 3))), inputs)
    assert low < -1 and high > 1


@pytest.mark.parametrize(("written_for", "reaches_black"), [(None, True), (1, False)])
def test_a_decoder_as_a_generator_reaches_black_unless_the_run_began_without(written_for, reaches_black):
    model = tpugan.GAN(
        generator=networks.DenseDecoder(()), discriminator=networks.DenseEncoder((), 1), latent_size=2
    )
    experiment = Experiment(model, "toy_faces", written_for=written_for)
    state = State(experiment.setup(DataSpec.of_images(2, 2, 1)), training=False)
    assert (reach(state.networks.generator.layer, (8, 2))[0] <= -1) == reaches_black
