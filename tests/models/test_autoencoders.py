"""The autoencoders' losses against NumPy, with networks of one dense layer."""

import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose

from tpugan import UserError, tpu_random
from tpugan.models import VAE, VQVAE, Adversarial, Autoencoder, DenoisingAutoencoder
from tpugan.models.noise import Gaussian
from tpugan.optimizers import SGD
from tpugan.steps.inference import infer

PICTURE = (1, 2, 3)
PIXEL_LOSSES = {
    "l2": lambda real, made: (real - made) ** 2,
    "l1": lambda real, made: np.abs(real - made),
    "cross_entropy": lambda real, made: -real * np.log(made) - (1 - real) * np.log(1 - made),
}


def sigmoid(values):
    return 1 / (1 + np.exp(-values))


def normal(shape, name, mode):
    with tpu_random.at_offsets(tf.range(shape[0]), seed=1, mode=mode, consecutive=True):
        return tpu_random.normal(shape, name).numpy()


@pytest.fixture
def coders(dense):
    return {"encoder": dense(2), "decoder": dense(3, "sigmoid")}


def decoded(run, code):
    return sigmoid(run.dense("decoder", code))


@pytest.mark.parametrize("loss", PIXEL_LOSSES)
def test_reconstruction_losses(trial, coders, loss):
    run = trial(Autoencoder(**coders, loss=loss))
    real = run.pixels("image")
    expected = PIXEL_LOSSES[loss](real, decoded(run, run.dense("encoder", real))).mean(PICTURE)
    assert_allclose(run.evaluate()["reconstruction_loss"], expected, rtol=1e-5)


def test_cross_entropy_is_finite_for_a_saturated_output():
    loss = Autoencoder(loss="cross_entropy").reconstruction_loss(tf.eye(2), tf.constant([[1.0, 0.0]] * 2))
    assert_allclose(loss, [0, -np.log(1e-7)], rtol=1e-5)


class TestDenoiser:
    @pytest.fixture
    def run(self, trial, coders):
        return trial(DenoisingAutoencoder(**coders, noise=Gaussian(0.2), loss="l1"))

    def noisy_and_denoised(self, run, mode):
        clean = run.pixels("image")
        noisy = np.clip(clean + 0.2 * normal(clean.shape, "noise/gaussian", mode), 0, 1)
        return noisy, decoded(run, run.dense("encoder", noisy))

    def test_it_learns_the_clean_picture_from_the_noisy_one(self, run):
        expected = np.abs(self.noisy_and_denoised(run, "train")[1] - run.pixels("image")).mean()
        assert_allclose(run.train()["reconstruction_loss"], expected, rtol=1e-5)

    def test_evaluation_scores_both_input_and_output_against_the_clean_picture(self, run):
        clean, (noisy, denoised) = run.pixels("image"), self.noisy_and_denoised(run, "eval")
        results = run.evaluate()
        assert_allclose(results["real_data"], clean, atol=1e-6)
        assert_allclose(results["reconstruction"], denoised, atol=1e-6)
        assert_allclose(
            results["noisy_psnr"], -10 * np.log10(((noisy - clean) ** 2).mean(PICTURE)), rtol=1e-5
        )

    def test_a_users_picture_gets_no_more_noise_but_the_sheets_do(self, run):
        predictions = run.predict()
        code = run.dense("encoder", run.pixels("image"))
        assert_allclose(predictions["code"], code, atol=1e-6)
        assert_allclose(predictions["reconstruction"], decoded(run, code), atol=1e-6)
        shown = [predictions[name] for name in run.model.shown[1:]]
        assert_allclose(shown, self.noisy_and_denoised(run, "predict"), atol=1e-6)

    def test_data_that_is_not_pictures_is_refused(self, trial, coders):
        with pytest.raises(UserError, match="needs pictures"):
            trial(DenoisingAutoencoder(**coders), shape=(3,))


