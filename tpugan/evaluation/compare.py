"""Scoring one source of images against another, with no model."""

import collections
import contextlib
import dataclasses
import itertools
import os
from collections.abc import Iterator, Sequence

import tensorflow as tf

from tpugan import console, files
from tpugan.data import Data, Prepared, decoding, prepare, sources, trees
from tpugan.data.cache import is_cache
from tpugan.errors import UserError
from tpugan.evaluation.image_sets import EVERY_SPLIT, as_one_split, stored_images
from tpugan.evaluation.result import Evaluation
from tpugan.metrics.extractors import Extractor
from tpugan.metrics.generated import score_generated
from tpugan.metrics.image_set import ImageSet
from tpugan.metrics.names import choose_metrics
from tpugan.metrics.reconstruction import RECONSTRUCTION_METRICS

Source = str | os.PathLike[str] | Data

_LONGEST_SIDE = 512
_SIZES_READ = 9


def compare(
    real: Source,
    generated: Source,
    training: Source | None,
    *,
    split: str,
    size: tuple[int, int] | None,
    count: int | None,
    metrics: Sequence[str] | None,
    extractor: Extractor,
) -> Evaluation:
    if refused := [name for name in metrics or () if name in RECONSTRUCTION_METRICS]:
        raise UserError(
            f"The metric {refused[0]!r} needs a model's reconstructions. Give --model_dir, or leave it out."
        )
    names = choose_metrics(metrics, extractor)
    generated = Data.adapt(generated)
    samples = _prepare(generated, size or _usual_size(generated.source))
    size = size or (samples.spec.image_shape[0], samples.spec.image_shape[1])
    reference = _prepare(real, size)
    real_set = _images(reference, list(reference.counts) if split == EVERY_SPLIT else [split])
    known = None
    if "copies" in names and training is not None:
        trained_on = _prepare(training, size)
        known = _images(trained_on, list(trained_on.counts))
    elif "copies" in names:
        # A source with no splits of its own has a few images set aside for validation all the same.
        known = _images(
            reference, [x for x in reference.counts if x != "test"] if split == EVERY_SPLIT else ["train"]
        )
    scores = score_generated(
        dataclasses.replace(real_set, split=split),
        _images(samples, list(samples.counts), count),
        extractor,
        metrics,
        training=known,
    )
    return Evaluation(None, real_set.count, scores.metrics, scores.per_class, scores.warnings, scores.record)


def _prepare(source: Source, size: tuple[int, int] | None) -> Prepared:
    data = Data.adapt(source).located()
    has_size = data.size or (not sources.is_named(data.source) and is_cache(data.source))
    prepared = prepare(data if has_size else data.replace(size=size))
    for note in prepared.notes:
        console.say(f"{data.source}: {note}")
    image = prepared.spec.field("image")
    if not image.is_picture:
        raise UserError(
            f"{data.source} holds {image.dtype} of shape {image.shape}. Only 8-bit pictures can be compared."
        )
    return prepared


def _images(prepared: Prepared, splits: Sequence[str], count: int | None = None) -> ImageSet:
    joined = as_one_split(prepared, splits)
    total = joined.counts["train"]
    if count and count > total:
        raise UserError(f"--count is {count:,}, and there are only {total:,} generated images. Lower it.")
    return stored_images(joined, "train", count or total)


def _usual_size(source: str) -> tuple[int, int] | None:
    """That of most of a folder's first pictures. Left alone, a folder would be prepared at 64x64."""
    if sources.is_named(source):
        return None
    sizes = collections.Counter(itertools.islice(_picture_sizes(files.absolute(source)), _SIZES_READ))
    if not sizes:
        return None
    height, width = sizes.most_common(1)[0][0]
    scale = min(1, _LONGEST_SIDE / max(height, width))
    return max(1, round(height * scale)), max(1, round(width * scale))


def _picture_sizes(folder: str) -> Iterator[tuple[int, int]]:
    try:
        names = sorted(tf.io.gfile.listdir(folder))
    except tf.errors.OpError:  # Not a folder. `prepare` says what is wrong, if anything is.
        return
    for path in (os.path.join(folder, name) for name in names if not trees.is_hidden(name)):
        if decoding.named_like_picture(path):
            with contextlib.suppress(trees.UnreadableError):
                yield decoding.upright_size(trees.read_file(path))
        else:
            yield from _picture_sizes(path)
