"""Feature extractors, by name."""

import functools
from collections.abc import Callable

import tensorflow as tf

from tpugan import files
from tpugan.errors import UserError, unknown_name
from tpugan.metrics.extractors import random_conv
from tpugan.metrics.extractors.dinov2 import QUICK, QUICK_SIDE, open_dinov2
from tpugan.metrics.extractors.extractor import INCEPTION, Extractor
from tpugan.metrics.extractors.inception import open_inception
from tpugan.metrics.extractors.resnet import open_resnet
from tpugan.metrics.extractors.saved_model import open_saved_model

_PRETRAINED: dict[str, Callable[[str], Extractor]] = {
    INCEPTION: open_inception,
    "dinov2": open_dinov2,
    QUICK: functools.partial(open_dinov2, name=QUICK, side=QUICK_SIDE),
    **{name: functools.partial(open_resnet, name) for name in ("resnet18", "resnet50")},
}
NAMES = (random_conv.NAME, *_PRETRAINED)


def open_extractor(name: str | None = None) -> Extractor:
    """Loads an extractor now, downloading it if need be, so that a missing one is reported early.

    name: `random_conv` (the default), `inception[:FOLDER or URL]`, `dinov2[:FOLDER or repository]`,
        `dinov2_98px[:the same]`, `resnet18[:FILE]`, `resnet50[:FILE]`, or the folder of a SavedModel.
    """
    if not name or name.lower() == random_conv.NAME:
        return random_conv.open_random_conv()
    kind, _, source = name.partition(":")
    if kind.lower() in _PRETRAINED:
        return _PRETRAINED[kind.lower()](source)
    if name.startswith(("http://", "https://")):
        raise UserError(
            f"A SavedModel extractor must be a folder. Download and unpack {name}, and name that."
        )
    if "/" in kind or not files.is_local(name) or tf.io.gfile.exists(name):
        return open_saved_model(files.absolute(name))
    raise unknown_name("feature extractor", kind, NAMES)
