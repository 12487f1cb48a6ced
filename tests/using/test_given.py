"""What a loaded model makes of the pictures and latents that it is given."""

import functools

import numpy as np
import pytest
from PIL import ExifTags, Image
from using import runs

import tpugan
from tpugan import Data, UserError
from tpugan.data import prepare
from tpugan.networks import ResidualDecoder, ResidualEncoder

# Wide, so that cropping, fitting and stretching all differ.
COLOUR = runs.some_pixels(4, (10, 25, 3))
TWELVE_BITS = np.random.default_rng(0).integers(0, 4096, (4, 10, 25), np.uint16)


def saved(folder, pictures):
    folder.mkdir()
    for number, picture in enumerate(pictures):
        Image.fromarray(picture).save(folder / f"{number}.png")
    return sorted(folder.iterdir())


def as_trained(prepared):
    """The examples as training read them, in the order of their names and the units of a loaded model."""
    return next(prepared.read("train", 4))["image"][np.argsort(list(prepared.names("train")))]


@pytest.mark.parametrize(
    ("pictures", "settings"),
    [
        (COLOUR, {"resize": "stretch"}),
        (COLOUR, {"resize": "fit", "channels": 1}),
        (COLOUR[..., 0], {"resize": "crop"}),
        (TWELVE_BITS, {"resize": "stretch", "channels": 1}),
        (TWELVE_BITS, {"resize": "fit", "channels": 1, "dtype": "float32", "range": (1000, 3000)}),
    ],
)
def test_arrays_and_files_are_prepared_as_in_training(pictures, settings, tmp_path):
    paths = saved(tmp_path / "data", pictures)
    data = Data(tmp_path / "data", size=(8, 8), validation=0.0, **settings)
    model = tpugan.load(runs.save_run(tmp_path / "run", runs.DenseAutoencoder(), data))
    expected = model.encode(as_trained(prepare(data)))
    floats = [pictures / 255] if pictures.dtype == np.uint8 else []
    for given in (pictures, paths, [str(paths[0]), paths[1].read_bytes(), *pictures[2:]], *floats):
        np.testing.assert_allclose(model.encode(given), expected, atol=1e-6)
    mixed = model.encode([pictures[0], pictures[1, :7, :9]])
    np.testing.assert_allclose(mixed[0], expected[0], atol=1e-6)


def test_a_run_on_a_prepared_cache_resizes_as_that_cache_did(tmp_path):
    saved(tmp_path / "data", COLOUR)
    cache = prepare(Data(tmp_path / "data", size=(8, 8), validation=0.0, resize="stretch"))
    folder = runs.save_run(tmp_path / "run", runs.DenseAutoencoder(), Data(cache.path))
    model = tpugan.load(folder)
    np.testing.assert_allclose(model.encode(COLOUR), model.encode(as_trained(cache)), atol=1e-6)
    (codes,) = tpugan.sample(folder, tmp_path / "out", data=tmp_path / "data", encode=True).files
    np.testing.assert_allclose(np.load(codes)["code"], model.encode(COLOUR), atol=1e-6)


def test_a_fully_convolutional_model_keeps_the_size_of_files_and_other_channels(tmp_path):
    coder = tpugan.Autoencoder(encoder=ResidualEncoder(4, 1, 1, 4), decoder=ResidualDecoder(4, 1, 1))
    model, grey = tpugan.load(runs.save_run(tmp_path / "run", coder)), COLOUR[:2, :, :16, :1]
    expected = model.reconstruct(grey.repeat(3, 3))
    assert expected.shape == (2, 10, 16, 3)
    for given in (grey, saved(tmp_path / "grey", grey[..., 0])):
        np.testing.assert_array_equal(model.reconstruct(given), expected)
    with pytest.raises(UserError, match="one size at a time"):
        model.reconstruct([grey[0], grey[1, :8]])


@pytest.fixture(scope="module")
def model(run):
    return functools.cache(lambda name: tpugan.load(run(name)))


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (COLOUR[0], "add a batch axis"),
        (COLOUR[0, ..., 0], "add a batch axis"),
        ("a.png", r"give a list: \[image\]"),
        (COLOUR.transpose(0, 3, 1, 2), "1, 3 or 4 channels last"),
        (COLOUR * 1.0, "floats from 0 to 1"),
        (COLOUR * np.nan, "not finite"),
    ],
)
def test_what_is_no_batch_of_pictures_is_not_resized_into_one(model, given, message):
    with pytest.raises(UserError, match=message):
        model("dense_autoencoder").encode(given)


def test_a_latent_takes_no_class_from_its_row(model):
    gan = model("conditional")
    latent = gan.latents(1).repeat(3, 0)
    for truncation in (1.0, 0.5):
        with pytest.raises(UserError, match=r"Give label too.*cat, dog"):
            gan.generate(latent=latent, truncation=truncation)
    np.testing.assert_allclose(
        gan.generate(latent=latent, label="dog")[2], gan.generate(label=1)[0], atol=1e-6
    )


def test_pillow_s_images_and_deep_files_mean_what_they_show(run, tmp_path):
    model, shown = tpugan.load(run("dense_autoencoder")), COLOUR[..., 0]
    expected = model.encode(shown)
    palettes = [Image.fromarray(255 - x).convert("P") for x in shown]
    for image in palettes:
        image.putpalette(np.arange(255, -1, -1, np.uint8).repeat(3))
    turned = [Image.fromarray(np.rot90(x)) for x in shown]
    for image in turned:
        image.getexif()[ExifTags.Base.Orientation] = 6
    for given in (palettes, turned, saved(tmp_path / "deep", shown * np.uint16(257))):
        np.testing.assert_allclose(model.encode(given), expected, atol=0.02)
