"""Prepares data and reports on it: what `tpugan-data` does."""

import dataclasses
import itertools
import os
from collections.abc import Iterator

import numpy as np

from tpugan import files
from tpugan.console import progress_bar
from tpugan.data import pictures
from tpugan.data.cache import Prepared
from tpugan.data.preparation import prepare
from tpugan.data.settings import Data
from tpugan.errors import UserError

_SHEET_PICTURES = 64

Path = str | os.PathLike[str]


def prepare_data(
    data: Data | Path, *, out: Path | None = None, dump: Path | None = None, sheet: Path | None = None
) -> Prepared:
    """Prepares `data`, and returns its cache.

    out: a folder or bucket to copy the cache to, for use as a source.
    dump: a folder to write each prepared picture to, as `<its relative path>.png`.
    sheet: a PNG file to draw some training pictures in.
    """
    prepared = prepare(Data.adapt(data))
    image = prepared.spec.field("image")
    if (dump or sheet) and (image.dtype != "uint8" or len(image.shape) != 3):
        raise UserError(
            f"The examples are {image.dtype} of shape {image.shape}, so there are no pictures to draw."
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
    if "target" in batch and batch["target"].shape == batch["image"].shape:
        pairs = np.stack([batch["image"], batch["target"]], 1)[: _SHEET_PICTURES // 2]
        return pictures.sheet(np.concatenate(pairs), columns=min(8, 2 * len(pairs)))
    order = np.argsort(batch["label"], kind="stable") if "label" in batch else slice(None)
    return pictures.sheet(batch["image"][order])


def _dump(prepared: Prepared, folder: str) -> None:
    examples = itertools.chain.from_iterable(_named_examples(prepared, split) for split in prepared.counts)
    for name, example in progress_bar(
        "Dumping", sum(prepared.counts.values()), " pictures", iterable=examples, delay=1
    ):
        path = "/".join([folder, *(part for part in name.split("/") if part not in ("", ".", ".."))])
        files.write_bytes(f"{path}.png", pictures.encode_png(example["image"][0]))
        if "target" in example and example["target"].dtype == np.uint8:
            files.write_bytes(f"{path}.target.png", pictures.encode_png(example["target"][0]))


def _named_examples(prepared: Prepared, split: str) -> Iterator[tuple[str, dict[str, np.ndarray]]]:
    return zip(prepared.names(split), prepared.read(split, 1), strict=True)
