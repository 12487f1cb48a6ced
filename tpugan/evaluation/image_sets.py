"""A model's samples and the real images that they imitate, in the form that the scores take."""

import dataclasses
import functools
from collections.abc import Callable, Iterable, Iterator

import numpy as np
import tensorflow as tf

from tpugan.data import POSITION, Prepared, eval_stream
from tpugan.data.spec import is_picture_shape
from tpugan.data.splits import VALIDATES_ON_TEST
from tpugan.engines import inference
from tpugan.engines.engine import Input
from tpugan.metrics.image_set import ALL_BUT_TEST, EVERY_SPLIT, ImageSet
from tpugan.state import Setup

# The fewest samples that are drawn by default. With fewer held-out pictures, all the real ones are used.
ENOUGH_PICTURES = 1000
_READ_ROWS = 256


def predicts_samples(setup: Setup) -> bool:
    """Whether a prediction is a picture that should pass for real, so that distributions can be compared."""
    can = setup.capabilities
    return bool(can.shown and (can.sample or can.translation)) and is_picture_shape(setup.data.image_shape)


def sampling_setup(setup: Setup) -> Setup | None:
    """The setup whose predictions are the samples to score, if there is one. It shares the run's variables."""
    if not predicts_samples(setup) and setup.capabilities.generate:
        setup = dataclasses.replace(setup, generates=True)
    return setup if predicts_samples(setup) else None


def as_one_split(prepared: Prepared, splits: Iterable[str]) -> Prepared:
    """A view of the data in which these splits together are `train`, and there is no other."""
    shards = [x._replace(split="train") for name in splits for x in prepared.shards_of(name)]
    return dataclasses.replace(
        prepared, shards=tuple(shards), counts={"train": sum(shard.examples for shard in shards)}
    )


def all_real(prepared: Prepared) -> tuple[Prepared, str]:
    """`as_one_split` of all but the test pictures, which must choose no checkpoint, and a name for them."""
    if VALIDATES_ON_TEST in prepared.notes:
        return as_one_split(prepared, ["train"]), "train"
    splits = [name for name in prepared.counts if name != "test"]
    return as_one_split(prepared, splits), ALL_BUT_TEST if "test" in prepared.counts else EVERY_SPLIT


def real_field(prepared: Prepared, setup: Setup | None) -> str:
    """What samples are compared with: for a picture-to-picture model the targets, if there are any."""
    translates = setup is not None and not setup.capabilities.sample
    return "target" if translates and "target" in prepared.spec.names else "image"


def stored_images(
    prepared: Prepared, split: str, count: int, setup: Setup | None = None, field: str = ""
) -> ImageSet:
    """A field of a split's first examples: by default, the `real_field`."""
    field = field or real_field(prepared, setup)

    def read() -> Iterator[inference.Arrays]:
        for batch in prepared.read(split, _READ_ROWS, count):
            images = inference.in_eight_bits(prepared.spec, batch)[field]
            images = inference.to_pixels(setup.model, images) if setup else images
            yield {"image": images, **({"label": batch["label"]} if prepared.spec.class_count else {})}

    scale = setup.model.pixel_range if setup and not prepared.spec.field(field).holds_pixels else ""
    return ImageSet(read, count, f"{prepared.fingerprint} {field} {scale}", split, prepared.spec.class_names)


def sample_stream(setup: Setup, prepared: Prepared, split: str, examples: int, count: int) -> Input:
    """Inputs for `count` samples. Labels are the real examples' own, so that the classes mix as theirs do."""
    if not setup.capabilities.sample:
        return functools.partial(eval_stream, prepared, split, limit=count)
    noise = inference.noise_stream(setup, count)
    if not setup.capabilities.is_conditional:
        return noise
    labels = np.concatenate([batch["label"] for batch in prepared.read(split, _READ_ROWS, examples)])

    def relabelled(batch: dict[str, tf.Tensor]) -> dict[str, tf.Tensor]:
        return {**batch, "label": tf.gather(labels, batch[POSITION] % examples)}

    return lambda **sharding: noise(**sharding).map(relabelled)


def generated_images(
    setup: Setup, predictions: Callable[[], Iterable[inference.Arrays]], count: int, name: str | None = None
) -> ImageSet:
    """The first `count` samples among the predictions, rounded to 8 bits as a saved picture would be.

    name: the prediction to take in their place.
    """
    name = name or setup.capabilities.sample or setup.capabilities.translation
    assert name

    def read() -> Iterator[inference.Arrays]:
        left = count
        for batch in predictions():
            images = inference.to_pixels(setup.model, batch[name][:left])
            labels = {"label": batch["label"][:left]} if setup.capabilities.is_conditional else {}
            left -= len(images)
            yield {"image": images, **labels}

    return ImageSet(read, count, class_names=setup.data.class_names)
