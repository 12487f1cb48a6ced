"""A format's table of names, which converts weights in both directions."""

from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

import numpy as np

from tpugan.errors import UserError, brief
from tpugan.pretrained.weights import require_read
from tpugan.state import Weights


class Layout(NamedTuple):
    """How to turn their array into ours, and ours into theirs."""

    read: Callable[[np.ndarray], np.ndarray]
    write: Callable[[np.ndarray], np.ndarray]

    @classmethod
    def transposed(cls, *axes: int) -> "Layout":
        """axes: theirs, in our order."""
        return cls(lambda x: x.transpose(axes), lambda x: x.transpose(np.argsort(axes)))


SAME = Layout(np.asarray, np.asarray)
DENSE = Layout.transposed(1, 0)
CONVOLUTION = Layout.transposed(2, 3, 1, 0)  # PyTorch's is [out, in, height, width].


class Name(NamedTuple):
    """A variable's name in a checkpoint, and its tensor's name in the format."""

    ours: str
    theirs: str
    layout: Layout = SAME


def to_ours(table: Iterable[Name], tensors: Mapping[str, np.ndarray], path: str) -> Weights:
    """As float32. The table must account for every tensor, so that none is dropped in silence."""
    weights, unread = {}, set(tensors)
    for ours, theirs, layout in table:
        require_read(tensors.get(theirs), path)
        if not isinstance(tensors.get(theirs), np.ndarray):
            raise UserError(f"{path} lacks the tensor {theirs}, so it is not a whole model.")
        try:
            weights[ours] = np.array(layout.read(tensors[theirs].astype(np.float32)), order="C")
        except (ValueError, IndexError) as error:
            raise UserError(
                f"{theirs} in {path} has the shape {list(tensors[theirs].shape)}, which its layer cannot have."
            ) from error
        unread.discard(theirs)
    if unread:
        raise UserError(
            f"{path} has {len(unread)} tensors that this architecture has no place for, such as "
            f"{brief(min(unread, key=str))}."
        )
    return weights


def to_theirs(table: Iterable[Name], weights: Weights) -> dict[str, np.ndarray]:
    return {theirs: np.array(layout.write(weights[ours]), order="C") for ours, theirs, layout in table}
