"""How another run's weights serve a GAN for other pictures or classes, where names and shapes alone do not say."""

import math
import re
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

Arrays = Mapping[str, np.ndarray]

_LISTED = 8
_GENERATORS = ("generator", "averaged_generator")
# The variables of StyleGAN2's networks whose shapes depend on the data.
_SHAPED_BY_DATA = re.compile(r"/(embedding|to_pictures|from_picture|dense|score)/|/constant$")
# The mean of StyleGAN2's activation over standard normal inputs.
_MEAN_ACTIVATION = 0.8 / math.sqrt(math.pi)


class Carried(NamedTuple):
    """A variable's first values, and the other run's variable that they come from. None if there is none."""

    values: np.ndarray
    origin: str | None


def refitted(
    initial: Arrays, stored: Arrays, carried: Mapping[str, Carried]
) -> tuple[dict[str, np.ndarray], list[str]]:
    """`stored` with what is `carried` in its networks, and notes on the layers that are not as they were."""
    networks, origins = {name.partition("/")[0] for name in carried}, {x.origin for x in carried.values()}
    gone = {name for name in stored if name.partition("/")[0] in networks and name not in initial}
    replaced = {name for name, x in carried.items() if x.origin}
    groups = {
        "New layers": [name for name, x in carried.items() if not x.origin],
        "Layers fitted to the new shapes": [
            name for name, x in carried.items() if x.origin and stored[x.origin].shape != x.values.shape
        ],
        "Layers left out": (gone | (replaced & stored.keys())) - origins,
    }
    notes = []
    for words, names in groups.items():
        if layers := sorted({name.removeprefix("averaged_").rpartition("/")[0] for name in names}):
            more = f", and {len(layers) - _LISTED} more" if len(layers) > _LISTED else ""
            notes.append(f"{words}: {', '.join(layers[:_LISTED])}{more}.")
    kept = {name: values for name, values in stored.items() if name not in gone}
    return {**kept, **{name: x.values for name, x in carried.items()}}, notes


def labelled_generators(
    initial: Arrays, stored: Arrays, latent_size: int, classes: int
) -> dict[str, Carried]:
    """The layers of a `ConditionalGAN`'s generators that read the label. At first they ignore it."""
    carried = {}
    for name, values in initial.items():
        if name.partition("/")[0] not in _GENERATORS:
            continue
        origin = name if name in stored else name.replace("/body/", "/", 1)
        norm = re.sub(r"/(norm/\w+|scale/kernel|offset/kernel)$", "", name)
        if f"{norm}/gamma" in stored and stored[f"{norm}/gamma"].shape == values.shape[-1:]:
            carried[name] = _conditional_norm(name.removeprefix(norm), norm, values, stored)
        elif origin in stored and (
            rows := _latent_rows(name, origin, values, stored[origin], latent_size, classes)
        ):
            carried[name] = Carried(np.pad(stored[origin][:rows], [(0, len(values) - rows), (0, 0)]), origin)
            layer, other = name.removesuffix("kernel"), origin.removesuffix("kernel")
            for leaf in (x.removeprefix(layer) for x in initial if x.startswith(layer) and x != name):
                if other + leaf in stored and stored[other + leaf].shape == initial[layer + leaf].shape:
                    carried[layer + leaf] = Carried(stored[other + leaf], other + leaf)
    return carried


def _latent_rows(
    name: str, origin: str, ours: np.ndarray, theirs: np.ndarray, latent_size: int, classes: int
) -> int:
    """How many rows of their kernel read the latent, if the rest of ours read the label. Otherwise 0."""
    is_dense = name.endswith("/kernel") and ours.ndim == 2 and ours.shape[1:] == theirs.shape[1:]
    if not is_dense or len(ours) in (len(theirs), classes):
        return 0
    if "/body/" in origin:  # It had other classes.
        return latent_size if len(ours) == latent_size + classes and len(theirs) > latent_size else 0
    return len(theirs) if len(theirs) < len(ours) else 0


def _conditional_norm(leaf: str, norm: str, values: np.ndarray, stored: Arrays) -> Carried:
    """Every class starts with the scale and offset of the plain batch norm."""
    sources = {"/scale/kernel": "/gamma", "/offset/kernel": "/beta"}
    origin = norm + sources.get(leaf, leaf.removeprefix("/norm"))
    return Carried(np.zeros_like(values) + stored[origin] - np.float32(leaf == "/scale/kernel"), origin)


def style_generators(initial: Arrays, stored: Arrays, latent_size: int) -> dict[str, Carried]:
    """With more levels or with classes, a `StyleGAN2Generator` starts by drawing the pictures that it drew before."""
    carried = {}
    for name in (name for name in initial if name.partition("/")[0] in _GENERATORS):
        values = initial[name.removeprefix("averaged_")]  # A new layer's average starts as that layer.
        origin = name if "averaged_generator/synthesis/constant" in stored else name.removeprefix("averaged_")
        theirs = stored.get(origin)
        if theirs is None:
            carried[name] = Carried(
                np.zeros_like(values) if re.search(r"to_pictures/\d+/kernel", name) else values, None
            )
        elif theirs.shape == values.shape:
            carried[name] = Carried(theirs, origin)
        elif name.endswith("mapping/layers/0/kernel") and _only_labels_differ(values, theirs, latent_size):
            # An equalised layer divides by the root of its number of inputs.
            kept = theirs[:latent_size] * math.sqrt(len(values) / len(theirs))
            carried[name] = Carried(np.pad(kept, [(0, len(values) - latent_size), (0, 0)]), origin)
        elif name.endswith("synthesis/constant") and theirs.shape[2] == values.shape[2]:
            rows, columns = (
                np.arange(a) * b // a for a, b in zip(values.shape[:2], theirs.shape, strict=False)
            )
            carried[name] = Carried(theirs[rows][:, columns], origin)
        elif _SHAPED_BY_DATA.search(name):
            carried[name] = Carried(values, None)
    return carried


def _only_labels_differ(ours: np.ndarray, theirs: np.ndarray, latent_size: int) -> bool:
    size = ours.shape[1]
    return theirs.shape[1] == size and {len(ours), len(theirs)} == {latent_size, latent_size + size}


def style_discriminator(initial: Arrays, stored: Arrays) -> dict[str, Carried]:
    """A `StyleGAN2Discriminator`'s blocks are counted from the picture, and keep their distance from the score."""
    ours, theirs = (
        sum(bool(re.fullmatch(r"discriminator/blocks/\d+/first/bias", x)) for x in y)
        for y in (initial, stored)
    )
    carried = {}
    for name, values in initial.items():
        if not name.startswith("discriminator/"):
            continue
        origin = re.sub(r"(?<=/blocks/)\d+", lambda index: str(int(index[0]) + theirs - ours), name)
        found = stored.get(origin)
        if found is not None and found.shape == values.shape:
            carried[name] = Carried(found, origin)
        elif found is not None and "/score/" in name and found.shape == (*values.shape[:-1], 1):
            # The projection on a label's embedding then gives about the score that there was.
            width = values.shape[-1]
            carried[name] = Carried(
                np.repeat(found, width, -1) / (_MEAN_ACTIVATION * math.sqrt(width)), origin
            )
        elif found is None or _SHAPED_BY_DATA.search(name):
            carried[name] = Carried(values, None)
    return carried
