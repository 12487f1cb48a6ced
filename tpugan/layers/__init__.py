"""Keras layers that give the same result on any number of replicas."""

from tpugan.layers.attention import SelfAttention
from tpugan.layers.batch_norm import BatchNorm
from tpugan.layers.conditioning import ConditionalBatchNorm, Projection
from tpugan.layers.instance_norm import InstanceNorm
from tpugan.layers.minibatch import MinibatchDeviation
from tpugan.layers.noise import Dropout, GaussianNoise, RandomLayer
from tpugan.layers.spectral import SpectralConv2D, SpectralDense

__all__ = [
    "BatchNorm",
    "ConditionalBatchNorm",
    "Dropout",
    "GaussianNoise",
    "InstanceNorm",
    "MinibatchDeviation",
    "Projection",
    "RandomLayer",
    "SelfAttention",
    "SpectralConv2D",
    "SpectralDense",
]
