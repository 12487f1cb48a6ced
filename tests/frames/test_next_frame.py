import shutil

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image, ImageSequence
from tiny import latest_weights

import tpugan
from tpugan import Data, UserError
from tpugan.data import describe, prepare
from tpugan.data.sources import paddle_ball
from tpugan.experiment import load_recipe
from tpugan.models import NextFrame
from tpugan.networks import FrameDecoder, FrameEncoder
from tpugan.networks.frames import ActionGate
from tpugan.optimizers import Adam
from tpugan.state import Setup, State
from tpugan.steps import predict_step

DATA = Data("paddle_ball:1000")
SMALL = NextFrame(encoder=FrameEncoder(12), decoder=FrameDecoder(12), factors=32, optimizer=Adam(4e-3))


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    experiment = tpugan.Experiment(SMALL, DATA, batch_size=16, steps=400)
    return tpugan.train(experiment, model_dir=tmp_path_factory.mktemp("run"), engine="distribute").model_dir


@pytest.fixture(scope="module")
def model(run):
    return tpugan.load(run)


@pytest.mark.both_versions
def test_the_gate_is_the_paper_s_formula():
    gate, actions = ActionGate(actions=3, factors=4), np.array([2, 0], np.int32)
    code = np.random.default_rng(0).normal(size=(2, 3, 2, 5)).astype(np.float32)
    gate((tf.constant(code), tf.constant(actions)))
    gate.bias.assign(np.arange(5, dtype=np.float32))
    into, gains, out = (weight.numpy() for weight in (gate.to_factors, gate.gains, gate.from_factors))
    expected = np.einsum("nhwc,cf,nf,fd->nhwd", code, into, gains[actions], out) + np.arange(5)
    np.testing.assert_allclose(gate((tf.constant(code), tf.constant(actions))), expected, atol=1e-5)


@pytest.mark.slow
def test_it_has_under_half_the_error_of_repeating_the_last_frame(run, model):
    test = next(prepare(DATA).read("test", 100))
    predicted = model.predict(**{name: test[name] for name in NextFrame.predict_fields})["next_frame"]
    error, repeating = (np.mean((x - test["target"] / 255) ** 2) for x in (predicted, test["image"] / 255))
    metrics = tpugan.evaluate(run, split="test", metrics=["prediction_loss", "repeat_mse"]).metrics
    assert metrics == pytest.approx({"prediction_loss": error, "repeat_mse": repeating}, rel=1e-4)
    assert error < repeating / 2


def test_the_prediction_follows_the_action(model):
    games = [states for (states, _), _ in zip(paddle_ball.turns("test"), range(100), strict=False)]
    games = [states for states in games if 4 <= states[-1].paddle <= 20]  # Where no wall stops it.
    stacks = np.array([[game.frame() for game in states] for states in games])
    truths = np.array([[states[-1].after(action).frame() for states in games] for action in range(3)]) / 255
    for action, name in enumerate(paddle_ball.ACTIONS):
        predicted = model.predict(history=stacks[:, :-1], image=stacks[:, -1], label=name)["next_frame"]
        nearest = np.square(truths - predicted).sum((2, 3, 4)).argmin(0)
        assert np.mean(nearest == action) > 0.9


def test_the_computed_mean_is_in_the_checkpoint(run):
    targets = next(prepare(DATA).read("train", 1000))["target"]
    np.testing.assert_allclose(latest_weights(run)["mean_frame/value"], targets.mean(0) / 255, atol=1e-6)


def gif_frames(samples):
    with Image.open(samples.files[0]) as gif:
        return [np.array(frame.convert("L")) for frame in ImageSequence.Iterator(gif)]


