"""A model's samples and the real images that they imitate, in the form that the scores take."""

import dataclasses
import functools
from collections.abc import Callable, Iterable, Iterator

import numpy as np
import tensorflow as tf

from tpugan.data import POSITION, Prepared, eval_stream
from tpugan.engines import inference
from tpugan.engines.engine import Input
from tpugan.metrics.image_set import ImageSet
from tpugan.models import Model
from tpugan.state import Setup

EVERY_SPLIT = "all"
_GENERATED = "generated_data"
_READ_ROWS = 256


def generates_pictures(setup: Setup) -> bool:
    """Whether the model's output is meant to pass for real, so that comparing distributions makes sense."""
    if not inference.has_pictures(setup):
        return False
    return inference.samples_from_noise(setup.model) or _GENERATED in setup.model.shown


def sampling_setup(setup: Setup) -> Setup | None:
    """The setup whose predictions are the samples to score, if there is one. It shares the run's variables.

    A model that predicts reconstructions may also `generate(networks, batch)` from noise, as a VAE does.
    """
    if generates_pictures(setup):
        return setup
    generate = getattr(type(setup.model), "generate", None)
    if not generate or not inference.has_pictures(setup):
        return None
    fields = tuple(name for name in setup.model.predict_fields if name == "label")
    contract = {"predict": generate, "predict_fields": fields, "shown": (_GENERATED,), "__module__": __name__}
    sampler = type(f"_{type(setup.model).__name__}Sampler", (type(setup.model),), contract)
    return dataclasses.replace(setup, model=sampler(**setup.model.settings()))


def as_one_split(prepared: Prepared, splits: Iterable[str]) -> Prepared:
    """A view of the data in which these splits together are `train`, and there is no other."""
    shards = [x._replace(split="train") for name in splits for x in prepared.shards_of(name)]
    return dataclasses.replace(
        prepared, shards=tuple(shards), counts={"train": sum(shard.examples for shard in shards)}
    )


def stored_images(prepared: Prepared, split: str, count: int, setup: Setup | None = None) -> ImageSet:
    """A split's first examples: for a picture-to-picture model their targets, if they have any."""
    translates = setup is not None and not inference.samples_from_noise(setup.model)
    field = "target" if translates and "target" in prepared.spec.names else "image"

    def read() -> Iterator[inference.Arrays]:
        for batch in prepared.read(split, _READ_ROWS, count):
            images = inference.to_pixels(setup.model, batch[field]) if setup else batch[field]
            yield {"image": images, **({"label": batch["label"]} if prepared.spec.class_count else {})}

    scale = setup.model.pixel_range if setup and prepared.spec.field(field).dtype != "uint8" else ""
    return ImageSet(read, count, f"{prepared.fingerprint} {field} {scale}", split, prepared.spec.class_names)


def sample_stream(setup: Setup, prepared: Prepared, split: str, examples: int, count: int) -> Input:
    """Inputs for `count` samples. Labels are the real examples' own, so that the classes mix as theirs do."""
    if not inference.samples_from_noise(setup.model):
        return functools.partial(eval_stream, prepared, split, limit=count)
    noise = inference.noise_stream(setup, count)
    if "label" not in setup.model.predict_fields:
        return noise
    labels = np.concatenate([batch["label"] for batch in prepared.read(split, _READ_ROWS, examples)])

    def relabelled(batch: dict[str, tf.Tensor]) -> dict[str, tf.Tensor]:
        return {**batch, "label": tf.gather(labels, batch[POSITION] % examples)}

    return lambda **share: noise(**share).map(relabelled)


def generated_images(
    setup: Setup, predictions: Callable[[], Iterable[inference.Arrays]], count: int
) -> ImageSet:
    """The first `count` samples among the predictions, rounded to 8 bits as a saved picture would be."""
    model = setup.model

    def read() -> Iterator[inference.Arrays]:
        left = count
        for batch in predictions():
            images = inference.to_pixels(model, batch[_sample_name(model)][:left])
            labels = {"label": batch["label"][:left]} if "label" in model.predict_fields else {}
            left -= len(images)
            yield {"image": images, **labels}

    return ImageSet(read, count, class_names=setup.data.class_names)


def _sample_name(model: Model) -> str:
    return _GENERATED if _GENERATED in model.shown else model.shown[-1]
