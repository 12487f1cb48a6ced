"""A block's checksum, which NumPy and a `tf.data` graph both compute at the speed of memory.

It is the sum of the block's 64-bit words, each run of them times its own odd number, modulo 2 ** 64. So a change to
any one word changes it.
"""

import contextlib
import re
from collections.abc import Iterator

import numpy as np
import tensorflow as tf

from tpugan import files
from tpugan.errors import RunError, UserError

_RUN_BYTES = 1024  # A weight for every word slowed the stream by a quarter.
_MARK = "Damaged block: "
_MARKED = re.compile(rf"{_MARK}(.+?\.block)")


def checksum(content: bytes) -> int:
    words = np.frombuffer(content + bytes(-len(content) % _RUN_BYTES), "<i8")
    runs = words.reshape(-1, _RUN_BYTES // 8).sum(1)
    return int(runs @ np.arange(1, 2 * len(runs), 2, dtype=np.int64))


def read_checked(path: tf.Tensor, size: tf.Tensor, expected: tf.Tensor) -> tf.Tensor:
    """The block's `size` bytes. Inside `refusing_damage`, a block that has changed gives a `UserError`."""
    content, count = tf.io.read_file(path), -(-size // _RUN_BYTES)
    words = tf.raw_ops.DecodePaddedRaw(
        input_bytes=content, fixed_length=tf.cast(_RUN_BYTES * count, tf.int32), out_type=tf.int64
    )
    runs = tf.reduce_sum(tf.reshape(words, [-1, _RUN_BYTES // 8]), 1)
    total = tf.reduce_sum(runs * tf.range(1, 2 * count, 2, dtype=tf.int64))
    is_whole = tf.equal(total, expected) & tf.equal(tf.cast(tf.strings.length(content), tf.int64), size)
    with tf.control_dependencies([tf.raw_ops.Assert(condition=is_whole, data=[_MARK + path])]):
        return tf.reshape(tf.bitcast(words, tf.uint8), [-1])[:size]


@contextlib.contextmanager
def refusing_damage() -> Iterator[None]:
    try:
        yield
    except (tf.errors.OpError, RunError) as error:
        if found := _MARKED.search(getattr(error, "message", None) or str(error.__cause__)):
            raise damaged(found[1]) from error
        raise


def damaged(block: str, what: str = "") -> UserError:
    """The error for a block that has changed. In tpugan's own folder it is set aside, so that it is made again."""
    advice = "Copy or prepare the data again."
    if block.startswith(f"{files.home()}/prepared/"):
        with contextlib.suppress(tf.errors.OpError):
            tf.io.gfile.rename(block, f"{block}.damaged", overwrite=True)
            advice = "Run the same command again: it prepares the data anew, and carries on."
    return UserError(f"{what or block} is damaged, and nothing in it was used. {advice}")
