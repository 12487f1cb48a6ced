"""What a published autoencoder's config tells the diffusion pipelines that are built on it."""

from tpugan.config import Config, Positive


class Pipeline(Config):
    """An import keeps these for `--format=diffusers`, under diffusers' names. They change nothing in tpugan.

    scaling_factor, shift_factor: a diffusion model sees (code - shift_factor) * scaling_factor. None is unknown.
    latents_mean, latents_std: by channel, for the pipelines that standardise the code.
    sample_size: the side of diffusers' tiles.
    force_upcast: whether the networks overflow in float16.
    lookup_from_codebook: whether a `VQModel` can decode tokens.
    """

    scaling_factor: Positive[float | None] = None
    shift_factor: float | None = None
    latents_mean: tuple[float, ...] | None = None
    latents_std: tuple[float, ...] | None = None
    sample_size: int | tuple[int, ...] | None = None
    force_upcast: bool | None = None
    lookup_from_codebook: bool | None = None
