"""CelebA, as its authors or Kaggle lay it out. Its lists are joined to the pictures by file name."""

import functools
import itertools
import os
import re
from collections.abc import Mapping

from tpugan import files
from tpugan.data import text
from tpugan.data.archives import open_archive
from tpugan.data.settings import DataSettings
from tpugan.data.sources import base, folders
from tpugan.data.sources.base import Contents, Example, Named, Source, left_out, normalized
from tpugan.data.trees import Tree
from tpugan.errors import UserError

_ALIGNED = "img_align_celeba"
_FILE_NAME = re.compile(r"\w\.(jpe?g|png)\b", re.IGNORECASE)
_FILE_HEADING = re.compile(r"^$|^id$|image|img|file|name|path|picture|photo|index", re.IGNORECASE)
_YES_OR_NO = {"1": "yes", "true": "yes", "yes": "yes", "-1": "no", "0": "no", "false": "no", "no": "no"}


def read(tree: Tree, data: DataSettings) -> Contents | None:
    markers = ("list_eval_partition.", "list_attr_celeba.", f"{_ALIGNED}.zip")
    return _read(tree, data) if any(_basename(name).startswith(markers) for name in tree.names) else None


def _read(tree: Tree, data: DataSettings) -> Contents:
    picture_tree, pictures = _pictures(tree)
    notes: list[str] = []
    listed: dict[str, str] = {}
    splits: dict[str, str] = {}
    labels: dict[str, str] = {}
    class_names: tuple[str, ...] = ()
    if partition := _list(tree, "list_eval_partition"):
        _, splits = _column(tree, partition, None, base.NUMBERED_SPLITS | base.SPLIT_WORDS, listed)
    else:
        notes.append("There is no list_eval_partition file, so these are not CelebA's official splits.")
    if data.label:
        attributes = _list(tree, "list_attr_celeba")
        if not attributes:
            raise UserError(
                f"The label {data.label!r} needs list_attr_celeba.txt or .csv, which {tree.path} lacks."
            )
        attribute, labels = _column(tree, attributes, data.label, _YES_OR_NO, listed)
        class_names = _class_names(attribute)
    usable = [
        key for key in pictures if (not partition or key in splits) and (not data.label or key in labels)
    ]
    notes += left_out(
        "rows that lack a picture", [name for key, name in listed.items() if key not in pictures]
    )
    notes += left_out(
        "pictures that lack a row", [pictures[key] for key in sorted(pictures.keys() - set(usable))]
    )
    if not usable:
        raise UserError(f"The lists in {tree.path} name none of its pictures. {' '.join(notes)}")
    examples = (
        Example(
            pictures[key].rpartition("/")[2],
            {"image": functools.partial(picture_tree.read, pictures[key])},
            int(labels[key] == "yes") if labels else None,
            splits.get(key),
        )
        for key in usable
    )
    return Contents(examples, len(usable), class_names, notes)


def _basename(name: str) -> str:
    return name.replace("\\", "/").rpartition("/")[2].lower()


def _key(name: str) -> str:
    """A file's name without its ending: the lists name JPEGs even in the PNG version."""
    return _basename(name).rpartition(".")[0]


def _list(tree: Tree, stem: str) -> str | None:
    return next(
        (name for name in tree.names if re.fullmatch(rf"{stem}\.(txt|csv|tsv)", _basename(name))), None
    )


def _pictures(tree: Tree) -> tuple[Tree, dict[str, str]]:
    names = folders.pictures_in(tree)
    aligned = [name for name in names if _ALIGNED in name.lower()]
    zipped = next((name for name in tree.names if _basename(name) == f"{_ALIGNED}.zip"), None)
    if zipped and not aligned:
        location = tree.location(zipped)
        if location is None:
            raise UserError(
                f"{tree.path} holds {zipped} inside it. Unpack the outer archive, and use its folder."
            )
        tree = open_archive(location)
        names = folders.pictures_in(tree)
    if not names:
        raise UserError(f"{tree.path} has none of CelebA's pictures. Add {_ALIGNED}.zip, or its folder.")
    return tree, {_key(name): name for name in aligned or names}


