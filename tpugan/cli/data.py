"""tpugan-data."""

import functools
import re
from typing import TYPE_CHECKING, Any

from tpugan.cli.command import Command, Outcome, parse_size
from tpugan.console import one_line, say
from tpugan.errors import UserError, brief

if TYPE_CHECKING:
    from tpugan.data import Prepared
    from tpugan.data.tables.columns import Column

_LISTED = 20

command = Command(
    "tpugan-data",
    """
Prepares data for training, and reports what it found.

  tpugan-data --data=photos --size=64x64 --sheet=photos.png
""",
)
command.flag(
    "data",
    str,
    None,
    "A folder, archive, list, table, .npy, .npz or TFRecord file; or toy_faces, mnist, fashion_mnist, cifar10, "
    "celeba or tfds:NAME.",
)
command.flag("size", str, None, "HEIGHTxWIDTH. Default: the source's own size, or 64x64.")
command.flag("channels", int, None, "1 for grey, 3 for colour, 4 to keep transparency.")
command.flag("resize", str, "crop", "crop the centre, fit on white, or stretch.")
command.flag("label", str, None, "The attribute, column or feature to use as the label.")
command.flag("keep_classes", str, "", "The only classes to use, with commas between them.")
command.flag("ignore", str, "", "A table's columns to leave out, with commas between them.")
command.flag(
    "types", str, "", "COLUMN=TYPE for a table's columns, such as zip=category, with commas between."
)
command.flag("image", str, None, "The column, array or feature that holds the picture.")
command.flag("validation", float, 0.05, "The share to hold out, if the source holds none out.")
command.flag("validate_on_test", bool, False, "Train on all but the test split, and validate on that.")
command.flag("dtype", str, "uint8", "float32 keeps every level of pictures that have more than 8 bits.")
command.flag(
    "range", str, None, "BLACK..WHITE, such as 0..4095. Default: the least usual range that holds the set."
)
command.flag(
    "kind", str, None, "Whether arrays or a table hold pictures or numbers. Default: by their shape."
)
command.flag("strict", bool, False, "Stop at an unreadable file, rather than skip it.")
command.flag("set", list, [], "data.NAME=VALUE: change any setting, as for tpugan-train. Can be repeated.")
command.flag("sheet", str, None, "Draw some training pictures in this PNG file.")
command.flag("dump", str, None, "Write each prepared picture as DIR/<its path>.png.")
command.flag("out", str, None, "Copy the cache to this folder or bucket, to use as --data.")


@command.main
def main(data: str, size: str | None, out: str, dump: str, sheet: str, **options: Any) -> Outcome:
    command.require("data")
    shape = parse_size(size)
    options["range"] = _parse_range(options["range"])
    for name in ("keep_classes", "ignore", "types"):
        options[name] = tuple(filter(None, options[name].split(",")))
    if options.pop("validate_on_test"):
        options["validation"] = "test"
    command.import_tensorflow()
    from tpugan.config.overrides import apply_override
    from tpugan.data import Data
    from tpugan.data.inspection import prepare_data

    overrides = [x.removeprefix("data.") for x in options.pop("set")]
    settings = functools.reduce(apply_override, overrides, Data(data, shape, **options))
    prepared = prepare_data(settings, out=out, dump=dump, sheet=sheet)
    report = {
        "examples": sum(prepared.counts.values()),
        "splits": prepared.counts,
        "unreadable": sorted(prepared.unreadable),
        "labels": prepared.labels,
        "masks": prepared.masks is not None,
        "shape": prepared.spec.image_shape,
        "columns": [
            {"name": x.name, "type": x.type, "empty": x.empty} for x in prepared.spec.field("image").table
        ],
        "notes": prepared.notes,
        "fingerprint": prepared.fingerprint,
        "path": prepared.path,
    }
    if command.flags.json:
        for note in prepared.notes:
            say(note)
    written = [f"{title:12}{path}" for title, path in (("Sheet", sheet), ("Dump", dump)) if path]
    return Outcome(report, "\n".join([*_summary(prepared), *written, *prepared.notes]))


def _parse_range(text: str | None) -> tuple[float, float] | None:
    if text is None:
        return None
    try:
        black, white = map(float, re.split(r"\.\.|,", text.strip("()[]")))
    except ValueError:
        raise UserError(f"--range takes BLACK..WHITE, such as 0..4095, not {brief(text)}.") from None
    return black, white


def _summary(prepared: "Prepared") -> list[str]:
    from tpugan.data.sources.base import some_of

    def counted(counts: dict[str, int]) -> str:
        return some_of([f"{name} {count:,}" for name, count in counts.items()], _LISTED)

    shapes = [
        f"{field.name} {'x'.join(map(str, field.shape))}" for field in prepared.spec.fields if field.shape
    ]
    lines = {
        "Examples": f"{sum(prepared.counts.values()):,} ({', '.join(shapes)})",
        "Splits": counted(prepared.counts),
        "Labels": counted(prepared.labels) or "none",
        "Cache": prepared.path,
    }
    columns = [
        f"{'' if place else 'Columns':12}{one_line(column.name) or place + 1}: {_described(column)}"
        for place, column in enumerate(prepared.spec.field("image").table)
    ]
    return [*(f"{title:12}{line}" for title, line in lines.items()), *columns]


def _described(column: "Column") -> str:
    from tpugan.data.sources.base import some_of

    labels = f" ({some_of([*filter(None, column.labels)], 4)})" if any(column.labels) else ""
    return column.type + labels + (f", {100 * column.empty:.3g}% empty" if column.empty else "")
