import contextlib
import functools
import shutil

import numpy as np
import pytest
from tiny import latest_weights, small_experiment, small_gan
from using import runs

import tpugan
from tpugan import UserError
from tpugan.engines import inference
from tpugan.engines.placement import Placement
from tpugan.engines.selection import open_cluster
from tpugan.run.trained import TrainedRun
from tpugan.serving.loading import load

pytestmark = pytest.mark.both_versions

PIXELS = runs.some_pixels(5)


@pytest.fixture(scope="module")
def model(run):
    return functools.cache(lambda name: load(run(name)))


def dense(weights, network, inputs):
    layer = f"{network}/layers/1"
    return inputs.reshape(len(inputs), -1) @ weights[f"{layer}/kernel"] + weights[f"{layer}/bias"]


def test_generate_is_the_generator_on_a_scale_of_0_to_1(run, model):
    gan = model("dense_gan")
    latent = gan.latents(40, seed=3)
    for truncation in (1.0, 1.5):
        by_hand = (np.tanh(dense(latest_weights(run("dense_gan")), "generator", truncation * latent)) + 1) / 2
        made = gan.generate(40, seed=3, truncation=truncation)
        assert (made.shape, made.dtype) == ((40, 8, 8, 3), np.float32)
        np.testing.assert_allclose(made.reshape(40, -1), by_hand, atol=1e-6)
    np.testing.assert_array_equal(gan.generate(latent=latent), gan.generate(40, seed=3))
    np.testing.assert_allclose(
        gan.predict(latent=latent)["generated_data"], 2 * gan.generate(40, seed=3) - 1, atol=1e-6
    )


def test_autoencoder_calls_match_numpy(run, model):
    autoencoder, weights = model("dense_autoencoder"), latest_weights(run("dense_autoencoder"))
    code = dense(weights, "encoder", PIXELS / 127.5 - 1)
    raw = dense(weights, "decoder", code).reshape(PIXELS.shape)
    for pictures in (PIXELS, PIXELS / 255, PIXELS.tolist()):
        np.testing.assert_allclose(autoencoder.encode(pictures), code, atol=1e-5)
    np.testing.assert_allclose(autoencoder.decode(code), np.clip((raw + 1) / 2, 0, 1), atol=1e-5)
    extreme = autoencoder.decode(100 * code)
    assert (extreme.min(), extreme.max()) == (0, 1)
    np.testing.assert_allclose(autoencoder.reconstruct(PIXELS), np.clip((raw + 1) / 2, 0, 1), atol=1e-5)
    np.testing.assert_allclose(autoencoder.predict(image=PIXELS)["reconstruction"], raw, atol=1e-5)
    assert autoencoder.encode(PIXELS[:0]).shape == (0, 5)


def test_data_that_is_not_pixels_keeps_its_scale(run, model):
    points, weights = np.array([[30.0, -40.0]]), latest_weights(run("points_autoencoder"))
    by_hand = dense(weights, "decoder", dense(weights, "encoder", points))
    np.testing.assert_allclose(model("points_autoencoder").reconstruct(points), by_hand, rtol=1e-5)


@pytest.mark.parametrize("name", ["averaged", "conditional", "grainy", "own_noise"])
def test_sample_i_is_the_same_to_the_bit_however_it_is_asked_for(model, name):
    many = model(name).generate(70, seed=1)
    assert len(np.unique(many, axis=0)) == 70
    for start, count in [(0, 1), (0, 5), (3, 1), (30, 37)]:
        np.testing.assert_array_equal(model(name).generate(count, seed=1, start=start), many[start:][:count])
    assert not np.allclose(model(name).generate(5, seed=2), many[:5])


@pytest.mark.parametrize("name", ["conditional", "grainy"])
def test_the_default_samples_are_those_of_trainings_sheets(run, model, name):
    trained, cluster = TrainedRun(run(name)), open_cluster(Placement(engine="distribute"), training=False)
    with contextlib.closing(cluster.engine(trained.setup, training=False)) as engine:
        engine.load(trained.weights())
        runner = inference.Inference(trained.setup, cluster, engine, batch_size=4)
        batches = list(runner.predictions(inference.noise_stream(trained.setup, 7), 7))
    expected = (np.concatenate([batch["generated_data"] for batch in batches]) + 1) / 2
    np.testing.assert_allclose(model(name).generate(7), expected.clip(0, 1), atol=1e-5)


