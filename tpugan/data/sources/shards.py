"""A folder of tar files, as WebDataset and ImageNet keep their pictures."""

import re

from tpugan.data import archives
from tpugan.data.decoding import named_like_picture
from tpugan.data.sources.base import left_out, split_in
from tpugan.data.trees import Folder, Tree

_TAR = re.compile(r"(.*/)?([^/]*)\.(?:tar|tar\.gz|tgz)", re.IGNORECASE)


def joined(tree: Tree) -> Tree | None:
    """The members of the tars, if they outnumber the folder's own pictures."""
    tars = {name: match for name in tree.names if (match := _TAR.fullmatch(name))}
    pictures = list(filter(named_like_picture, tree.names))
    if not isinstance(tree, Folder) or len(tars) <= len(pictures) or not tars:
        return None
    numbers = {
        int(x)
        for match in tars.values()
        for x in re.findall(r"[0-9]{3,9}|(?:(?<=shard)|(?<=part)|(?<=[-_]))[0-9]{1,2}", match[2])[:1]
    }
    # Tars that are numbered in a row are shards. Any other stands for a folder of its name, such as a class.
    are_shards = bool(numbers) and max(numbers) - min(numbers) < 2 * len(tars)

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
    return members
