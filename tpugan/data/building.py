"""From a source's examples to a cache: decode them in parallel to a scratch file, then split and shuffle."""

import collections
import itertools
import os
import threading
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import IO, Any, NamedTuple, TypeVar

import numpy as np
from more_itertools import constrained_batches, spy

from tpugan import files
from tpugan.console import progress_bar
from tpugan.data import cache, decoding, splits, trees
from tpugan.data.settings import MAX_CLASSES, DataSettings
from tpugan.data.sources.base import DEFAULT_SIZE, Contents, Example, Value, some_of
from tpugan.data.spec import DataSpec, Field, is_picture
from tpugan.data.text import natural_order
from tpugan.data.trees import UnreadableError
from tpugan.errors import UserError

_MAX_OWN_SIDE = 256
_FIRST_EXAMPLES = 32  # These decide the fields.
_CHUNK_EXAMPLES = 32
_CHUNK_BYTES = 4 << 20
SEGMENT_BLOCKS = 64

Item = TypeVar("Item")
Result = TypeVar("Result")


def build(data: DataSettings, contents: Contents, folder: str) -> cache.Prepared:
    """Prepares `contents` into `folder`. The same contents always give the same bytes."""
    with (
        files.reporting_write_failure(files.home()),
        trees.scratch_file() as scratch,
        warnings.catch_warnings(),
    ):
        warnings.filterwarnings("ignore", module="PIL")  # They name no file, and concern only metadata.
        first, examples = spy(contents.examples, _FIRST_EXAMPLES)
        fields = fields_for(data, first)
        decoded = _decode(data, fields, examples, contents.total, scratch)
        return _write(data, contents, fields, decoded, scratch, folder)


def fields_for(data: DataSettings, first: Sequence[Example]) -> tuple[Field, ...]:
    """The fields other than the label, going by the `first` examples."""
    fields = []
    for name, value in first[0].values.items() if first else ():
        if isinstance(value, np.ndarray) and not is_picture(value):
            fields.append(Field(name, value.shape, value.dtype.name))
            continue
        channels = data.channels or (value.shape[-1] if isinstance(value, np.ndarray) else 3)
        size = data.size or _own_size([example.values[name] for example in first])
        fields.append(Field(name, (*size, channels)))
    return tuple(fields)


def _own_size(pictures: Sequence[Value]) -> tuple[int, ...]:
    """The size that the pictures share, unless they are large files."""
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


class _Decoded(NamedTuple):
    """What stays in memory of the examples, whose records are in the scratch file in the same order."""

    names: list[str]
    splits: list[str | None]
    labels: list[Any]
    unreadable: dict[str, str]


def _decode(
    data: DataSettings,
    fields: Sequence[Field],
    examples: Iterable[Example],
    total: int | None,
    scratch: IO[bytes],
) -> _Decoded:
    decoded, record_bytes = _Decoded([], [], [], {}), cache.record_type(fields).itemsize

    def memory(example: Example) -> int:
        return record_bytes + sum(len(value) for value in example.values.values() if isinstance(value, bytes))

    def decode_chunk(chunk: Sequence[Example]) -> list[tuple[Example, bytes | UnreadableError]]:
        return [(example, encode_record(example, fields, data)) for example in chunk]

    chunks = constrained_batches(examples, _CHUNK_BYTES, _CHUNK_EXAMPLES, get_len=memory, strict=False)
    results = itertools.chain.from_iterable(_in_parallel(decode_chunk, chunks))
    for example, record in progress_bar("Preparing", total, " examples", iterable=results, delay=1):
        if isinstance(record, UnreadableError):
            decoded.unreadable[_printable(example.name)] = str(record)
            refuse_unreadable(data, decoded.unreadable)
        else:
            scratch.write(record)
            decoded.names.append(_printable(example.name))
            decoded.splits.append(example.split)
            decoded.labels.append(_printable(example.label))
    if not decoded.names:
        reasons = f": {list_unreadable(decoded.unreadable)}" if decoded.unreadable else ""
        raise UserError(f"{data.source} has no readable examples{reasons}.")
    return decoded


def _printable(name: Any) -> Any:
    """A file's name need not be valid UTF-8."""
    return os.fsencode(name).decode(errors="backslashreplace") if isinstance(name, str) else name


def list_unreadable(unreadable: Mapping[str, str]) -> str:
    return some_of([f"{name} ({why})" for name, why in unreadable.items()])


def refuse_unreadable(data: DataSettings, unreadable: dict[str, str]) -> None:
    if data.strict and unreadable:
        name, why = next(iter(unreadable.items()))
        raise UserError(f"{name} cannot be read: {why}. Fix or remove it, or turn strict off to skip it.")


