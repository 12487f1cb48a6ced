"""The prepared cache: block files, which hold their examples field by field, then a manifest.

Any number of writers may each call `write_segment`. One then hands their `Segment`s to `write_manifest`.
"""

import base64
import dataclasses
import hashlib
import itertools
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np
from more_itertools import chunked, map_reduce
from typing_extensions import TypedDict

from tpugan import files
from tpugan.console import progress_bar
from tpugan.data import checksums, cropping, moments, trees
from tpugan.data.settings import DataSettings, Range
from tpugan.data.spec import DataSpec, Field
from tpugan.data.splits import SPLITS
from tpugan.errors import UserError, unknown_name
from tpugan.run import migrations
from tpugan.shapes import Int64, has_shape, misshapen_key

FORMAT = 1
MANIFEST = "tpugan-data.json"
_MASKS = "masks"
# These decide the order of the stream, so a change to one is a new FORMAT.
BLOCK_BYTES = 2 << 20
BLOCK_ROWS = 512
WINDOW_BLOCKS = 32


class Segment(NamedTuple):
    """The blocks that one writer wrote, all of one split. Only the last may be short."""

    name: str
    split: str
    examples: Int64
    sha256: str
    sums: Sequence[float]  # Of `image`, by channel. For 8 bits they are integers, and exact.
    square_sums: Sequence[float]
    checksums: Sequence[Int64]  # Of each block.


def record_type(fields: Sequence[Field]) -> np.dtype:
    """The fields of one example, little-endian and with no padding."""
    return np.dtype([(field.name, np.dtype(field.dtype).newbyteorder("<"), field.shape) for field in fields])


