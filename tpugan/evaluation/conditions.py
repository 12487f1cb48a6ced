"""A stored score's cache key: all that decides it, apart from the checkpoint."""

import contextlib
import functools
import hashlib
import inspect
import json
import re
from collections.abc import Collection, Sequence
from typing import Any

from tpugan import files
from tpugan.config.serialization import code_names, walk
from tpugan.data import Prepared
from tpugan.experiment import Experiment
from tpugan.metrics.extractors import Extractor
from tpugan.metrics.summaries import FORMAT_VERSION
from tpugan.optimizers import Optimizer
from tpugan.run.code import RunCode
from tpugan.run.code_names import needs_file
from tpugan.run.record import Record
from tpugan.run.scores import digest


def scoring_conditions(
    model: str,
    prepared: Prepared,
    split: str,
    examples: int,
    metrics: Sequence[str],
    extractor: Extractor | None,
    count: int,
    real_count: int,
    real_split: str | None = None,
) -> dict[str, Any]:
    """`model` is a `model_hash`. With an extractor, `count` samples are compared with `real_count` examples.

    real_split: where those are from, if it is not `split`.
    """
    counts: dict[str, Any] = {"count": count}
    if real_count != examples:
        counts["real_count"] = real_count
    if real_split not in (None, split):
        counts["real_split"] = real_split
    return {
        "data": prepared.fingerprint,
        "split": split,
        "examples": examples,
        "metrics": sorted(metrics),
        "model": model,
        "samples": extractor and {**extractor.identity, **counts, "version": FORMAT_VERSION},
    }


def model_hash(folder: str, record: Record, experiment: Experiment) -> str:
    """Changes with the model's settings, the metric function, and the files of the user's that define them."""
    model = {
        name: stored
        for name, stored in record.scored_model.items()
        if not isinstance(getattr(experiment.model, name, None), Optimizer)
    }
    metric_fn = record.experiment.get("metric_fn")
    uses_file = any(map(needs_file, code_names([model, metric_fn])))
    code = record.stored_code(folder) if uses_file else RunCode()
    paths = filter(files.is_file, _source_files(experiment, ["__main__", *code.modules] if uses_file else ()))
    hashes = {hashlib.sha256(files.read_bytes(path)).hexdigest() for path in paths}
    sources = sorted(hashes | code.hashes if uses_file else hashes)
    # Drop the random token in the names of a script's classes, which changes on each run.
    settings = re.sub(r"(memory:[^:]+):[0-9a-f]{32}", r"\1", json.dumps(model, sort_keys=True))
    return digest(settings, metric_fn, experiment.seed, experiment.precision, sources)


def _source_files(experiment: Experiment, copied: Collection[str]) -> set[str]:
    """The modules that hold the model's parts and the metric function, if they are not tpugan's."""
    paths = set()
    for _, part in walk([experiment.model, experiment.metric_fn]):
        code = part.func if isinstance(part, functools.partial) else part
        code = code if inspect.isfunction(code) or inspect.isclass(code) else type(code)
        # An experiment file and its modules are hashed through their copies in the run.
        is_ours = f"{code.__module__}.".startswith(("tpugan.", "_experiment_", "builtins."))
        if not is_ours and code.__module__ not in copied:
            with contextlib.suppress(TypeError, OSError):
                paths.add(inspect.getfile(code))
    return paths
