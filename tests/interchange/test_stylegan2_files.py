"""StyleGAN2's files, in and out, against their networks in NumPy."""

import json

import numpy as np
import pytest
import safetensors.numpy
import tensorflow as tf
from interchange import stylegan2_by_hand as by_hand
from interchange.stylegan2_by_hand import pytorch_file, rosinality_file, tensorflow_file
from methods.stepping import normal
from tiny import FACES, latest_weights
from torch_files import Call, Tensor
from using import runs

import tpugan
from tpugan import UserError
from tpugan.networks import StyleGAN2Discriminator, StyleGAN2Generator
from tpugan.run.trained import TrainedRun
from tpugan.state import State


def networks(classes=0, residual=True):
    generators = {"G": by_hand.generator(0, classes), "G_ema": by_hand.generator(1, classes)}
    return {**generators, "D": by_hand.discriminator(classes, residual)}


PLAIN, LABELLED = networks(), networks(3, residual=False)
LATENTS, LABELS = normal(2, by_hand.LATENT), [2, 0]


def imported(content, folder):
    (folder / "file.pkl").write_bytes(content)
    return tpugan.import_model(folder / "file.pkl", folder / "run")


def changed(role, **tensors):
    merged = {**PLAIN[role], **tensors}
    return {**PLAIN, role: {name: x for name, x in merged.items() if x is not None}}


@pytest.mark.parametrize(
    ("tensors", "write", "clamp"),
    [
        pytest.param(PLAIN, lambda x: pytorch_file(x, 1.5), 1.5, marks=pytest.mark.both_versions),
        (LABELLED, lambda x: tensorflow_file(x, conv_clamp=2, resample_kernel=[1, 3, 3, 1]), 2),
        (PLAIN, rosinality_file, np.inf),
    ],
    ids=["pytorch", "tensorflow", "rosinality"],
)
def test_each_kind_of_file_gives_its_own_pictures_and_scores(tensors, write, clamp, tmp_path):
    run = TrainedRun(imported(write(tensors), tmp_path).model_dir)
    state = State(run.setup, training=False)
    state.assign(run.weights())
    labels = LABELS if tensors is LABELLED else [None, None]
    inputs = {"latent": tf.constant(LATENTS), "label": tf.constant(LABELS)}
    for role, name in (("G", "generator"), ("G_ema", "averaged_generator")):
        styles = [by_hand.style(tensors[role], *x) for x in zip(LATENTS, labels, strict=True)]
        pictures = np.float32([by_hand.picture(tensors[role], x, clamp) for x in styles])
        np.testing.assert_allclose(state.networks[name](inputs), pictures, atol=1e-4)
    scores = run.setup.model.discriminate(state.networks, tf.constant(pictures), inputs)["scores"]
    expected = [by_hand.score(tensors["D"], *x, clamp) for x in zip(pictures, labels, strict=True)]
    np.testing.assert_allclose(scores[:, 0], expected, atol=1e-4)
    centre = run.setup.model.mean_style(state.networks, inputs)[0]
    if write is rosinality_file:  # It stores none.
        drawn = np.array([by_hand.style(tensors["G_ema"], x) for x in normal(2000, by_hand.LATENT)])
        np.testing.assert_allclose(centre, drawn.mean(0), atol=0.1 * drawn.std(0).max())
    else:
        np.testing.assert_allclose(centre, tensors["G_ema"]["mapping.w_avg"], atol=1e-5)


@pytest.mark.parametrize("tensors", [PLAIN, LABELLED], ids=["plain", "labelled"])
def test_an_export_returns_every_tensor_and_the_settings(tensors, tmp_path):
    tpugan.export(
        imported(pytorch_file(tensors, 256), tmp_path).model_dir, tmp_path / "out", format="stylegan2"
    )
    for role, given in tensors.items():
        found = safetensors.numpy.load_file(tmp_path / "out" / f"{role}.safetensors")
        assert found.keys() == given.keys()
        for name, values in given.items():
            if name == "mapping.w_avg":
                np.testing.assert_allclose(found[name], tensors["G_ema"][name], rtol=1e-6)
            else:
                np.testing.assert_array_equal(found[name], values, name, strict=True)
    settings = json.loads((tmp_path / "out" / "stylegan2.json").read_text())
    data = {"c_dim": 3 * (tensors is LABELLED), "img_resolution": 16, "img_channels": 3}
    channels = {"channel_base": 32, "channel_max": 4, "conv_clamp": 256}
    mapping = {"mapping_kwargs": {"num_layers": 2}}
    assert settings["G"] == {"z_dim": 3, "w_dim": 5, **data, **mapping, "synthesis_kwargs": channels}
    assert settings["D"] == {
        **data,
        **channels,
        "architecture": "resnet" if tensors is PLAIN else "orig",
        "mapping_kwargs": {"num_layers": 8 if tensors is PLAIN else 0},
        "epilogue_kwargs": {"mbstd_group_size": 2},
    }


def test_a_bundle_exports_its_generator(tmp_path):
    tpugan.export(imported(pytorch_file(PLAIN), tmp_path).model_dir, tmp_path / "bundle", format="bundle")
    tpugan.export(tmp_path / "bundle", tmp_path / "out", format="stylegan2")
    assert not (tmp_path / "out" / "D.safetensors").exists()
    for role in ("G", "G_ema"):
        found = safetensors.numpy.load_file(tmp_path / "out" / f"{role}.safetensors")
        for name, values in PLAIN["G_ema"].items():
            np.testing.assert_array_equal(found[name], values, name)


