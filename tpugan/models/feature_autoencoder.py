"""An autoencoder of pretrained features, which finds defects."""

from collections.abc import Collection, Mapping
from typing import Any, ClassVar

import numpy as np
import tensorflow as tf

from tpugan import console, step_context, tpu_random
from tpugan.config import Count, NonNegative, Size, Width
from tpugan.data.cache import Prepared
from tpugan.data.sources.base import some_of
from tpugan.data.spec import DataSpec
from tpugan.layers.base import Stack
from tpugan.layers.standardize import StandardizeByPosition
from tpugan.losses import mean_per_example
from tpugan.models.capabilities import Capabilities
from tpugan.models.heat import with_heat
from tpugan.models.model import Batch, Model, Objective, Tensors
from tpugan.models.network import Networks
from tpugan.optimizers import Adam, Optimizer
from tpugan.pretrained import Pretrained
from tpugan.pretrained.network import map_shapes

# The training examples are stored shuffled, so their first few are a fair sample.
_LOOKED_AT = 256


class FeatureAutoencoder(Model, kw_only=True):
    """Learns to give back the features of good pictures, one position at a time, so that its error marks what they
    never show (after Yang, Shi and Qi, 2020, arXiv:2012.07122).

    features, stages: the frozen network. The last two of its first `stages` maps are averaged over 3x3
        neighbourhoods, joined on the coarser one's grid, scaled to unit length, and standardised at each position.
    width, code_size: the units of each hidden layer, one before the code and two after, and of the code.
    noise: the deviation of the normal noise that training adds to the features, and learns to take out.
    peaks: a picture's score is the mean of this many of its largest errors.
    """

    features: Pretrained = Pretrained()
    stages: Count[int] = 3
    width: Width[int] = 256
    code_size: Size[int] = 64
    optimizer: Optimizer = Adam(1e-3)
    noise: NonNegative[float] = 0.0
    peaks: Count[int] = 1

    shown: ClassVar[tuple[str, ...]] = ("image", "heat_map")

    def capabilities(self) -> Capabilities:
        return super().capabilities().replace(detect=self.detect, output="heat_map")

    def make_networks(self, data: DataSpec) -> Mapping[str, tf.keras.layers.Layer]:
        dense, features = tf.keras.layers.Dense, self.features.layer(self.stages, self.pixel_range)
        channels = sum(shape[-1] for shape in map_shapes(self.features.name, 1, 1)[: self.stages][-2:])
        return {
            "features": features,
            "standardize": StandardizeByPosition(),
            "encoder": Stack([dense(self.width, "relu"), dense(self.code_size)]),
            "decoder": Stack([dense(self.width, "relu"), dense(self.width, "relu"), dense(channels)]),
        }

    def weights_from_data(self, data: Prepared) -> Mapping[str, np.ndarray]:
        if data.spec.class_count:
            labels = {int(x) for batch in data.read("train", 32, _LOOKED_AT) for x in batch["label"]}
            if len(names := [data.spec.class_names[x] for x in sorted(labels)]) > 1:
                console.warn(
                    f"Every training picture is learnt as a good one, and they are of several classes: "
                    f"{some_of(names)}. If some have defects, name the good ones with --set=data.keep_classes=NAME."
                )
        return {}

    def objectives(self) -> Mapping[str, Objective]:
        return {"reconstruction": Objective(("standardize", "encoder", "decoder"), self.optimizer)}

    def losses(self, networks: Networks, batch: Batch, objectives: Collection[str]) -> dict[str, Any]:
        return {"reconstruction_loss": mean_per_example(self._errors(networks, batch["image"]))}

    def detect(self, networks: Networks, images: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Each picture's score, and the errors at the picture's size."""
        return self._score_and_map(self._errors(networks, images), images)

    def evaluate(self, networks: Networks, batch: Batch) -> Tensors:
        errors = self._errors(networks, batch["image"])
        score, anomaly_map = self._score_and_map(errors, batch["image"])
        return {
            "reconstruction_loss": mean_per_example(errors),
            "anomaly_score": score,
            "anomaly_map": anomaly_map,
        }

    def predict(self, networks: Networks, batch: Batch) -> Tensors:
        score, anomaly_map = self.detect(networks, batch["image"])
        heat_map = with_heat(batch["image"], anomaly_map, batch.get("threshold"))
        return {"anomaly_score": score, "anomaly_map": anomaly_map, "heat_map": heat_map}

    def _errors(self, networks: Networks, images: tf.Tensor) -> tf.Tensor:
        """[N, height, width, 1] on the features' grid."""
        maps = networks.features(images)[-2:]
        strides = [-(-x.shape[1] // maps[-1].shape[1]) for x in maps]
        joined = tf.concat(
            [tf.nn.avg_pool2d(x, 3, s, "SAME") for x, s in zip(maps, strides, strict=True)], -1
        )
        features = networks.standardize(tf.math.l2_normalize(joined, -1))
        given = features
        if self.noise and step_context.current().training:
            given += tpu_random.normal(features.shape, "feature_noise", stddev=self.noise)
        return tf.reduce_mean(tf.square(networks.decoder(networks.encoder(given)) - features), -1, True)

    def _score_and_map(self, errors: tf.Tensor, images: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        positions = errors.shape[1:].num_elements()
        largest = tf.math.top_k(tf.reshape(errors, [-1, positions]), min(self.peaks, positions)).values
        return tf.reduce_mean(largest, 1), tf.image.resize(errors, images.shape[1:3])
