"""The training processes that `TF_CONFIG` names."""

import dataclasses
import json
import os

from tpugan.errors import UserError


@dataclasses.dataclass(frozen=True)
class Workers:
    """`addresses` start with the chief's, and `index` is this process's place among them."""

    addresses: tuple[str, ...] = ()
    index: int = 0

    @property
    def count(self) -> int:
        return max(1, len(self.addresses))

    @classmethod
    def from_environment(cls) -> "Workers":
        try:
            config = json.loads(os.environ.get("TF_CONFIG") or "{}")
            cluster, task = config.get("cluster", {}), config.get("task", {})
            chiefs, others = (tuple(cluster.get(job, ())) for job in ("chief", "worker"))
            index = int(task.get("index", 0)) + (len(chiefs) if task.get("type") == "worker" else 0)
        except (ValueError, AttributeError, TypeError) as error:
            raise UserError(f"TF_CONFIG must be a JSON object with 'cluster' and 'task': {error}.") from error
        return cls(chiefs + others, index)