def test_a_lone_generator_fills_both_and_the_notes_say_what_is_missing(tmp_path):
    mean = Tensor(normal(by_hand.STYLE))
    result = imported(
        rosinality_file({"G_ema": PLAIN["G_ema"]}, latent_avg=mean, g_optim={"x": mean}), tmp_path
    )
    weights = latest_weights(result.model_dir)
    for name in (x for x in weights if x.startswith("generator/")):
        np.testing.assert_array_equal(weights[name], weights[f"averaged_{name}"])
    np.testing.assert_array_equal(weights["style_totals/value"], [[*mean.values, 1]])
    for words, note in zip(
        ("'g_optim' is left out", "one generator", "no discriminator"), result.notes, strict=True
    ):
        assert words in note


def test_another_mapping_rate_is_folded_into_the_weights(tmp_path):
    rates = {role: {"mapping.fc0.": {"bias_gain": 0.1}} for role in ("G", "G_ema")}
    weights = latest_weights(imported(pytorch_file(PLAIN, attributes=rates), tmp_path).model_dir)
    np.testing.assert_allclose(
        weights["generator/mapping/layers/1/bias"], 10 * PLAIN["G"]["mapping.fc1.bias"]
    )


def with_attribute(role, layer, **attributes):
    return lambda: pytorch_file(PLAIN, attributes={role: {layer: attributes}})


def with_tensor(role, name, values):
    return lambda: pytorch_file(changed(role, **{name: None if values is None else np.float32(values)}))


@pytest.mark.parametrize(
    ("write", "words"),
    [
        (with_attribute("G", "synthesis.b8.", architecture="resnet"), "G.synthesis.b8.architecture='resnet'"),
        (with_attribute("D", "b8.", architecture="skip"), "architecture='skip'.*only 'resnet' or 'orig'"),
        (with_attribute("G_ema", "mapping.fc1.", activation="linear"), "activation='linear'"),
        (with_attribute("G", "synthesis.b8.conv0.", use_noise=False), "use_noise=False"),
        (with_attribute("D", "b4.mbstd.", num_channels=2), "num_channels=2"),
        (with_attribute("D", "b8.conv0.", conv_clamp=5), "differ in conv_clamp"),
        (with_tensor("G", "synthesis.b8.resample_filter", np.ones((4, 4))), "another resample_filter"),
        (with_tensor("G", "synthesis.input.freqs", [1]), "StyleGAN3"),
        (with_tensor("G_ema", "synthesis.b16.conv1.bias", np.ones(3)), r"\[4, 4, 3\] channels.*channel_base"),
        (with_tensor("G_ema", "mapping.fc0.bias", np.ones(7)), "layer_features=7"),
        (with_tensor("D", "b8.attention.weight", [1]), "no place for, such as 'b8.attention.weight'"),
        (with_tensor("G", "synthesis.b8.conv0.bias", None), "lacks the tensor synthesis.b8.conv0.bias"),
        (with_tensor("G_ema", "synthesis.b8.conv0.noise_const", None), "lacks the tensor .*noise_const"),
        (with_tensor("G_ema", "synthesis.b4.torgb.bias", None), "not a whole StyleGAN2: it lacks"),
        (lambda: tensorflow_file(PLAIN, "G_style"), "build_func_name='G_style'"),
        (lambda: tensorflow_file(PLAIN, architecture="orig"), "G.architecture='orig'"),
        (lambda: tensorflow_file(PLAIN, nonlinearity="relu"), "nonlinearity='relu'"),
        (lambda: tensorflow_file(PLAIN, use_pagan=True), "use_pagan=True, a setting that"),
        (
            lambda: rosinality_file(PLAIN, args=Call("argparse.Namespace", state={"arch": "swagan"})),
            "arch='swagan'",
        ),
    ],
)
def test_another_architecture_is_refused_with_what_differs(write, words, tmp_path):
    with pytest.raises(UserError, match=words):
        imported(write(), tmp_path)
    assert not (tmp_path / "run").exists()


def test_a_file_that_would_run_code_is_refused(tmp_path):
    with pytest.raises(UserError, match=r"mkdir.*could run code"):
        imported(pytorch_file(PLAIN, augment_pipe=Call("os.mkdir", str(tmp_path / "ran"))), tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["file.pkl"]


def test_what_their_networks_cannot_hold_is_not_exported(tmp_path):
    sizes = {"width": 2, "mapping_layers": 1}
    styled = tpugan.StyleGAN2(
        generator=StyleGAN2Generator(**sizes, style_size=2),
        discriminator=StyleGAN2Discriminator(**sizes),
        ema=None,
    )
    for name, model, words in (
        ("wide", styled, "2 levels for 8x12"),
        ("dense", runs.DenseGAN(), "This DenseGAN is not"),
    ):
        run = runs.save_run(tmp_path / name, model, FACES.replace(size=(8, 12)))
        with pytest.raises(UserError, match=words):
            tpugan.export(run, tmp_path / "out", format="stylegan2")
        assert not (tmp_path / "out").exists()


@pytest.mark.slow
def test_an_import_runs_from_onnx_with_its_constant_noise(tmp_path):
    import onnxruntime

    run = imported(pytorch_file(LABELLED, 2), tmp_path).model_dir
    session = onnxruntime.InferenceSession(tpugan.export(run, tmp_path / "model.onnx").out)
    (found,) = session.run(None, {"latent": LATENTS[[0, 1, 0]], "label": np.int32([2, 0, 2])})
    styles = [by_hand.style(LABELLED["G_ema"], *x) for x in zip(LATENTS, LABELS, strict=True)]
    expected = np.array([by_hand.picture(LABELLED["G_ema"], x, 2) for x in styles])
    np.testing.assert_allclose(found, np.clip(expected[[0, 1, 0]] / 2 + 0.5, 0, 1), atol=1e-4)
