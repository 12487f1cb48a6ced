"""Which split an example is in, and its place in the shuffle. A hash of its name decides both."""

import hashlib
import struct
import unicodedata
from collections.abc import Sequence

import numpy as np

SPLITS = ("train", "validation", "test")

# An example's split hash, then anything that breaks ties between examples of one name.
SplitKey = tuple[int, ...]


def name_hashes(name: str) -> tuple[int, int]:
    """The split hash and the shuffle hash, of 64 bits each."""
    digest = hashlib.sha256(unicodedata.normalize("NFC", name).encode(errors="replace")).digest()
    return struct.unpack_from("<QQ", digest)


def is_held_out(key: SplitKey, least: SplitKey, greatest: SplitKey, share: float) -> bool:
    """Whether a training example goes to validation. So that neither is empty, `least` goes and `greatest` stays."""
    return share > 0 and key != greatest and (key == least or key[0] / 2.0**64 < share)


def assign(names: Sequence[str], given: Sequence[str | None], share: float) -> dict[str, np.ndarray]:
    """The indices in each split, shuffled. `share` of training is held out unless validation is `given`."""
    hashes = np.fromiter(map(name_hashes, names), np.dtype((np.uint64, 2)))
    splits = np.array([SPLITS.index(split or "train") for split in given])
    keys = [(int(hashes[index, 0]), index) for index in np.flatnonzero(splits == 0).tolist()]
    if keys and "validation" not in given:
        least, greatest = min(keys), max(keys)
        splits[[key[1] for key in keys if is_held_out(key, least, greatest, share)]] = 1
    order = np.argsort(hashes[:, 1], kind="stable")
    return {split: order[splits[order] == number] for number, split in enumerate(SPLITS)}