class TestVAE:
    @pytest.fixture
    def run(self, trial, dense):
        model = VAE(encoder=dense(5), decoder=dense(6, "sigmoid"), latent_size=2, beta=4, beta_warmup=10)
        return trial(model, shape=(6,))

    def posterior(self, run):
        return np.split(run.dense("posterior/layers/1", run.dense("encoder", run.pixels("image"))), 2, axis=1)

    def test_the_loss_is_the_negative_bound_with_beta(self, run):
        mean, log_variance = self.posterior(run)
        deviation = np.exp(log_variance / 2)
        made = decoded(run, mean + deviation * normal(mean.shape, "code", "eval"))
        distortion = PIXEL_LOSSES["cross_entropy"](run.pixels("image"), made).sum(1)
        # The divergence by quadrature, so as not to repeat the model's closed form.
        unit = np.linspace(-8, 8, 1601)[:, None, None]
        density = np.exp(-(unit**2) / 2) / np.sqrt(2 * np.pi)
        log_ratio = ((mean + deviation * unit) ** 2 - unit**2) / 2 - np.log(deviation)
        divergence = (density * log_ratio).sum((0, 2)) * 0.01
        results = run.evaluate()
        assert_allclose(results["kl"], divergence, rtol=1e-4)
        assert_allclose(results["autoencoder_loss"], distortion + 4 * divergence, rtol=1e-5)
        assert_allclose(results["code"], mean, atol=1e-6)
        assert_allclose(results["reconstruction"], decoded(run, mean), atol=1e-6)

    @pytest.mark.parametrize(("step", "beta"), [(0, 0), (5, 2), (50, 4)])
    def test_beta_warms_up(self, run, step, beta):
        run.state.step.assign(step)
        logs = run.train()
        assert_allclose(logs["autoencoder_loss"], logs["reconstruction_loss"] + beta * logs["kl"], rtol=1e-5)

    def test_it_generates_from_the_prior_or_a_given_latent(self, run):
        given = np.ones((4, 2), np.float32)
        for changes, latent in (({}, normal((4, 2), "latent", "predict")), ({"latent": given}, given)):
            made = infer(run.state, run.model.generate, run.tensors(**changes), 1, "predict")
            assert_allclose(made["generated_data"], decoded(run, latent), atol=1e-6)


class TestVQVAE:
    def forward(self, run):
        encoded, vectors = run.dense("encoder", run.pixels("image")), run.weight("codebook/vectors")
        indices = np.linalg.norm(encoded[..., None, :] - vectors, axis=-1).argmin(-1)
        return encoded, indices, vectors[indices], decoded(run, vectors[indices])

    def test_losses_and_predictions(self, trial, coders):
        run = trial(VQVAE(**coders, codebook_size=8, commitment=0.5))
        run.train()  # Spreads the codes over the data.
        encoded, indices, code, made = self.forward(run)
        expected = ((made - run.pixels("image")) ** 2).mean(PICTURE) + 0.5 * ((encoded - code) ** 2).mean(
            PICTURE
        )
        assert_allclose(run.evaluate()["autoencoder_loss"], expected, rtol=1e-5)
        predictions = run.predict()
        assert len(np.unique(indices)) > 2
        np.testing.assert_array_equal(predictions["indices"], indices)
        assert_allclose(predictions["code"], code)
        assert list(run.state.networks) == ["encoder", "decoder", "codebook", "variance"]

    def test_the_decoders_gradient_goes_straight_through_to_the_encoder(self, trial, coders):
        run = trial(VQVAE(**coders, codebook_size=8, commitment=0.5, optimizer=SGD(1.0)))
        encoded, _, code, made = self.forward(run)
        at_logits = 2 * (made - run.pixels("image")) * made * (1 - made) / made.size
        at_encoded = at_logits @ run.weight("decoder/kernel").T + 0.5 * 2 * (encoded - code) / code.size
        expected = run.weight("encoder/bias") - at_encoded.sum((0, 1, 2))
        run.train()
        assert_allclose(run.weight("encoder/bias"), expected, rtol=1e-4, atol=1e-7)

    def test_the_adversarial_loss_joins_at_its_start(self, trial, coders, dense):
        run = trial(
            VQVAE(**coders, adversarial=Adversarial(0.3, start=2, adaptive=False, discriminator=dense(1)))
        )
        on_real, on_made = (
            run.dense("discriminator", 2 * x - 1) for x in (run.pixels("image"), self.forward(run)[3])
        )
        hinge = np.maximum(1 - on_real, 0) + np.maximum(1 + on_made, 0)
        for step, weight in ((1, 0), (2, 0.3)):
            run.state.step.assign(step)
            results = run.evaluate()
            plain = results["reconstruction_loss"] + 0.25 * results["commitment_loss"]
            assert_allclose(results["autoencoder_loss"], plain - weight * on_made.mean(PICTURE), atol=1e-6)
            assert_allclose(results["discriminator_loss"], hinge.mean(PICTURE), rtol=1e-5)


@pytest.mark.parametrize(
    ("kind", "name", "value"),
    [
        (VAE, "beta", -1),
        (VAE, "latent_size", 0),
        (VQVAE, "codebook_size", 0),
        (VQVAE, "codebook_decay", 1),
        (VQVAE, "commitment", -1),
    ],
)
def test_senseless_settings_are_refused(kind, name, value):
    with pytest.raises(UserError, match=f"{kind.__name__}.{name} must be"):
        kind(**{name: value})
