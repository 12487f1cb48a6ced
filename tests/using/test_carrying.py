"""A GAN that starts from another's weights, with classes or at another size, first draws what that one drew."""

import numpy as np
import pytest
import stand_in
import tensorflow as tf
from interchange import stylegan2_by_hand as by_hand
from methods.stepping import normal, start
from tiny import latest_weights
from using import runs

import tpugan
from tpugan import GAN, ConditionalGAN, DataSpec, StyleGAN2, UserError, networks
from tpugan.layers.resampling import upsample
from tpugan.run.checkpoints import Checkpoints
from tpugan.run.trained import TrainedRun
from tpugan.run.warm_start import warm_started

LATENTS = tf.constant(normal(3, 4))
LABELLED = {"latent": LATENTS, "label": tf.range(3)}
STYLED = StyleGAN2(
    generator=networks.StyleGAN2Generator(4, mapping_layers=2, style_size=5),
    discriminator=networks.StyleGAN2Discriminator(4, mapping_layers=1),
    latent_size=4,
    ema=None,
)


def pictures(side=8, classes=0):
    return DataSpec.of_images(side, side, 3, classes)


def carried(folder, before, data_before, after, data_after):
    """A state of `before` that has left its start, one of `after` that starts from it, and the report."""
    old, new = start(before, data_before), start(after, data_after)
    random = np.random.default_rng(0)
    old.assign(
        {k: x + random.uniform(0, 0.2, x.shape) for k, x in old.read().items() if x.dtype == np.float32}
    )
    Checkpoints(str(folder)).write(old.read())
    weights, report = warm_started(new.setup, new.read(), folder)
    assert {x.dtype.name for x in weights.values()} == {"float32", "int64"}
    new.assign(weights)
    return old, new, report


@pytest.mark.parametrize(
    "generator",
    [
        pytest.param(networks.DCGANGenerator(2), marks=pytest.mark.both_versions),
        networks.ModulatedGenerator(4),
        networks.SNGANGenerator(2),
        networks.BigGANGenerator(1, attention=None),
        networks.R3GANGenerator(4),
        STYLED.generator,
    ],
    ids=lambda x: type(x).__name__,
)
def test_a_generator_that_gains_classes_draws_what_it_drew(generator, tmp_path):
    settings = {"generator": generator, "discriminator": networks.DCGANDiscriminator(2), "latent_size": 4}
    old, new, report = carried(
        tmp_path, GAN(**settings), pictures(), ConditionalGAN(**settings), pictures(8, 3)
    )
    expected = old.networks.generator(LATENTS)
    np.testing.assert_allclose(new.networks.generator(LABELLED), expected, atol=1e-5)
    assert np.abs(expected[0] - expected[1]).max() > 1e-3
    assert report.unused == []
    assert [name for name in report.skipped if "/embedding/" not in name] == []


def test_a_stylegan2_that_gains_classes_keeps_its_mean_style_and_about_its_scores(tmp_path):
    wide = STYLED.replace(discriminator=STYLED.discriminator.replace(width=128))
    old, new, report = carried(tmp_path, wide, pictures(), wide.replace(conditional=True), pictures(8, 3))
    assert report.unused == []
    np.testing.assert_array_equal(new.read()["style_totals/value"], [*old.read()["style_totals/value"]] * 3)
    images = tf.constant(normal(3, 8, 8, 3))
    scores = new.networks.discriminator({"image": images, "label": tf.range(3)})["scores"]
    np.testing.assert_allclose(scores, old.networks.discriminator(images)["scores"], rtol=0.4)


def test_a_larger_stylegan2_enlarges_its_pictures_and_keeps_each_block_at_its_size(tmp_path):
    old, new, report = carried(tmp_path, STYLED, pictures(8), STYLED, pictures(16))
    enlarged = upsample(old.networks.generator(LATENTS), (1, 3, 3, 1))
    np.testing.assert_allclose(new.networks.generator(LATENTS), enlarged, atol=1e-5)
    assert report.copied["discriminator/blocks/1/skip/kernel"] == "discriminator/blocks/0/skip/kernel"
    assert "discriminator/blocks/0/skip/kernel" in report.skipped and report.unused == []


@pytest.fixture(scope="module")
def imported(tmp_path_factory):
    """It has 16x16 pictures of 2 classes."""
    folder, generator = tmp_path_factory.mktemp("imported"), by_hand.generator(0, 2)
    (folder / "file.pkl").write_bytes(
        by_hand.pytorch_file({"G_ema": generator, "D": by_hand.discriminator(2)}, 256)
    )
    return tpugan.import_model(folder / "file.pkl", folder / "run").model_dir


def test_a_branch_of_an_import_takes_another_size_and_classes_but_no_other_width(imported, tmp_path, capsys):
    options = {"branch_from": imported, "data": runs.pets(), "steps": 1}
    stand_in.train(None, model_dir=tmp_path / "smaller", **options)
    first, stored = Checkpoints(str(tmp_path / "smaller")).read(0), latest_weights(imported)
    for ours, theirs in (("blocks/0/first", "blocks/1/first"), ("dense", "dense")):
        np.testing.assert_array_equal(
            first[f"discriminator/{ours}/kernel"], stored[f"discriminator/{theirs}/kernel"]
        )
    plan = capsys.readouterr().err
    assert (
        "New layers: discriminator/from_picture, discriminator/mapping/embedding, generator/mapping/embedding."
        in plan
    )
    assert "Layers left out: discriminator/blocks/0/first, " in plan
    with pytest.raises(UserError, match="takes each network whole"):
        stand_in.train(None, model_dir=tmp_path / "wider", overrides=["model.generator.width=8"], **options)


def test_an_import_has_nvidia_s_settings_for_fine_tuning(imported):
    experiment = TrainedRun(imported).experiment
    assert experiment.model.augment.probability.examples == 100_000
    for sized, batch in ((experiment.sized_for(False), 8), (experiment.sized_for(True), 32)):
        assert (sized.batch_size, sized.steps * batch) == (batch, 1_000_000)
        assert sized.model.penalties[0].weight == pytest.approx(0.0002 * 16 * 16 / batch)


@pytest.mark.slow
def test_an_import_is_fine_tuned_and_keeps_its_frozen_layers_and_its_noise(imported, tmp_path):
    overrides = ["model.discriminator.frozen_layers=1", "validation_scores=false"]
    data = tpugan.Data.from_arrays(runs.some_pixels(40, (16, 16, 3)), np.arange(40) % 2)
    tpugan.train(
        branch_from=imported, data=data, model_dir=tmp_path, steps=1, overrides=overrides, debug=True
    )
    before, after = latest_weights(imported), latest_weights(tmp_path)
    moved = {name: np.abs(after[name] - before[name]).max() for name in before}
    assert moved["discriminator/from_picture/kernel"] == moved["generator/synthesis/noises/2/constant"] == 0
    for name in ("discriminator/blocks/0/first/kernel", "generator/synthesis/convolutions/1/kernel"):
        assert moved[name] == pytest.approx(2.5e-3, rel=0.01)  # One step of Adam.
