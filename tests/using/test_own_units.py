"""Deep pictures, numbers and pictures of any size, from training to what is written."""

import csv
import json

import numpy as np
import pytest
import tensorflow as tf
import tiny
from PIL import Image

import tpugan
from tpugan import Data, UserError
from tpugan.networks import DenseDecoder, DenseEncoder, ResidualDecoder, ResidualEncoder, UNet
from tpugan.optimizers import SGD


def trained(model, data, folder, steps=2):
    experiment = tpugan.Experiment(model, data, batch_size=4, steps=steps, validation_scores=False)
    tpugan.train(experiment, model_dir=folder, engine="distribute")
    return folder


def convolutional():
    return tpugan.Autoencoder(
        encoder=ResidualEncoder(4, 2, 1, 4), decoder=ResidualDecoder(4, 2, 1), optimizer=SGD(0.1)
    )


def save_pictures(folder, pictures, suffix=".png"):
    folder.mkdir()
    for number, picture in enumerate(pictures):
        Image.fromarray(picture).save(folder / f"{number}{suffix}")
    return folder


@pytest.fixture(scope="module")
def deep(shared):
    """A run on 12-bit pictures."""

    def make(folder):
        pictures = save_pictures(folder / "data", np.random.randint(4096, size=(8, 16, 16)).astype(np.uint16))
        trained(convolutional(), Data(pictures, channels=1, dtype="float32"), folder / "run")

    return shared("deep", make) / "run"


@pytest.mark.slow
def test_the_same_pictures_in_other_units_give_the_same_run(tmp_path):
    levels = np.random.randint(256, size=(8, 16, 16))
    plain = tpugan.load(trained(convolutional(), Data.from_arrays(levels.astype(np.uint8)), tmp_path / "a"))
    scans = Data.from_arrays(levels * 4.0 - 500, dtype="float32", range=(-500, 520))
    ranged = tpugan.load(trained(convolutional(), scans, tmp_path / "b"))
    np.testing.assert_allclose(
        ranged.reconstruct(levels * 4 - 500), plain.reconstruct(levels) * 1020 - 500, atol=1e-2
    )
    with pytest.raises(UserError, match="own units, from -500 to 520"):
        ranged.reconstruct(levels.astype(np.uint8))


def test_results_keep_their_input_s_size_and_depth_and_the_run_s_range(deep, tmp_path):
    # Alone, these would pass for 10-bit pictures.
    inputs = [np.random.randint(1024, size=size).astype(np.uint16) for size in ((16, 16), (37, 70))]
    written = tpugan.sample(deep, tmp_path / "out", data=save_pictures(tmp_path / "in", inputs)).files
    model = tpugan.load(deep)
    for path, picture in zip(written, inputs, strict=True):
        result = np.asarray(Image.open(path))
        np.testing.assert_allclose(result, model.reconstruct(picture[None])[0, ..., 0], atol=0.51)
        assert result.max() > 255
    resized = tpugan.sample(deep, tmp_path / "out", data=tmp_path / "in", resize=True)
    assert (Image.open(resized.files[1]).size, resized.replaced) == ((16, 16), 0)


def test_an_export_takes_and_gives_the_data_s_units(deep, tmp_path):
    pictures = np.random.randint(4096, size=(2, 16, 16, 1)).astype(np.float32)
    tpugan.export(deep, tmp_path / "out", signature="reconstruct")
    found = tf.saved_model.load(str(tmp_path / "out")).signatures["reconstruct"](image=tf.constant(pictures))
    np.testing.assert_allclose(found["output"], tpugan.load(deep).reconstruct(pictures), atol=1e-2)
    assert json.loads((tmp_path / "out/assets.extra/tpugan.json").read_text())["range"] == [0, 4095]


