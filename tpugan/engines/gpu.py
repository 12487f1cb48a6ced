"""Deterministic ops, which a GPU needs for an exact resume. TensorFlow has one switch for the whole process."""

import contextlib
from collections.abc import Iterator

import tensorflow as tf

from tpugan import tf_private
from tpugan.engines.gradients import kernel_gradients
from tpugan.engines.placement import Placement


@contextlib.contextmanager
def gpu_settings(placement: Placement) -> Iterator[None]:
    """Hold this for the whole of a call that runs a model. It leaves the switch as it found it."""
    with contextlib.ExitStack() as stack:
        if placement.deterministic and tf.config.get_visible_devices("GPU"):
            if not tf_private.is_deterministic():
                stack.callback(tf_private.disable_determinism)
            tf.config.experimental.enable_op_determinism()
            stack.enter_context(kernel_gradients())  # Building the networks takes a penalty's gradient.
        yield
