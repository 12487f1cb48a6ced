"""`tpugan.train` and its model directory."""

import errno
import json
import os
import shutil
import signal

import numpy as np
import pytest
import stand_in
import tensorflow as tf
import tiny
from PIL import Image
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorflow.python.framework import config
from tiny import ENGINES, FACES, ONE_ENGINE, latest_weights, small_autoencoder, small_experiment, small_gan

import tpugan
from tpugan import UserError
from tpugan.data import prepare
from tpugan.errors import RunError
from tpugan.optimizers import SGD, Adam
from tpugan.run import lock
from tpugan.run.checkpoints import Checkpoints
from tpugan.run.logs import read_metrics
from tpugan.state import Setup, State
from tpugan.testing import assert_same_weights
from tpugan.training.progress import Progress
from tpugan.training.stopping import StopRequests

AUTOENCODER = tiny.DENSE
IDLE = AUTOENCODER.replace(model=stand_in.Idle())
DRAWING = AUTOENCODER.replace(model=stand_in.Drawing())


def train(folder, experiment=AUTOENCODER, engine="distribute", **options):
    return tpugan.train(experiment, model_dir=folder, engine=engine, **options)


def train_idle(folder, experiment=IDLE, **options):
    return stand_in.train(experiment, model_dir=folder, **options)


@pytest.fixture
def idle_run(shared):
    return shared("idle", train_idle)


@pytest.fixture
def gan_run(shared):
    return shared("idle gan", lambda folder: train_idle(folder, small_experiment(steps=1)))


class Logging(tpugan.Autoencoder):
    def losses(self, networks, batch, objectives):
        logs = {"inputs": tpugan.Images(batch["image"]), "levels": tpugan.Histogram(batch["image"])}
        return {**super().losses(networks, batch, objectives), **logs}


@pytest.mark.both_versions
@pytest.mark.parametrize("engine", ONE_ENGINE)
def test_what_a_run_leaves(engine, tmp_path):
    model = Logging(**small_autoencoder(optimizer=Adam(0.01)).settings())
    experiment = AUTOENCODER.replace(
        model=model, steps=40, log_every=10, validate_every=20, checkpoint_every=10
    )
    result = train(tmp_path, experiment, engine)
    assert (result.step, result.model_dir, result.stopped_by) == (40, str(tmp_path), "steps")
    assert tf.train.latest_checkpoint(str(tmp_path)) == str(tmp_path / "model.ckpt-40")
    assert Checkpoints(str(tmp_path)).steps() == [20, 30, 40]
    losses = {
        (line["split"], line["step"]): line["reconstruction_loss"] for line in read_metrics(str(tmp_path))
    }
    assert sorted(losses) == [("train", n) for n in (10, 20, 30, 40)] + [
        ("validation", 20),
        ("validation", 40),
    ]
    assert losses["train", 40] < 0.7 * losses["train", 10]
    tags = {
        run: set(EventAccumulator(str(tmp_path / run)).Reload().Tags()["tensors"])
        for run in ("train", "validation")
    }
    assert tags["train"] >= {"reconstruction_loss", "inputs", "levels"}
    assert tags["validation"] >= {"mse", "psnr", "samples"}
    first, last = (np.asarray(Image.open(path)) for path in sorted((tmp_path / "samples").iterdir()))
    np.testing.assert_array_equal(first[:8, :8], last[:8, :8])  # The same input, and then its reconstruction.
    assert not np.array_equal(first[:8, 9:17], last[:8, 9:17])


@pytest.mark.parametrize("engine", ONE_ENGINE)
@pytest.mark.parametrize("count", [1, 9])
def test_each_example_counts_once_at_any_batch_size(engine, count, dense_run, tmp_path):
    pictures = np.random.default_rng(count).integers(0, 256, (count + 1, 8, 8, 3), np.uint8)
    for index, picture in enumerate(pictures):
        folder = tmp_path / "data" / ("validation" if index else "train")
        folder.mkdir(parents=True, exist_ok=True)
        Image.fromarray(picture).save(folder / f"{index}.png")
    made = tpugan.load(dense_run).predict(image=pictures[1:])["reconstruction"]
    errors = np.square(made - pictures[1:] / 255).mean((1, 2, 3))
    clipped = np.square(made.clip(0, 1) - pictures[1:] / 255).mean((1, 2, 3))
    for batch_size in (3, 8):  # Nine examples fill three batches of 3, and spill from one of 8.
        run = shutil.copytree(dense_run, tmp_path / f"run{batch_size}")
        options = {"split": "validation", "batch_size": batch_size, "engine": engine}
        result = tpugan.evaluate(run, data=str(tmp_path / "data"), **options)
        assert result.examples == count
        assert result.metrics["reconstruction_loss"] == pytest.approx(errors.mean(), rel=1e-5)
        assert result.metrics["psnr"] == pytest.approx(np.mean(-10 * np.log10(clipped)), rel=1e-5)


