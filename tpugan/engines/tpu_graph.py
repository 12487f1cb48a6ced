"""TPUEstimator's real `use_tpu=True` graphs, built with no TPU. Nothing here opens a session or a socket."""

import contextlib
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from tpugan import tf_private
from tpugan.engines.engine import Input
from tpugan.engines.estimator import EstimatorCluster
from tpugan.engines.placement import Placement
from tpugan.state import STEP, MetricFn, Setup


class AbsentTPU(tf.distribute.cluster_resolver.SimpleClusterResolver):
    """Describes a TPU. Its addresses are never resolved."""

    def __init__(self, cores: int, hosts: int = 1) -> None:
        addresses = [f"host-{host}.invalid:8470" for host in range(hosts)]
        super().__init__(tf.train.ClusterSpec({"worker": addresses}), addresses[0], rpc_layer="grpc")
        self._metadata = tf.tpu.experimental.TPUSystemMetadata(cores, hosts, cores // hosts, None, [])

    def get_tpu_system_metadata(self) -> tf.tpu.experimental.TPUSystemMetadata:
        return self._metadata

    def graph_of(self, job: Callable[[], Any]) -> tf.Graph:
        return tf_private.graph_without_a_tpu(job, self._metadata)


def engine_graph(
    tpu: AbsentTPU, setup: Setup, mode: str, stream: Input, batch_size: int, metric_fn: MetricFn | None = None
) -> tf.Graph:
    """What the Estimator engine would run on `tpu` in one mode: train, eval or predict."""
    with contextlib.closing(
        EstimatorCluster(Placement(tpu=""), resolver=tpu).engine(setup, training=True)
    ) as engine:
        engine.load({STEP: np.zeros((), np.int64)})
        jobs = {
            "train": lambda: engine.advance(lambda _: stream, batch_size, 1),
            "eval": lambda: engine.evaluate(stream, batch_size, batch_size, metric_fn),
            "predict": lambda: list(engine.predict(stream, batch_size)),
        }
        return tpu.graph_of(jobs[mode])
