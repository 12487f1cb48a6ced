"""Layers with spectral normalisation."""

from typing import Any

import tensorflow as tf

from tpugan import step_context
from tpugan.errors import UserError
from tpugan.layers.base import float32_weight


class _Spectral(tf.keras.layers.Layer):
    """Divides its kernel, as a matrix with a column for each output, by the largest singular value.

    Every call takes one step of power iteration from the stored vector. Training stores the result.
    """

    def __init__(self, outputs: int, window: tuple[int, ...], use_bias: bool, **options: Any) -> None:
        super().__init__(**options)
        if min(outputs, *window, 1) < 1:
            raise UserError(f"{type(self).__name__} needs sizes above 0, not {(outputs, *window)}.")
        self._output_count = outputs
        self._window = window
        self.use_bias = use_bias
        self.kernel_initializer = tf.keras.initializers.GlorotUniform()
        self.singular_vector_initializer = tf.keras.initializers.RandomNormal(stddev=1.0)

    def build(self, input_shape: Any) -> None:
        outputs = self._output_count
        shape = (*self._window, input_shape[-1], outputs)
        self.kernel = float32_weight(self, "kernel", shape, self.kernel_initializer)
        self.singular_vector = float32_weight(
            self, "singular_vector", (outputs, 1), self.singular_vector_initializer, trainable=False
        )
        if self.use_bias:
            self.bias = float32_weight(self, "bias", (outputs,), "zeros")

    def call(self, inputs: tf.Tensor, training: bool | None = None) -> tf.Tensor:
        outputs = self._multiply(inputs, tf.cast(self.normalised_kernel(training), inputs.dtype))
        return tf.nn.bias_add(outputs, tf.cast(self.bias, inputs.dtype)) if self.use_bias else outputs

    def normalised_kernel(self, training: bool | None) -> tf.Tensor:
        kernel = tf.convert_to_tensor(self.kernel)
        matrix = tf.reshape(kernel, [-1, self._output_count])
        vector = tf.convert_to_tensor(self.singular_vector)
        left = tf.matmul(matrix, vector)
        right = tf.matmul(matrix, tf.stop_gradient(tf.math.l2_normalize(left)), transpose_a=True)
        # The norm of `right` estimates the singular value, and has the same gradient.
        squared_length = tf.reduce_sum(tf.square(right))
        inverse = tf.math.rsqrt(squared_length + 1e-20)
        if training is True and self.trainable and step_context.current().updates_state:
            # A zero kernel gives a zero vector, from which power iteration would never recover.
            self.singular_vector.assign(tf.where(squared_length > 0, right * inverse, vector))
        return kernel * inverse

    def _multiply(self, inputs: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
        raise NotImplementedError


class SpectralDense(_Spectral):
    """x W / sigma(W) + b, where sigma is the largest singular value (Miyato et al., 2018, arXiv:1802.05957)."""

    def __init__(self, units: int, use_bias: bool = True, **options: Any) -> None:
        super().__init__(units, (), use_bias, **options)

    def compute_output_shape(self, input_shape: Any) -> Any:
        return (*input_shape[:-1], self._output_count)

    def _multiply(self, inputs: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
        return tf.matmul(inputs, kernel)


class SpectralConv2D(_Spectral):
    """conv(x, W / sigma(W)) + b, with a square kernel and "same" padding (Miyato et al., 2018, arXiv:1802.05957)."""

    def __init__(
        self, filters: int, kernel_size: int, strides: int = 1, use_bias: bool = True, **options: Any
    ) -> None:
        super().__init__(filters, (kernel_size, kernel_size), use_bias, **options)
        self.strides = strides

    def compute_output_shape(self, input_shape: Any) -> Any:
        sides = (side and -(-side // self.strides) for side in input_shape[1:3])
        return (input_shape[0], *sides, self._output_count)

    def _multiply(self, inputs: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
        return tf.nn.conv2d(inputs, kernel, self.strides, "SAME")
