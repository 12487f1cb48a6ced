import hashlib
import os

import numpy as np
import pytest
import tensorflow as tf
from pretrained import reference
from pretrained.resnet_by_hand import feature_maps, random_resnet

from tpugan import step_context
from tpugan.errors import UserError
from tpugan.metrics import open_extractor
from tpugan.pretrained import Pretrained, weights
from tpugan.pretrained.network import normalised, open_network

pytestmark = pytest.mark.both_versions
# One side is odd, and the other is at the second stride.
PICTURES = np.random.RandomState(0).rand(2, 21, 34, 3).astype(np.float32)


@pytest.mark.parametrize("name", ["resnet18", "resnet50"])
def test_a_resnet_gives_the_feature_maps_computed_by_hand(name, tmp_path):
    arrays = random_resnet(tmp_path / "weights", name, width=2, stages=4)
    network, _ = open_network(Pretrained(name, tmp_path / "weights"))
    maps = network.maps(tf.constant(normalised(PICTURES, (0, 1))))
    for found, expected in zip(maps, feature_maps(arrays, name, PICTURES, 4), strict=True):
        assert expected.any()
        np.testing.assert_allclose(found, expected, atol=1e-5 * expected.max())


def test_the_layer_takes_grey_pictures_in_its_range_and_has_no_variables(tmp_path):
    arrays, grey = random_resnet(tmp_path / "weights"), PICTURES[..., :1]
    layer = Pretrained(weights_file=tmp_path / "weights").layer(2, pixel_range=(-1, 1))
    for found, expected in zip(layer(2 * grey - 1), feature_maps(arrays, "resnet18", grey, 2), strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-5 * expected.max())
    assert not layer.weights


def test_the_extractor_averages_the_last_map(tmp_path):
    arrays = random_resnet(tmp_path / "weights", width=2, stages=4)
    images = np.random.RandomState(0).randint(0, 256, (1, 224, 224, 3)).astype(np.uint8)
    expected = feature_maps(arrays, "resnet18", images / 255, 4)[-1].mean((1, 2))
    features = open_extractor(f"resnet18:{tmp_path}/weights")(images)["features"]
    np.testing.assert_allclose(features, expected, atol=1e-5 * expected.max())


def test_unfit_weights_and_pictures_are_named(tmp_path):
    random_resnet(tmp_path / "whole")
    random_resnet(tmp_path / "narrow", width=2)
    random_resnet(tmp_path / "deeper", "resnet50", width=2)
    random_resnet(tmp_path / "cut")
    os.truncate(tmp_path / "cut", 5000)
    for name, file, stages, message in [
        ("resnet18", "absent", 1, "no file"),
        ("resnet18", "cut", 1, "is damaged"),
        ("resnet18", "narrow", 2, r"\[2, 4\] channels"),
        ("resnet18", "deeper", 1, "bottlenecks"),
        ("resnet18", "whole", 3, "lacks 'layer3"),
        ("resnet18", "whole", 5, "1 to 4 stages"),
        ("resnet50", "whole", 1, "lacks 'layer1.0.conv3"),
        ("dinov2", "whole", 1, "lacks 'embeddings"),
    ]:
        with pytest.raises(UserError, match=message):
            Pretrained(name, tmp_path / file).layer(stages)(PICTURES)
    with pytest.raises(UserError, match="1 or 3 channels"):
        Pretrained().layer()(np.zeros((1, 8, 8, 4), np.float32))


def test_a_download_is_of_the_pinned_revision_and_is_checked(tmp_path, monkeypatch):
    random_resnet(tmp_path / "other")
    asked = []

    def download(repository, name, revision):
        asked.append((repository, revision))
        return str(tmp_path / "other")

    monkeypatch.setattr("huggingface_hub.hf_hub_download", download)
    found = hashlib.sha256((tmp_path / "other").read_bytes()).hexdigest()
    with pytest.raises(UserError, match=f"begins {found[:12]}"):
        open_network(Pretrained("resnet18"))
    assert asked == [weights.RELEASES["resnet18"][:2]]


def test_with_no_hub_the_message_names_the_setting():
    with pytest.raises(UserError, match=r"timm/resnet50\.a1_in1k.*weights_file"):
        open_network(Pretrained("resnet50"))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["resnet18", "dinov2"])
def test_the_published_weights_give_the_recorded_maps(name, model_hub):

    maps = Pretrained(name).layer()(reference.PICTURES)
    with step_context.changed(builds=True):
        assert [x.shape for x in Pretrained(name).layer()(reference.PICTURES)] == [x.shape for x in maps]
    with np.load(reference.RECORDED) as recorded:
        np.testing.assert_allclose(reference.summary(maps), recorded[name], atol=1e-3, rtol=1e-4)
