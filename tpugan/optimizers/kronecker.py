"""One layer's curvature as the Kronecker product of two running covariances.

A layer's gradient, as a matrix with a column for each index of the kernel's last axis, is `left^T right`, where
both have a row for each example and position. Its Fisher block is taken to be E[left^T left] (x) E[right^T right].
"""

import contextlib
import math
import threading
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal, NamedTuple

import tensorflow as tf

from tpugan.errors import UserError
from tpugan.optimizers.base import zeros_variable

layers = tf.keras.layers

Kind = Literal["dense", "convolution", "transposed"]
SIDES = ("left", "right")

# Damping of at least this fraction of a factor's trace keeps its Cholesky decomposition within float32.
_LEAST_DAMPING = 1e-6


class Call(NamedTuple):
    """The inputs of one call of a layer, and its pre-activation outputs."""

    inputs: tf.Tensor
    outputs: tf.Tensor


def kind_of(layer: Any) -> Kind | None:
    """None unless the layer is one whose output is known to be linear in its kernel."""

    def is_plain(kind: Any) -> bool:
        return isinstance(layer, kind) and type(layer).call is kind.call

    if is_plain(layers.Dense):
        return "dense"
    if getattr(layer, "data_format", None) != "channels_last":
        return None
    if is_plain(layers.Conv2DTranspose):
        is_supported = layer.output_padding is None and tuple(layer.dilation_rate) == (1, 1)
        return "transposed" if is_supported else None
    # Overriding `convolution_op` is Keras's way to standardise a kernel.
    is_supported = is_plain(layers.Conv2D) and type(layer).convolution_op is layers.Conv2D.convolution_op
    return "convolution" if is_supported and layer.groups == 1 else None


def factor_sizes(kernel: tf.Variable, has_bias: bool) -> tuple[int, int]:
    return math.prod(kernel.shape[:-1]) + has_bias, kernel.shape[-1]


class FisherBlock:
    """The factors of one layer, and their damped inverses. A bias is the last row of the kernel's matrix."""

    def __init__(self, path: str, layer: Any, variables: Mapping[str, tf.Variable]) -> None:
        """`variables` are the kernel, then the bias if it shares the block."""
        self.path = path
        self.variables = dict(variables)
        self._layer = layer
        self._kind = kind_of(layer)
        self._kernel, *bias = variables.values()
        self._has_bias = bool(bias)
        sizes = dict(zip(SIDES, factor_sizes(self._kernel, self._has_bias), strict=True))
        self.factors = {side: zeros_variable((size, size)) for side, size in sizes.items()}
        self.inverses = {side: zeros_variable((size, size)) for side, size in sizes.items()}
        self._thread = threading.local()
        self._wrap_call()

    @contextlib.contextmanager
    def recording(self) -> Iterator[list[Call]]:
        """Collects the layer's calls in this thread, and so for this replica."""
        self._thread.calls, self._thread.graph = [], tf.compat.v1.get_default_graph()
        try:
            yield self._thread.calls
        finally:
            self._thread.calls = None

    def covariances(
        self, calls: Sequence[Call], gradients: Sequence[tf.Tensor], examples: int | tf.Tensor
    ) -> dict[str, tf.Tensor]:
        """Both factors for one batch, given the gradient of the summed loss at each call's outputs.

        The inputs' factor is a mean over positions, and the gradients' a sum. Repeated calls add positions.
        """
        if not calls:
            return {side: tf.zeros(factor.shape) for side, factor in self.factors.items()}
        inputs = tf.concat([self._rows(call.inputs, self._kind == "convolution") for call in calls], 0)
        upstream = tf.concat([self._rows(values, self._kind == "transposed") for values in gradients], 0)
        if self._has_bias:
            inputs = tf.pad(inputs, [[0, 0], [0, 1]], constant_values=1)
        covariances = [_gram(inputs, tf.shape(inputs)[0]), _gram(upstream, examples)]
        return dict(zip(SIDES, covariances[::-1] if self._kind == "transposed" else covariances, strict=True))

    def invert(self, damping: float) -> None:
        """Splits `damping` between the factors in proportion to their scales, as Martens and Grosse do."""
        factors = {side: tf.convert_to_tensor(factor) for side, factor in self.factors.items()}
        traces = {side: tf.linalg.trace(factor) for side, factor in factors.items()}
        left, right = (tf.sqrt(traces[side] / factors[side].shape[0]) for side in SIDES)
        balance = tf.where(tf.minimum(left, right) > 0, tf.math.divide_no_nan(left, right), 1.0)
        for side, share in zip(SIDES, (balance, 1 / balance), strict=True):
            identity = tf.eye(factors[side].shape[0])
            added = tf.maximum(math.sqrt(damping) * share, _LEAST_DAMPING * traces[side])
            root = tf.linalg.triangular_solve(tf.linalg.cholesky(factors[side] + added * identity), identity)
            self.inverses[side].assign(tf.matmul(root, root, transpose_a=True))

    def precondition(self, gradients: Mapping[str, tf.Tensor]) -> dict[str, tf.Tensor]:
        """The inverse of the block times the gradient."""
        pieces = [tf.reshape(gradients[path], [-1, self._kernel.shape[-1]]) for path in self.variables]
        left, right = (tf.convert_to_tensor(self.inverses[side]) for side in SIDES)
        product = left @ tf.concat(pieces, 0) @ right
        pieces = tf.split(product, [piece.shape[0] for piece in pieces])
        return {
            path: tf.reshape(piece, variable.shape)
            for (path, variable), piece in zip(self.variables.items(), pieces, strict=True)
        }

    def _rows(self, values: tf.Tensor, as_patches: bool) -> tf.Tensor:
        values, layer = tf.cast(values, tf.float32), self._layer
        if as_patches:
            window = ([1, *pair, 1] for pair in (layer.kernel_size, layer.strides, layer.dilation_rate))
            values = tf.reshape(values, [-1, *values.shape[-3:]])
            values = tf.image.extract_patches(values, *window, layer.padding.upper())
        return tf.reshape(values, [-1, values.shape[-1]])

    def _wrap_call(self) -> None:
        """Records the layer's calls. Keras has no hook for that, and does not expose pre-activation outputs."""
        layer, original_call = self._layer, self._layer.call

        def call(inputs: tf.Tensor, *arguments: Any, **options: Any) -> tf.Tensor:
            calls = getattr(self._thread, "calls", None)
            if calls is None:
                return original_call(inputs, *arguments, **options)
            if tf.compat.v1.get_default_graph() is not self._thread.graph:
                raise UserError(
                    f"K-FAC cannot see into the tf.function, branch or loop that calls {self.path}. "
                    "Call the layer directly, or list the others in KFAC.layers."
                )
            # Set through `vars`, which bypasses Keras's attribute tracking.
            activation = layer.activation
            vars(layer)["activation"] = lambda values: values
            try:
                calls.append(Call(inputs, original_call(inputs, *arguments, **options)))
            finally:
                vars(layer)["activation"] = activation
            return activation(calls[-1].outputs)

        vars(layer)["call"] = tf.autograph.experimental.do_not_convert(call)


def _gram(rows: tf.Tensor, count: int | tf.Tensor) -> tf.Tensor:
    return tf.matmul(rows, rows, transpose_a=True) / tf.cast(count, tf.float32)