def test_a_roll_out_feeds_each_prediction_back(run, model, tmp_path):
    samples = tpugan.sample(run, tmp_path, count=1, frames=3, label="up")
    assert samples.files == [str(tmp_path / "rollout.gif")]
    start = next(prepare(DATA).read("validation", 1))
    frames = [*start["history"][0], start["image"][0]]
    for _ in range(3):
        made = model.predict(history=np.array([frames[-4:-1]]), image=frames[-1][None], label="up")
        frames.append(np.rint(made["next_frame"][0].clip(0, 1) * 255).astype(np.uint8))
    drawn = [sheet[:256:8, ::8, None] for sheet in gif_frames(samples)]
    np.testing.assert_allclose(drawn, frames, atol=2)  # A GIF has a palette.


def test_the_seed_decides_the_actions_and_sheets_still_work(run, tmp_path):
    first, again, other = (gif_frames(tpugan.sample(run, tmp_path, frames=9, seed=s)) for s in (0, 0, 1))
    assert np.array_equal(first, again) and not np.array_equal(first, other)
    assert tpugan.sample(run, tmp_path, count=2, grid=True).files == [str(tmp_path / "grid.png")]
    with pytest.raises(UserError, match="no class 'left'"):
        tpugan.sample(run, tmp_path, label="left")


def test_a_run_on_one_s_own_records_keeps_their_mean_and_needs_them_no_more(write_game, tmp_path):
    folder, _ = write_game((10, 6, 3))
    mean = np.random.default_rng(0).uniform(0, 255, (10, 6, 3))
    np.save(folder / "mean.npy", mean)
    dense = [f"model.{part}=Frame{part}(width=2, code_size=5)" for part in ("encoder", "decoder")]
    options = {"steps": 2, "batch_size": 2, "overrides": dense, "engine": "distribute"}
    run = tpugan.train("next_frame", data=str(folder), model_dir=tmp_path / "run", **options).model_dir
    for path in (prepare(load_recipe("next_frame").experiment.data.replace(source=folder)).path, folder):
        shutil.rmtree(path)
    np.testing.assert_allclose(latest_weights(run)["mean_frame/value"], mean / 255, atol=1e-6)
    inputs = {"history": np.zeros((1, 3, 10, 6, 3), np.float32), "image": np.zeros((1, 10, 6, 3), np.float32)}
    exported = tf.saved_model.load(tpugan.export(run, tmp_path / "saved").out).signatures["predict"]
    found = exported(**{k: tf.constant(v) for k, v in inputs.items()}, label=tf.constant([1]))["next_frame"]
    np.testing.assert_allclose(found, tpugan.load(run).predict(**inputs, label=1)["next_frame"], atol=1e-5)


@pytest.mark.both_versions
def test_the_networks_see_frames_less_the_mean_and_the_mean_is_added_back():
    def last_of_stack(_):
        return tf.keras.layers.Lambda(lambda stack: 2 * stack[..., -1:])

    model = NextFrame(
        encoder=last_of_stack, decoder=lambda _: tf.keras.layers.Activation("linear"), factors=1
    )
    state = State(Setup(model, describe(DATA)), training=False)
    ones = {"to_factors": np.ones((1, 1)), "from_factors": np.ones((1, 1)), "gains": np.ones((3, 1))}
    state.assign({"mean_frame/value": np.full((32, 32, 1), 0.2), **{f"gate/{k}": v for k, v in ones.items()}})
    batch = {
        "history": tf.zeros((1, 3, 32, 32, 1), tf.uint8),
        "image": tf.fill((1, 32, 32, 1), np.uint8(102)),
        "label": tf.constant([0]),
    }
    predicted = predict_step(state, batch)["next_frame"]
    np.testing.assert_allclose(predicted, 2 * (102 / 255 - 0.2) + 0.2, rtol=1e-6)


@pytest.mark.parametrize(
    "model, data, message",
    [
        (SMALL, Data("toy_faces"), "stacked frames"),
        (SMALL.replace(encoder=FrameEncoder(code_size=4)), DATA, "code_size for both"),
        (SMALL.replace(encoder=FrameEncoder(depth=3)), DATA, "same depth"),
    ],
)
def test_what_cannot_work_is_refused(model, data, message):
    with pytest.raises(UserError, match=message):
        model.make_networks(describe(data))
