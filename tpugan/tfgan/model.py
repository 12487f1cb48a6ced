"""A TF-GAN script as a tpugan model."""

import contextlib
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any

import tensorflow as tf

from tpugan import step_context, tpu_random
from tpugan.data.spec import DataSpec
from tpugan.models.model import Batch, Model, Objective
from tpugan.models.network import Networks
from tpugan.optimizers import Optimizer
from tpugan.steps.batches import row_count
from tpugan.tfgan import summaries
from tpugan.tfgan.script import SCOPES, Script
from tpugan.tfgan.variables import ScopeLayer, forward_pass

_METRIC_ARGUMENTS = (
    "generator_inputs",
    "generated_data",
    "real_data",
    "discriminator_real_outputs",
    "discriminator_gen_outputs",
)


class Packing:
    """Flattens a nest of tensors for the step, which takes flat dicts of tensors of rank 1 or more."""

    def __init__(self, prefix: str) -> None:
        self._prefix = prefix
        self._specs: Any = ()

    @property
    def names(self) -> list[str]:
        return [f"{self._prefix}_{index}" for index, _ in enumerate(tf.nest.flatten(self._specs))]

    def pack(self, nest: Any) -> dict[str, tf.Tensor]:
        nest = tf.nest.map_structure(tf.convert_to_tensor, nest)
        self._specs = tf.nest.map_structure(tf.TensorSpec.from_tensor, nest)
        tensors = [x[tf.newaxis] if x.shape.rank == 0 else x for x in tf.nest.flatten(nest)]
        return dict(zip(self.names, tensors, strict=True))

    def unpack(self, flat: Mapping[str, tf.Tensor]) -> Any:
        pairs = zip(self.names, tf.nest.flatten(self._specs), strict=True)
        tensors = [flat[name][0] if spec.shape.rank == 0 else flat[name] for name, spec in pairs]
        return tf.nest.pack_sequence_as(self._specs, tensors)

    def placeholders(self, parts: int) -> Any:
        """Placeholders shaped like what was packed, with the batch divided by `parts`."""

        def placeholder(spec: tf.TensorSpec) -> tf.Tensor:
            shape = spec.shape.as_list()
            shape[:1] = [size and size // parts for size in shape[:1]]
            zeros = tf.zeros([size or 1 for size in shape], spec.dtype)
            return tf.compat.v1.placeholder_with_default(zeros, shape)

        return tf.nest.map_structure(placeholder, self._specs)


# The underscore keeps it out of `Config.built_in`: it lasts for one graph, and is never saved.
class _ScriptModel(Model, kw_only=True):
    script: Script
    sub_steps: tuple[tuple[str, ...], ...]
    optimizers: dict
    # The generator's inputs, and outside prediction the real data.
    inputs: Packing
    metric_arguments: Packing
    prepare_metric_arguments: Callable[..., Any] | None
    summary_types: tuple[Any, ...]

    def make_networks(self, data: DataSpec) -> Mapping[str, tf.keras.layers.Layer]:
        return {name: ScopeLayer(scope) for name, scope in SCOPES.items()}

    def objectives(self) -> Mapping[str, Objective]:
        trained = [name for name in SCOPES if not self.optimizers or any(name in x for x in self.sub_steps)]
        return {name: Objective((name,), self.optimizers.get(name, Optimizer())) for name in trained}

    def schedule(self) -> Sequence[Sequence[str]]:
        return self.sub_steps

    def from_pixels(self, pixels: tf.Tensor) -> tf.Tensor:
        return pixels  # A script scales its own pixels.

    def losses(self, networks: Networks, batch: Batch, objectives: Collection[str]) -> dict[str, Any]:
        if self.script.mode == "infer":
            return {}
        with self._forward(networks, batch) as ((inputs, real), state):
            gan_model = self.script.gan_model(inputs, real, state)
            results = self._losses(gan_model, batch, objectives)
            state.finish(results)
            if step_context.current().training:
                requested = summaries.requested_logs(gan_model, self.summary_types)
                results = {**summaries.collected_logs(), **requested, **results}
        return results

    def evaluate(self, networks: Networks, batch: Batch) -> dict[str, tf.Tensor]:
        with self._forward(networks, batch) as ((inputs, real), state):
            gan_model = self.script.gan_model(inputs, real, state)
            results = self._losses(gan_model, batch, SCOPES)
        if self.prepare_metric_arguments:
            arguments = {name: getattr(gan_model, name) for name in _METRIC_ARGUMENTS}
            results.update(self.metric_arguments.pack(self.prepare_metric_arguments(**arguments)))
        return results

    def predict(self, networks: Networks, batch: Batch) -> dict[str, tf.Tensor]:
        if self.script.mode != "infer":
            return {}
        with self._forward(networks, batch) as (inputs, _):
            generated = self.script.generate(*inputs)
        if isinstance(generated, Mapping):
            return dict(generated)
        return {"generated_data": generated[0] if isinstance(generated, list | tuple) else generated}

    @contextlib.contextmanager
    def _forward(self, networks: Networks, batch: Batch) -> Iterator[Any]:
        """A forward pass, which yields the script's inputs and the pass's state."""
        with forward_pass(networks) as state:
            if self.inputs.names[0] in batch:
                yield self.inputs.unpack(batch), state
                return
            # This pass creates the variables. Scripts often hard-code the batch size, so use the real one.
            placeholders = self.inputs.placeholders(len(self.sub_steps))
            rows = next((x.shape.as_list()[0] for x in tf.nest.flatten(placeholders) if x.shape.rank), None)
            offsets = tf.compat.v1.placeholder_with_default(tf.zeros([rows or 1], tf.int64), [rows])
            with tpu_random.at_offsets(offsets, seed=0, mode="build", consecutive=True, checked=False):
                yield placeholders, state

    def _losses(self, gan_model: Any, batch: Batch, objectives: Collection[str]) -> dict[str, Any]:
        # TF-GAN's losses are scalars. Each is repeated for every example, so the step's mean returns it.
        losses = {name: self.script.loss(name, gan_model, bool(self.summary_types)) for name in objectives}
        return {f"{name}_loss": tf.fill([row_count(batch)], loss) for name, loss in losses.items()}
