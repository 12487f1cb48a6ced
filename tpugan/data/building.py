"""From a source's examples to a cache: decode them in parallel to a scratch file, then split and shuffle."""

import collections
import hashlib
import itertools
import os
import threading
import unicodedata
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import IO, Any, TypeVar

import numpy as np

from tpugan import files
from tpugan.console import progress_bar
from tpugan.data import cache, decoding, trees
from tpugan.data.settings import Data
from tpugan.data.sources.base import DEFAULT_SIZE, Contents, Example, Value, some_of
from tpugan.data.spec import DataSpec, Field
from tpugan.data.text import natural_order
from tpugan.data.trees import UnreadableError
from tpugan.errors import UserError

MAX_CLASSES = 100_000
_MAX_OWN_SIDE = 256
_PROBES = 32
_CHUNK = 32
_CHUNK_BYTES = 4 << 20
SHARD_BLOCKS = 64

Item = TypeVar("Item")
Result = TypeVar("Result")


def build(data: Data, contents: Contents, folder: str) -> cache.Prepared:
    """Prepares `contents` into `folder`. The same contents always give the same bytes."""
    with (
        files.reporting_write_failure(files.home()),
        trees.scratch_file() as scratch,
        warnings.catch_warnings(),
    ):
        warnings.filterwarnings("ignore", module="PIL")  # They name no file, and concern only metadata.
        examples = iter(contents.examples)
        probes = list(itertools.islice(examples, _PROBES))
        decoded = _Decoded(fields_for(data, probes), scratch)
        decoded.fill(data, itertools.chain(probes, examples), contents.total)
        if not decoded.names:
            reasons = some_of([f"{name} ({why})" for name, why in decoded.unreadable.items()])
            raise UserError(f"{data.source} has no readable examples" + (f": {reasons}." if reasons else "."))
        return _write(data, contents, decoded, folder)


def fields_for(data: Data, probes: Sequence[Example]) -> tuple[Field, ...]:
    """The fields, label aside, that the first examples call for."""
    fields = []
    for name, value in probes[0].values.items() if probes else ():
        if isinstance(value, np.ndarray) and not _is_picture(value):
            fields.append(Field(name, value.shape, value.dtype.name))
            continue
        channels = data.channels or (value.shape[-1] if isinstance(value, np.ndarray) else 3)
        size = data.size or _own_size([probe.values[name] for probe in probes])
        fields.append(Field(name, (*size, channels)))
    return tuple(fields)


def _is_picture(array: np.ndarray) -> bool:
    return array.dtype == np.uint8 and array.ndim == 3 and array.shape[-1] <= 4


def _own_size(pictures: Sequence[Value]) -> tuple[int, ...]:
    sizes = set()
    for picture in pictures:
        if isinstance(picture, np.ndarray):
            sizes.add(picture.shape[:2])
            continue
        try:
            size = decoding.upright_size(picture() if callable(picture) else picture)
        except UnreadableError:
            continue
        if max(size) > _MAX_OWN_SIDE:
            return DEFAULT_SIZE
        sizes.add(size)
    return sizes.pop() if len(sizes) == 1 else DEFAULT_SIZE


class _Decoded:
    """The readable examples, in the source's order: their records on disk, the little else in memory."""

    def __init__(self, fields: tuple[Field, ...], scratch: IO[bytes]) -> None:
        self.fields = fields
        self.names: list[str] = []
        self.splits: list[str | None] = []
        self.labels: list[Any] = []
        self.unreadable: dict[str, str] = {}
        self._layout = cache.record_type(fields)
        self._scratch = scratch
        self._lock = threading.Lock()

    def fill(self, data: Data, examples: Iterable[Example], total: int | None) -> None:
        def decode_chunk(chunk: list[Example]) -> tuple[list[Example], bytes, dict[str, str]]:
            good, records, bad = [], [], {}
            for example in chunk:
                try:
                    records += [encode_field(example, field, data) for field in self.fields]
                    good.append(example)
                except UnreadableError as error:
                    bad[_printable(example.name)] = str(error)
            return good, b"".join(records), bad

        with progress_bar("Preparing", total, " examples", delay=1) as bar:
            for good, content, bad in _in_parallel(decode_chunk, _chunks(examples, self._layout.itemsize)):
                self.unreadable.update(bad)
                refuse_unreadable(data, self.unreadable)
                self._scratch.write(content)
                self.names += [_printable(example.name) for example in good]
                self.splits += [example.split for example in good]
                self.labels += [_printable(example.label) for example in good]
                bar.update(len(good) + len(bad))

    def values(self, index: int) -> dict[str, Any]:
        with self._lock:
            self._scratch.seek(index * self._layout.itemsize)
            record = np.frombuffer(self._scratch.read(self._layout.itemsize), self._layout)
        return {field.name: record[field.name][0] for field in self.fields}


def _printable(name: Any) -> Any:
    """A file's name need not be valid UTF-8."""
    return (
        os.fsencode(name).decode(errors="backslashreplace")
        if isinstance(name, str) and not name.isascii()
        else name
    )


def refuse_unreadable(data: Data, unreadable: dict[str, str]) -> None:
    if data.strict and unreadable:
        name, why = next(iter(unreadable.items()))
        raise UserError(f"{name} cannot be read: {why}. Mend or remove it, or turn strict off to skip it.")


