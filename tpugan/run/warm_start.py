"""A new run's first weights, taken from another run's checkpoint. None of that run's code is executed."""

import collections
import dataclasses
import difflib
import os
import re

from tpugan import files
from tpugan.data.text import natural_order
from tpugan.errors import UserError
from tpugan.run.checkpoints import Checkpoints
from tpugan.state import OPTIMIZERS, STEP, Weights

FORMAT = 1
WARM_START_FILE = "warm_start.json"

# The shape of each of a layer's variables, by the layer's path.
Layers = dict[str, dict[str, tuple[int, ...]]]


@dataclasses.dataclass(frozen=True)
class WarmStart:
    source: str
    step: int
    # The source's name for each variable that was copied.
    copied: dict[str, str]
    # Why each of the others was not.
    skipped: dict[str, str]
    # The source's variables that found no place.
    unused: list[str]

    def write(self, folder: str) -> None:
        files.write_json(
            os.path.join(folder, WARM_START_FILE), {"format": FORMAT, **dataclasses.asdict(self)}
        )


def warm_started(initial: Weights, source: str | os.PathLike[str]) -> tuple[Weights, WarmStart]:
    """`initial`, with the networks' variables that fit taken from `source`: a run, or one of its checkpoints.

    The step and the optimizers start afresh.
    """
    source = files.absolute(source)
    stored = _read(source)
    ours, theirs = _networks(initial), _networks(stored)
    copied: dict[str, str] = {}
    for network, layers in ours.items():
        other = theirs.get(network, {})
        pairings = [{layer: layer for layer in layers if layer in other}, _paired_by_shape(layers, other)]
        options = [_fitting(pairs, layers, other) for pairs in pairings]
        copied.update(max(options, key=lambda option: sum(initial[name].size for name in option)))
    wanted, offered = _variables(ours), _variables(theirs)
    # An output's bias fits between almost any two models, so a match takes a whole layer.
    whole = (
        all(f"{layer}/{leaf}" in copied for leaf in leaves)
        for n in ours.values()
        for layer, leaves in n.items()
    )
    if not any(whole):
        raise UserError(
            f"No layer of {source} fits this model. It has {_summary(theirs)}, and this has {_summary(ours)}. "
            "Use the same networks and widths, or leave out --warm_start."
        )

    def reason(name: str) -> str:
        if name in stored and stored[name].shape != initial[name].shape:
            return f"its shape is {list(initial[name].shape)}, and was {list(stored[name].shape)}"
        return "the other run has nothing in its place"

    skipped = {name: reason(name) for name in wanted if name not in copied}
    used = set(copied.values())
    report = WarmStart(
        source, int(stored[STEP]), copied, skipped, [name for name in offered if name not in used]
    )
    return {**initial, **{name: stored[origin] for name, origin in copied.items()}}, report


def _read(source: str) -> Weights:
    folder, name = os.path.split(source)
    match = re.fullmatch(r"model\.ckpt-(\d+)(\.index)?", name)
    if match and int(match[1]) in Checkpoints(folder).steps():
        return Checkpoints(folder).read(int(match[1]))
    weights = Checkpoints(source).read_latest()
    if weights is None:
        raise UserError(
            f"There is no checkpoint at {source}. Give --warm_start the model directory of a trained run."
        )
    return weights


def _networks(weights: Weights) -> dict[str, Layers]:
    networks: dict[str, Layers] = collections.defaultdict(lambda: collections.defaultdict(dict))
    for name in sorted(weights, key=natural_order):
        if name != STEP and not name.startswith(f"{OPTIMIZERS}/"):
            layer, _, leaf = name.rpartition("/")
            networks[name.partition("/")[0]][layer][leaf] = weights[name].shape
    return networks


def _variables(networks: dict[str, Layers]) -> list[str]:
    return [
        f"{path}/{leaf}" for layers in networks.values() for path, leaves in layers.items() for leaf in leaves
    ]


def _paired_by_shape(ours: Layers, theirs: Layers) -> dict[str, str]:
    """Pairs runs of like layers wherever they stand, since a larger picture adds layers and renumbers the rest."""

    def likeness(layers: Layers) -> list[tuple[object, ...]]:
        return [tuple(leaves.items()) for leaves in layers.values()]

    runs = difflib.SequenceMatcher(
        None, likeness(ours), likeness(theirs), autojunk=False
    ).get_matching_blocks()
    our_paths, their_paths = list(ours), list(theirs)
    return {our_paths[run.a + i]: their_paths[run.b + i] for run in runs for i in range(run.size)}


def _fitting(pairs: dict[str, str], ours: Layers, theirs: Layers) -> dict[str, str]:
    return {
        f"{layer}/{leaf}": f"{origin}/{leaf}"
        for layer, origin in pairs.items()
        for leaf, shape in ours[layer].items()
        if theirs[origin].get(leaf) == shape
    }


def _summary(networks: dict[str, Layers]) -> str:
    return " and ".join(networks) or "no networks"
