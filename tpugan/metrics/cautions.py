"""The warnings that accompany the scores."""

from collections.abc import Iterator, Mapping
from typing import Any

from tpugan.metrics.neighbours import NEIGHBOURS

_FEW_IMAGES = 1000
_FEW_IN_CLASS = 50
_COPIED_SHARE = 0.05
_COLLAPSED_DIVERSITY = 0.4


def cautions(
    metrics: Mapping[str, float], per_class: Mapping[str, Mapping[str, float]], record: Mapping[str, Any]
) -> Iterator[str]:
    real, generated = record["real_count"], record["generated_count"]
    enough = max(_FEW_IMAGES, record["feature_count"] or 0)
    if min(real, generated) < enough:
        yield (
            f"Few samples: {real:,} real and {generated:,} generated. Below {enough:,} a side the scores are "
            "noisy and distances come out too high. Compare only scores made with the same counts."
        )
    if record["real_shape"][:2] != record["generated_shape"][:2]:
        sizes = ["{}x{}".format(*record[f"{side}_shape"]) for side in ("real", "generated")]
        yield (
            f"The real images are {sizes[0]} and the generated ones {sizes[1]}, so the scores also "
            "measure the difference in size. Prepare both at one size."
        )
    if metrics.get("copies", 0) >= _COPIED_SHARE:
        yield (
            f"{metrics['copies']:.0%} of the samples are copies of training images. "
            "The other scores reward copies, so don't read them as a sign of a good model."
        )
    if metrics.get("diversity", 1) < _COLLAPSED_DIVERSITY:
        yield (
            f"Diversity has collapsed: the samples differ from each other only {metrics['diversity']:.0%} "
            "as much as real images do."
        )
    elif metrics.get("precision", 0) > 0.8 and metrics.get("coverage", 1) < 0.6 * _best_coverage(record):
        yield (
            f"Most samples look real, but they cover only {metrics['coverage']:.0%} of the real images. "
            "Whole kinds of image may be missing."
        )
    counts = [min(scores["real_count"], scores["generated_count"]) for scores in per_class.values()]
    if small := sum(count < _FEW_IN_CLASS for count in counts):
        yield (
            f"Few samples in {small} of {len(counts)} classes: with under {_FEW_IN_CLASS} images a side a "
            "class's scores are rough, and with under 2 it has none."
        )


def _best_coverage(record: Mapping[str, Any]) -> float:
    """The coverage expected of a second sample of real images, at these counts."""
    limit = record["pairwise_limit"]
    real, generated = min(record["real_count"], limit), min(record["generated_count"], limit)
    return 1 - (real / (real + generated)) ** NEIGHBOURS
