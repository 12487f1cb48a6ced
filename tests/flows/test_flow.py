"""`RectifiedFlow`, against velocities whose paths are known, and the space of a table's rows."""

from statistics import NormalDist

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from using import runs

import tpugan
from tpugan import Data, RectifiedFlow
from tpugan.data import prepare
from tpugan.data.tables import columns
from tpugan.layers.base import Composite
from tpugan.models.flow_spaces import RowSpace
from tpugan.networks import FlowTransformer
from tpugan.run.checkpoints import Checkpoints

MEANS, DEVIATION = np.float32([2, -1, 0.5]), 0.5


class Gaussian(Composite):
    """The exact velocity towards a normal whose mean is that of the class, or 0 without one."""

    def build(self, input_shape):
        self.unused = self.add_weight(name="unused", shape=(), initializer="zeros")

    def call(self, inputs):
        time, mean = (x[:, None, None] for x in (inputs["time"], tf.reduce_sum(inputs["classes"] * MEANS, 1)))
        slope = (time * DEVIATION**2 - (1 - time)) / ((time * DEVIATION) ** 2 + (1 - time) ** 2)
        return mean + slope * (inputs["values"] - time * mean)


def gaussian(data):
    return Gaussian()


@pytest.mark.both_versions
@pytest.mark.parametrize("guidance", [1, 3])
def test_samples_follow_the_velocity_and_guidance_moves_them_further(guidance, tmp_path):
    data = Data.from_arrays(np.random.normal(size=(40, 5, 2)), np.arange(40) % 3)
    run = runs.save_run(
        tmp_path, RectifiedFlow(network=gaussian, conditional=True, guidance=guidance, ema=None), data
    )
    weights = Checkpoints(str(run)).read_latest()
    Checkpoints(str(run)).write(
        weights | {"space/mean/value": np.zeros(2, "f"), "space/deviation/value": np.ones(2, "f")}
    )
    model = tpugan.load(run)
    expected = guidance * MEANS[:, None, None] + DEVIATION * model.latents(3).reshape(3, 5, 2)
    # Euler's method would be off by 0.03 for each unit of the latent.
    np.testing.assert_allclose(
        (model.generate(3) - model.data.mean) / model.data.deviation, expected, atol=0.015
    )


@pytest.fixture(scope="module")
def table():
    random = np.random.default_rng(0)
    town = random.choice(["Ash", "Birch", "Cedar"], 2000, p=[0.7, 0.27, 0.03])
    return pd.DataFrame(
        {
            "pay": (random.lognormal(size=2000) * np.where(town == "Ash", 1, 20)).round(2),
            "town": town,
            "rooms": np.select([town == "Ash", town == "Birch"], [1, 2], 7),
            "gain": np.where(random.random(2000) < 0.6, 0, random.integers(1, 900, 2000)),
            "age": np.where(random.random(2000) < 0.2, np.nan, random.integers(18, 80, 2000)),
            "owns": random.random(2000) < 0.3,
        }
    )


@pytest.mark.both_versions
def test_rows_become_normal_numbers_and_one_hot_vectors_and_come_back(table):
    prepared = prepare(Data.from_frame(table, validation=0, learn_label=True))
    spec, stored = prepared.spec, next(prepared.read("train", 2000))["image"]
    rows = np.float32((stored - spec.mean) / spec.deviation)
    space = RowSpace(spec, 0)
    space.quantiles.value.assign(RowSpace.fit(spec, rows)["quantiles/value"])
    points = space.points(tf.constant(rows)).numpy()
    # pay, gain and age; then town, rooms, gain's spike, age's missing cells and owns.
    assert points.shape == (2000, 3 + 3 + 3 + 2 + 2 + 2)
    normal = [NormalDist().inv_cdf(x) for x in (0.05, 0.25, 0.5, 0.75, 0.95)]
    for column in points[:, :3].T:
        np.testing.assert_allclose(
            np.quantile(column[column > -4], [0.05, 0.25, 0.5, 0.75, 0.95]), normal, atol=0.1
        )
    back = space.examples(tf.constant(points)).numpy() * spec.deviation + spec.mean
    found, expected = (columns.decode(spec.field("image").table, x) for x in (back, stored))
    pd.testing.assert_frame_equal(found, expected, atol=0.011)


@pytest.mark.slow
def test_a_table_with_no_number_samples_and_exports(table, tmp_path):
    data = Data.from_frame(table[["town", "rooms", "owns"]], learn_label=True)
    run = runs.save_run(
        tmp_path / "run", RectifiedFlow(network=FlowTransformer(4, 1), sampling_steps=2), data
    )
    assert set(tpugan.load(run).generate(50).rooms) == {1, 2, 7}
    assert list(tpugan.export(run, tmp_path / "rows.onnx").signatures) == ["generate"]


@pytest.mark.slow
def test_a_table_s_flow_keeps_a_rare_category_and_what_goes_with_it(table, tmp_path):
    overrides = ["model.network=FlowTransformer(width=32, blocks=1)", "model.optimizer=Adam(0.01)"]
    data = Data.from_frame(table, learn_label=True)
    tpugan.train(
        "table_flow", data=data, model_dir=tmp_path, steps=500, overrides=overrides, engine="distribute"
    )
    rows = tpugan.load(tmp_path).generate(1000)
    assert 0.015 < (rows.town == "Cedar").mean() < 0.05
    assert (rows.rooms == rows.town.map({"Ash": 1, "Birch": 2, "Cedar": 7})).mean() > 0.95
    assert 10 < rows.pay[rows.town == "Birch"].median() / rows.pay[rows.town == "Ash"].median() < 40
    assert [(rows.gain == 0).mean(), rows.age.isna().mean()] == pytest.approx([0.6, 0.2], abs=0.06)


@pytest.mark.parametrize(
    ("shape", "tokens"), [((8, 8, 4), 16), ((5, 7, 4), 12), ((4, 4, 64), 16), ((64, 64, 4), 256)]
)
def test_a_grid_is_cut_into_patches_and_joined_again(shape, tokens):
    network = FlowTransformer(blocks=1)(tpugan.DataSpec((tpugan.data.Field("image", shape, "float32"),)))
    inputs = {"values": tf.constant(np.random.normal(size=(2, *shape)), tf.float32), "time": tf.zeros(2)}
    network(inputs)
    network.gain.bias.assign(tf.ones_like(network.gain.bias))
    assert network.positions.shape[0] == tokens
    np.testing.assert_array_equal(network(inputs), inputs["values"])