def test_epochs_minutes_and_a_finished_run(idle_run):
    assert (train_idle(idle_run).step, train_idle(idle_run, steps=2).step) == (4, 4)
    assert train_idle(idle_run, epochs=1).step == -(-prepare(FACES).counts["train"] // 8)
    result = train_idle(idle_run, None, steps=10**6, minutes=1e-6)
    assert (result.stopped_by, latest_weights(idle_run)["global_step"]) == ("minutes", result.step)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"seed": 5}, "seed was 0 and is now 5"),
        ({"batch_size": 4}, "batch_size was 8 and is now 4"),
        ({"data": "toy_faces:50"}, 'data.source was "toy_faces:100" and is now "toy_faces:50"'),
        ({"overrides": ["model.discriminator_steps=5"]}, "model.discriminator_steps was 1 and is now 5"),
        ({"overrides": ["model.joint=true"]}, "model.joint was false and is now true"),
        ({"overrides": ["model.generator.width=8"]}, "model.generator.width was 4 and is now 8"),
        ({"overrides": ["model.generator_optimizer=SGD()"]}, 'was "Adam" and is now "SGD"'),
        ({"experiment": AUTOENCODER}, 'model was "GAN" and is now "Autoencoder"'),
    ],
)
def test_another_run_is_refused(change, message, gan_run):
    record = (gan_run / "experiment.json").read_bytes()
    with pytest.raises(UserError, match=message):
        train_idle(gan_run, **{"experiment": small_experiment(), **change})
    assert (gan_run / "experiment.json").read_bytes() == record


def test_a_learning_rate_may_change(dense_run, tmp_path, capsys):
    folder = shutil.copytree(dense_run, tmp_path / "run")
    train(folder, steps=5, overrides=["model.optimizer.learning_rate=0"])
    assert latest_weights(folder)["global_step"] == 5
    assert "learning_rate was 0.01 and is now 0.0" in capsys.readouterr().err
    name = "encoder/layers/1/kernel"
    np.testing.assert_array_equal(latest_weights(folder)[name], latest_weights(dense_run)[name])


@pytest.mark.both_versions
@pytest.mark.parametrize("damage", ["flipped", "cut", "empty index", "no data"])
def test_a_damaged_checkpoint_is_named_and_passed_over(damage, idle_run, tmp_path, capsys):
    folder = shutil.copytree(idle_run, tmp_path / "run [1]")
    data = folder / "model.ckpt-4.data-00000-of-00001"
    content = data.read_bytes()
    {
        "flipped": lambda: data.write_bytes(content[:19] + bytes([content[19] ^ 1]) + content[20:]),
        "cut": lambda: data.write_bytes(content[:-20]),
        "empty index": lambda: (folder / "model.ckpt-4.index").write_bytes(b""),
        "no data": data.unlink,
    }[damage]()
    train_idle(folder)
    said = capsys.readouterr().err
    assert "model.ckpt-4 is damaged" in said and "resuming at 2" in said
    assert_same_weights(latest_weights(idle_run), latest_weights(folder))
    assert [line["step"] for line in read_metrics(str(folder)) if line["split"] == "train"] == [1, 2, 3, 4]


def test_with_every_checkpoint_damaged_nothing_starts_over(idle_run):
    for path in idle_run.glob("*.data-*"):
        path.write_bytes(b"")
    with pytest.raises(UserError, match="none before it"):
        train_idle(idle_run)


