"""Each picture model compiles with XLA in bfloat16 and takes any batch size; one of them learns."""

import numpy as np
import pytest
import tensorflow as tf

import tpugan
from tpugan import steps
from tpugan.models.noise import Gaussian, Mixed, Poisson
from tpugan.networks import (
    PatchDiscriminator,
    ResidualDecoder,
    ResidualEncoder,
    ResidualTranslator,
    UNet,
    VectorDecoder,
)
from tpugan.step_context import Replicas

ENCODER, DECODER = ResidualEncoder(4, 1, blocks=0, code_channels=3), ResidualDecoder(4, 1, blocks=0)
PATCHES = PatchDiscriminator(2, norm="none")
MODELS = {
    "denoising": tpugan.DenoisingAutoencoder(
        encoder=ENCODER,
        decoder=DECODER,
        noise=Mixed((Gaussian((0.05, 0.2), proportion=0.5), Poisson((3, 30)))),
    ),
    "vae": tpugan.VAE(encoder=ENCODER, decoder=VectorDecoder(4, 1), latent_size=3, beta_warmup=2),
    "vqvae": tpugan.VQVAE(
        encoder=ENCODER,
        decoder=DECODER,
        codebook_size=6,
        adversarial=tpugan.Adversarial(adaptive=False, discriminator=PATCHES),
    ),
    "pix2pix": tpugan.Pix2Pix(generator=UNet(2, 2, dropout=0.3), discriminator=PatchDiscriminator(2)),
    "cyclegan": tpugan.CycleGAN(
        generator=ResidualTranslator(2, 1, blocks=0, norm="none"), discriminator=PATCHES, identity_weight=0
    ),
}
SHAPE = (8, 6, 3)


@pytest.mark.slow
@pytest.mark.parametrize(
    "name",  # CycleGAN's is the slowest to compile, and has pix2pix's layers but for the reflection.
    [name if name == "cyclegan" else pytest.param(name, marks=pytest.mark.both_versions) for name in MODELS],
)
def test_a_step_compiled_in_bfloat16_is_near_the_plain_one(trial, name):
    plain, half = (trial(MODELS[name], SHAPE, SHAPE, precision=p) for p in ("float32", "bfloat16"))

    @tf.function(jit_compile=True, autograph=False)
    def step(features):
        return steps.train_step(half.state, features, Replicas(), frozenset())

    start, expected, logs = half.state.read(), plain.train(), step(half.tensors())
    for objective, updater in half.state.updaters.items():
        loss = f"{objective}_loss"
        np.testing.assert_allclose(logs[f"scalar/{loss}"], expected[loss], rtol=0.02, atol=0.005)
        assert any((half.weight(path) != start[path]).any() for path in updater.variables)
    assert all(np.isfinite(values).all() for values in half.state.read().values())

    specs = {key: tf.TensorSpec([None, *x.shape[1:]], x.dtype) for key, x in half.tensors().items()}
    for infer in (steps.eval_step, steps.predict_step):
        traced = tf.function(lambda features, infer=infer: infer(half.state, features), autograph=False)
        outputs = traced.get_concrete_function(specs).structured_outputs
        assert all(x.shape[1:].is_fully_defined() and x.dtype != tf.bfloat16 for x in outputs.values())


@pytest.mark.slow
def test_the_denoiser_learns_to_clean_a_users_picture(tmp_path):
    overrides = ["data.size=16x16", "model.noise=Gaussian(0.3)", "model.optimizer.learning_rate=0.004"]
    result = tpugan.train(
        "denoising_ae",
        model_dir=tmp_path,
        data="toy_faces:300",
        steps=150,
        overrides=overrides,
        engine="distribute",
    )
    assert result.metrics["psnr"] > result.metrics["noisy_psnr"] + 5
    clean = (
        next(tpugan.data.prepare(tpugan.Data("toy_faces:300", (16, 16), 1)).read("test", 30))["image"] / 255
    )
    noisy = np.clip(clean + np.random.default_rng(0).normal(0, 0.3, clean.shape), 0, 1)
    cleaned = tpugan.load(tmp_path).reconstruct(noisy)
    assert np.mean((cleaned - clean) ** 2) < np.mean((noisy - clean) ** 2) / 10**0.5
