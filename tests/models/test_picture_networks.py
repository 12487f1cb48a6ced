import numpy as np
import pytest
import tensorflow as tf

from tpugan import Autoencoder, DataSpec, UserError
from tpugan.layers.instance_norm import InstanceNorm
from tpugan.networks.convolutional import ConvDecoder, ConvEncoder
from tpugan.networks.patch import PatchDiscriminator
from tpugan.networks.residual_coders import (
    ResidualDecoder,
    ResidualEncoder,
    ResidualTranslator,
    UpsamplingDecoder,
    VectorDecoder,
)
from tpugan.networks.unet import UNet

pytestmark = pytest.mark.both_versions


def pictures(*shape):
    return tf.constant(np.random.default_rng(0).uniform(-1, 1, shape).astype(np.float32))


@pytest.mark.parametrize("shape", [(28, 28, 1), (13, 22, 3), (1, 5, 4)])
def test_networks_make_pictures_of_any_size(shape):
    data, inputs = DataSpec.of_images(*shape), pictures(2, *shape)
    made = [
        UNet(2)(data)(inputs),
        UNet(2, reference=False)(data)(inputs),
        ResidualTranslator(2, blocks=0, reference=False)(data)(inputs),
        ResidualDecoder(2, blocks=0)(data)(ResidualEncoder(2, blocks=0)(data)(inputs)),
        UpsamplingDecoder(2, blocks=0)(data)(ResidualEncoder(2, blocks=0)(data)(inputs)),
        VectorDecoder(2, blocks=0)(data)(pictures(2, 3)),
    ]
    assert [tuple(x.shape) for x in made] == [(2, *shape)] * 6
    assert PatchDiscriminator(2, reference=False)(data)(inputs).shape == (
        2,
        -(-shape[0] // 2),
        -(-shape[1] // 2),
        1,
    )


@pytest.mark.parametrize(("code_size", "code_shape"), [(None, (1, 3, 2, 8)), (5, (1, 5))])
def test_the_convolutional_code_is_a_grid_or_a_vector(code_size, code_shape):
    data = DataSpec.of_images(10, 6, 3)
    code = ConvEncoder(2, 2, code_size=code_size)(data)(pictures(1, 10, 6, 3))
    assert (code.shape, ConvDecoder(2, 2, code_size=code_size)(data)(code).shape) == (
        code_shape,
        (1, 10, 6, 3),
    )


def test_a_vector_is_not_given_to_the_decoder_of_a_grid():
    with pytest.raises(UserError, match="same code_size"):
        Autoencoder(encoder=ConvEncoder(code_size=5)).make_networks(DataSpec.of_images(10, 6, 3))


def test_only_transposed_convolutions_make_a_checker_pattern_of_a_flat_code():
    def unevenness(architecture):
        picture = architecture(DataSpec.of_images(64, 64, 1))(tf.fill([1, 16, 16, 4], 3.0))
        return np.ptp(picture[0, 24:40, 24:40])

    assert unevenness(UpsamplingDecoder(8)) < 1e-5
    assert unevenness(ResidualDecoder(8)) > 1e-3


def test_a_unet_passes_detail_around_its_middle():
    network, inputs = UNet(4, norm="none")(DataSpec.of_images(8, 8, 1)), pictures(2, 8, 8, 1)
    network(inputs)
    innermost = network.down[-1].layers[0].kernel
    innermost.assign(tf.zeros(innermost.shape))
    first, second = network(inputs).numpy()
    assert np.abs(first - second).mean() > 0.1 * np.abs(first).mean() > 0


@pytest.mark.parametrize(("size", "side"), [(24, 16), (48, 34), (128, 70)])
def test_a_patch_discriminators_logit_sees_one_patch(size, side):
    network = PatchDiscriminator(2, norm="none")(DataSpec.of_images(size, size, 1))
    inputs = pictures(1, size, size, 1)
    with tf.GradientTape() as tape:
        tape.watch(inputs)
        logits = network(inputs)
        middle = logits[0, logits.shape[1] // 2 - 1, logits.shape[2] // 2 - 1]
    assert np.count_nonzero(tape.gradient(middle, inputs)) == side**2


def test_instance_norm_treats_each_channel_of_each_picture_alone():
    layer, inputs = InstanceNorm(), pictures(2, 3, 5, 2).numpy() * 3 + 1
    layer(inputs)
    layer.gamma.assign([2.0, 3.0])
    layer.beta.assign([1.0, -1.0])
    centred = inputs - inputs.mean((1, 2), keepdims=True)
    expected = centred / np.sqrt(inputs.var((1, 2), keepdims=True) + 1e-4) * [2, 3] + [1, -1]
    np.testing.assert_allclose(layer(inputs), expected, atol=1e-5)
    np.testing.assert_allclose(layer(inputs[:, :1, :1]), inputs[:, :1, :1] * [2, 3] + [1, -1], atol=1e-5)
