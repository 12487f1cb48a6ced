"""Tells the weights that a user set or loaded from those that an initializer drew."""

import contextlib
import zlib
from collections.abc import Callable, Iterator, Mapping
from typing import Any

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

        with tf.variable_creator_scope(create), tf_private.building_once():
            yield

    def given(self, variables: Mapping[str, tf.Variable]) -> set[str]:
        """The names of those that were made earlier or have changed since, and of any that they are a copy of."""
        now = {name: _checksum(variable) for name, variable in variables.items()}
        first = {name: self._first.get(id(tf_private.unwrapped(x))) for name, x in variables.items()}
        changed = {now[name] for name, created in first.items() if not created or created[1] != now[name]}
        return {name for name in variables if now[name] in changed}


def _checksum(variable: tf.Variable) -> int:
    return zlib.crc32(np.ascontiguousarray(tf_private.unwrapped(variable).numpy()).data)
