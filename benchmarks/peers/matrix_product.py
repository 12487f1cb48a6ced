"""The limit: the time of some arithmetic at the rate of a float32 matrix product. It takes turns, then FLOPs."""

import sys

import tensorflow as tf
from protocol import Stopwatch

SIDE, PRODUCTS_A_TURN = 2048, 4

turns, flops = int(sys.argv[1]), float(sys.argv[2])
matrix, stopwatch = tf.ones([SIDE, SIDE]), Stopwatch(PRODUCTS_A_TURN)
for _ in range(turns * PRODUCTS_A_TURN):
    tf.matmul(matrix, matrix)
    stopwatch.step_ended()
stopwatch.report(scale=flops / (2 * SIDE**3))
