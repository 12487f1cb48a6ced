"""SGD, Adam and RMSProp, over TensorFlow's fused update ops."""

import tensorflow as tf

from tpugan.config import Fraction, Positive
from tpugan.optimizers.base import Optimizer, Variables


class SGD(Optimizer):
    """v = momentum * v + g; w -= rate * v. With `nesterov`, w -= rate * (g + momentum * v)."""

    momentum: Fraction = 0.0
    nesterov: bool = False

    def slot_names(self) -> tuple[str, ...]:
        return ("velocity",) if self.momentum else ()

    def update(
        self, variable: tf.Variable, gradient: tf.Tensor, slots: Variables, rate: tf.Tensor, count: tf.Tensor
    ) -> None:
        if not self.momentum:
            tf.raw_ops.ResourceApplyGradientDescent(var=variable.handle, alpha=rate, delta=gradient)
            return
        tf.raw_ops.ResourceApplyMomentum(
            var=variable.handle,
            accum=slots["velocity"].handle,
            lr=rate,
            grad=gradient,
            momentum=self.momentum,
            use_nesterov=self.nesterov,
        )


class Adam(Optimizer):
    """w -= rate * sqrt(1 - beta2^t) / (1 - beta1^t) * m / (sqrt(v) + epsilon), at update t.

    Kingma and Ba, 2014, arXiv:1412.6980, in TensorFlow's form, which adds `epsilon` before the bias correction.
    beta1, beta2: the decays of m and v, the running means of the gradient and of its square.
    """

    beta1: Fraction = 0.9
    beta2: Fraction = 0.999
    epsilon: Positive[float] = 1e-8

    def slot_names(self) -> tuple[str, ...]:
        return ("m", "v")

    def update(
        self, variable: tf.Variable, gradient: tf.Tensor, slots: Variables, rate: tf.Tensor, count: tf.Tensor
    ) -> None:
        tf.raw_ops.ResourceApplyAdam(
            var=variable.handle,
            m=slots["m"].handle,
            v=slots["v"].handle,
            beta1_power=tf.pow(self.beta1, count),
            beta2_power=tf.pow(self.beta2, count),
            lr=rate,
            beta1=self.beta1,
            beta2=self.beta2,
            epsilon=self.epsilon,
            grad=gradient,
        )


class RMSProp(Optimizer):
    """s = decay * s + (1 - decay) * g^2; v = momentum * v + rate * g / sqrt(s + epsilon); w -= v.

    Tieleman and Hinton, 2012, lecture 6.5 of "Neural networks for machine learning". Here s starts at zero.
    """

    decay: Fraction = 0.9
    momentum: Fraction = 0.0
    epsilon: Positive[float] = 1e-10

    def slot_names(self) -> tuple[str, ...]:
        return ("mean_square", "velocity")

    def update(
        self, variable: tf.Variable, gradient: tf.Tensor, slots: Variables, rate: tf.Tensor, count: tf.Tensor
    ) -> None:
        tf.raw_ops.ResourceApplyRMSProp(
            var=variable.handle,
            ms=slots["mean_square"].handle,
            mom=slots["velocity"].handle,
            lr=rate,
            rho=self.decay,
            momentum=self.momentum,
            epsilon=self.epsilon,
            grad=gradient,
        )
