import json

import pytest
import tensorflow as tf
from tpugan.experiments import list_experiments

from tpugan import GAN, Data, Experiment, UserError
from tpugan.config.serialization import from_json, to_json
from tpugan.data import describe
from tpugan.experiment import load_recipe
from tpugan.losses import Wasserstein
from tpugan.optimizers import SGD, CosineDecay
from tpugan.penalties import GradientPenalty
from tpugan.state import State

BASE = Experiment(GAN(), Data("toy_faces"))


@pytest.mark.both_versions
@pytest.mark.parametrize(
    ("assignments", "read", "expected"),
    [
        (["steps=1e3"], lambda e: e.steps, 1000),
        (["model.joint=true"], lambda e: e.model.joint, True),
        (["model.loss=wasserstein"], lambda e: e.model.loss, Wasserstein()),
        (["model.generator.width = 8"], lambda e: e.model.generator.width, 8),
        (["data.size=32x48"], lambda e: e.data.size, (32, 48)),
        (["data.source=my (1), 2.txt"], lambda e: e.data.source, "my (1), 2.txt"),
        (["data.label=2020", "data.label=none"], lambda e: e.data.label, None),
        (["precision=bfloat16"], lambda e: e.precision, "bfloat16"),
        (
            ["model.generator_optimizer=SGD(CosineDecay(0.1, 50), momentum=0.5)"],
            lambda e: e.model.generator_optimizer,
            SGD(CosineDecay(0.1, 50), 0.5),
        ),
        (
            ["model.penalties=gradient_penalty", "model.penalties.0.every=4"],
            lambda e: e.model.penalties,
            (GradientPenalty(every=4),),
        ),
    ],
)
def test_overrides(assignments, read, expected):
    assert read(BASE.overridden(overrides=assignments)) == expected


@pytest.mark.parametrize(
    ("assignment", "message"),
    [
        ("bach_size=3", "Did you mean 'batch_size'"),
        ("latent_size=3", "Did you mean 'model.latent_size'"),
        ("model.loss=waserstein", "Did you mean 'Wasserstein'"),
        ("model.generator_optimizer=Adam(beta_1=0)", "Did you mean 'beta1'"),
        ("precision=bfloat", "Did you mean 'bfloat16'"),
        ("batch_size=many", "must be a whole number, not 'many'"),
        ("batch_size=0", "must be above 0"),
        ("model.joint=1", "True or False"),
        ("steps", "KEY=VALUE"),
        ("on_accelerator=[]", "cannot change on_accelerator"),
        ("steps=__import__('os').getpid()", "must be a whole number"),
    ],
)
def test_mistaken_overrides(assignment, message):
    with pytest.raises(UserError, match=message):
        BASE.overridden(overrides=[assignment])


@pytest.mark.both_versions
@pytest.mark.parametrize("name", list_experiments())
def test_built_in_experiments_are_described_and_survive_json(name):
    experiment = load_recipe(name).experiment
    assert list_experiments()[name]
    assert from_json(json.loads(json.dumps(to_json(experiment)))) == experiment


@pytest.mark.both_versions
@pytest.mark.parametrize(
    ("name", "parameters"),
    [
        ("celeba_ae", 7_664_643),
        # Dense, two batch norms and two transposed convolutions; then two convolutions and a dense layer.
        ("fashion_dcgan", 64 * 6272 + 2 * (128 + 64) + 16 * 128 * 64 + 1025 + 1088 + 131_200 + 6273),
    ],
)
def test_fixed_recipes_have_their_size(name, parameters):
    experiment = load_recipe(name).experiment
    state = State(experiment.setup(describe(experiment.data)), training=False)
    assert sum(state.parameter_counts().values()) == parameters


@pytest.mark.both_versions
def test_mistakes_in_a_subclass_are_named():
    with pytest.raises(UserError, match="annotated class attribute"):
        type("Mine", (GAN,), {"__init__": lambda self: None})
    with pytest.raises(UserError, match="is a Keras layer"):
        GAN(generator=tf.keras.layers.Dense(3))


@pytest.mark.both_versions
@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("x = 1\n1 / 0", "line 2: ZeroDivisionError"),
        ("x = (", "SyntaxError"),
        ("x = 1", "must define `experiment"),
    ],
)
def test_mistakes_in_a_file_are_named(code, message, tmp_path):
    (tmp_path / "mine.py").write_text(code)
    with pytest.raises(UserError, match=message):
        load_recipe(tmp_path / "mine.py")
