"""Metrics, predictions and sample sheets from an engine's current weights."""

import functools
from collections.abc import Generator, Iterator, Sequence

import numpy as np
import tensorflow as tf

from tpugan import files
from tpugan.data import MASK, POSITION, DataSpec, Prepared, eval_stream, pictures
from tpugan.data.levels import to_eight_bits
from tpugan.data.options import in_order
from tpugan.engines.engine import Cluster, Engine, Input
from tpugan.errors import RunError, UserError
from tpugan.metrics.reconstruction import reconstruction_scores
from tpugan.models import Model
from tpugan.run.migrations import clips_reconstructions
from tpugan.state import MetricFn, Setup
from tpugan.steps.inference import EXAMPLES, call_metric_fn, example_metrics

Arrays = dict[str, np.ndarray]

_ERRORS = ("mse", "mae")


class Inference:
    """Runs a model outside training. No result depends on `batch_size`."""

    def __init__(self, setup: Setup, cluster: Cluster, engine: Engine, batch_size: int) -> None:
        if batch_size < 1:
            raise UserError(f"--batch_size must be above 0, not {batch_size}.")
        self.setup = setup
        self._cluster = cluster
        self._engine = engine
        self._batch_size = batch_size

    def means(
        self,
        prepared: Prepared,
        split: str,
        metric_fn: MetricFn | None,
        reconstruction_metrics: Sequence[str] = ("mse", "psnr"),
        limit: int | None = None,
    ) -> tuple[dict[str, float], int]:
        """The mean of each per-example metric, and the number of examples."""
        count = min(prepared.counts.get(split, 0), limit or prepared.counts.get(split, 0))
        if not count:
            raise UserError(f"The data has no {split} examples. It has: {prepared.counts}.")
        metrics = functools.partial(_metrics, self.setup, reconstruction_metrics, metric_fn)
        stream = functools.partial(eval_stream, prepared, split, limit=count)
        sums = dict(self._engine.evaluate(stream, count, self._batch_for(count), metrics))
        if (seen := round(sums.pop(EXAMPLES))) != count:
            raise RunError(f"Evaluation stopped after {seen} of {count} examples. Run it again.")
        return {name: total / count for name, total in sorted(sums.items())}, count

    def examples(
        self,
        prepared: Prepared,
        split: str,
        metric_fn: MetricFn | None,
        reconstruction_metrics: Sequence[str],
    ) -> Iterator[tuple[Arrays, Arrays]]:
        """Batches of the eval step's tensors, and of the values that `means` averages. The setup must `evaluate`."""
        metrics = functools.partial(_metrics, self.setup, reconstruction_metrics, metric_fn)
        stream = functools.partial(eval_stream, prepared, split)
        for tensors in self._engine.predict(stream, self._batch_for(prepared.counts[split])):
            with files.on_this_host():
                scores = example_metrics(tf.nest.map_structure(tf.constant, tensors), metrics)
            rows = tensors[MASK] > 0
            values = {name: np.asarray(x, np.float64)[rows] for name, x in sorted(scores.items())}
            yield {name: x[rows] for name, x in tensors.items()}, values

    def predictions(self, stream: Input, count: int) -> Generator[Arrays, None, None]:
        """Batches of the predictions for a stream's first `count` rows, beside the fields that they read."""
        batch_size, left = self._batch_for(count), count
        inputs = stream(batch_size=batch_size, shard=0, shards=1).as_numpy_iterator()
        for predicted, features in zip(self._engine.predict(stream, batch_size), inputs, strict=True):
            arrays = {**in_eight_bits(self.setup.data, features), **predicted}
            yield {name: values[:left] for name, values in arrays.items()}
            left -= batch_size

    def _batch_for(self, count: int) -> int:
        return self._cluster.rounded_batch(min(self._batch_size, count))


