"""A folder of tar files, as WebDataset and ImageNet keep their pictures."""

import re

from tpugan.data import archives
from tpugan.data.sources.base import left_out, split_in
from tpugan.data.sources.places import named_pictures
from tpugan.data.trees import FEW, Folder, Tree

_TAR = re.compile(r"(.*/)?([^/]*)\.(?:tar|tar\.gz|tgz)", re.IGNORECASE)


def joined(tree: Tree) -> Tree | None:
    """The members of the tars, unless those only lie beside the folder's own pictures."""
    tars = {name: match for name in tree.names if (match := _TAR.fullmatch(name))}
    if not isinstance(tree, Folder) or not tars:
        return None
    pictures = named_pictures(tree)
    numbers = {
        int(x)
        for match in tars.values()
        for x in re.findall(r"[0-9]{3,9}|(?:(?<=shard)|(?<=part)|(?<=[-_]))[0-9]{1,2}", match[2])[:1]
    }
    # Tars that are numbered in a row are shards. Any other stands for a folder of its name, such as a class.
    are_shards = bool(numbers) and max(numbers) - min(numbers) < 2 * len(tars)
    if len(pictures) >= max(len(tars), FEW if are_shards or tree.has_readme else 0):
        return None

    def prefixes(folder: str, stem: str) -> tuple[str, str]:
        if not are_shards:
            return f"{folder}{stem}/", ""
        return folder + (
            f"{split}/" if not split_in(folder) and (split := split_in(stem)) else ""
        ), f"{stem}-"

    members = archives.Tars(
        tree.path, {tree.location(x): prefixes(m[1] or "", m[2]) for x, m in tars.items()}
    )
    members.notes += left_out("pictures beside the tar files", pictures)
    return members if len(named_pictures(members)) > len(pictures) or not pictures else None
