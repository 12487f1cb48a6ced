"""The Estimator engine's TPU graphs for an experiment, over data that need not exist."""

import functools

import tensorflow as tf

from tpugan.data import DataSpec, Prepared, eval_stream
from tpugan.data.cache import Segment, block_rows
from tpugan.engines.engine import training_input
from tpugan.experiment import Experiment

# Each host adds a copy of the input pipeline, and more than four reveal no further faults.
_MAX_HOSTS = 4


def tpu_graph(experiment: Experiment, spec: DataSpec, mode: str, cores: int, hosts: int) -> tf.Graph:
    from tpugan.engines.tpu_graph import AbsentTPU, engine_graph

    setup, examples = experiment.setup(spec), experiment.batch_size
    # Building a stream reads no file.
    checksums = [0] * -(-examples // block_rows(spec.fields))
    segment = Segment("0", "train", examples, "", (), (), checksums)
    data = Prepared("absent", spec, {"train": examples}, {}, {}, (), (segment,), {})
    stream = (
        training_input(data, setup, 0) if mode == "train" else functools.partial(eval_stream, data, "train")
    )
    tpu = AbsentTPU(cores, min(hosts, _MAX_HOSTS))
    return engine_graph(tpu, setup, mode, stream, experiment.batch_size, experiment.metric_fn)
