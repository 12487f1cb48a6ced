"""Translation that is learned from pairs of pictures."""

from collections.abc import Collection, Mapping
from typing import Any, ClassVar

import numpy as np
import tensorflow as tf

from tpugan.config import NonNegative
from tpugan.data.cache import Prepared
from tpugan.data.sources.unpaired import UNPAIRED
from tpugan.data.spec import DataSpec
from tpugan.errors import UserError
from tpugan.losses import mean_per_example
from tpugan.models.capabilities import Capabilities
from tpugan.models.gan import GAN
from tpugan.models.model import Batch, Tensors
from tpugan.models.network import Network, Networks
from tpugan.models.translation import target_spec
from tpugan.networks import PatchDiscriminator, UNet
from tpugan.networks.architecture import NetworkMaker
from tpugan.penalties import DiscriminatorOutputs

_LAYOUT = "the subfolders input and target, whose files share names"


class Pix2Pix(GAN, kw_only=True):
    """A GAN whose generator turns each `image` into its `target` (Isola et al., 2017, arXiv:1611.07004).

    The discriminator sees the image and a target joined by channel, so augmentation moves the two together.

    l1_weight: weighs the mean of |G(image) - target| in the generator's loss.

    The default networks are those of junyanz/pytorch-CycleGAN-and-pix2pix. It differs from that code and the paper
    in three ways:
    - Outside training the generator uses no dropout, and batch norm uses running moments.
    - Both gradients come from one pass. There the generator meets the updated discriminator on the same batch, and
      here with `joint` off on a fresh one.
    - The discriminator's loss is not halved, which makes no difference under Adam.
    """

    generator: NetworkMaker = UNet(dropout=0.5)
    discriminator: NetworkMaker = PatchDiscriminator(norm="batch")
    joint: bool = True
    l1_weight: NonNegative[float] = 100.0

    latent_size: ClassVar[None] = None  # type: ignore[misc]  # Not a setting here.
    predict_fields: ClassVar[tuple[str, ...]] = ("image",)
    shown: ClassVar[tuple[str, ...]] = ("image", "target", "generated_data")
    adjustable: ClassVar[tuple[str, ...]] = (*GAN.adjustable, "l1_weight")

    def capabilities(self) -> Capabilities:
        inherited = super().capabilities()
        return inherited.replace(targets=True, sample=None, prior=None, translation="generated_data")

    def weights_from_data(self, data: Prepared) -> Mapping[str, np.ndarray]:
        if UNPAIRED in data.notes:
            raise UserError(
                f"{type(self).__name__} needs pairs. {' '.join(data.notes)} Give it {_LAYOUT}, or use CycleGAN."
            )
        return super().weights_from_data(data)

    def generator_inputs(self, batch: Batch) -> tf.Tensor:
        return batch.get("input", batch["image"])

    def evaluate(self, networks: Networks, batch: Batch) -> Tensors:
        tensors = super().evaluate(networks, batch)
        return {**tensors, "reconstruction": tensors["generated_data"]}

    def _make_generator(self, data: DataSpec) -> tf.keras.layers.Layer:
        return super()._make_generator(target_spec(type(self).__name__, data, _LAYOUT))

    def _make_discriminator(self, data: DataSpec) -> tf.keras.layers.Layer:
        height, width, channels = target_spec(type(self).__name__, data, _LAYOUT).image_shape
        return super()._make_discriminator(DataSpec.of_images(height, width, data.image_shape[-1] + channels))

    def _forward(
        self, networks: Networks, batch: Batch, objectives: Collection[str], generator: Network | None = None
    ) -> tuple[dict[str, Any], dict[str, Any]]:
        # GAN takes `image` as the real data.
        batch = {**batch, "input": batch["image"], "image": batch["target"]}
        results, tensors = super()._forward(networks, batch, objectives, generator)
        if "generator" in objectives:
            results["l1_loss"] = mean_per_example(tf.abs(tensors["generated_data"] - batch["target"]))
            results["generator_loss"] += self.l1_weight * results["l1_loss"]
        return results, tensors

    def _run_discriminator(
        self, networks: Networks, data: tf.Tensor, inputs: Any, with_gradient: bool = False
    ) -> DiscriminatorOutputs:
        pairs = tf.concat([inputs, data], -1)
        return super()._run_discriminator(networks, pairs, inputs, with_gradient)._replace(data=data)
