"""Names for a network's layers and variables, by attribute path.

Keras's own names and the order of its weight lists differ between versions and between builds.
"""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple, TypeAlias

import tensorflow as tf

Layer: TypeAlias = tf.keras.layers.Layer

# Keras's tracking attributes, which repeat what a layer's own attributes hold.
_BOOKKEEPING = frozenset({
    "_layers", "_metrics", "_obj_reference_counts_dict", "_seed_generators",
    "_trainable_weights", "_non_trainable_weights", "_trainable_variables", "_non_trainable_variables",
    "_train_counter", "_test_counter", "_predict_counter", "_steps_per_execution",
})  # fmt: skip


class Weight(NamedTuple):
    variable: tf.Variable
    trainable: bool
    # The Keras initializer, where the layer keeps it in the usual attribute: `kernel_initializer` for `kernel`.
    initializer: Any


def layers_by_path(network: Layer, root: str) -> dict[str, Layer]:
    """The network and every layer in it. A shared layer gets the first of its paths."""
    found: dict[int, tuple[str, Layer]] = {}

    def visit(path: str, layer: Layer) -> None:
        if id(layer) not in found:
            found[id(layer)] = path, layer
            for name, child in _members(layer):
                if isinstance(child, tf.Module | Layer):
                    visit(f"{path}/{name}", child)

    visit(root, network)
    return dict(found.values())


def weights_by_path(network: Layer, root: str) -> dict[str, Weight]:
    if isinstance(network, tf.keras.Sequential) and not network.built:  # Keras 2 would raise.
        return {}
    tracked = {id(weight) for weight in network.weights}
    trainable = {id(weight) for weight in network.trainable_weights}
    found: dict[int, tuple[str, Weight]] = {}

    def add(path: str, weight: Any, initializer: Any) -> None:
        is_trainable = id(weight) in trainable if id(weight) in tracked else weight.trainable
        variable = weight if isinstance(weight, tf.Variable) else weight.value  # Keras 3 wraps its variables.
        found.setdefault(id(weight), (path, Weight(variable, is_trainable, initializer)))

    layers = layers_by_path(network, root)
    for path, layer in layers.items():
        for name, member in _members(layer):
            if isinstance(member, tf.Variable) or id(member) in tracked:
                add(f"{path}/{name}", member, getattr(layer, f"{name}_initializer", None))
    # Weights that no attribute holds are numbered within the innermost layer that has them.
    for path, layer in reversed(layers.items()):
        unnamed = [weight for weight in getattr(layer, "weights", ()) if id(weight) not in found]
        for index, weight in enumerate(unnamed):
            add(f"{path}/weights/{index}", weight, None)
    return dict(found.values())


def _members(layer: Layer) -> Iterator[tuple[str, Any]]:
    is_graph = any(kind.__name__ in ("Sequential", "Functional") for kind in type(layer).__mro__)
    if is_graph:
        # Only Keras 2 wraps bare ops in layers, so they are left out of the numbering.
        wrappers = ("InputLayer", "OpLambda", "TensorFlowOpLayer")
        inner = [child for child in layer.layers if not type(child).__name__.endswith(wrappers)]
        yield from _flatten("layers", inner)
        return
    for name, member in sorted(vars(layer).items()):
        if name not in _BOOKKEEPING and not name.startswith("_self_"):
            yield from _flatten(name.lstrip("_"), member)


def _flatten(name: str, member: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(member, Mapping | list | tuple):
        for key, item in member.items() if isinstance(member, Mapping) else enumerate(member):
            yield from _flatten(f"{name}/{key}", item)
    else:
        yield name, member
