"""The TPU that a TPUEstimator runs on: what it has, and initialising it once for all sessions."""

from typing import Any

import tensorflow as tf

from tpugan.errors import UserError

v1 = tf.compat.v1


class TPUSystem(tf.compat.v1.train.SessionRunHook):
    """The first hook of every session. Left alone, TPUEstimator would reset the TPU for each."""

    def __init__(self, resolver: Any, name: str) -> None:
        self.resolver = resolver
        self.is_ready = False
        try:
            # Outside a graph, TensorFlow lists this process's devices and never asks the TPU's hosts.
            with tf.Graph().as_default():
                system = resolver.get_tpu_system_metadata()
        except (tf.errors.OpError, ValueError, RuntimeError) as error:
            cause = getattr(error, "message", str(error)).splitlines()[0]
            raise UserError(f"Could not reach the TPU {name!r}: {cause}") from error
        if not system.num_cores:
            raise UserError(
                f"The TPU {name!r} reports no cores. Its hosts need a TensorFlow built for TPUs, and no other "
                "process may be using it; see docs/accelerators.md. To use no TPU, pass --tpu=''."
            )
        self.cores: int = system.num_cores
        self.hosts: int = system.num_hosts

    def after_create_session(self, session: Any, coord: Any) -> None:
        if self.is_ready:
            return
        config, job = v1.ConfigProto(allow_soft_placement=True, isolate_session_state=True), None
        if cluster := self.resolver.cluster_spec():
            config.cluster_def.CopyFrom(cluster.as_cluster_def())
            (job,) = cluster.jobs
        with tf.Graph().as_default(), v1.Session(self.resolver.master(), config=config) as own:
            own.run(v1.tpu.initialize_system(job=job))
        self.is_ready = True