def test_a_full_disk_leaves_the_last_checkpoint(idle_run, tmp_path, monkeypatch):
    folder, fsync = shutil.copytree(idle_run, tmp_path / "run"), os.fsync

    def full_at_the_index(descriptor):
        if any(folder.glob("model.ckpt-6.data*")):
            raise OSError(errno.ENOSPC, "No space left on device")
        fsync(descriptor)

    monkeypatch.setattr(os, "fsync", full_at_the_index)
    with pytest.raises(RunError, match=r"model\.ckpt-6.*No space left"):
        train_idle(folder, steps=6)
    assert tf.train.latest_checkpoint(str(folder)).endswith("-4")
    assert_same_weights(latest_weights(idle_run), latest_weights(folder))
    assert not [*folder.glob(".partial*"), *folder.glob("model.ckpt-6*")]


class Diverging(tpugan.Autoencoder):
    in_gradient: bool = False

    def losses(self, networks, batch, objectives):
        loss = super().losses(networks, batch, objectives)["reconstruction_loss"]
        factor = tf.cast(tpugan.current_step() != 3, tf.float32)
        return {"reconstruction_loss": tf.sqrt(loss * factor) if self.in_gradient else loss / factor}


@pytest.mark.parametrize("engine", ONE_ENGINE)
@pytest.mark.parametrize(("in_gradient", "culprit"), [(False, "reconstruction_loss"), (True, "the variable")])
def test_divergence_stops_the_run_and_keeps_good_weights(engine, in_gradient, culprit, tmp_path):
    model = Diverging(in_gradient, **AUTOENCODER.model.replace(optimizer=SGD(0.1)).settings())
    with pytest.raises(RunError, match=f"At step 4, {culprit}.* not finite. The checkpoint of step 2"):
        train(tmp_path, AUTOENCODER.replace(model=model), engine)
    assert Checkpoints(str(tmp_path)).steps() == [2]


@pytest.mark.parametrize(
    ("engine", "number"),
    [
        ("distribute", signal.SIGTERM),
        ("distribute", signal.SIGHUP),
        # Estimator would install its own handler of this one.
        pytest.param("estimator", signal.SIGINT, marks=pytest.mark.estimator),
    ],
)
def test_a_signal_saves_and_leaves(engine, number, tmp_path, monkeypatch, request):
    outer = signal.signal(number, lambda *_: None)
    request.addfinalizer(lambda: signal.signal(number, outer))
    add, handler = Progress.add, signal.getsignal(number)
    monkeypatch.setattr(Progress, "add", lambda *arguments: (add(*arguments), os.kill(os.getpid(), number)))
    result = train(tmp_path, engine=engine)
    assert (result.step, result.stopped_by, Checkpoints(str(tmp_path)).steps()) == (1, number.name, [1])
    assert signal.getsignal(number) == handler


def test_a_hang_up_that_is_ignored_stays_so():
    outer = signal.signal(signal.SIGHUP, signal.SIG_IGN)
    try:
        with StopRequests(None) as requests:
            os.kill(os.getpid(), signal.SIGHUP)
    finally:
        signal.signal(signal.SIGHUP, outer)
    assert requests.signal is None


@pytest.mark.both_versions
@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.slow
def test_deterministic_ops_as_on_a_gpu_need_no_global_seed(engine, tmp_path):
    tf.random.set_seed(None)
    tf.config.experimental.enable_op_determinism()
    try:
        assert train(tmp_path, tiny.small_experiment(), engine, steps=1).step == 1
    finally:
        config.disable_op_determinism()


def test_a_second_trainer_is_refused(idle_run):
    with lock.training_lock(str(idle_run)):
        assert lock.is_training(str(idle_run))
        with pytest.raises(UserError, match="Another trainer"):
            train_idle(idle_run, steps=9)
    assert not lock.is_training(str(idle_run))


@pytest.mark.both_versions
def test_a_bucket_s_lease_blocks_only_while_it_beats(monkeypatch):
    monkeypatch.setattr(lock, "HEARTBEAT_SECONDS", 0.2)
    with lock.training_lock("ram://lease"), pytest.raises(UserError, match="Another trainer"):
        lock.training_lock("ram://lease").__enter__()
    with tf.io.gfile.GFile("ram://lease/.training.lock", "w") as left_behind:
        left_behind.write("by a killed trainer")
    with lock.training_lock("ram://lease"):
        assert lock.is_training("ram://lease")


