"""CelebA, as its authors or Kaggle lay it out. Its lists are joined to the pictures by file name."""

import functools
import itertools
import os
import re
from collections.abc import Mapping

from tpugan import files
from tpugan.data.archives import open_archive
from tpugan.data.decoding import named_like_picture
from tpugan.data.settings import DataSettings
from tpugan.data.sources import base, file_columns, folders
from tpugan.data.sources.base import Contents, Example, Named, Source, left_out, normalized
from tpugan.data.tables import reading
from tpugan.data.text import whole_number
from tpugan.data.trees import Tree
from tpugan.errors import UserError

_ALIGNED = "img_align_celeba"
_PARTITION = "partition"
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
        _, splits = _column(tree, partition, _PARTITION, base.NUMBERED_SPLITS | base.SPLIT_WORDS, listed)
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
    tree: Tree, name: str, wanted: str, meanings: Mapping[str, str], listed: dict[str, str]
) -> tuple[str, dict[str, str]]:
    """One column's heading, and what it says of each picture. Adds the pictures that it names to `listed`."""
    table = reading.read(base.read_whole(tree, name), name, [wanted])
    sample = file_columns.sample_of(table)
    names = next((column for column in sample if any(map(named_like_picture, sample[column]))), None)
    if names is None:
        raise UserError(f"{name} has no row that names a picture, such as 000001.jpg. Fetch it again.")
    table.require_width()
    if wanted == _PARTITION and len(sample) == 2:
        heading, column = wanted, 1 - names
    elif len(table.header) != table.cells.shape[1] or not _FILE_HEADING.search(table.header[names]):
        raise UserError(
            f"{name} has {table.cells.shape[1] - 1} values in a row, and no header that names as many."
        )
    else:
        heading = base.choose(f"column in {name} called", wanted, filter(None, table.header))
        column = table.header.index(heading)
    values: dict[str, str] = {}
    rows = zip(
        table.cells.index,
        *(table.text(x).tolist() for x in (names, column, table.cells.columns[-1])),
        strict=True,
    )
    for line, picture, cell, last in itertools.dropwhile(lambda row: not named_like_picture(row[1]), rows):
        value, where = meanings.get(cell) or meanings.get(whole_number(cell).lower()), table.where(line)
        if not named_like_picture(picture):
            raise UserError(f"{where}: {picture!r} is not a picture's file name. Fix or delete the line.")
        if not last:
            raise UserError(f"{where} has too few cells.")
        if value is None:
            raise UserError(f"{where}: {heading} is {cell!r}, but must be one of {', '.join(meanings)}.")
        if values.setdefault(_key(picture), value) != value:
            raise UserError(f"{where}: {picture} was listed before with another {heading}. Delete one line.")
        listed[_key(picture)] = picture
    return heading, values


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
