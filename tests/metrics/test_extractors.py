import functools
import http.server
import shutil
import threading

import numpy as np
import pytest
import tensorflow as tf

from tpugan.errors import UserError
from tpugan.metrics import Extractor, ImageSet, open_extractor, score_generated
from tpugan.metrics.extractors import inception

pytestmark = pytest.mark.both_versions

IMAGES = np.random.default_rng(0).integers(0, 256, (5, 10, 12, 3), np.uint8)


def save(folder, body, shape=(None, None, None, 3), dtype=tf.float32, gain=2.0, signature=True):
    module = tf.Module()
    module.gain = tf.Variable(gain)
    module.__call__ = tf.function(
        lambda images: body(module.gain * tf.reduce_mean(tf.cast(images, tf.float32), (1, 2))),
        input_signature=[tf.TensorSpec(shape, dtype)],
        autograph=False,
    )
    tf.saved_model.save(module, str(folder), signatures=module.__call__ if signature else {})
    return str(folder)


def like_inception(means):
    return {"pool_3": means[:, None, None], "logits": -means}


@pytest.fixture(scope="module")
def inception_folder(tmp_path_factory):
    return save(tmp_path_factory.mktemp("inception"), like_inception, signature=False)


@pytest.fixture(autouse=True)
def hub(tmp_path, monkeypatch):
    """Puts a loopback server in the hub's place. Yields the file that it serves, and the requests made."""
    requests = []

    class Handler(http.server.SimpleHTTPRequestHandler):
        def log_request(self, *_):
            requests.append(self.path)

    server = http.server.HTTPServer(("127.0.0.1", 0), functools.partial(Handler, directory=tmp_path))
    threading.Thread(target=server.serve_forever, args=(0.01,)).start()
    monkeypatch.setattr(inception, "HUB_ADDRESS", f"http://127.0.0.1:{server.server_port}/model.tar.gz")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setenv("TPUGAN_HOME", str(tmp_path / "home"))
    yield tmp_path / "model.tar.gz", requests
    server.shutdown()
    server.server_close()


def test_the_default_is_the_same_on_every_installation():
    # Recorded on TensorFlow 2.15 and checked on 2.22. A change makes every stored score incomparable.
    extractor = open_extractor()
    assert extractor.weights == "a238989fc9b970e5f659918cb01f130f265d792b3d3fe516d3da22f0b3b1ea72"
    pattern = (np.arange(150 * 40 * 3) ** 2 % 251).astype(np.uint8).reshape(1, 150, 40, 3)
    features = extractor(pattern)["features"].astype(np.float64)
    assert features.shape == (1, 544)
    assert [features.sum(), np.square(features).sum()] == pytest.approx([127.97983, 181.88345], rel=1e-5)


def test_the_default_sees_pictures_and_not_their_encoding():
    extractor, grey = open_extractor(), IMAGES[..., :1]
    colour = np.repeat(grey, 3, axis=-1)
    opaque, clear = (np.insert(colour, 3, alpha, axis=-1) for alpha in (255, 0))
    for first, second in ((grey, colour), (grey, opaque), (np.full_like(grey, 255), clear)):
        np.testing.assert_allclose(extractor(first)["features"], extractor(second)["features"], atol=1e-4)


def test_the_default_sees_grain_that_is_too_fine_for_a_small_copy():
    flat = np.full((1, 128, 128, 1), 100, np.uint8)
    grainy = (np.indices(flat.shape).sum(axis=0) % 2 * 60 + 70).astype(np.uint8)
    change = abs(np.subtract(*open_extractor()(np.concatenate([flat, grainy]))["features"]))
    assert change[:48].mean() > 20 * change[48:].mean()


