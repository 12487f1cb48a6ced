"""`--project`, and what a model with styles adds to sampling."""

import json

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image
from tiny import latest_weights, small_gan
from using import runs
from using.runs import levels, png

import tpugan
from tpugan import UserError
from tpugan.cli import sample as command
from tpugan.data import pictures
from tpugan.networks import StyleGAN2Discriminator, StyleGAN2Generator
from tpugan.pretrained import Pretrained
from tpugan.run.checkpoints import Checkpoints
from tpugan.sampling.projection import multi_scale_error

MEAN_STYLES = np.random.default_rng(0).normal(size=(3, 4)).astype(np.float32)


@pytest.fixture(scope="module")
def styled(tmp_path_factory):
    """A conditional StyleGAN2 with four styles, whose classes have the MEAN_STYLES."""
    model = tpugan.StyleGAN2(
        generator=StyleGAN2Generator(width=4, mapping_layers=1, style_size=4),
        discriminator=StyleGAN2Discriminator(width=2, mapping_layers=1),
        latent_size=4,
        conditional=True,
    )
    folder = runs.save_run(tmp_path_factory.mktemp("styled"), model, runs.pets())
    weights = {**latest_weights(folder), "global_step": np.array(6)}
    weights["style_totals/value"] = 2 * np.pad(MEAN_STYLES, [(0, 0), (0, 1)], constant_values=1)
    for name in ("0", "1"):  # So that few pixels are clipped.
        weights[f"averaged_generator/synthesis/to_pictures/{name}/kernel"] *= 0.2
    Checkpoints(str(folder)).write(weights)
    return folder, tpugan.load(folder)


def saved(folder, names, values):
    for name, picture in zip(names, levels(values), strict=True):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(picture).save(folder / name)
    return folder


