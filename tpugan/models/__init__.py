"""Models: which networks there are, the objectives that train them, and their order within a step."""

from tpugan.models.autoencoder import Autoencoder
from tpugan.models.averaging import EMA
from tpugan.models.capabilities import Capabilities
from tpugan.models.classifier import Classifier
from tpugan.models.conditional_gan import ConditionalGAN
from tpugan.models.cyclegan import CycleGAN
from tpugan.models.denoising import DenoisingAutoencoder
from tpugan.models.feature_autoencoder import FeatureAutoencoder
from tpugan.models.flow import RectifiedFlow
from tpugan.models.frozen import Frozen
from tpugan.models.gan import GAN
from tpugan.models.iwae import IWAE
from tpugan.models.model import Histogram, Images, Model, Objective
from tpugan.models.next_frame import NextFrame
from tpugan.models.pairing import Pairing
from tpugan.models.pipeline import Pipeline
from tpugan.models.pix2pix import Pix2Pix
from tpugan.models.realism import LPIPS, Adversarial, Perceptual
from tpugan.models.spatial_vae import SpatialVAE
from tpugan.models.stylegan2 import StyleGAN2
from tpugan.models.vae import VAE
from tpugan.models.vqvae import VQVAE

__all__ = [
    "EMA",
    "GAN",
    "IWAE",
    "LPIPS",
    "VAE",
    "VQVAE",
    "Adversarial",
    "Autoencoder",
    "Capabilities",
    "Classifier",
    "ConditionalGAN",
    "CycleGAN",
    "DenoisingAutoencoder",
    "FeatureAutoencoder",
    "Frozen",
    "Histogram",
    "Images",
    "Model",
    "NextFrame",
    "Objective",
    "Pairing",
    "Perceptual",
    "Pipeline",
    "Pix2Pix",
    "RectifiedFlow",
    "SpatialVAE",
    "StyleGAN2",
]