@pytest.mark.both_versions
def test_a_model_directory_need_not_be_local(tmp_path):
    train_idle(tmp_path, DRAWING)
    for steps in (2, 4):
        train_idle("ram://bucket/run", DRAWING, steps=steps)
    assert_same_weights(latest_weights(tmp_path), latest_weights("ram://bucket/run"))
    assert stand_in.evaluate("ram://bucket/run").step == 4


def test_other_folders_and_formats_are_refused(idle_run):
    record = json.loads((idle_run / "experiment.json").read_text())
    (idle_run / "experiment.json").write_text(json.dumps({**record, "format": 99}))
    with pytest.raises(UserError, match="format 99"):
        train_idle(idle_run)
    (idle_run / "experiment.json").unlink()
    with pytest.raises(UserError, match="did not write"):
        train_idle(idle_run)


def test_placements_that_cannot_work_say_why(tmp_path):
    with pytest.raises(UserError, match="multiple of 3, such as --batch_size=9"):
        train(tmp_path, replicas=3)
    with pytest.raises(UserError, match="engine=estimator cannot work here"):
        train(tmp_path, small_experiment(small_gan()), "estimator", replicas=2)


def test_the_bare_optimizer_class_is_refused(tmp_path):
    with pytest.raises(UserError, match="Optimizer has no update rule"):
        tpugan.train(AUTOENCODER, model_dir=tmp_path, overrides=["model.optimizer=Optimizer"])


@pytest.mark.estimator
@pytest.mark.slow
def test_a_variable_that_metric_fn_makes_is_initialised(tmp_path):
    def metric_fn(tensors):
        return {"seven": tf.zeros_like(tensors["reconstruction_loss"]) + tf.Variable(7.0)}

    result = train(tmp_path, AUTOENCODER.replace(metric_fn=metric_fn), "estimator", steps=1)
    assert result.metrics["seven"] == pytest.approx(7)


@pytest.mark.estimator
@pytest.mark.slow
def test_estimator_is_quiet_in_python_too(tmp_path, caplog):
    with caplog.at_level("WARNING", "tensorflow"):
        train(tmp_path, engine="estimator", steps=1)
        tf.get_logger().warning("Your own call is deprecated.")
    assert caplog.messages == ["Your own call is deprecated."]


def test_a_worker_s_tf_config_may_stay_set_for_evaluation(dense_run, monkeypatch):
    cluster = {"worker": ["localhost:1", "localhost:2"]}  # Outside training, neither is contacted.
    monkeypatch.setenv("TF_CONFIG", json.dumps({"cluster": cluster, "task": {"type": "worker", "index": 0}}))
    assert tpugan.evaluate(dense_run).step == 4


def test_a_run_inside_its_data_folder_does_not_train_on_its_own_sheets(tmp_path):
    for level in range(4):
        Image.new("RGB", (8, 8), (level,) * 3).save(tmp_path / f"{level}.png")
    for steps in (1, 2):
        assert train_idle(tmp_path / "runs" / "mine", DRAWING, data=str(tmp_path), steps=steps).step == steps
    assert list((tmp_path / "runs" / "mine" / "samples").glob("*.png"))
    assert sum(prepare(FACES.replace(source=str(tmp_path))).counts.values()) == 4
    with pytest.raises(UserError, match="holds the data"):
        train(tmp_path, data=str(tmp_path))


@pytest.mark.both_versions
def test_the_seed_decides_first_weights_that_keras_does_not_draw():
    def dense(initializer):
        return lambda _: tf.keras.layers.Dense(3, kernel_initializer=initializer)

    model = tpugan.Autoencoder(
        encoder=dense(tf.random_normal_initializer()),
        decoder=dense(lambda shape, dtype: tf.constant(np.random.normal(size=shape), dtype)),
    )
    tf.random.set_seed(None)
    first, again, other = (
        State.initial(Setup(model, tpugan.DataSpec.of_images(8, 8, 3), seed)).read() for seed in (0, 0, 2**40)
    )
    assert_same_weights(first, again)
    assert all((first[name] != other[name]).all() for name in ("encoder/kernel", "decoder/kernel"))
    assert tf.compat.v1.get_seed(None) == (None, None)