def test_the_error_is_the_mean_over_scales():
    x = np.random.default_rng(0).normal(size=(2, 16, 16, 3)).astype(np.float32)
    scales = [x.reshape(2, 16 // n, n, 16 // n, n, 3).mean((2, 4)) for n in (1, 2, 4)]
    expected = np.mean([np.mean(scale**2, (1, 2, 3)) for scale in scales], 0)
    np.testing.assert_allclose(multi_scale_error(tf.constant(x)), expected, rtol=1e-5)


@pytest.mark.both_versions
def test_the_command_finds_the_latents_that_made_the_pictures(run, tmp_path, capsys):
    model, names = tpugan.load(run("dense_gan")), [f"{number}.png" for number in range(35)]
    latents = model.latents(35, seed=1)
    source = saved(tmp_path / "given", names, model.generate(latent=latents))
    flags = [f"--model_dir={run('dense_gan')}", f"--out={tmp_path}/found", f"--data={source}", "--json"]
    assert command.main([*flags, "--project", "--project_steps=150"]) == 0
    *reconstructions, found = json.loads(capsys.readouterr().out)["files"]
    found = dict(np.load(found))
    assert (found.keys(), list(found["name"])) == ({"latent", "error", "loss", "name"}, names)
    np.testing.assert_allclose(found["latent"], latents, atol=0.02)
    np.testing.assert_array_equal(
        [*map(png, reconstructions)], levels(model.generate(latent=found["latent"]))
    )


def test_numbers_are_projected_in_their_own_units(run, tmp_path):
    points = np.array([[3, -4], [-12, 7]], np.float32)
    np.save(tmp_path / "points.npy", points)
    tpugan.sample(run("points_gan"), tmp_path / "found", project=True, data=tmp_path / "points.npy")
    np.testing.assert_allclose(np.load(tmp_path / "found" / "samples.npy"), points, atol=1e-2)


@pytest.mark.slow
def test_a_class_comes_from_the_flag_the_data_or_the_search(run, tmp_path):
    model, names = tpugan.load(run("conditional")), ["cat/0.png", "other/1.png", "other/2.png"]
    source = saved(tmp_path / "given", names, model.generate(3, label=[1, 1, 2]))
    for label, expected in [(None, [0, 1, 2]), ("dog", [1, 1, 1])]:
        options = {"project": True, "project_steps": 2, "data": source, "label": label, "grid": True}
        sheet, found = tpugan.sample(run("conditional"), tmp_path / "found", **options).files
        found = np.load(found)
        assert list(found["label"]) == expected
    made = levels(model.generate(latent=found["latent"], label=found["label"]))
    pairs = np.stack([[png(source / name) for name in names], made], 1).reshape(6, 8, 8, 3)
    np.testing.assert_array_equal(png(sheet), pictures.sheet(pairs, 4))


@pytest.mark.slow
def test_truncation_moves_the_styles_towards_their_class_s_mean(styled):
    _, model = styled
    styles = model.styles(3, seed=2)
    with pytest.raises(UserError, match="Give label too"):
        model.styles(latent=model.latents(3))
    np.testing.assert_allclose(model.synthesize(styles, seed=2), model.generate(3, seed=2), atol=1e-6)
    halfway = model.synthesize((styles[:, 0] + MEAN_STYLES) / 2, seed=2)
    np.testing.assert_allclose(model.generate(3, seed=2, truncation=0.5), halfway, atol=1e-5)
    assert np.abs(halfway - model.generate(3, seed=2)).max() > 0.05


@pytest.mark.slow
def test_a_mixing_sheet_has_coarse_styles_by_row_and_fine_by_column(styled, tmp_path):
    folder, model = styled
    tpugan.sample(folder, tmp_path, mix=True, count=2, crossover=1)
    styles, samples = model.styles(4), model.generate(4)
    cells = [np.ones((8, 8, 3)), samples[2], samples[3]]
    for row in (0, 1):
        mixed = [np.concatenate([styles[row, :1], styles[column, 1:]])[None] for column in (2, 3)]
        cells += [samples[row], *(model.synthesize(x, start=row)[0] for x in mixed)]
    expected = pictures.sheet(levels(np.array(cells)), 3, ["", "2", "3", "0", "", "", "1", "", ""])
    np.testing.assert_allclose(png(tmp_path / "mixing.png").astype(int), expected, atol=1)


@pytest.mark.slow
def test_a_model_with_styles_is_projected_in_w(styled, tmp_path):
    folder, model = styled
    given = model.synthesize(model.styles(2, seed=1, truncation=0.8))
    source = saved(tmp_path / "given", ["0.png", "1.png"], given)
    *reconstructions, found = tpugan.sample(folder, tmp_path / "found", project=True, data=source).files
    made = model.synthesize(np.load(found)["styles"])
    np.testing.assert_array_equal([*map(png, reconstructions)], levels(made))
    np.testing.assert_allclose(made, given, atol=0.02)


@pytest.mark.slow
def test_an_export_has_the_styles(styled, tmp_path):
    folder, model = styled
    exported = tf.saved_model.load(tpugan.export(folder, tmp_path / "exported").out).signatures
    found = exported["styles"](latent=tf.constant(model.latents(3)), label=tf.range(3))
    np.testing.assert_allclose(found["mean_style"], MEAN_STYLES, atol=1e-5)
    made = exported["synthesize"](styles=found["styles"])["output"]
    np.testing.assert_allclose(made, model.generate(3), atol=1e-5)


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("dense_gan", {"mix": True}, "no styles to mix"),
        ("dense_gan", {"crossover": 2}, "is for --mix"),
        ("dense_gan", {"project": True, "interpolate": True}, "only one of --project and --interpolate"),
        ("dense_gan", {"project": True, "project_steps": 0}, "from 1 up"),
        ("dense_gan", {"project": True, "label": 1}, "not conditional"),
        ("own_noise", {"project": True}, "always draws its own noise"),
        ("dense_autoencoder", {"project": True}, "makes samples from a latent"),
    ],
)
def test_refusals(run, name, options, message, tmp_path):
    with pytest.raises(UserError, match=message):
        tpugan.sample(run(name), tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()


@pytest.mark.slow
def test_the_search_lowers_a_perceptual_distance_beside_the_error(model_hub, tmp_path):
    data, pixels = tpugan.Data("toy_faces:20", size=(32, 32), channels=3), runs.some_pixels(1, (32, 32, 3))
    folder = runs.save_run(tmp_path / "run", small_gan(), data)
    Image.fromarray(pixels[0]).save(tmp_path / "a.png")
    found = np.load(
        tpugan.sample(folder, tmp_path / "out", project=True, data=tmp_path / "a.png", project_steps=3).files[
            1
        ]
    )
    features = Pretrained().layer(3)
    maps = (
        features(np.float32(x)) for x in (pixels / 255, tpugan.load(folder).generate(latent=found["latent"]))
    )
    units = ([x / np.linalg.norm(x, axis=-1, keepdims=True) for x in side] for side in maps)
    distance = sum(np.square(a - b).sum(-1).mean() for a, b in zip(*units, strict=True))
    # Pixels from -1 to 1 make the weight four times 0.02.
    assert found["loss"][0] - found["error"][0] == pytest.approx(0.08 * distance, rel=1e-3)
