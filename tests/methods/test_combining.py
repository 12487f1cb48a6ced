"""Parts put together: through --set, over accumulated batches, and with labels."""

import json
import re

import numpy as np
import pytest
import tensorflow as tf
from methods.stepping import PICTURES, layers, normal, small, start, step
from tiny import run_steps

import tpugan
from tpugan import EMA, ConditionalGAN, DataSpec, UserError
from tpugan.augment import Adaptive, DiffAugment
from tpugan.cli import train
from tpugan.experiment import load_recipe
from tpugan.losses import Relativistic
from tpugan.networks import R3GANGenerator
from tpugan.optimizers import Adam, CosineDecay
from tpugan.penalties import R1, R2, GradientPenalty
from tpugan.run.checkpoints import Checkpoints
from tpugan.testing import assert_same_weights


def overridden(*assignments):
    return load_recipe("folder_gan").experiment.overridden(overrides=assignments).model


def test_set_builds_the_parts_that_python_does():
    model = overridden(
        "model.loss=relativistic",
        "model.penalties=[R1(CosineDecay(0.5, 100, end=0.1)), R2(2)]",
        "model.penalties.1.every=4",
        "model.generator=R3GANGenerator(width=8)",
        "model.ema=EMA(0.9, start=5)",
        "model.augment=DiffAugment([flip, cutout])",
        "model.augment.probability=adaptive",
        "model.augment.probability.target=0.5",
    )
    assert model == overridden().replace(
        loss=Relativistic(),
        penalties=(R1(CosineDecay(0.5, 100, end=0.1)), R2(2, every=4)),
        generator=R3GANGenerator(width=8),
        ema=EMA(0.9, start=5),
        augment=DiffAugment(("flip", "cutout"), Adaptive(target=0.5)),
    )
    bare = overridden("model.ema=none", "model.augment=none", "model.penalties=GradientPenalty")
    assert (bare.ema, bare.augment, bare.penalties) == (None, None, (GradientPenalty(),))


@pytest.mark.parametrize(
    ("assignment", "message"),
    [
        ("model.loss=Hing", "Hinge"),
        ("model.loss=NonSaturating(real_label=0)", "real_label must be above 0"),
        ("model.penalties=R1(-1)", "weight must be 0 or more"),
        ("model.penalties=R1(every=0)", "every must be above 0"),
        ("model.penalties=GradientPenalty(target=0)", "R1 and R2 pull"),
        ("model.penalties=WeightClipping(0.01)", "the bound is `limit`"),
        ("model.penalties=LeCam(decay=1)", "below 1"),
        ("model.ema=EMA(1)", "below 1"),
        ("model.ema=0.999", "must be of type EMA"),
        ("model.augment=DiffAugment([colour])", "color"),
        ("model.augment=DiffAugment(probability=2)", "from 0 to 1"),
        ("model=ConditionalGAN(projection=false)", "when projection is off"),
    ],
)
def test_a_bad_setting_is_named(assignment, message):
    with pytest.raises(UserError, match=re.escape(message)):
        overridden(assignment)


@pytest.mark.slow
def test_folder_gan_trains_with_other_parts_and_keeps_its_probability(tmp_path, capsys):
    settings = [
        "data.size=8x12",
        "model.generator=SNGANGenerator(width=4)",
        "model.discriminator.width=4",
        "model.loss=Wasserstein",
        "model.penalties=[LeCam()]",
        "model.augment.probability=Adaptive(target=-0.99, examples=100)",
        "validation_scores=false",
    ]
    flags = ["--experiment=folder_gan", "--data=toy_faces:40", f"--model_dir={tmp_path}", "--batch_size=8"]
    flags += ["--steps=3", "--engine=distribute", "--json", *(f"--set={setting}" for setting in settings)]
    assert train.main(flags) == 0
    assert json.loads(capsys.readouterr().out)["step"] == 3
    assert Checkpoints(str(tmp_path)).read_latest()["augment_probability/value"] == pytest.approx(0.24)
    assert tpugan.load(tmp_path).generate(2).shape == (2, 8, 12, 3)


@pytest.mark.slow
def test_accumulating_gives_the_update_of_the_whole_batch():
    data = tpugan.Data("toy_faces:40", size=(4, 4), channels=1)
    model = small(joint=False, penalties=[GradientPenalty(1)], augment=DiffAugment(["cutout"]), ema=EMA(0.5))
    (_, whole, whole_logs), (_, parts, logs) = (
        run_steps(tpugan.Experiment(model.replace(accumulate=n), data, batch_size=8), 3, engine="distribute")
        for n in (1, 2)
    )
    assert_same_weights(whole, parts, 1e-5)
    assert logs[-1] == pytest.approx(whole_logs[-1], abs=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("settings", [{}, {"projection": False, "classifier": 1.0}], ids=["projection", "ac"])
def test_a_conditional_gan_learns_which_class_is_which(settings):
    labels = np.arange(200) % 2
    levels = np.where(labels, 210, 45)[:, None, None] + 10 * normal(200, 4, 4)
    data = tpugan.Data.from_arrays(levels.clip(0, 255).astype(np.uint8), labels)
    adam = Adam(0.005, beta1=0.5)
    model = small(ConditionalGAN, generator_optimizer=adam, discriminator_optimizer=adam, **settings)
    _, weights, _ = run_steps(tpugan.Experiment(model, data, batch_size=32), 300, engine="distribute")
    state = start(model, DataSpec.of_images(4, 4, 1, classes=2))
    state.assign(weights)
    made = state.networks.generator({"latent": tf.constant(normal(200, 3)), "label": tf.constant(labels)})
    assert np.mean((made.numpy().mean((1, 2, 3)) > 0) == labels) > 0.95


@pytest.mark.both_versions
def test_networks_of_one_s_own_are_given_the_labels():
    seen = []

    class Own(layers.Layer):
        def __init__(self, field, shape):
            super().__init__()
            self.field, self.shape, self.dense = field, shape, layers.Dense(int(np.prod(shape)))

        def build(self, input_shape):
            pass

        def call(self, inputs):
            seen.append((self.field, inputs["label"].numpy().tolist()))
            rows = tf.reshape(inputs[self.field], [len(inputs["label"]), -1])
            return tf.reshape(self.dense(rows), [-1, *self.shape])

    networks = {
        "generator": lambda _: Own("latent", (4, 4, 1)),
        "discriminator": lambda _: Own("image", (1,)),
    }
    state = start(small(ConditionalGAN, **networks))
    seen.clear()
    step(state)
    assert seen == [(field, [0, 1, 2, 0]) for field in ("latent", "image", "image")]
    with pytest.raises(UserError, match="`scores` and `class_logits`"):
        start(small(ConditionalGAN, classifier=1.0, **networks))


@pytest.mark.both_versions
def test_a_conditional_gan_says_what_it_lacks():
    with pytest.raises(UserError, match="needs labelled data"):
        start(small(ConditionalGAN), DataSpec.of_images(4, 4, 1))
    with pytest.raises(UserError, match="must end in a dense layer, not Conv2D"):
        start(
            small(ConditionalGAN, discriminator=lambda _: tf.keras.Sequential([layers.Conv2D(1, 4)])),
            PICTURES,
        )
