"""`keep_classes`: a cache of some of another's classes. So it serves every source, and the others stay at hand."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from more_itertools import ichunked

from tpugan.data import building, cache
from tpugan.data.cache import Prepared
from tpugan.data.settings import DataSettings
from tpugan.data.sources.base import choose, some_of
from tpugan.errors import UserError


def kept_names(data: DataSettings, class_names: Sequence[str]) -> tuple[str, ...]:
    """In the source's order."""
    if not class_names:
        raise UserError(
            f"keep_classes needs labels, and {data.source} has none. Put the pictures in a folder for each class, "
            "or name a table's column with the setting `label`."
        )
    wanted = {choose("class", str(name), class_names) for name in data.keep_classes}
    return tuple(name for name in class_names if name in wanted)


def write(whole: Prepared, data: DataSettings, folder: str) -> Prepared:
    """The classes are numbered anew. Each example stays in its split, unless validation would be left empty."""
    data, whole = data.replace(crop=whole.spec.image_shape[0] if whole.stored_size else None), whole.uncropped
    names = kept_names(data, whole.spec.class_names)
    numbers = np.array([names.index(x) if x in names else -1 for x in whole.spec.class_names])
    labels = {split: numbers[whole.labels_of(split)] for split in whole.counts}
    # By split: the split that its examples come from, and which of them.
    plan = {split: (split, found >= 0) for split, found in labels.items()}
    training = labels["train"]
    trained = np.bincount(training[training >= 0], minlength=len(names))
    if not trained.all():
        raise UserError(f"{data.source} has no training example of the class {names[trained.argmin()]}.")
    if "validation" in plan and not plan["validation"][1].any() and trained.max() > 1:
        moved = np.arange(len(training)) == np.argmax(training == trained.argmax())
        plan |= {"train": ("train", (training >= 0) & ~moved), "validation": ("train", moved)}

    def examples(split: str, chosen: np.ndarray) -> Iterator[tuple[str, dict[str, Any]]]:
        rows = zip(whole.names(split), whole.read(split, 1), labels[split], strict=True)
        for name, values, label in itertools.compress(rows, chosen):
            yield name, {field: x[0] for field, x in values.items()} | {"label": label}

    def marked(masks: Prepared, split: str, chosen: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
        rows = zip(masks.names(split), (x["image"][0] for x in masks.read(split, 1)), strict=True)
        return itertools.compress(rows, chosen)

    if masks := whole.masks:
        cache.write_masks(folder, masks.spec.image_shape, ((x, x, marked(masks, *plan[x])) for x in plan))
    spec = whole.spec.replace(class_names=names)
    segments = [
        cache.write_segment(folder, f"{split}-{number:05d}", split, spec.fields, part)
        for split, origin in plan.items()
        for number, part in enumerate(ichunked(examples(*origin), building.segment_rows(spec)))
    ]
    counts = {
        name: sum(int(np.sum(x == number)) for x in labels.values()) for number, name in enumerate(names)
    }
    note = f"keep_classes keeps {sum(counts.values()):,} of {sum(whole.counts.values()):,} examples: {some_of(names)}."
    return cache.write_manifest(
        folder,
        spec,
        segments,
        data.replace(**whole.settings),
        counts,
        whole.unreadable,
        [*Prepared.open(whole.path).notes, note],
        whole.mean_picture,
        whole.ranges,
    )