def encode_record(example: Example, fields: Sequence[Field], data: DataSettings) -> bytes | UnreadableError:
    """The example's fields end to end, or why it cannot be read."""
    try:
        return b"".join(_encode_field(example, field, data) for field in fields)
    except UnreadableError as error:
        return UnreadableError(str(error))  # Without the traceback, which holds the file's content.


def record_values(record: bytes, layout: np.dtype, label: int) -> dict[str, Any]:
    """The fields of a record from `encode_record`, and its label."""
    values = np.frombuffer(record, layout)
    return {name: values[name][0] for name in layout.names or ()} | {"label": label}


def _encode_field(example: Example, field: Field, data: DataSettings) -> bytes:
    value, size, channels = example.values[field.name], field.shape[:2], field.shape[-1:]
    if not isinstance(value, np.ndarray):
        content = value() if callable(value) else value
        value = decoding.decode(content, (size[0], size[1]), channels[0], data.resize)
    elif is_picture(value) and len(field.shape) == 3:
        value = decoding.conform(value, (size[0], size[1]), channels[0], data.resize)
    if value.shape != field.shape or value.dtype != field.dtype:
        raise UserError(
            f"The {field.name} of example {example.name} is {value.dtype} of shape {value.shape}, "
            f"but that of the first is {field.dtype} of shape {field.shape}."
        )
    return value.tobytes()


def _in_parallel(work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """Like `Executor.map`, but reads `items` only a little ahead. Decoding releases the GIL."""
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


def _write(
    data: DataSettings,
    contents: Contents,
    fields: tuple[Field, ...],
    decoded: _Decoded,
    scratch: IO[bytes],
    folder: str,
) -> cache.Prepared:
    labels = collections.Counter(decoded.labels)
    if None in labels and len(labels) > 1:
        raise UserError(f"Example {decoded.names[decoded.labels.index(None)]} has no label, and others do.")
    spec, numbers, per_class = number_classes(fields, labels, contents.class_names)
    rows, layout, lock = segment_rows(spec), cache.record_type(fields), threading.Lock()
    plan = [
        (f"{split}-{number:05d}", split, members[start : start + rows])
        for split, members in splits.assign(decoded.names, decoded.splits, data.validation).items()
        for number, start in enumerate(range(0, len(members), rows))
    ]

    def example(index: int) -> tuple[str, dict[str, Any]]:
        with lock:
            scratch.seek(index * layout.itemsize)
            record = scratch.read(layout.itemsize)
        return decoded.names[index], record_values(record, layout, numbers[decoded.labels[index]])

    def write(planned: tuple[str, str, np.ndarray]) -> cache.Segment:
        name, split, members = planned
        return cache.write_segment(folder, name, split, spec.fields, map(example, members.tolist()))

    segments = []
    with progress_bar("Writing", len(decoded.names), " examples", delay=1) as bar:
        for segment in _in_parallel(write, plan):
            segments.append(segment)
            bar.update(segment.examples)
    return cache.write_manifest(
        folder, spec, segments, data, per_class, decoded.unreadable, contents.notes, contents.mean_picture
    )


def segment_rows(spec: DataSpec) -> int:
    return SEGMENT_BLOCKS * cache.block_rows(spec.fields)


def number_classes(
    fields: tuple[Field, ...], labels: Mapping[Any, int], known: tuple[str, ...]
) -> tuple[DataSpec, dict[Any, int], dict[str, int]]:
    """From each label's count: the spec, each label's class number, and each class's count.

    Unless the class names are `known`, a whole number is its own class, and text is sorted.
    """
    if labels.keys() == {None}:
        return DataSpec(fields), {None: 0}, {}
    are_numbers = all(isinstance(label, int) for label in labels)
    if are_numbers and (known or 0 <= min(labels) <= max(labels) < MAX_CLASSES):
        names = known or tuple(map(str, range(max(labels) + 1)))
        numbers: dict[Any, int] = {number: number for number in range(len(names))}
    else:
        names = known or tuple(sorted(map(str, labels), key=_class_order))
        by_name = {name: number for number, name in enumerate(names)}
        numbers = {label: by_name[str(label)] for label in labels if str(label) in by_name}
    per_class = dict.fromkeys(names, 0)
    for label, count in labels.items():
        if label not in numbers:
            raise UserError(f"The label {label!r} is not among the {len(names)} classes: {some_of(names)}.")
        per_class[names[numbers[label]]] += count
    return DataSpec((*fields, Field("label", (), "int32")), names), numbers, per_class


def _class_order(name: str) -> tuple[bool, list[str | int], str]:
    return not name.startswith("-"), natural_order(name.casefold()), name
