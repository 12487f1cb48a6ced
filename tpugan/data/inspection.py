"""Prepares data and reports on it: what `tpugan-data` does."""

import dataclasses
import os

import numpy as np

from tpugan import files
from tpugan.console import progress_bar
from tpugan.data import pictures, trees
from tpugan.data.cache import Prepared
from tpugan.data.levels import to_eight_bits
from tpugan.data.preparation import Data, prepare
from tpugan.errors import UserError

_SHEET_PICTURES = 64

Path = str | os.PathLike[str]


def prepare_data(
    data: Data | Path, *, out: Path | None = None, dump: Path | None = None, sheet: Path | None = None
) -> Prepared:
    """Prepares `data`, and returns its cache.

    data: a `Data`, or only its source.
    out: a folder or bucket to copy the cache to, for use as a source.
    dump: a folder to write each prepared picture to, as `<its relative path>.png`.
    sheet: a PNG file to draw some training pictures in.
    """
    prepared = prepare(Data.adapt(data))
    image = prepared.spec.field("image")
    if (dump or sheet) and not image.is_picture:
        raise UserError(
            f"The examples are {image.dtype} of shape {image.shape}, so there are no pictures to draw. "
            + " ".join(prepared.notes)
        )
    if sheet:
        files.write_bytes(files.absolute(sheet), pictures.encode_png(_contact_sheet(prepared)))
    if dump:
        _dump(prepared, files.absolute(dump))
    return (
        dataclasses.replace(prepared.copy_to(files.absolute(out)), notes=prepared.notes) if out else prepared
    )


def _contact_sheet(prepared: Prepared) -> np.ndarray:
    batch = next(prepared.read("train", _SHEET_PICTURES))
    for field in (x for x in prepared.spec.fields if x.is_picture):
        batch[field.name] = to_eight_bits(batch[field.name], field.stored_range)
    if "target" in batch and batch["target"].shape == batch["image"].shape:
        pairs = np.stack([batch["image"], batch["target"]], 1)[: _SHEET_PICTURES // 2]
        return pictures.sheet(np.concatenate(pairs), columns=min(8, 2 * len(pairs)))
    order = np.argsort(batch["label"], kind="stable") if "label" in batch else slice(None)
    return pictures.sheet(batch["image"][order])


def _dump(prepared: Prepared, folder: str) -> None:
    examples = (
        named
        for split in prepared.counts
        for named in zip(prepared.names(split), prepared.read(split, 1), strict=True)
    )
    total = sum(prepared.counts.values())
    for name, example in progress_bar("Dumping", total, " pictures", iterable=examples, delay=1):
        path = "/".join([folder, *trees.safe_parts(name)])
        for field in (x for x in prepared.spec.fields if x.is_picture):
            saved, part = pictures.FileFormat.of(field), "" if field.name == "image" else f".{field.name}"
            levels = saved.levels(example[field.name][0], field.stored_range)
            files.write_bytes(f"{path}{part}{saved.suffix}", pictures.encode_picture(levels))