def encode_field(example: Example, field: Field, data: Data) -> bytes:
    value, size, channels = example.values[field.name], field.shape[:2], field.shape[-1:]
    if not isinstance(value, np.ndarray):
        content = value() if callable(value) else value
        value = decoding.decode(content, (size[0], size[1]), channels[0], data.resize)
    elif _is_picture(value) and len(field.shape) == 3:
        value = decoding.conform(value, (size[0], size[1]), channels[0], data.resize)
    if value.shape != field.shape or value.dtype != field.dtype:
        raise UserError(
            f"The {field.name} of example {example.name} is {value.dtype} of shape {value.shape}, "
            f"but that of the first is {field.dtype} of shape {field.shape}."
        )
    return value.tobytes()


def _chunks(examples: Iterable[Example], record_bytes: int) -> Iterator[list[Example]]:
    """Groups large enough that handing one to a thread costs little, and small enough to hold a few."""
    chunk, held = [], 0
    for example in examples:
        chunk.append(example)
        held += record_bytes + sum(
            len(value) for value in example.values.values() if isinstance(value, bytes)
        )
        if len(chunk) == _CHUNK or held > _CHUNK_BYTES:
            yield chunk
            chunk, held = [], 0
    if chunk:
        yield chunk


def _in_parallel(work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """`map`, a bounded way ahead. Threads suffice, since decoders, hashes and writes release the GIL."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    workers = min(cores, 16)
    pool = ThreadPoolExecutor(workers)
    pending: collections.deque[Future[Result]] = collections.deque()
    try:
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > 2 * workers:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def _write(data: Data, contents: Contents, decoded: _Decoded, folder: str) -> cache.Prepared:
    class_names, labels = _classes(decoded, contents.class_names)
    fields = (*decoded.fields, Field("label", (), "int32")) if class_names else decoded.fields
    rows = SHARD_BLOCKS * cache.block_rows(fields)
    plan = [
        (f"{split}-{number:05d}", split, members[start : start + rows])
        for split, members in assign_splits(decoded.names, decoded.splits, data.validation).items()
        for number, start in enumerate(range(0, len(members), rows))
    ]

    def example(index: int) -> tuple[str, dict[str, Any]]:
        return decoded.names[index], {**decoded.values(index), "label": labels[index]}

    def write(part: tuple[str, str, np.ndarray]) -> cache.Shard:
        name, split, members = part
        return cache.write_shard(folder, name, split, fields, map(example, members.tolist()))

    shards = []
    with progress_bar("Writing", len(decoded.names), " examples", delay=1) as bar:
        for shard in _in_parallel(write, plan):
            shards.append(shard)
            bar.update(shard.examples)
    per_class = dict(zip(class_names, np.bincount(labels, minlength=len(class_names)).tolist(), strict=False))
    spec = DataSpec(fields, class_names)
    return cache.write_manifest(
        folder,
        spec,
        shards,
        labels=per_class,
        unreadable=decoded.unreadable,
        notes=contents.notes,
        settings={"resize": data.resize, "label": data.label},
        mean_picture=contents.mean_picture,
    )


def name_hash(name: str) -> bytes:
    """Two little-endian 64-bit words: the lot that decides a split, and the rank in the shuffle."""
    return hashlib.sha256(unicodedata.normalize("NFC", name).encode(errors="replace")).digest()[:16]


def assign_splits(names: Sequence[str], given: Sequence[str | None], share: float) -> dict[str, np.ndarray]:
    """The members of each split, shuffled. An example's name alone decides both its split and its rank."""
    lots, ranks = np.frombuffer(b"".join(map(name_hash, names)), "<u8").reshape(-1, 2).T
    splits = np.array([cache.SPLITS.index(split or "train") for split in given])
    training = np.flatnonzero(splits == 0)
    if share and len(training) > 1 and "validation" not in given:
        by_lot = training[np.argsort(lots[training], kind="stable")]
        held_out = np.count_nonzero(lots[training] / 2.0**64 < share)
        splits[by_lot[: np.clip(held_out, 1, len(training) - 1)]] = 1
    order = np.argsort(ranks, kind="stable")
    return {split: order[splits[order] == number] for number, split in enumerate(cache.SPLITS)}


def _classes(decoded: _Decoded, known: tuple[str, ...]) -> tuple[tuple[str, ...], np.ndarray]:
    """The class names, and each example's class."""
    seen = set(decoded.labels)
    if None in seen and len(seen) > 1:
        raise UserError(f"Example {decoded.names[decoded.labels.index(None)]} has no label, and others do.")
    names, numbers = number_classes(seen, known)
    return names, np.array([numbers[label] for label in decoded.labels], np.int32)


def number_classes(seen: set[Any], known: tuple[str, ...]) -> tuple[tuple[str, ...], dict[Any, int]]:
    """The class names, and each label's class. A whole number is its own class; text is sorted."""
    if seen == {None}:
        return (), {None: 0}
    if all(isinstance(label, int) for label in seen) and (known or 0 <= min(seen) <= max(seen) < MAX_CLASSES):
        names = known or tuple(map(str, range(max(seen) + 1)))
        numbers: dict[Any, int] = {number: number for number in range(len(names))}
    else:
        names = known or tuple(sorted(map(str, seen), key=_class_order))
        by_name = {name: number for number, name in enumerate(names)}
        numbers = {label: by_name[str(label)] for label in seen if str(label) in by_name}
    for label in seen - numbers.keys():
        raise UserError(f"The label {label!r} is not among the {len(names)} classes: {some_of(names)}.")
    return names, numbers


def _class_order(name: str) -> tuple[bool, list[str | int], str]:
    return not name.startswith("-"), natural_order(name.casefold()), name
