"""Tells the weights that a user set or loaded from those that an initializer drew."""

import contextlib
import functools
import sys
import traceback
import zlib
from collections.abc import Callable, Iterator, Mapping
from typing import Any
from unittest import mock

import numpy as np
import tensorflow as tf

from tpugan import tf_private


class CreatedVariables:
    """A checksum of each eager variable as it was created."""

    def __init__(self) -> None:
        # By id. Holding the variable keeps its id from being reused.
        self._first: dict[int, tuple[tf.Variable, int]] = {}

    @contextlib.contextmanager
    def recording(self) -> Iterator[None]:
        def create(next_creator: Callable[..., tf.Variable], **options: Any) -> tf.Variable:
            variable = next_creator(**options)
            with tf.init_scope():
                if tf.executing_eagerly() and hasattr(variable, "numpy"):
                    self._first[id(variable)] = variable, _checksum(variable)
            return variable

        with tf.variable_creator_scope(create), _building_once():
            yield

    def given(self, variables: Mapping[str, tf.Variable]) -> set[str]:
        """The names of those that were made earlier or have changed since, and of any that they are a copy of."""
        now = {name: _checksum(variable) for name, variable in variables.items()}
        first = {name: self._first.get(id(tf_private.unwrapped(x))) for name, x in variables.items()}
        changed = {now[name] for name, created in first.items() if not created or created[1] != now[name]}
        return {name for name in variables if now[name] in changed}


def _building_once() -> contextlib.AbstractContextManager[Any]:
    """Keras 2 builds a layer again on its first call, with new weights, unless its `build` said that it had run."""
    add_weight = tf.keras.layers.Layer.add_weight

    @functools.wraps(add_weight)
    def add_and_mark(layer: tf.keras.layers.Layer, *arguments: Any, **options: Any) -> Any:
        frames = (
            frame for frame, _ in traceback.walk_stack(sys._getframe()) if frame.f_code.co_name == "build"
        )
        if any(frame.f_locals.get("self") is layer for frame in frames):
            layer.built = True
        return add_weight(layer, *arguments, **options)

    patch = mock.patch.object(tf.keras.layers.Layer, "add_weight", add_and_mark)
    return patch if tf_private.IS_2_15 else contextlib.nullcontext()


def _checksum(variable: tf.Variable) -> int:
    return zlib.crc32(np.ascontiguousarray(tf_private.unwrapped(variable).numpy()).data)
