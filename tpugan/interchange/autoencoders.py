"""What diffusers' and LDM's formats share: the table of names, and the experiment that fine-tunes an import."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from tpugan.data import Data, DataSpec
from tpugan.errors import UserError
from tpugan.experiment import Experiment
from tpugan.interchange.imported import NO_DATA, Imported
from tpugan.interchange.names import CONVOLUTION, DENSE, SAME, Layout, Name
from tpugan.models import VQVAE, Perceptual, SpatialVAE
from tpugan.networks import LDMDecoder, LDMEncoder
from tpugan.optimizers import Adam, CosineDecay
from tpugan.state import Weights

LatentModel = SpatialVAE | VQVAE

_CROP = 256
_STEPS, _ACCELERATOR_STEPS = 300, 5000
_POINTWISE = Layout(lambda x: x.reshape(x.shape[:2]).T, lambda x: x.T[..., None, None])


class _Layer(NamedTuple):
    """Its path in a checkpoint, in diffusers and in LDM. `layout` is that of its kernel, and None for a norm."""

    ours: str
    diffusers: str
    ldm: str
    layout: Layout | None = CONVOLUTION

    def within(self, ours: str, diffusers: str, ldm: str) -> "_Layer":
        return _Layer(
            f"{ours}/{self.ours}", f"{diffusers}.{self.diffusers}", f"{ldm}.{self.ldm}", self.layout
        )


_BLOCK = (
    _Layer("norm1", "norm1", "norm1", None),
    _Layer("conv1", "conv1", "conv1"),
    _Layer("norm2", "norm2", "norm2", None),
    _Layer("conv2", "conv2", "conv2"),
)
_SHORTCUT = _Layer("shortcut", "conv_shortcut", "nin_shortcut")
_ATTENTION = (
    _Layer("norm", "group_norm", "norm", None),
    _Layer("query", "to_q", "q", DENSE),
    _Layer("key", "to_k", "k", DENSE),
    _Layer("value", "to_v", "v", DENSE),
    _Layer("out", "to_out.0", "proj_out", DENSE),
)
_ENDS = (
    _Layer("conv_in", "conv_in", "conv_in"),
    _Layer("norm_out", "conv_norm_out", "norm_out", None),
    _Layer("conv_out", "conv_out", "conv_out"),
)


def table(model: LatentModel, for_ldm: bool = False) -> Iterator[Name]:
    """With diffusers' names, or else LDM's, whose attention is made of 1x1 convolutions."""
    for ours, diffusers, ldm, layout in _layers(*networks_of(model)):
        theirs = ldm if for_ldm else diffusers
        layout = _POINTWISE if for_ldm and layout is DENSE else layout
        yield Name(f"{ours}/{'kernel' if layout else 'gamma'}", f"{theirs}.weight", layout or SAME)
        yield Name(f"{ours}/{'bias' if layout else 'beta'}", f"{theirs}.bias")
    if isinstance(model, VQVAE):
        yield Name("codebook/vectors", "quantize.embedding.weight")


def networks_of(model: LatentModel) -> tuple[LDMEncoder, LDMDecoder]:
    if not (type(model.encoder) is LDMEncoder and type(model.decoder) is LDMDecoder):
        raise UserError(
            "diffusers has only the networks LDMEncoder and LDMDecoder, and this run has others. Train with those, "
            "or export to saved_model or onnx."
        )
    return model.encoder, model.decoder


def _layers(encoder: LDMEncoder, decoder: LDMDecoder) -> Iterator[_Layer]:
    for name, network in (("encoder", encoder), ("decoder", decoder)):
        layers = (*_ENDS, *_middle(network.attention), *_levels(network))
        yield from (layer.within(name, name, name) for layer in layers)
    if encoder.quant_conv:
        yield _Layer("encoder/quant_conv", "quant_conv", "quant_conv")
    if decoder.quant_conv:
        yield _Layer("decoder/quant_conv", "post_quant_conv", "post_quant_conv")


def _middle(has_attention: bool) -> Iterator[_Layer]:
    for i in range(2):
        yield from (
            x.within(f"middle/blocks/{i}", f"mid_block.resnets.{i}", f"mid.block_{i + 1}") for x in _BLOCK
        )
    for layer in _ATTENTION if has_attention else ():
        yield layer.within("middle/attentions/0", "mid_block.attentions.0", "mid.attn_1")


def _levels(network: LDMEncoder | LDMDecoder) -> Iterator[_Layer]:
    """LDM numbers a decoder's levels from the finest, and the others in the order in which they run."""
    is_decoder, levels = isinstance(network, LDMDecoder), range(len(network.widths))
    way, order = ("up", levels[::-1]) if is_decoder else ("down", levels)
    width = network.widths[order[0]]
    for index, level in enumerate(order):
        ours, diffusers, ldm = f"levels/{index}", f"{way}_blocks.{index}", f"{way}.{level}"
        for i in range(network.blocks + is_decoder):
            for layer in _BLOCK if width == network.widths[level] else (*_BLOCK, _SHORTCUT):
                yield layer.within(f"{ours}/blocks/{i}", f"{diffusers}.resnets.{i}", f"{ldm}.block.{i}")
            for layer in _ATTENTION if level in network.attention_levels else ():
                yield layer.within(f"{ours}/attentions/{i}", f"{diffusers}.attentions.{i}", f"{ldm}.attn.{i}")
            width = network.widths[level]
        if level != order[-1]:
            yield _Layer(
                f"{way}samplers/{index}", f"{diffusers}.{way}samplers.0.conv", f"{ldm}.{way}sample.conv"
            )


def model_to_tune(
    encoder: LDMEncoder, decoder: LDMDecoder, codebook_size: int | None = None, **settings: Any
) -> LatentModel:
    """A `VQVAE` if there is a codebook. The decoder alone learns, so that diffusion models of the code still work."""
    settings |= {
        "encoder": encoder,
        "decoder": decoder,
        "freeze_encoder": True,
        "loss": "l2",
        "perceptual": Perceptual(weight=0.004),
        "optimizer": Adam(CosineDecay(4e-5, _STEPS - 10, warmup=10), beta2=0.99),
    }
    if codebook_size is None:
        return SpatialVAE(latent_size=encoder.code_channels // 2, **settings)
    # A restart would give a token that is rare in the new data another meaning.
    return VQVAE(codebook_size=codebook_size, restart_below=0, normalize_error=False, **settings)


def imported(
    format: str, model: LatentModel, channels: int, weights: Weights, notes: Sequence[str]
) -> Imported:
    if channels not in (1, 3, 4):
        raise UserError(
            f"The model has in_channels={channels}, and tpugan's pictures have 1, 3 or 4 channels."
        )
    if isinstance(model, VQVAE):  # From a usage of 0, a code would jump to the first vector that chose it.
        weights = {**weights, "codebook/usage": np.ones(model.codebook_size, np.float32)}
    experiment = Experiment(
        model.replace(perceptual=None) if channels == 4 else model,  # A ResNet takes no transparency.
        Data(NO_DATA, channels=channels, crop=_CROP),
        batch_size=2,
        steps=_STEPS,
        log_every=10,
        validation_examples=32,
        on_accelerator=(
            "batch_size=8",
            f"steps={_ACCELERATOR_STEPS}",
            f"model.optimizer.learning_rate.steps={_ACCELERATOR_STEPS - 10}",
            "validation_examples=256",
        ),
    )
    spec = DataSpec.of_images(_CROP, _CROP, channels)
    return Imported(format, "ldm_autoencoder", experiment, spec, weights, notes=tuple(notes))