def test_tiles_give_what_the_networks_give_for_the_whole_picture(deep):
    picture = np.random.randint(4096, size=(1, 1008, 700, 1)).astype(np.float32)
    model = tpugan.load(deep)
    networks = model._runner.state.networks
    whole = networks.decoder.layer(networks.encoder.layer(picture / 4095)).numpy() * 4095
    assert whole.std() > 1
    # The right edge sees a mirror image where the networks alone see zeros.
    np.testing.assert_allclose(model.reconstruct(picture)[:, :-24, :-24], whole[:, :-24, :-24], atol=0.02)


def with_input(data):
    pictures = tf.keras.Input(data.image_shape)
    return tf.keras.Model(pictures, tf.keras.layers.Conv2D(3, 3, padding="same", activation="tanh")(pictures))


def dense_judge(data):
    return tf.keras.Sequential([tf.keras.layers.Flatten(), tf.keras.layers.Dense(1)])


@pytest.mark.parametrize(
    "generator",
    [UNet(2), pytest.param(with_input, marks=pytest.mark.both_versions)],
    ids=["depth by size", "fixed input"],
)
@pytest.mark.slow
def test_a_translator_takes_any_size(generator, tmp_path):
    model = tpugan.Pix2Pix(generator=generator, discriminator=dense_judge)
    run = trained(model, Data("toy_sketches:20", size=(8, 8)), tmp_path, steps=1)
    assert tpugan.load(run).translate(np.zeros((2, 5, 19, 3), np.uint8)).shape == (2, 5, 19, 3)


def test_a_model_of_one_size_says_what_it_cut(dense_run, tmp_path, capsys):
    wide = save_pictures(tmp_path / "in", [np.zeros((12, 24), np.uint8)])
    assert Image.open(tpugan.sample(dense_run, tmp_path / "out", data=wide).files[0]).size == (8, 8)
    assert (
        "such as 12x24, were resized to the model's 8x8, and their sides were cut" in capsys.readouterr().err
    )


@pytest.mark.slow
def test_a_table_comes_back_in_its_own_units_and_headers(tmp_path):
    points = np.random.normal((1000, -5), (100, 0.01), (40, 2)).astype(np.float32)
    np.savetxt(tmp_path / "t.csv", points, delimiter=",", header="mass,=1+1", comments="")
    np.savetxt(tmp_path / "turned.csv", points[:, ::-1], delimiter=",", header="=1+1,mass", comments="")
    linear = tpugan.Autoencoder(
        encoder=DenseEncoder((), code_size=2), decoder=DenseDecoder(()), optimizer=SGD(0.2)
    )
    run = trained(linear, Data(tmp_path / "t.csv"), tmp_path / "run", steps=300)
    for source in ("t.csv", "turned.csv"):
        (path,) = tpugan.sample(run, tmp_path / "out", data=tmp_path / source).files
        with open(path, newline="") as file:
            header, *rows = csv.reader(file)
        assert header == ["mass", "'=1+1"]
        assert (np.abs(np.array(rows, float) - points) < (1, 1e-4)).all()

    (tmp_path / "out/samples.csv").write_text("my own")
    with pytest.raises(UserError, match="in the way"):
        tpugan.sample(run, tmp_path / "out")


@pytest.mark.slow
def test_errors_on_numbers_are_in_their_own_units(tmp_path):
    signals = np.random.normal(500, (100, 1), (12, 16, 2)).astype(np.float32)
    run = trained(tiny.dense_autoencoder(), Data.from_arrays(signals), tmp_path)
    metrics = tpugan.evaluate(run, split="all", engine="distribute").metrics
    assert metrics["mse"] == pytest.approx(
        np.mean((tpugan.load(run).reconstruct(signals) - signals) ** 2), rel=1e-4
    )
    assert "psnr" not in metrics


def test_no_run_changes_its_mirror(dense_run):
    with pytest.raises(UserError, match=r"data\.mirror was false and is now true"):
        tpugan.train(model_dir=dense_run, overrides=["data.mirror=true"], steps=5)
