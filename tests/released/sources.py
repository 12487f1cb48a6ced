"""The data behind the stored caches and runs. What is not built in is written from what is."""

import io
import tarfile

import numpy as np
import tensorflow as tf
from PIL import Image
from pretrained.resnet_by_hand import random_resnet

from tpugan.data import Data, prepare

# A run records the path of its pretrained weights, and this one is the same on every machine.
RESNET = "ram://released/resnet18.safetensors"

BUILT_IN = {
    "faces": Data("toy_faces:60", size=(8, 8)),
    "labelled": Data("toy_faces:60", size=(8, 8), label="smiling"),
    "pairs": Data("toy_sketches:40", size=(8, 6)),
    "game": Data("paddle_ball:40", size=(10, 8)),
    "two_blocks": Data("toy_faces:660", size=(4, 4), channels=1, label="hair"),
    "points": Data("toy_points:40"),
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


def masked(folder):
    """A folder for each class, where each picture has its mask beside it."""
    examples = training_examples("labelled")
    for number, (picture, label) in enumerate(zip(examples["image"], examples["label"], strict=True)):
        place = folder / ("grave", "smiling")[label]
        place.mkdir(parents=True, exist_ok=True)
        Image.fromarray(picture).save(place / f"{number}.png")
        Image.fromarray(np.uint8(255) * (picture[..., 0] > 128)).save(place / f"{number}_mask.png")
    return Data(str(folder), validation=0.25, mirror=True)


def tars(folder):
    """Two tar files, where each picture has its label beside it."""
    examples = training_examples("labelled")
    folder.mkdir(parents=True)
    for part in range(2):
        with tarfile.open(folder / f"part-{part}.tar", "w") as tar:
            for number in range(part, 12, 2):
                picture = io.BytesIO()
                Image.fromarray(examples["image"][number]).save(picture, "png")
                for ending, content in (
                    ("png", picture.getvalue()),
                    ("cls", b"%d" % examples["label"][number]),
                ):
                    member = tarfile.TarInfo(f"{number}.{ending}")
                    member.size = len(content)
                    tar.addfile(member, io.BytesIO(content))
    return Data(str(folder), validation=0.25)


def twelve_bits():
    faces = training_examples("faces")["image"].astype(np.uint16)
    return 16 * faces[..., 0] + faces[..., 1] % 16


def deep(folder):
    """16-bit files, whose range is detected."""
    folder.mkdir(parents=True)
    for number, picture in enumerate(twelve_bits()):
        Image.fromarray(picture).save(folder / f"{number}.png")
    return Data(str(folder), channels=1, validation=0.25)


def floats(folder):
    """One TIFF stack in units of its own, which keeps every level."""
    folder.mkdir(parents=True)
    first, *rest = map(Image.fromarray, twelve_bits().astype(np.float32) / 512 - 3)
    first.save(folder / "stack.tif", save_all=True, append_images=rest)
    return Data(str(folder), channels=1, validation=0.25, dtype="float32", range=(-3.0, 5.0))


def table(folder):
    examples = training_examples("labelled")
    lines = ["height;weight;age;label;split"]
    for row, (picture, label) in enumerate(zip(examples["image"], examples["label"], strict=True)):
        red, green, blue = picture[4, 4].tolist()
        lines.append(
            f"{red},5;{green * 100};{blue - 90};{('no', 'yes')[label]};{'train' if row % 4 else 'val'}"
        )
    folder.mkdir(parents=True)
    (folder / "people.csv").write_text("\n".join(lines))
    return Data(str(folder / "people.csv"))


def signals(folder):
    pixels = training_examples("faces")["image"][:, 2:6, :, :2].reshape(-1, 32, 2)
    return Data.from_arrays(pixels * np.float32([0.25, 8]), validation=0.25)


WRITTEN = {
    write.__name__: write
    for write in (vectors, unpaired, frames_with_mean, masked, tars, deep, floats, table, signals)
}


def source(name, folder):
    return BUILT_IN[name] if name in BUILT_IN else WRITTEN[name](folder / name)


def two_shards():
    """Too large to store. Each example is its own number."""
    return Data.from_arrays(np.arange(36_000, dtype=np.float32)[:, None])


def write_resnet(folder):
    """Puts random weights at `RESNET`."""
    random_resnet(str(folder / "resnet"), stages=2)
    tf.io.gfile.makedirs(RESNET.rpartition("/")[0])
    with tf.io.gfile.GFile(RESNET, "wb") as file:
        file.write((folder / "resnet").read_bytes())
