"""The scores that an autoencoder gets on request: the likelihood, and the distance of its reconstructions."""

import numpy as np
import pytest
import tiny

import tpugan
from tpugan.metrics import ImageSet, open_extractor, score_generated
from tpugan.networks import DenseDecoder, DenseEncoder


def test_the_distance_is_between_the_pictures_and_their_reconstructions(autoencoder, run_eval):
    real = next(tpugan.data.prepare(tiny.FACES).read("validation", 100))["image"]
    output = np.rint(255 * tpugan.load(autoencoder).reconstruct(real)).astype(np.uint8)
    expected = score_generated(
        *map(ImageSet.of_arrays, (real, output)), open_extractor(), ["frechet_distance"]
    )
    result = run_eval(f"--model_dir={autoencoder}", "--features=random_conv")
    found = result["metrics"]["reconstruction_frechet_distance"]
    assert found == pytest.approx(expected.metrics["frechet_distance"], rel=1e-3)
    assert "psnr" in result["metrics"] and result["record"]["extractor"] == "random_conv"
    assert "ask for 'reconstruction_frechet_distance'" in run_eval(
        f"--model_dir={autoencoder}", "--metrics=frechet_distance", code=2
    )
    assert "is for a VAE" in run_eval(f"--model_dir={autoencoder}", "--metrics=nll", code=2)


@pytest.mark.slow
@pytest.mark.parametrize("engine", [*tiny.ENGINES, pytest.param("jax", marks=pytest.mark.jax)])
def test_the_likelihood_on_each_engine(engine, tmp_path):
    model = tpugan.VAE(encoder=DenseEncoder((), 3), decoder=DenseDecoder(()), latent_size=1)
    tpugan.train(tiny.small_experiment(model, steps=1), model_dir=tmp_path, engine=engine)
    found = tpugan.evaluate(tmp_path, metrics="nll", engine=engine, batch_size=4).metrics["nll"]
    # By quadrature over the one latent.
    real = next(tpugan.data.prepare(tiny.FACES).read("validation", 100))["image"].reshape(10, -1) / 255
    latent = np.linspace(-6, 6, 601)
    white = tpugan.load(tmp_path).decode(latent[:, None]).reshape(601, -1).astype(np.float64)
    joint = real @ np.log(white).T + (1 - real) @ np.log1p(-white).T - (latent**2 + np.log(2 * np.pi)) / 2
    assert found == pytest.approx(-np.mean(np.logaddexp.reduce(joint, 1) + np.log(0.02)), abs=0.05)
