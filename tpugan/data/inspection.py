"""Prepares data and reports on it: what `tpugan-data` does."""

import dataclasses
import hashlib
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
_SHEET_MARK = "tpugan-data sheet"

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
    source = Data.adapt(data).located().source
    for flag, folder in (("--out", out), ("--dump", dump)):
        if folder:
            files.require_folder(files.absolute(folder), flag)
    prepared = prepare(Data.adapt(data))
    image = prepared.spec.field("image")
    if (dump or sheet) and not image.is_picture:
        raise UserError(
            f"The examples are {image.dtype} of shape {image.shape}, so there are no pictures to draw. "
            + " ".join(prepared.notes)
        )
    if sheet:
        _require_replaceable(path := files.absolute(sheet), _SHEET_MARK, source)
        files.write_bytes(path, pictures.encode_png(_contact_sheet(prepared), _SHEET_MARK))
    if dump:
        _dump(prepared, files.absolute(dump), source)
        if masks := prepared.masks:
            _dump(masks, files.absolute(dump), source, are_masks=True)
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


def _require_replaceable(path: str, mark: str, source: str) -> None:
    """Only a file with this mark inside, and none of the source's."""
    if files.names_in(path) or (
        files.is_file(path) and (files.is_within(path, source) or mark.encode() not in files.read_bytes(path))
    ):
        raise UserError(
            f"{path} is in the way: it is part of the data, or was not written from it. Move it, or write elsewhere."
        )


def _dump(prepared: Prepared, folder: str, source: str, are_masks: bool = False) -> None:
    fields = [(x, pictures.FileFormat.of(x)) for x in prepared.spec.fields if x.is_picture]
    mark = f"tpugan-data dump {hashlib.sha256(ascii(source).encode()).hexdigest()[:12]}"

    def path_of(name: str, field: str, suffix: str) -> str:
        kind = ".mask" if are_masks else "" if field == "image" else f".{field}"
        return "/".join([folder, *trees.safe_parts(stems[name])]) + kind + suffix

    names = list(dict.fromkeys(name for split in prepared.counts for name in prepared.names(split)))
    stems = dict(zip(names, pictures.file_stems(names), strict=True))
    for name in names:
        for field, saved in fields:
            _require_replaceable(path_of(name, field.name, saved.suffix), mark, source)
    examples = (
        named
        for split in prepared.counts
        for named in zip(prepared.names(split), prepared.read(split, 1), strict=True)
    )
    total = sum(prepared.counts.values())
    for name, example in progress_bar("Dumping", total, " pictures", iterable=examples, delay=1):
        for field, saved in fields:
            levels = saved.levels(example[field.name][0], field.stored_range)
            if levels.any() or not are_masks:
                files.write_bytes(
                    path_of(name, field.name, saved.suffix), pictures.encode_picture(levels, mark)
                )
