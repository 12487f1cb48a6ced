"""`photo_gan`, with a small file of random weights."""

import hashlib
import json
import shutil

import pytest
import tensorflow as tf
import tiny
from pretrained.resnet_by_hand import random_resnet

import tpugan
from tpugan import step_context
from tpugan.engines.selection import open_cluster
from tpugan.experiment import load_recipe
from tpugan.networks import ProjectedDiscriminator
from tpugan.pretrained import Pretrained
from tpugan.state import State

SMALL = ["data.size=8x8", "model.generator.width=4", "model.discriminator.width=2"]
SMALL += ["model.discriminator.stages=1", "model.ema=none", "validation_scores=false"]


def train(folder, weights, steps, *settings):
    file = f"model.discriminator.features.weights_file={weights}"
    overrides = [*SMALL, file, *settings]
    tpugan.train(
        "photo_gan",
        model_dir=folder,
        data="toy_faces:40",
        steps=steps,
        overrides=overrides,
        engine="distribute",
    )


@pytest.mark.slow
def test_a_run_records_its_weights_keeps_no_copy_and_samples_without_them(tmp_path):
    run, weights = tmp_path / "run", tmp_path / "weights"
    random_resnet(weights, stages=1)
    train(run, weights, 1)
    stored = json.loads((run / "experiment.json").read_text())["experiment"]["model"]["discriminator"]
    assert stored["features"]["sha256"] == hashlib.sha256(weights.read_bytes()).hexdigest()
    assert sum(x.nbytes for x in tiny.latest_weights(run).values()) < weights.stat().st_size / 4

    moved = shutil.move(weights, tmp_path / "moved")
    assert tpugan.load(run).generate(2).shape == (2, 8, 8, 3)
    with pytest.raises(tpugan.UserError, match="There is no file"):
        tpugan.train(model_dir=run, steps=2)
    random_resnet(weights, stages=1, seed=1)
    with pytest.raises(tpugan.UserError, match="is not the resnet18 that is wanted"):
        tpugan.train(model_dir=run, steps=2)
    with pytest.raises(tpugan.UserError, match=r"Cannot resume .*features\.sha256"):
        train(run, weights, 2, "model.discriminator.features.sha256=none")
    train(run, moved, 2)
    assert tiny.latest_weights(run)["global_step"] == 2


@pytest.mark.both_versions
@pytest.mark.parametrize(
    ("name", "size", "stages", "scores"),
    [
        ("resnet18", (256, 256), 3, 3 * 16),
        ("resnet50", (72, 100), 4, 4 * 3 * 4),
        ("dinov2", (128, 128), 2, 2 * 25),
    ],
)
def test_every_map_s_discriminator_ends_on_one_grid(name, size, stages, scores):
    features = Pretrained(name)
    model = tiny.small_gan(discriminator=ProjectedDiscriminator(features, stages, width=2))
    state = State(
        tpugan.Experiment(model, tiny.FACES).setup(tpugan.DataSpec.of_images(*size, 3)), training=False
    )
    with step_context.changed(builds=True):
        assert state.networks.discriminator(tf.zeros((1, *size, 3))).shape == (1, scores)


def test_the_recipes_have_sound_settings_for_an_accelerator():
    for name in ("photo_gan", "photo_cgan"):
        cpu, accelerator = (load_recipe(name).experiment.sized_for(x) for x in (False, True))
        assert accelerator.model.generator.width > cpu.model.generator.width
        accelerator.require_even_shards(32)


@pytest.mark.slow
@pytest.mark.parametrize(("first", "then", "batch_size"), [("GPU", "CPU", 16), ("CPU", "TPU", 8)])
def test_the_devices_decide_only_when_a_run_begins(first, then, batch_size, tmp_path, monkeypatch):
    experiment = tiny.small_experiment(tiny.dense_autoencoder(), on_accelerator=["batch_size=16", "seed=1"])

    def train_on(kind, *experiment, **options):
        def cluster(placement):
            opened = open_cluster(placement)
            opened.kind = kind
            return opened

        monkeypatch.setattr("tpugan.training.train.open_cluster", cluster)
        tpugan.train(*experiment, model_dir=tmp_path, seed=2, engine="distribute", **options)
        stored = json.loads((tmp_path / "experiment.json").read_text())["experiment"]
        assert (stored["batch_size"], stored["seed"]) == (batch_size, 2)

    train_on(first, experiment, steps=1)
    train_on(then, steps=1)
    train_on(then, experiment, steps=2)