def test_labels_are_names_or_numbers(model):
    gan = model("conditional")
    by_class = np.stack([gan.generate(4, label=number) for number in range(3)])
    assert not np.allclose(by_class[0], by_class[1])
    np.testing.assert_array_equal(gan.generate(4, label="guinea_pig"), by_class[2])
    np.testing.assert_array_equal(gan.generate(4), by_class[[0, 1, 2, 0], range(4)])
    np.testing.assert_array_equal(gan.generate(label=["dog", 0, "2"]), by_class[[1, 0, 2], range(3)])


def test_a_vae_draws_from_its_prior(model):
    vae = model("vae")
    np.testing.assert_allclose(vae.generate(3, seed=2), vae.decode(vae.latents(3, seed=2)), atol=1e-6)
    np.testing.assert_allclose(vae.generate(3, truncation=0.5), vae.decode(vae.latents(3) / 2), atol=1e-6)
    np.testing.assert_allclose(vae.reconstruct(PIXELS), vae.decode(vae.encode(PIXELS)), atol=1e-6)


@pytest.mark.parametrize(
    ("name", "call", "message"),
    [
        ("dense_gan", lambda m: m.encode(PIXELS), "cannot encode. It can: generate, predict"),
        ("dense_gan", lambda m: m.reconstruct(PIXELS), "cannot reconstruct"),
        ("dense_gan", lambda m: m.generate(2, label=1), "not conditional"),
        ("dense_gan", lambda m: m.generate(-1), "count must be a whole number"),
        ("dense_gan", lambda m: m.generate(seed=1.5), "seed must be a whole number"),
        ("dense_gan", lambda m: m.generate(truncation=-1), "truncation must be 0 or more"),
        ("dense_gan", lambda m: m.generate(latent=np.zeros((2, 5))), r"shape \(N, 4\), not \(2, 5\)"),
        ("dense_gan", lambda m: m.generate(3, latent=np.zeros((2, 4))), "latent has 2 rows, for 3"),
        ("own_noise", lambda m: m.generate(truncation=0.5), "always draws its own noise"),
        ("conditional", lambda m: m.generate(label="dgo"), "Did you mean 'dog'"),
        ("conditional", lambda m: m.generate(label=3), "from 0 to 2, or a name: cat, dog"),
        ("conditional", lambda m: m.generate(3, label=[0, 1]), "label has 2 rows, for 3"),
        ("dense_autoencoder", lambda m: m.generate(), "cannot generate. It can: encode, decode, reconstruct"),
        ("dense_autoencoder", lambda m: m.encode(PIXELS[0]), "add a batch axis"),
        ("dense_autoencoder", lambda m: m.encode(["a.png"]), "a.png cannot be read"),
        ("dense_autoencoder", lambda m: m.encode(PIXELS / 127.5 - 1), "floats from 0 to 1"),
        ("dense_autoencoder", lambda m: m.encode(PIXELS * 1.0), "floats from 0 to 1"),
        ("dense_autoencoder", lambda m: m.decode(np.full((1, 5), np.nan)), "not finite"),
        ("dense_autoencoder", lambda m: m.predict(images=PIXELS), "takes image, but was given images"),
    ],
)
def test_mistakes_are_explained(model, name, call, message):
    with pytest.raises(UserError, match=message):
        call(model(name))


def test_any_checkpoint_loads_from_a_moved_folder_in_float32(run, model, tmp_path):
    shutil.copytree(run("dense_gan"), tmp_path / "moved [1]")
    folder = runs.save_run(tmp_path / "moved [1]", runs.DenseGAN(), step=9, precision="bfloat16")
    latest, earlier = load(folder), load(folder, checkpoint=5)
    assert (latest.step, earlier.step) == (9, 5)
    np.testing.assert_array_equal(earlier.generate(2), model("dense_gan").generate(2))
    assert not np.allclose(latest.generate(2), earlier.generate(2))


@pytest.mark.slow
@pytest.mark.estimator
def test_a_loaded_model_outlives_an_estimator(run, model, tmp_path):
    expected, loaded = model("averaged").generate(2), load(run("averaged"))
    tpugan.train(small_experiment(small_gan(), steps=1), model_dir=tmp_path, engine="estimator")
    np.testing.assert_array_equal(loaded.generate(2), expected)
