"""tpugan-eval"""

import dataclasses
import os
import sys
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from tpugan import console
from tpugan.cli.command import Command, Outcome, parse_size

if TYPE_CHECKING:
    from tpugan.evaluation.evaluate import Evaluation

command = Command(
    "tpugan-eval",
    """Scores a run's checkpoints on held-out data, or one source of images against another.

  tpugan-eval --model_dir=runs/demo
  tpugan-eval --model_dir=runs/demo --watch
  tpugan-eval --model_dir=runs/anomaly_ae --data=parts --normal=good
  tpugan-eval --runs=runs/a,runs/b
  tpugan-eval --real=photos --generated=samples
  tpugan-eval --real=photos --generated=reconstructions --metrics=psnr,ssim,lpips
""",
)
command.flag("model_dir", str, None, "The run to score.")
command.flag("checkpoint", str, "latest", "latest, best, all, or a step.")
command.flag("watch", bool, False, "Score each checkpoint as it appears, until training ends.")
command.flag("split", str, None, "validation, test, train or all. Default: validation; of other data, all.")
command.flag("data", str, None, "Another source than the one trained on.")
command.flag(
    "metrics",
    str,
    None,
    "Names, with commas between. Default: all that apply but nll, lpips and fd_dinov2, which are slow.",
)
command.flag(
    "features",
    str,
    None,
    "dinov2, dinov2_98px, resnet18, resnet50, inception, random_conv, a SavedModel, or the run of a classifier or "
    "autoencoder. Default: dinov2 for colour pictures; otherwise random_conv, whose scores are weak.",
)
command.flag(
    "count",
    int,
    None,
    "Samples to score. Default: one for each held-out example, and at least 1,000; 1,000 if dinov2 is the default.",
)
command.flag("best_by", str, None, "Mark the best checkpoint by NAME, max:NAME or min:NAME.")
command.flag("rescore", bool, False, "Compute scores again, though the run holds them.")
command.flag("batch_size", int, None, "It changes only rounding. Default: the run's.")
command.flag("per_example", str, None, "Write each example's name and scores to this CSV file.")
command.flag("normal", str, None, "The class of the good examples. Gives the AUROC of finding the others.")
command.flag("runs", str, None, "In place of --model_dir: several runs to compare, with commas between.")
command.flag("page", str, None, "With --runs: the page to write. Default: comparison.html.")
command.flag("real", str, None, "With no model: the source of real images.")
command.flag("generated", str, None, "With no model: the source to score.")
command.flag(
    "training", str, None, "With no model: where to look for copies. Default: --real, less its test split."
)
command.flag("size", str, None, "With no model: HEIGHTxWIDTH. Default: that of --generated.")
command.flag("lpips_file", str, None, "LPIPS's vgg.pth. Default: that of `pip install --no-deps lpips`.")
command.flag("vgg_file", str, None, "VGG-16's weights, for lpips. Default: a download of 553 MB.")
command.placement_flags()
command.trust_flag()


@command.main
def main(**options: Any) -> Outcome:
    options["size"] = parse_size(options["size"])
    if not (options["real"] or options["generated"] or options["runs"] is not None):
        command.require("model_dir")
    if options["watch"] and not options["tpu"] and "tensorflow" not in sys.modules:
        # On a TPU VM, the first process to load libtpu holds the chips, whether or not it uses them.
        os.environ["TPU_LOAD_LIBRARY"] = "0"
    command.import_tensorflow()
    from tpugan.evaluation.evaluate import evaluate

    result = evaluate(**options)
    for warning in result.warnings:
        console.warn(warning)
    return Outcome(
        dataclasses.asdict(result), "\n".join(_run_lines(result) if result.runs else _lines(result))
    )


def _run_lines(result: "Evaluation") -> Iterator[str]:
    from tpugan.evaluation.runs import tables

    for title, rows in tables(result.runs, result.seeds).items():
        yield from (title, *console.table(rows), "")
    yield f"Curves and samples: {result.page}"


def _lines(result: "Evaluation") -> Iterator[str]:
    from tpugan.metrics.cautions import is_weak
    from tpugan.metrics.extractors.dinov2 import labelled
    from tpugan.metrics.names import GENERATED_METRICS, RECONSTRUCTION_DISTANCES
    from tpugan.run.scores import examples_in_words

    record = result.record
    count = record.get("real_count", result.examples)
    real = examples_in_words(count, record.get("real_split", record["split"]))
    if "pairs" in record:
        real = f"{console.counted(count, 'pair')} of pictures"
    if "columns" in record:
        real = f"{record['generated_count']:,} samples against {real}"
    if "extractor" in record:
        size = "x".join(map(str, record["real_shape"][:2]))
        noun = "samples" if result.metrics.keys() & GENERATED_METRICS else "reconstructions"
        features = labelled(record["extractor"], record["feature_count"])
        real = f"{record['generated_count']:,} {noun} against {real} at {size}, {features} features"
        of_sets = result.metrics.keys() & {*GENERATED_METRICS, *RECONSTRUCTION_DISTANCES}
        if any(is_weak(record["extractor"], name) for name in of_sets):
            real += ", so the scores are weak"
    if result.stored:
        real += " (scored before)"
    yield real if result.step is None else f"Step {result.step}: {real}"
    yield from (f"  {name:<32}{value:.6g}" for name, value in result.metrics.items())
    if worst := sorted(record.get("columns", ()), key=lambda column: -column["distance"])[:5]:
        yield from _table("furthest column", {x["name"]: {"distance": x["distance"]} for x in worst})
    if result.per_class:
        yield from _table("class", result.per_class)
    if len(result.checkpoints) > 1:
        names = [name for name in result.metrics if not name.endswith(("_score", "_std"))]
        names = list(dict.fromkeys([*([result.best.metric] if result.best else []), *names]))[:7]
        rows = {str(x.step): {k: x.metrics[k] for k in names if k in x.metrics} for x in result.checkpoints}
        yield from _table("step", rows)
    if result.best and (result.best.among > 1 or result.best.step != result.step):
        yield f"\nBest checkpoint: {result.best}"


def _table(heading: str, rows: Mapping[str, Mapping[str, float]]) -> Iterator[str]:
    names = list(dict.fromkeys(name for row in rows.values() for name in row))
    cells = [[heading, *names]]
    cells += [[key, *(f"{row[x]:.5g}" if x in row else "-" for x in names)] for key, row in rows.items()]
    yield from ("", *console.table(cells))
