"""Follows NaNs and infinities through an eager step, back to the op that made them."""

import contextlib
import sys
import traceback
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from tpugan import tf_private
from tpugan.layers.paths import layers_by_path
from tpugan.state import State
from tpugan.tracebacks import users_line


class _Place(NamedTuple):
    op: str
    layer: str | None
    frames: Sequence[tuple[str, int | None]]

    def __str__(self) -> str:
        line = users_line(self.frames)
        return "".join([self.op, f" in {self.layer}" if self.layer else "", f", at {line}" if line else ""])


class _Source(NamedTuple):
    """`order` counts the ops of the step."""

    order: int
    description: str


class NonFiniteTracker:
    """A value that never reaches a loss or a variable, such as the -inf of a mask, is no fault."""

    def __init__(self, state: State) -> None:
        self._state = state
        self._layers = {
            id(layer): f"the layer {path} ({type(layer).__name__})"
            for name, network in state.networks.items()
            for path, layer in layers_by_path(network.layer, name).items()
        }
        self._names = {tf_private.tensor_id(x.handle): name for name, x in state.variables.items()}
        # By the id of a tensor that is not finite, or of the handle of a variable that was given one.
        self._sources: dict[int, _Source] = {}
        # By an op's type and the id of one of its tensors, which is all that its gradient knows of it.
        self._places: dict[tuple[str, int], _Place] = {}
        self._count = 0

    def watching(self) -> contextlib.AbstractContextManager[None]:
        return tf_private.watching_ops(self._watch)

    def explain(self, losses: Mapping[str, tf.Tensor]) -> str | None:
        """A sentence on the first loss or variable that is not finite, if there is one."""
        broken = {name: tf_private.tensor_id(loss) for name, loss in losses.items() if _fault(loss)}
        for handle, name in self._names.items():
            if _fault(tf.convert_to_tensor(self._state.variables[name])):
                broken[f"the variable {name}"] = handle
        if not broken:
            return None
        unknown = _Source(self._count, "the update itself, whose gradient was finite")
        name = min(broken, key=lambda name: self._sources.get(broken[name], unknown).order)
        return f"{name} is not finite. It began with {self._sources.get(broken[name], unknown).description}."

    def _watch(self, op: str, inputs: Sequence[tf.Tensor], outputs: Sequence[tf.Tensor]) -> None:
        self._count += 1
        place, ids = self._place(op), [tf_private.tensor_id(x) for x in inputs]
        self._places.update({(op, tf_private.tensor_id(x)): place for x in (*inputs, *outputs)})
        # A NaN spreads to all that it meets, whereas an infinity may be harmless.
        tainted = sorted(
            (_fault(x) != "NaN", self._sources[id_])
            for x, id_ in zip(inputs, ids, strict=True)
            if id_ in self._sources
        )
        for output in outputs:
            if fault := _fault(output):
                source = tainted[0][1] if tainted else self._new_source(fault, output, place, ids)
                self._sources[tf_private.tensor_id(output)] = source
        if tainted and not outputs:  # An assignment or an update.
            for handle in self._names.keys() & ids:
                self._sources.setdefault(handle, tainted[0][1])

    def _new_source(self, fault: str, output: tf.Tensor, place: _Place, inputs: Sequence[int]) -> _Source:
        read = [self._names[x] for x in inputs if x in self._names]
        maker = f"the variable {read[0]}" if read else f"a tensor of shape {output.shape}, made by {place}"
        return _Source(self._count, f"{fault} in {maker}")

    def _place(self, op: str) -> _Place:
        layer, frames = None, []
        for frame, number in traceback.walk_stack(sys._getframe(2)):
            if differentiated := tf_private.differentiated_op(frame):
                kind, tensors = differentiated
                known = (self._places.get((kind, tf_private.tensor_id(x))) for x in tensors)
                forward = next(filter(None, known), _Place(kind, None, []))
                return forward._replace(op=f"the gradient of {forward.op}")
            if layer is None and frame.f_code.co_varnames[:1] == ("self",):
                layer = self._layers.get(id(frame.f_locals.get("self")))
            if frame.f_code.co_filename != tf_private.__file__:
                frames.append((frame.f_code.co_filename, number))
        return _Place(op, layer, frames[::-1])


def _fault(tensor: tf.Tensor) -> str | None:
    if not tensor.dtype.is_floating or np.isfinite(values := tensor.numpy()).all():
        return None
    return "NaN" if np.isnan(values).any() else "an infinity"
