"""The parts that make any autoencoder's reconstructions look real, where a pixel loss alone blurs them."""

from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from tpugan import replicas, step_context, tpu_random
from tpugan.config import Config, Count, NonNegative
from tpugan.errors import UserError
from tpugan.losses import Hinge, Loss, mean_per_example
from tpugan.models.network import Network
from tpugan.networks import PatchDiscriminator
from tpugan.networks.architecture import NetworkMaker
from tpugan.pretrained import LearnedWeights, Pretrained


class Perceptual(Config):
    """The squared distance between two pictures' features, scaled to unit length at each position. It is averaged
    over positions and summed over `stages` maps. `LPIPS` also weighs each channel.
    """

    weight: NonNegative[float] = 1.0
    features: Pretrained = Pretrained()
    stages: Count[int] = 3

    def distance(self, features: Network, real: tf.Tensor, reconstruction: tf.Tensor) -> tf.Tensor:
        # The epsilon bounds the gradient where a ReLU has left nothing.
        first, second = (
            [tf.math.l2_normalize(x, -1, 1e-6) for x in features(y)] for y in (real, reconstruction)
        )
        maps = zip(first, second, self._channel_weights(), strict=True)
        return tf.add_n([mean_per_example(tf.reduce_sum(w * tf.square(a - b), -1)) for a, b, w in maps])

    def _channel_weights(self) -> Sequence[np.ndarray | float]:
        return [1.0] * self.stages


class LPIPS(Perceptual):
    """The perceptual distance on VGG-16, with the channel weights that Zhang et al. (2018, arXiv:1801.03924) fitted
    to people's judgements.

    learned: where those weights are. By default, in their authors' package `lpips`.
    """

    features: Pretrained = Pretrained("vgg16")
    stages: Count[int] = 5
    learned: LearnedWeights = LearnedWeights()

    def validate(self) -> None:
        super().validate()
        self.require("features", self.features.name == "vgg16", "vgg16, which the weights were learned for")

    def _channel_weights(self) -> Sequence[np.ndarray | float]:
        if step_context.current().builds:  # So a run opens and samples without them.
            return super()._channel_weights()
        return self.learned.read()[0][: self.stages]


class Adversarial(Config):
    """A discriminator between pictures and their reconstructions (Esser et al., 2021, arXiv:2012.09841).

    start: the step from which its loss reaches the autoencoder. It learns from step 0 itself.
    adaptive: multiplies `weight` by |g_reconstruction| / (|g_adversarial| + 1e-4), at most 1e4, where each g is that
        loss's gradient for the decoder's last kernel. So `weight` is the ratio of the two pulls.
    """

    weight: NonNegative[float] = 0.5
    start: NonNegative[int] = 0
    adaptive: bool = True
    discriminator: NetworkMaker = PatchDiscriminator(width=32, reference=False)
    loss: Loss = Hinge()

    def losses(self, discriminator: Network, real: tf.Tensor, generated: tf.Tensor) -> dict[str, tf.Tensor]:
        """The pictures range from 0 to 1."""
        scores = []
        for name, pictures in (("real", real), ("generated", generated)):
            with tpu_random.scope(name):
                scores.append(discriminator(2 * pictures - 1))
        return {
            "adversarial_loss": mean_per_example(self.loss.generator(*scores)),
            "discriminator_loss": mean_per_example(self.loss.discriminator(*scores)),
        }


def kernels(decoder: Network) -> list[tf.Variable]:
    found = [x.variable for x in decoder.weights.values() if x.trainable and x.variable.shape.rank > 1]
    if not found:
        raise UserError("The adaptive weight needs a decoder with a kernel to train. Set adaptive=False.")
    return found


def adaptive_weight(tape: tf.GradientTape, means: Sequence[tf.Tensor]) -> tf.Tensor:
    """`tape` watches the decoder's `kernels`. `means` are this shard's reconstruction loss and adversarial loss."""
    # They are listed in the order that they were made, which is that of the layers' first calls.
    kernel = tape.watched_variables()[-1]
    gradients = (tf.stop_gradient(tape.gradient(mean, kernel)) for mean in means)
    reconstruction, adversarial = (tf.norm(replicas.total(x) / replicas.count()) for x in gradients)
    return tf.minimum(reconstruction / (adversarial + 1e-4), 1e4)
