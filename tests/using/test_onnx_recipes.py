"""Every built-in recipe goes to ONNX. The export itself compares ONNX Runtime's results with TensorFlow's."""

import numpy as np
import onnxruntime
import pytest
from pretrained.resnet_by_hand import random_resnet
from tpugan.experiments import list_experiments
from using import runs

import tpugan
from tpugan.checking.check import _expected_data
from tpugan.config.serialization import walk
from tpugan.experiment import Recipe
from tpugan.run.checkpoints import Checkpoints
from tpugan.run.record import Record
from tpugan.state import State

# Fewer channels and pixels leave the kinds of op as they are.
MOST = {"width": 8, "max_width": 8, "blocks": 1}


def small(experiment, folder):
    changes = [
        f"{path}={MOST[name]}"
        for path, value in walk(experiment)
        if isinstance(value, int)
        and value > MOST.get(name := path.rpartition(".")[2], value)
        and "autoencoder" not in path
    ]
    if (
        experiment.data.size
        and experiment.data.size[0] > 16
        and not isinstance(experiment.model, tpugan.NextFrame)
    ):
        changes.append("data.size=16x16")
    if isinstance(experiment.model, tpugan.FeatureAutoencoder):
        random_resnet(folder / "weights", stages=3)
        changes.append(f"model.features.weights_file={folder / 'weights'}")
        changes.append("data.size=64x64")
    return experiment.overridden(overrides=changes)


@pytest.mark.slow
@pytest.mark.parametrize("name", list_experiments())
def test_a_recipe_exports(name, tmp_path):
    experiment = small(runs.recipe_with_its_parts(name, tmp_path), tmp_path)
    spec = _expected_data(experiment)
    state = State(experiment.setup(spec), training=False)
    weights = {
        path: x + np.float32(np.random.uniform(0, 0.05, x.shape)) if x.dtype == np.float32 else x
        for path, x in state.read().items()
    }
    Record.without_data(Recipe(name, experiment), spec).write(str(tmp_path / "run"), None)
    Checkpoints(str(tmp_path / "run")).write(weights)
    (signature,) = tpugan.export(tmp_path / "run", tmp_path / "model.onnx").signatures.values()
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    assert {x.name for x in session.get_inputs()} == signature["inputs"].keys()
    assert {x.name for x in session.get_outputs()} == signature["outputs"].keys()
