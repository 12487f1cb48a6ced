"""Frozen pretrained networks, for discriminators, perceptual losses and scores."""

from tpugan.pretrained.lpips import LearnedWeights
from tpugan.pretrained.network import Pretrained

__all__ = ["LearnedWeights", "Pretrained"]
