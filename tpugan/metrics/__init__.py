"""Scores for generated and reconstructed images, and the feature extractors behind them."""

from tpugan.metrics.extractors import Extractor, open_extractor
from tpugan.metrics.generated import Scores, score_generated
from tpugan.metrics.image_set import ImageSet
from tpugan.metrics.reconstruction import reconstruction_scores

__all__ = ["Extractor", "ImageSet", "Scores", "open_extractor", "reconstruction_scores", "score_generated"]
