from pretrained.resnet_by_hand import random_resnet

from tpugan import IWAE, VQVAE, Adversarial, Data, FeatureAutoencoder, Perceptual, SpatialVAE
from tpugan.losses import LeastSquares
from tpugan.networks import (
    DenseDecoder,
    DenseEncoder,
    LDMDecoder,
    LDMEncoder,
    PatchDiscriminator,
    ResidualDecoder,
    ResidualEncoder,
)
from tpugan.pretrained import Pretrained

CODERS = {
    "encoder": ResidualEncoder(4, 1, blocks=0, code_channels=2),
    "decoder": ResidualDecoder(4, 1, blocks=0),
}
LDM = {"widths": (4,), "blocks": 1, "groups": 2}


def features(folder, stages):
    random_resnet(folder / "weights", stages=stages)
    return Pretrained(weights_file=folder / "weights")


def spatial_vae(folder):
    model = SpatialVAE(
        **CODERS,
        loss="l2",
        latent_size=2,
        beta=0.01,
        perceptual=Perceptual(0.1, features(folder, 1), stages=1),
        adversarial=Adversarial(
            start=1, discriminator=PatchDiscriminator(2, norm="none", reference=False), loss=LeastSquares()
        ),
    )
    return {"model": model, "learning_rate": 1e-3}


def feature_autoencoder(folder):
    model = FeatureAutoencoder(features=features(folder, 2), stages=2, width=4, code_size=2)
    return {"model": model, "data": Data("toy_faces:64", size=(18, 12), channels=3)}


CASES = {
    "iwae": {
        "model": IWAE(encoder=DenseEncoder((4,), None), decoder=DenseDecoder((4,)), latent_size=2, k=3),
        "learning_rate": 1e-3,
    },
    "scalar_quantizer": {"model": VQVAE(**CODERS, scalar_levels=(7, 5), normalize_error=True)},
    "spatial_vae": spatial_vae,
    "ldm_decoder": {
        "model": SpatialVAE(
            encoder=LDMEncoder(**LDM, attention=False),
            decoder=LDMDecoder(**LDM),
            loss="l2",
            freeze_encoder=True,
        ),
        "steps": 2,
    },
    "feature_autoencoder": feature_autoencoder,
}