def test_inception_gets_tf_gans_range_and_gives_fid(inception_folder):
    extractor = open_extractor(f"inception:{inception_folder}")
    expected = 2 * (IMAGES.mean(axis=(1, 2)) - 128) / 128
    np.testing.assert_allclose(extractor(IMAGES)["features"], expected, atol=1e-5)
    np.testing.assert_allclose(extractor(IMAGES)["logits"], -expected, atol=1e-5)
    scores = score_generated(ImageSet.of_arrays(IMAGES[..., :1]), ImageSet.of_arrays(IMAGES), extractor)
    assert scores.metrics["fid"] > 0
    assert scores.metrics["inception_score"] > 1


def test_inception_downloads_once_and_a_failure_leaves_nothing(inception_folder, hub, tmp_path):
    archive, requests = hub
    with pytest.raises(UserError, match=r"404.*inception:FOLDER"):
        open_extractor("inception")
    shutil.make_archive(str(tmp_path / "model"), "gztar", inception_folder)
    whole = archive.read_bytes()
    for content in (whole[: len(whole) // 2], b"<html>Sign in</html>"):
        archive.write_bytes(content)
        with pytest.raises(UserError, match="not a whole archive"):
            open_extractor("inception")
    assert not list((tmp_path / "home").glob("extractors/*"))

    archive.write_bytes(whole)
    requests.clear()
    for name in ("inception", f"inception:{inception.HUB_ADDRESS}"):
        assert open_extractor(name).identity == open_extractor(f"inception:{inception_folder}").identity
    assert requests == ["/model.tar.gz?tf-hub-format=compressed"]


@pytest.mark.parametrize(
    "options, expected",
    [
        ({}, IMAGES.mean(axis=(1, 2)) / 255),
        ({"signature": False, "dtype": tf.uint8}, IMAGES.mean(axis=(1, 2))),
        ({"shape": (2, 5, 6, 1)}, IMAGES.mean(axis=(1, 2)) @ [[0.299], [0.587], [0.114]] / 255),
    ],
)
def test_a_saved_model_gets_the_input_that_it_declares(tmp_path, options, expected):
    extractor = open_extractor(save(tmp_path / "net [1]", lambda means: means, **options))
    assert (extractor.distance_name, extractor.has_logits) == ("frechet_distance", False)
    np.testing.assert_allclose(extractor(IMAGES)["features"], 2 * expected, rtol=0.01)


def test_a_saved_models_identity_follows_its_weights(tmp_path):
    folder = save(tmp_path / "net", lambda means: {"hidden": means, "logits": means[:, :2]})
    before = open_extractor(folder)
    assert [rows.shape for rows in before(IMAGES).values()] == [(5, 3), (5, 2)]
    other = save(tmp_path / "other", lambda means: means, gain=3.0)
    shutil.copytree(f"{other}/variables", f"{folder}/variables", dirs_exist_ok=True)
    assert open_extractor(folder).weights != before.weights


def test_a_missing_or_unfit_extractor_is_named(tmp_path):
    two_outputs = save(tmp_path / "two", lambda means: {"a": means, "b": means})
    (tmp_path / "damaged").mkdir()
    (tmp_path / "damaged" / "saved_model.pb").write_text("cut short")
    for name, message in {
        "incepton": "Did you mean 'inception'",
        "dino:some/model": "Did you mean 'dinov2'",
        f"{tmp_path}/absent": "There is no folder",
        f"inception:{tmp_path}": "not a SavedModel",
        f"{tmp_path}/damaged": "Could not load",
        two_outputs: "named 'features'",
        f"inception:{two_outputs}": "not TF-GAN's Inception",
        save(tmp_path / "flat", lambda means: means, shape=(None, 4, 4)): "does not take images",
    }.items():
        with pytest.raises(UserError, match=message):
            open_extractor(name)


def test_features_that_are_not_finite_are_refused():
    with pytest.raises(UserError, match="finite features"):
        Extractor("diverged", "1", "none", lambda images: {"features": images * np.nan})(IMAGES)


def test_a_function_that_returns_bare_features_is_told_to_return_a_dict():
    with pytest.raises(UserError, match="a dict that holds 'features'"):
        Extractor("bare", "1", "none", lambda images: images.mean(axis=1))(IMAGES)
