"""The data behind the stored caches. What is not built in is written from what is."""

import numpy as np
import tensorflow as tf
from PIL import Image

from tpugan.data import Data, prepare

BUILT_IN = {
    "faces": Data("toy_faces:60", size=(8, 8)),
    "labelled": Data("toy_faces:60", size=(8, 8), label="smiling"),
    "pairs": Data("toy_sketches:40", size=(8, 6)),
    "game": Data("paddle_ball:40", size=(10, 8)),
    "two_blocks": Data("toy_faces:660", size=(4, 4), channels=1, label="hair"),
}


def training_examples(name):
    return next(prepare(BUILT_IN[name]).read("train", 32))


def vectors(folder):
    return Data.from_arrays(training_examples("faces")["image"][:, 4, :, 0] / np.float32(256), validation=0.2)


def unpaired(folder):
    examples = training_examples("pairs")
    for side, pictures in (("trainA", examples["image"][:20]), ("trainB", examples["target"][20:])):
        (folder / side).mkdir(parents=True)
        for number, picture in enumerate(pictures):
            Image.fromarray(picture).save(folder / side / f"{number}.png")
    return Data(str(folder), validation=0.25)


def frames_with_mean(folder):
    examples = training_examples("game")
    folder.mkdir(parents=True)
    np.save(folder / "mean.npy", examples["target"].max(0))
    with tf.io.TFRecordWriter(str(folder / "games.tfrecords")) as writer:
        for row in range(len(examples["image"])):
            record = tf.train.Example()
            features = record.features.feature
            stack = np.concatenate([*examples["history"][row], examples["image"][row]], -1)
            features["s_t"].bytes_list.value.append(stack.tobytes())
            features["a_t"].int64_list.value.append(examples["label"][row])
            features["x_t_1"].bytes_list.value.append(examples["target"][row].tobytes())
            writer.write(record.SerializeToString())
    return Data(str(folder), validation=0.2)


WRITTEN = {"vectors": vectors, "unpaired": unpaired, "frames_with_mean": frames_with_mean}


def source(name, folder):
    return BUILT_IN[name] if name in BUILT_IN else WRITTEN[name](folder / name)


def two_shards():
    """Too large to store. Each example is its own number."""
    return Data.from_arrays(np.arange(36_000, dtype=np.float32)[:, None])
