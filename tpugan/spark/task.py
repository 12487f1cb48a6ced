"""One task of the barrier stage. It finds its peers, then starts a worker process and waits for it.

Spark reuses its Python processes, and TensorFlow can join a cluster only in one where it has not yet started.
"""

import json
import os
import re
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any


def run_task(request: dict[str, Any], code: bytes | None, _: Iterable[Any]) -> Iterator[dict[str, Any]]:
    """Yields the worker's result. `code` is the content of the experiment file, if there is one."""
    from pyspark import BarrierTaskContext

    context = BarrierTaskContext.get()
    with tempfile.TemporaryDirectory() as folder:
        if code is not None and not _holds(Path(request["experiment"]), code):
            copy = Path(folder, os.path.basename(request["experiment"]))
            copy.write_bytes(code)
            request = {**request, "experiment": str(copy)}
        outcome = _run_worker(request, Path(folder, "outcome.json"), _environment(context))
    if "error" in outcome:
        # Only an exception makes Spark stop the other tasks, and only its text reaches the driver.
        failure = {**outcome, "worker": context.partitionId()}
        raise RuntimeError(f"tpugan worker failed: {json.dumps(failure)}")
    yield outcome


def failure_in(trace: str) -> dict[str, Any] | None:
    """The `worker`, its `error` and whether it `is_user_error`, from the text of what Spark raised."""
    match = re.search(r'tpugan worker failed: (\{".*\})', trace)
    return json.loads(match[1]) if match else None


def _holds(path: Path, code: bytes) -> bool:
    return path.is_file() and path.read_bytes() == code


def _environment(context: Any) -> dict[str, str]:
    index = context.partitionId()
    hosts = [task.address.rpartition(":")[0] or task.address for task in context.getTaskInfos()]
    # The port stays taken until every task has one, so two on a machine cannot get the same.
    with socket.socket(socket.AF_INET6 if ":" in hosts[index] else socket.AF_INET) as listener:
        listener.bind((hosts[index].strip("[]"), 0))
        own = [index, f"{hosts[index]}:{listener.getsockname()[1]}"]
        addresses = [address for _, address in sorted(map(json.loads, context.allGather(json.dumps(own))))]
    added = {
        "TF_CONFIG": json.dumps(
            {"cluster": {"worker": addresses}, "task": {"type": "worker", "index": index}}
        ),
        "PYTHONPATH": os.pathsep.join(filter(None, sys.path)),  # With what --py-files brought.
        "no_proxy": ",".join(filter(None, [os.environ.get("no_proxy"), *hosts])),
    }
    if gpus := context.resources().get("gpu"):
        added["CUDA_VISIBLE_DEVICES"] = ",".join(gpus.addresses)
    return {"TF_CPP_MIN_LOG_LEVEL": "2", **os.environ, **added}


def _run_worker(request: dict[str, Any], outcome: Path, environment: dict[str, str]) -> dict[str, Any]:
    line = [sys.executable, "-m", "tpugan.spark.worker", json.dumps(request), str(outcome)]
    # The worker ends when its standard input closes, as it does however this process ends.
    with subprocess.Popen(line, stdin=subprocess.PIPE, stdout=2, env=environment) as process:
        status = process.wait()
    if outcome.exists():
        return json.loads(outcome.read_text())
    ending = f"was killed by signal {-status}" if status < 0 else f"exited with status {status}"
    return {"error": f"Its process {ending}; see the executor's log.", "is_user_error": False}
