"""The outputs of the layers inside a network."""

import contextlib
import functools
import threading
from collections.abc import Iterator, Mapping
from typing import Any

from tpugan import step_context
from tpugan.errors import unknown_name
from tpugan.layers.paths import Layer

# Each replica is traced in a thread of its own.
_thread = threading.local()


class Activations(dict[str, Any]):
    """Each layer's output by its path, in the order of the calls. A layer's own `name` finds it too."""

    def __init__(self, layers: Mapping[str, Layer]) -> None:
        super().__init__()
        self._paths = {layer.name: path for path, layer in layers.items()}

    def __missing__(self, key: str) -> Any:
        if self._paths.get(key) not in self:
            raise unknown_name("activation", str(key), self)
        return self[self._paths[key]]


@contextlib.contextmanager
def recorded_activations(layers: Mapping[str, Layer]) -> Iterator[Activations]:
    """Fills as `layers` are called. One that is called twice leaves its last output."""
    for layer in layers.values():
        if not vars(layer).get("_reports_outputs"):
            _report_outputs(layer)
    activations, outer = Activations(layers), getattr(_thread, "records", ())
    _thread.records = (*outer, ({id(layer): path for path, layer in layers.items()}, activations))
    try:
        with step_context.changed(records_layers=True):
            yield activations
    finally:
        _thread.records = outer


def _report_outputs(layer: Layer) -> None:
    """For good, since replicas take turns in the middle of a network and could not each undo it."""
    own = vars(layer).get("call")

    @functools.wraps(layer.call)
    def reporting_call(*arguments: Any, **options: Any) -> Any:
        # The class's is looked up each time, since Keras's batch norm has a stand-in only during a pass.
        outputs = (own or type(layer).call.__get__(layer))(*arguments, **options)
        for paths, activations in getattr(_thread, "records", ()):
            if id(layer) in paths:
                activations[paths[id(layer)]] = outputs
        return outputs

    vars(layer).update(call=reporting_call, _reports_outputs=True)
