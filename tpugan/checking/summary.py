"""Each network's layers, with their output shapes and parameters, and the objectives that train it."""

import contextlib
import dataclasses
from collections.abc import Iterable
from typing import Any

import tensorflow as tf

from tpugan.engines.lowering import ShardStep
from tpugan.layers.activations import recorded_activations
from tpugan.state import State

Shape = list[int | None]


@dataclasses.dataclass(frozen=True)
class LayerSummary:
    """output_shapes: without the batch axis. parameters: its own, not those of the layers in it."""

    path: str
    type: str
    output_shapes: list[Shape]
    parameters: int
    trainable_parameters: int


@dataclasses.dataclass(frozen=True)
class NetworkSummary:
    """The first of `layers` is the network itself, whose path is empty."""

    name: str
    objectives: list[str]
    parameters: int
    trainable_parameters: int
    layers: list[LayerSummary]


def summarise(state: State, steps: Iterable[ShardStep]) -> list[NetworkSummary]:
    """`steps` must not have been traced yet."""
    layers = {name: {"": x.layer, **x.inner_layers()} for name, x in state.networks.items()}
    with contextlib.ExitStack() as stack:
        outputs = {name: stack.enter_context(recorded_activations(own)) for name, own in layers.items()}
        for step in steps:
            with contextlib.suppress(Exception):  # The check reports it, and the shapes so far still help.
                step.trace()
    summaries = []
    for name, objectives in state.trained_by().items():
        counts = {path: [0, 0] for path in layers[name]}
        for path, weight in state.networks[name].weights.items():
            owner = max((x for x in counts if not x or path.startswith(f"{name}/{x}/")), key=len)
            size = weight.variable.shape.num_elements()
            counts[owner][0] += size
            counts[owner][1] += size if objectives and weight.trainable else 0
        rows = [
            LayerSummary(
                path, type(layers[name][path]).__name__, _shapes(outputs[name].get(path)), *counts[path]
            )
            for path in dict.fromkeys(["", *outputs[name], *layers[name]])
        ]
        totals = sum(x.parameters for x in rows), sum(x.trainable_parameters for x in rows)
        summaries.append(NetworkSummary(name, objectives if totals[1] else [], *totals, rows))
    return summaries


def _shapes(outputs: Any) -> list[Shape]:
    return [
        list(x.shape[1:]) for x in tf.nest.flatten(outputs) if tf.is_tensor(x) and x.shape.rank is not None
    ]
