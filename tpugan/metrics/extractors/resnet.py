"""A ResNet's last feature map, averaged over the picture, as features."""

import tensorflow as tf

from tpugan.metrics.extractors.extractor import Extractor
from tpugan.metrics.extractors.imagenet_input import on_squares, resize_method
from tpugan.pretrained import weights
from tpugan.pretrained.network import Pretrained, open_network


def open_resnet(name: str, source: str) -> Extractor:
    """`source` is a safetensors file; the published weights if empty."""
    network, sha256 = open_network(Pretrained().replace(name=name, weights_file=source or None))
    with weights.loading(source or name, name):
        function = on_squares(lambda pictures: tf.reduce_mean([*network.maps(pictures)][-1], (1, 2)))
    return Extractor(name, sha256, resize_method(), function, batch_size=8)
