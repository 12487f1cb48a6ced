"""Chooses the engine for a placement, and sets up its devices."""

import json
import os

import tensorflow as tf

from tpugan.engines.engine import Cluster
from tpugan.engines.placement import Placement
from tpugan.engines.strategies import DistributeCluster
from tpugan.errors import UserError
from tpugan.tf_private import NO_ESTIMATOR, has_estimator

# Logical devices can be made only before TensorFlow starts, so make enough for later calls too.
_SPARE_CPU_DEVICES = 8


def worker_count() -> int:
    """The number of training processes that `TF_CONFIG` names."""
    try:
        cluster = json.loads(os.environ.get("TF_CONFIG") or "{}").get("cluster", {})
        return max(1, len(cluster.get("chief", ())) + len(cluster.get("worker", ())))
    except (ValueError, AttributeError, TypeError) as error:
        raise UserError(f"TF_CONFIG must be a JSON object with 'cluster' and 'task': {error}.") from error


def open_cluster(placement: Placement, *, training: bool = True) -> Cluster:
    """Chooses the engine and sets up its devices. Outside training, a process works alone."""
    workers = worker_count() if training and not placement.tpu_name else 1
    gpus = len(tf.config.get_visible_devices("GPU"))
    if placement.tpu_name and placement.replicas:
        raise UserError("A TPU run uses every core, so leave out --replicas, or pass --tpu='' for no TPU.")
    obstacle = _estimator_obstacle(placement, workers, gpus)
    if placement.engine == "estimator" and obstacle:
        raise UserError(f"--engine=estimator cannot work here: {obstacle}. Use --engine=distribute.")
    if gpus and placement.deterministic:
        tf.config.experimental.enable_op_determinism()
    if workers == 1 and not placement.tpu_name:
        make_cpu_devices(max(placement.replicas or 1, _SPARE_CPU_DEVICES))
    if placement.engine == "distribute" or obstacle:
        return DistributeCluster(placement, workers, gpus)
    from tpugan.engines.estimator import EstimatorCluster

    return EstimatorCluster(placement, gpus)


def make_cpu_devices(count: int) -> None:
    """Splits the CPU into logical devices, unless TensorFlow has already started."""
    processor = tf.config.list_physical_devices("CPU")[0]
    try:
        tf.config.set_logical_device_configuration(
            processor, [tf.config.LogicalDeviceConfiguration()] * count
        )
    except RuntimeError:
        return


def _estimator_obstacle(placement: Placement, workers: int, gpus: int) -> str | None:
    if not has_estimator():
        return NO_ESTIMATOR
    if workers > 1:
        return f"TF_CONFIG names {workers} workers, and TPUEstimator shards only over TPU cores"
    if not placement.tpu_name and '"cluster"' in os.environ.get("TF_CONFIG", ""):
        return "TF_CONFIG names a cluster, which Estimator would try to join"
    if not placement.tpu_name and (placement.replicas or gpus) > 1:
        return "TPUEstimator runs several replicas only on a TPU"
    if placement.xla and not placement.tpu_name:
        return "TPUEstimator uses XLA only on a TPU"
    return None
