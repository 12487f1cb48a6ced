import os

import numpy as np
import pytest
from metrics.dinov2_reference import IMAGES, RECORDED, source_of, tiny_model

from tpugan.errors import UserError
from tpugan.metrics import open_extractor

pytestmark = pytest.mark.both_versions


@pytest.mark.parametrize(
    ("name", "tolerance"),
    [("plain", 1e-4), ("gated", 1e-4), pytest.param("small", 1e-3, marks=pytest.mark.slow)],
)
def test_the_features_are_those_recorded_from_transformers(name, tolerance, tmp_path, model_hub):
    features = open_extractor(f"dinov2:{source_of(name, tmp_path)}")(IMAGES)["features"]
    with np.load(RECORDED) as recorded:
        print(name, "largest difference", abs(features - recorded[name]).max())
        np.testing.assert_allclose(features, recorded[name], atol=tolerance, rtol=0)


def test_an_unfit_folder_is_named(tmp_path):
    cut = tiny_model(tmp_path / "cut")
    os.truncate(f"{cut}/model.safetensors", 5000)
    for folder, message in {
        tmp_path / "absent": "not a folder with config.json",
        tiny_model(tmp_path / "vit", model_type="vit"): "of type 'vit'",
        tiny_model(tmp_path / "deep", num_hidden_layers=3): "lacks 'encoder.layer.2",
        cut: "is damaged",
    }.items():
        with pytest.raises(UserError, match=message):
            open_extractor(f"dinov2:{folder}")


def test_a_failed_download_says_what_to_do(monkeypatch):
    def refuse(repository, name, revision):
        raise OSError(f"no {name} in {repository}")

    monkeypatch.setattr("huggingface_hub.hf_hub_download", refuse)
    with pytest.raises(UserError, match=r"in facebook/dinov2-small.*dinov2:FOLDER"):
        open_extractor("dinov2")