def block_rows(fields: Sequence[Field]) -> int:
    return max(1, min(BLOCK_ROWS, BLOCK_BYTES // record_type(fields).itemsize))


def write_segment(
    folder: str,
    name: str,
    split: str,
    fields: Sequence[Field],
    examples: Iterable[tuple[str, Mapping[str, Any]]],
) -> Segment:
    """Writes (name, {field: value}) examples, already shuffled, as the segment `name`. A retry is harmless."""
    layout, digest = record_type(fields), hashlib.sha256()
    sums: list[np.ndarray] = []
    names, block_checksums = [], []
    for index, rows in enumerate(chunked(examples, block_rows(fields))):
        columns = []
        for field in fields:
            column = np.array([values[field.name] for _, values in rows], layout[field.name].base)
            if column.shape[1:] != field.shape:
                raise UserError(f"The field {field.name!r} has shape {field.shape}, not {column.shape[1:]}.")
            columns.append(column.tobytes())
            if field.name == "image" and (field.is_picture or field.standardized):
                sums.append(moments.sums_of(column - field.offset if field.offset else column))
        content = b"".join(columns)
        digest.update(content)
        block_checksums.append(checksums.checksum(content))
        files.write_bytes(f"{folder}/{name}-{index}.block", content)
        names += [example_name for example_name, _ in rows]
    files.write_bytes(f"{folder}/{name}.names.json", json.dumps(names).encode())
    totals: Any = np.sum(sums, 0).tolist() if sums else ([], [])
    return Segment(name, split, len(names), digest.hexdigest(), totals[0], totals[1], block_checksums)


def write_masks(
    folder: str, shape: tuple[int, ...], parts: Iterable[tuple[str, str, Iterable[tuple[str, np.ndarray]]]]
) -> None:
    """From each segment's name, split and named masks. Call it before the cache's own `write_manifest`."""
    folder, spec = f"{folder}/{_MASKS}", DataSpec((Field("image", shape),))
    segments = [
        write_segment(folder, name, split, spec.fields, ((x, {"image": mask}) for x, mask in masks))
        for name, split, masks in parts
    ]
    write_manifest(folder, spec, segments)


def write_manifest(
    folder: str,
    spec: DataSpec,
    segments: Iterable[Segment],
    data: DataSettings | None = None,
    labels: Mapping[str, int] | None = None,
    unreadable: Mapping[str, str] | None = None,
    notes: Sequence[str] = (),
    mean_picture: np.ndarray | None = None,
    ranges: Mapping[str, Range] | None = None,
) -> "Prepared":
    """Joins segments, in the order given, into a cache. Until this returns, the folder is not one."""
    filled = [segment for segment in segments if segment.examples]
    training = [segment for segment in filled if segment.split == "train"]
    if not training:
        raise UserError(
            "There are no training pictures or rows: every example belongs to the validation or test split. "
            "To train on such a folder all the same, name it as the data, or set data.splits=False."
        )
    totals = np.sum([(segment.sums, segment.square_sums) for segment in training], 0)
    mean, deviation = moments.of(spec.field("image"), totals, sum(segment.examples for segment in training))
    manifest = {
        "format": FORMAT,
        "fields": [dataclasses.asdict(field) for field in spec.fields],
        "class_names": spec.class_names,
        "mean": mean,
        "deviation": deviation,
        "bounds": spec.bounds,
        "ranges": dict(ranges or {}),
        "labels": dict(labels or {}),
        "unreadable": dict(unreadable or {}),
        "notes": list(notes),
        "settings": {"resize": data.resize, "label": data.label} if data else {},
        "shards": [segment._asdict() for segment in filled],
    }
    if data and (seen := cropping.cropped(spec, data.crop)) != spec:
        manifest["crop"] = seen.image_shape[0]
    if mean_picture is not None:
        manifest["mean_picture"] = base64.b64encode(mean_picture.astype("<f4").tobytes()).decode()
    files.write_json(f"{folder}/{MANIFEST}", manifest)
    return Prepared.open(folder)


class _Manifest(TypedDict):
    labels: dict[str, int]
    unreadable: dict[str, str]
    notes: list[str]
    ranges: dict[str, list[float]]
    settings: dict[str, Any]
    crop: int


def _require_well_formed(manifest: Any, spec: DataSpec, segments: Sequence[Segment]) -> None:
    if key := misshapen_key(manifest, _Manifest):
        raise KeyError(key)
    if manifest["settings"].keys() - {"resize", "label"}:
        raise KeyError("settings")
    layout, rows = record_type(spec.fields), block_rows(spec.fields)
    if "image" not in spec.names or any(layout[name].base.kind not in "biuf" for name in spec.names):
        raise KeyError("fields")
    for stored, segment in zip(manifest["shards"], segments, strict=True):
        is_typed = misshapen_key(stored, Segment) is None and segment.split in SPLITS and segment.examples > 0
        if not is_typed or len(segment.checksums) not in (0, -(-segment.examples // rows)):
            raise KeyError("shards")
    if not all(len(x) == 2 and x[0] < x[1] for x in manifest["ranges"].values()):
        raise KeyError("ranges")
    if "crop" in manifest and not 1 <= manifest["crop"] <= min(spec.image_shape[:2]):
        raise KeyError("crop")
    if not any(segment.split == "train" for segment in segments):
        raise KeyError("shards")


def is_cache(path: str) -> bool:
    return trees.stat(f"{path}/{MANIFEST}")[0] >= 0


@dataclasses.dataclass(frozen=True)
class Prepared:
    """A finished cache.

    path: its folder.
    spec: the fields of an example, and the class names.
    counts: examples by split, for the splits that have any.
    labels: examples by class.
    unreadable: why each skipped file was skipped, by its name.
    notes: sentences for the user.
    shards: its segments, each the blocks that one writer wrote.
    settings: the `resize` and `label` that it was prepared with.
    mean_picture: the mean `image` from 0 to 1, if the source brought one.
    ranges: by field, what counted as black and white among pictures of more than 8 bits.
    mirror: whether `train_stream` flips half of the pictures.
    stored_size: the height and width of the pictures in its blocks, if the `spec` is that of crops from them.
    """

    path: str
    spec: DataSpec
    counts: dict[str, int]
    labels: dict[str, int]
    unreadable: dict[str, str]
    notes: tuple[str, ...]
    shards: tuple[Segment, ...] = dataclasses.field(repr=False)
    settings: dict[str, Any] = dataclasses.field(repr=False)
    mean_picture: np.ndarray | None = dataclasses.field(default=None, repr=False, compare=False)
    ranges: dict[str, Range] = dataclasses.field(default_factory=dict, repr=False)
    mirror: bool = dataclasses.field(default=False, repr=False)
    stored_size: tuple[int, ...] | None = dataclasses.field(default=None, repr=False)

    @classmethod
    def open(cls, path: str) -> "Prepared":
        """Reads the manifest of the cache in the folder `path`."""
        manifest = files.read_json(f"{path}/{MANIFEST}")
        if isinstance(manifest, dict) and manifest.get("format") != FORMAT:
            raise UserError(
                f"{path} has cache format {manifest.get('format')}, and this tpugan reads format {FORMAT}. "
                "Prepare it again, or upgrade tpugan."
            )
        try:
            manifest = migrations.upgrade_manifest(manifest)
            fields = tuple(Field(**field) for field in manifest["fields"])
            spec = DataSpec(fields, *(manifest[x] for x in ("class_names", "mean", "deviation", "bounds")))
            segments = tuple(Segment(**segment) for segment in manifest["shards"])
            _require_well_formed(manifest, spec, segments)
            totals = map_reduce(segments, lambda x: x.split, lambda x: x.examples, sum)
            counts = {split: totals[split] for split in SPLITS if split in totals}
            mean = np.frombuffer(base64.b64decode(manifest.get("mean_picture", "")), "<f4")
            whole = cls(
                path,
                spec,
                counts,
                manifest["labels"],
                manifest["unreadable"],
                tuple(manifest["notes"]),
                segments,
                manifest["settings"],
                mean.reshape(spec.image_shape) if mean.size else None,
                {name: (low, high) for name, (low, high) in manifest["ranges"].items()},
            )
            return whole._cropped(manifest.get("crop"))
        except (KeyError, TypeError, ValueError, ArithmeticError) as error:
            raise UserError(f"{path}/{MANIFEST} is damaged ({error!r}). Prepare the data again.") from error

    def _cropped(self, crop: int | None) -> "Prepared":
        spec, size = cropping.cropped(self.spec, crop), self.spec.image_shape[:2]
        return dataclasses.replace(self, spec=spec, stored_size=size) if crop else self

    @property
    def uncropped(self) -> "Prepared":
        """With the examples as its blocks hold them."""
        if not self.stored_size:
            return self
        return dataclasses.replace(
            self, spec=cropping.with_size(self.spec, self.stored_size), stored_size=None
        )

    @property
    def fingerprint(self) -> str:
        """A hash of the content that a run reads. It does not depend on paths or times."""
        fields: list[Any] = [(field.name, field.shape, field.dtype) for field in self.spec.fields]
        fields += [(x.name, x.range, x.standardized) for x in self.spec.fields if x.range or x.standardized]
        fields += self.spec.field("image").encoding
        segments = [
            (segment.examples, segment.sha256, split)
            for split in self.counts
            for segment in self.shards_of(split)
        ]
        content = json.dumps([FORMAT, fields, self.spec.class_names, segments]).encode()
        mean = b"" if self.mean_picture is None else self.mean_picture.tobytes()
        return hashlib.sha256(content + mean).hexdigest()

    @property
    def masks(self) -> "Prepared | None":
        """If the source has masks, a cache whose `image` is each example's. No run learns from it."""
        if not is_cache(path := f"{self.path}/{_MASKS}"):
            return None
        return Prepared.open(path)._cropped(self.spec.image_shape[0] if self.stored_size else None)

    def shards_of(self, split: str) -> list[Segment]:
        """The segments of `split`, which is train, validation or test."""
        if split not in SPLITS:
            raise unknown_name("split", split, SPLITS)
        if split not in self.counts:
            raise UserError(f"The data has no {split} examples. Its splits are: {', '.join(self.counts)}.")
        return [segment for segment in self.shards if segment.split == split]

    def read(self, split: str, batch_size: int, limit: int | None = None) -> Iterator[dict[str, np.ndarray]]:
        """Yields examples in stored order, as dicts of NumPy arrays. A crop is from the centre.

        split: train, validation or test.
        batch_size: the examples in each dict. The last may have fewer.
        limit: how many examples to read. None is all.
        """
        if batch_size < 1:
            raise UserError(f"The batch size must be at least 1, not {batch_size}.")
        blocks = (
            self._read_block(name, expected)
            for segment in self.shards_of(split)
            for (name, _), expected in zip(self._blocks([segment]), self.checksums(segment), strict=True)
        )
        examples = itertools.islice((row for block in blocks for row in zip(*block, strict=True)), limit)
        return (
            dict(zip(self.spec.names, map(np.array, zip(*rows, strict=True)), strict=True))
            for rows in chunked(examples, batch_size)
        )

    def checksums(self, segment: Segment) -> Sequence[int]:
        """Those that the blocks of one of its `shards` must have."""
        blocks = [f"{self.path}/{name}" for name, _ in self._blocks([segment])]
        found = segment.checksums or migrations.missing_checksums(blocks, segment.sha256, checksums.checksum)
        if found is None:
            raise checksums.damaged(blocks[0], f"One of the blocks {self.path}/{segment.name}-*.block")
        return found

    def _checked_bytes(self, name: str, expected: int | None) -> bytes:
        content = files.read_bytes(f"{self.path}/{name}")
        if expected is not None and checksums.checksum(content) != expected:
            raise checksums.damaged(f"{self.path}/{name}")
        return content

    def _read_block(self, name: str, expected: int) -> list[np.ndarray]:
        content, layout = self._checked_bytes(name, expected), record_type(self.uncropped.spec.fields)
        rows, columns, offset = len(content) // layout.itemsize, [], 0
        for field in self.spec.names:
            columns.append(np.frombuffer(content, layout[field], rows, offset))
            offset += columns[-1].nbytes
            if self.stored_size and self.spec.field(field).is_picture:
                columns[-1] = cropping.centre(columns[-1], self.spec.image_shape)
        return columns

    def labels_of(self, split: str) -> np.ndarray:
        """The class number of each example of `split`, in stored order."""
        return np.concatenate([batch["label"] for batch in self.read(split, block_rows(self.spec.fields))])

    def names(self, split: str) -> Iterator[str]:
        """What each example of `split` was called in its source, in stored order."""
        for segment in self.shards_of(split):
            names = files.read_json(path := f"{self.path}/{segment.name}.names.json")
            if not has_shape(names, list[str]) or len(names) != segment.examples:
                raise UserError(
                    f"{path} is damaged: it should list {segment.examples:,} names. Delete the folder "
                    f"{self.path}, and prepare the data again."
                )
            yield from names

    def damage(self) -> str | None:
        """Describes the first block that is missing or, on a local disk, of the wrong length. Else None."""
        present = set(files.names_in(self.path))
        for name, length in self._blocks(self.shards):
            if name not in present:
                return f"{name} is missing"
            if files.is_local(self.path) and trees.stat(f"{self.path}/{name}")[0] != length:
                return f"{name} has the wrong length"
        return masks.damage() if (masks := self.masks) else None

    def copy_to(self, folder: str) -> "Prepared":
        """Copies the cache to `folder`, such as a bucket, and returns the copy. It can be retried."""
        folder = files.absolute(folder)
        names = [name for name, _ in self._blocks(self.shards)]
        expected = dict(zip(names, itertools.chain(*map(self.checksums, self.shards)), strict=True))
        names += [f"{segment.name}.names.json" for segment in self.shards]
        if is_cache(folder):
            existing = Prepared.open(folder)
            if existing.fingerprint != self.fingerprint:
                raise UserError(f"{folder} holds other prepared data. Delete it, or choose another folder.")
            if not existing.damage() and existing._is_intact() and (existing.masks or not self.masks):
                return existing
        elif files.is_file(folder) or not all(
            map(trees.is_hidden, {*files.names_in(folder)} - {*names, _MASKS})
        ):
            raise UserError(f"{folder} holds other files. Choose a new or empty folder.")

        def copy(name: str) -> None:
            files.write_bytes(f"{folder}/{name}", self._checked_bytes(name, expected.get(name)))

        with ThreadPoolExecutor(8) as pool, progress_bar("Copying", len(names), "file", delay=1) as bar:
            for _ in pool.map(copy, names):
                bar.update()
        if masks := self.masks:
            masks.copy_to(f"{folder}/{_MASKS}")
        copy(MANIFEST)
        return Prepared.open(folder)

    def _is_intact(self) -> bool:
        for segment in self.shards:
            digest = hashlib.sha256()
            for name, _ in self._blocks([segment]):
                digest.update(files.read_bytes(f"{self.path}/{name}"))
            if digest.hexdigest() != segment.sha256:
                return False
        return True

    def _blocks(self, segments: Iterable[Segment]) -> Iterator[tuple[str, int]]:
        """Each block's file name and length."""
        fields = self.uncropped.spec.fields
        rows, record_bytes = block_rows(fields), record_type(fields).itemsize
        for segment in segments:
            for index, start in enumerate(range(0, segment.examples, rows)):
                yield f"{segment.name}-{index}.block", min(rows, segment.examples - start) * record_bytes