def noise_stream(setup: Setup, count: int) -> Input:
    """Positions 0, 1, ... for a model that samples from noise, with each label in turn."""

    def stream(*, batch_size: int, shard: int, shards: int) -> tf.data.Dataset:
        def batch(number: tf.Tensor) -> dict[str, tf.Tensor]:
            rows = batch_size // shards
            positions = number * batch_size + shard * rows + tf.range(rows, dtype=tf.int64)
            if not setup.capabilities.is_conditional:
                return {POSITION: positions}
            return {POSITION: positions, "label": tf.cast(positions % setup.data.class_count, tf.int32)}

        return in_order(tf.data.Dataset.range(-(-count // batch_size)).map(batch))

    return stream


def held_out_split(prepared: Prepared) -> str:
    """The first split that has examples, preferring those not trained on."""
    return next(split for split in ("validation", "test", "train") if prepared.counts.get(split))


def in_eight_bits(data: DataSpec, fields: Arrays) -> Arrays:
    """Stored fields as sheets and feature extractors take them."""
    deep = [x for x in data.fields if x.name in fields and x.holds_pixels and x.dtype != "uint8"]
    return {**fields, **{x.name: to_eight_bits(fields[x.name], x.stored_range) for x in deep}}


def to_pixels(model: Model, values: np.ndarray) -> np.ndarray:
    return (
        values
        if values.dtype == np.uint8
        else to_eight_bits(np.nan_to_num(model.to_unit_range(values)), (0, 1))
    )


def sample_sheet(model: Model, arrays: Sequence[np.ndarray], is_numbered: bool = False) -> np.ndarray:
    """A sheet on which row i of each of the arrays stands beside row i of the others."""
    cells = np.stack(np.broadcast_arrays(*(to_pixels(model, array) for array in arrays)), axis=1)
    groups = int(np.ceil(np.sqrt(len(cells) / len(arrays))))
    numbers = [str(row) for row in range(len(cells)) for _ in arrays] if is_numbered else []
    return pictures.sheet(cells.reshape(-1, *cells.shape[2:]), groups * len(arrays), numbers)


def reconstructed_pictures(setup: Setup, tensors: dict[str, tf.Tensor]) -> tuple[tf.Tensor, tf.Tensor] | None:
    """The eval step's real pictures and their reconstructions, clipped to 0 to 1 as saved ones would be."""
    if not {"real_data", "reconstruction"} <= tensors.keys():
        return None
    if not setup.data.field("image").holds_pixels or tensors["real_data"].shape.rank != 4:
        return None
    real, output = (setup.model.to_unit_range(tensors[name]) for name in ("real_data", "reconstruction"))
    return real, tf.clip_by_value(output, 0.0, 1.0)


def _metrics(
    setup: Setup, names: Sequence[str], metric_fn: MetricFn | None, tensors: dict[str, tf.Tensor]
) -> dict[str, tf.Tensor]:
    added = call_metric_fn(metric_fn, tensors)
    if not {"real_data", "reconstruction"} <= tensors.keys():
        return added
    if clips_reconstructions(setup.written_for) and (pair := reconstructed_pictures(setup, tensors)):
        # The errors stay the model's own, as in its loss.
        added = {**reconstruction_scores(*pair, [x for x in names if x not in _ERRORS]), **added}
        names = [name for name in names if name in _ERRORS]
    real, output = tensors["real_data"], tensors["reconstruction"]
    if setup.data.field("image").standardized:  # Errors are in the data's own units, which have no peak.
        real, output = (x * np.array(setup.data.deviation, np.float32) for x in (real, output))
        names = [name for name in names if name in _ERRORS]
    else:
        real, output = map(setup.model.to_unit_range, (real, output))
    if real.shape.rank != 4:  # Vectors are scored as pictures of one row.
        real, output = (tf.reshape(x, [-1, 1, x.shape[1:].num_elements(), 1]) for x in (real, output))
    return {**reconstruction_scores(real, output, names), **added}