def _column(
    tree: Tree, name: str, heading: str | None, meanings: Mapping[str, str], listed: dict[str, str]
) -> tuple[str, dict[str, str]]:
    """One column's heading, and what it says of each picture. Adds the pictures that it names to `listed`."""
    content = text.decode_text(base.read_whole(tree, name), name)
    sample = next((line for line in content[:100_000].split("\n") if _FILE_NAME.search(line)), "")
    rows = text.rows(content, text.delimiter_of(sample), name)
    above: list[text.Row] = []
    for first in rows:
        if any(map(_FILE_NAME.search, first.cells)) and not first.cells[0].startswith("#"):
            break
        above.append(first)
    else:
        raise UserError(f"{name} has no row that names a picture, such as 000001.jpg. Fetch it again.")
    file_column = next(index for index, cell in enumerate(first.cells) if _FILE_NAME.search(cell))
    heading, column = _find_heading(name, above, first, file_column, heading)
    values: dict[str, str] = {}
    for row in itertools.chain([first], rows):
        if row.cells[0].startswith("#") or any(row.cells == earlier.cells for earlier in above):
            continue
        picture, cell = row.cell(file_column), row.cell(column)
        value = meanings.get(cell) or meanings.get(text.whole_number(cell).lower())
        where = f"{name}, line {row.line}"
        if not _FILE_NAME.search(picture):
            raise UserError(f"{where}: {picture!r} is not a picture's file name. Fix or delete the line.")
        if len(row.cells) != len(first.cells):
            raise UserError(
                f"{where} has {len(row.cells)} cells, but line {first.line} has {len(first.cells)}."
            )
        if value is None:
            raise UserError(f"{where}: {heading} is {cell!r}, but must be one of {', '.join(meanings)}.")
        if values.setdefault(_key(picture), value) != value:
            raise UserError(f"{where}: {picture} was listed before with another {heading}. Delete one line.")
        listed[_key(picture)] = picture
    return heading, values


def _find_heading(
    name: str, above: list[text.Row], first: text.Row, file_column: int, wanted: str | None
) -> tuple[str, int]:
    width = len(first.cells)
    if width == 1:
        raise UserError(f"{name}, line {first.line} has a file name, but no value beside it.")
    if wanted is None and width == 2:
        return "partition", 1 - file_column
    headers = [row.cells for row in above if len(row.cells) in (width - 1, width)]
    if not headers:
        raise UserError(f"{name}, line {first.line}: no line above it names its {width - 1} columns.")
    wanted = wanted or "partition"
    header = max(reversed(headers), key=lambda cells: normalized(wanted) in map(normalized, cells))
    if not _FILE_HEADING.search(header[min(file_column, len(header) - 1)]):  # As in the official list.
        header = [*header[:file_column], "", *header[file_column:]]
    if len(header) != width:
        raise UserError(
            f"{name}, line {first.line} has {width - 1} values, but the header above names {len(header) - 1}."
        )
    heading = base.choose(
        f"column in {name} called", wanted, filter(None, header[:file_column] + header[file_column + 1 :])
    )
    return heading, header.index(heading)


def _class_names(attribute: str) -> tuple[str, ...]:
    """The same, however the list or the user spells the attribute."""
    name = re.sub(r"[\W_]+", "_", attribute).strip("_").title().replace("_O_", "_o_")
    return f"Not_{name}", name


def _find(data: DataSettings) -> Source:
    home = files.home()
    for name in files.names_in(home):
        if normalized(name) in ("celeba", "celebazip", "celebadataset", "celebadatasetzip"):
            return base.tree_source(f"{home}/{name}", lambda tree: _read(tree, data))
    here = " For the folder here, use --data=./celeba." if os.path.isdir("celeba") else ""
    raise UserError(
        f"CelebA is not in {home}/celeba, and is not downloaded for you. Get {_ALIGNED}.zip, "
        "list_eval_partition.txt and list_attr_celeba.txt from https://mmlab.ie.cuhk.edu.hk/projects/CelebA.html, "
        f"or Kaggle's copy, and put them there or pass --data=FOLDER.{here} --data=toy_faces runs now."
    )


CELEBA = Named(_find, (218, 178, 3), lambda data: _class_names(data.label) if data.label else ())
