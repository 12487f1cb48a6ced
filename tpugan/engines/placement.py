"""Where a command runs."""

import os
from typing import Literal

import tensorflow as tf

from tpugan.config import Config, Count, Size
from tpugan.errors import UserError


class Placement(Config):
    """Nothing here changes the run, beyond rounding. `tpu` defaults to `TPU_NAME`; "" means none."""

    engine: Literal["estimator", "distribute", "jax"] | None = None
    replicas: Count[int | None] = None
    tpu: str | None = None
    tpu_zone: str | None = None
    gcp_project: str | None = None
    iterations_per_loop: Size[int] = 100
    # By default, on accelerators and not on the CPU, where it is slower.
    xla: bool | None = None
    # Whether a GPU keeps to kernels that give the same bits each time, which an exact resume needs.
    deterministic: bool = True

    @property
    def tpu_name(self) -> str:
        return os.environ.get("TPU_NAME", "") if self.tpu is None else self.tpu

    def tpu_resolver(self) -> tf.distribute.cluster_resolver.ClusterResolver:
        try:
            return tf.distribute.cluster_resolver.TPUClusterResolver(
                self.tpu_name, zone=self.tpu_zone, project=self.gcp_project
            )
        except (ValueError, RuntimeError, OSError) as error:
            raise UserError(
                f"Could not find the TPU {self.tpu_name!r}: {error}. On a TPU VM use --tpu=local; "
                "to use no TPU, unset TPU_NAME or pass --tpu=''."
            ) from error
