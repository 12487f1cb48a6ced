"""Keras architectures. Each holds settings, and builds a network when it is called with the data's spec."""

from tpugan.networks.architecture import Architecture
from tpugan.networks.biggan import BigGANDiscriminator, BigGANGenerator
from tpugan.networks.convolutional import ConvDecoder, ConvEncoder
from tpugan.networks.dcgan import (
    DCGANDiscriminator,
    DCGANGenerator,
    DeviationDiscriminator,
    SpectralDiscriminator,
)
from tpugan.networks.dense import DenseDecoder, DenseEncoder
from tpugan.networks.flow import FlowTransformer
from tpugan.networks.frames import FrameDecoder, FrameEncoder
from tpugan.networks.ldm import LDMDecoder, LDMEncoder
from tpugan.networks.lenet import LeNet
from tpugan.networks.modulated import ModulatedGenerator
from tpugan.networks.patch import PatchDiscriminator
from tpugan.networks.projected import ProjectedDiscriminator
from tpugan.networks.r3gan import R3GANDiscriminator, R3GANGenerator
from tpugan.networks.residual_coders import (
    ResidualDecoder,
    ResidualEncoder,
    ResidualTranslator,
    UpsamplingDecoder,
    VectorDecoder,
)
from tpugan.networks.sngan import SNGANDiscriminator, SNGANGenerator
from tpugan.networks.stylegan2 import StyleGAN2Discriminator, StyleGAN2Generator
from tpugan.networks.unet import UNet

__all__ = [
    "Architecture",
    "BigGANDiscriminator",
    "BigGANGenerator",
    "ConvDecoder",
    "ConvEncoder",
    "DCGANDiscriminator",
    "DCGANGenerator",
    "DenseDecoder",
    "DenseEncoder",
    "DeviationDiscriminator",
    "FlowTransformer",
    "FrameDecoder",
    "FrameEncoder",
    "LDMDecoder",
    "LDMEncoder",
    "LeNet",
    "ModulatedGenerator",
    "PatchDiscriminator",
    "ProjectedDiscriminator",
    "R3GANDiscriminator",
    "R3GANGenerator",
    "ResidualDecoder",
    "ResidualEncoder",
    "ResidualTranslator",
    "SNGANDiscriminator",
    "SNGANGenerator",
    "SpectralDiscriminator",
    "StyleGAN2Discriminator",
    "StyleGAN2Generator",
    "UNet",
    "UpsamplingDecoder",
    "VectorDecoder",
]
