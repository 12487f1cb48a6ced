"""Subclasses and default parts whose meaning has changed since format 1 keep the old one in a stored run's code."""

import pytest
import tensorflow as tf

import tpugan
from tpugan.config.serialization import from_json, to_json, walk
from tpugan.losses import LeastSquares
from tpugan.networks import (
    ConvDecoder,
    ConvEncoder,
    DenseDecoder,
    DenseEncoder,
    PatchDiscriminator,
    ResidualTranslator,
    UNet,
)
from tpugan.run.migrations import as_written_for, moved_setting

DATA = tpugan.DataSpec.of_images(4, 4, 3)
CODERS = {"encoder": DenseEncoder((), 2), "decoder": DenseDecoder(())}


@pytest.fixture(autouse=True)
def format_1():
    with as_written_for(1):
        yield


def test_sngan_s_generator_keeps_its_form():
    """Only batch norm's epsilon differs, which a stored run's samples are too coarse to show."""
    assert not tpugan.networks.SNGANGenerator().reference


def test_the_translators_keep_their_default_networks():
    pix2pix, cyclegan = tpugan.Pix2Pix(), tpugan.CycleGAN()
    patches = PatchDiscriminator(norm="instance", reference=False)
    assert (pix2pix.generator, pix2pix.discriminator) == (UNet(dropout=0.5, reference=False), patches)
    assert (cyclegan.generator, cyclegan.discriminator) == (
        ResidualTranslator(blocks=6, reference=False),
        patches,
    )


def test_an_autoencoder_keeps_its_own_perceptual_and_adversarial():
    class Annotated(tpugan.Autoencoder):
        perceptual: float = 0.5

        def adversarial(self):
            return 1

    class Bare(tpugan.Autoencoder):
        perceptual = 0.5
        adversarial = property(lambda self: True)

    for kind in (Annotated, Bare):
        model = kind(**CODERS)
        assert (model.perceptual, list(model.make_networks(DATA))) == (0.5, ["encoder", "decoder"])
        assert list(model.objectives()) == ["reconstruction"]


def test_an_encoder_keeps_its_own_code_size():
    class Own(ConvEncoder):
        code_size: int = 5

        def __call__(self, data):
            return super().__call__(data)

    networks = tpugan.Autoencoder(encoder=Own(2, 1), decoder=ConvDecoder(2, 1)).make_networks(DATA)
    assert networks["encoder"](tf.ones((1, 4, 4, 3))).shape == (1, 2, 2, 4)


def test_a_vqvae_keeps_the_adversary_of_its_class():
    class Judged(tpugan.VQVAE):
        adversarial_weight = 0.3
        adversarial_loss = LeastSquares()

        def discriminator(self, data):
            return tf.keras.layers.Dense(7)

    model = Judged(**CODERS, adversarial_start=2)
    part = model.adversarial
    assert (part.weight, part.start, part.adaptive, part.loss) == (0.3, 2, False, LeastSquares())
    assert model.make_networks(DATA)["discriminator"].units == 7
    assert from_json(to_json(model, lambda _: "file:Judged"), lambda _: Judged) == model


def test_a_vqvae_s_discriminator_is_found_where_the_record_names_it():
    def settings(weight):
        return dict(walk({"model": tpugan.VQVAE(adversarial_weight=weight, discriminator=print)}))

    assert moved_setting(settings(0.5), "model.discriminator") is print
    with pytest.raises(tpugan.UserError, match="adversarial_weight of 0"):
        moved_setting(settings(0), "model.discriminator")(DATA)
    assert moved_setting(settings(0.5), "model.generator") is None
