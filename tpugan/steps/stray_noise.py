"""Finds the random ops that `tpu_random` did not make."""

import os
import re

import tensorflow as tf

from tpugan import tpu_random
from tpugan.tf_private import graphs_in
from tpugan.tracebacks import op_frames, users_line

_RANDOM = re.compile("Random|TruncatedNormal|Multinomial|Shuffle|Rng|Stateful(Uniform|Standard)|Sampler")
ADVICE = (
    "{place} is a {state} random op outside tpugan.tpu_random, so its noise changes with the number of "
    "shards or on resuming. Draw a row for each example from tpugan.tpu_random."
)


def is_stray(op: tf.Operation) -> bool:
    if not _RANDOM.search(op.type) or op.type.endswith(("GetKeyCounter", "GetAlg", "GetKeyCounterAlg")):
        return False
    return all(os.path.normpath(path) != tpu_random.__file__ for path, _ in op_frames(op))


def keeps_state(op: tf.Operation) -> bool:
    """Keras 3 keeps its generator's state beside a stateless op."""
    paths = [path.replace(os.sep, "/") for path, _ in op_frames(op)]
    return op.op_def.is_stateful or any("/keras/src/" in path and "random" in path for path in paths)


def stateful_noise(graph: tf.Graph) -> str | None:
    """Describes the first op whose noise a resumed run would not repeat."""
    for part in graphs_in(graph):
        for op in part.get_operations():
            if is_stray(op) and keeps_state(op):
                return ADVICE.format(place=users_line(op_frames(op)) or f"The op {op.name}", state="stateful")
    return None
