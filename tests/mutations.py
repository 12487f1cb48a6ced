"""The files, mutations and readers of test_mutated_files.py. `run` limits the process that calls it."""

import functools
import gzip
import io
import json
import os
import random
import resource
import shutil
import signal
import struct
import tarfile
import traceback
import zipfile
from pathlib import Path

import numpy as np
import tensorflow as tf
from PIL import Image

import tpugan
from tpugan.data import prepare
from tpugan.evaluation.runs import settings_of
from tpugan.report import Report
from tpugan.report.comparison import ShownRun, write_comparison
from tpugan.run.loop_state import LoopState
from tpugan.run.scores import ScoreBook
from tpugan.run.trained import TrainedRun

SECONDS, MORE_MEMORY = 20, 2**31
ODD_VALUES = [
    None,
    True,
    -1,
    0,
    10**12,
    10**400,
    1e308,
    float("nan"),
    "",
    "x:y",
    "\x1b",
    [],
    [[]],
    {},
    {"@type": 3},
]
PICTURES = np.random.default_rng(0).integers(0, 256, (6, 8, 8, 3), np.uint8)


def mutated_bytes(content, chance):
    place, changed = chance.randrange(min(len(content), chance.choice([128, 10**9]))), bytearray(content)
    kind = chance.randrange(4)
    if kind == 0:
        changed[place] ^= 1 << chance.randrange(8)
    elif kind == 1:
        del changed[place:]
    elif kind == 2:
        changed[place : place + 4] = b"\xff\xff\xff\x7f"
    else:
        changed[place:place] = chance.choice([b"9999999999", b"\0", b"[" * 3000, chance.randbytes(3)])
    return bytes(changed)


def mutated_value(value, chance):
    if not (isinstance(value, dict | list) and value) or chance.random() < 0.12:
        return chance.choice(ODD_VALUES)
    key = chance.choice(list(value) if isinstance(value, dict) else range(len(value)))
    if chance.random() < 0.1:
        del value[key]
    else:
        value[key] = mutated_value(value[key], chance)
    return value


def mutated(path, chance):
    content = path.read_bytes()
    if path.suffix not in (".json", ".jsonl") or chance.random() < 0.2:
        return mutated_bytes(content, chance)
    values = [json.loads(x) for x in (content.splitlines() if path.suffix == ".jsonl" else [content])]
    line = chance.randrange(len(values))
    values[line] = mutated_value(values[line], chance)
    return "".join(f"{json.dumps(value)}\n" for value in values).encode()


def run_files():
    Path("mine.py").write_text(
        "import tiny\nexperiment = tiny.experiment.replace(model=tiny.SmoothGAN(discriminator_steps=1, penalties=[]))"
    )
    options = {"engine": "distribute", "overrides": ["log_every=2", "validate_every=1", "checkpoint_every=1"]}
    tpugan.train("mine.py", model_dir="parent", steps=1, **options)
    tpugan.train(model_dir="run", branch_from="parent", steps=3, seed=1, **options)
    run = Path("run").absolute()
    LoopState({"scalar/loss": 1.0}, {"scalar/loss": 1}).write(f"{run}/model.ckpt-3")
    weights = TrainedRun(run).weights(3)

    def read():
        Report(str(run), ScoreBook(str(run))).write()
        write_comparison("page.html", [ShownRun("run", str(run), 3)], {}, [])
        settings_of(str(run))
        LoopState.read(f"{run}/model.ckpt-3")
        tpugan.testing.assert_same_weights(weights, TrainedRun(run, trust_code=True).weights(3))

    patterns = (
        "experiment.json",
        "metrics.jsonl",
        "model.ckpt-3.*",
        "scores/*03-*",
        "scores/rank*",
        "samples/*3.png",
    )
    return [(path, read) for pattern in patterns for path in sorted(run.glob(pattern))]


def cache_files():
    source = tpugan.Data.from_arrays(PICTURES, [0, 1, 2] * 2, validation=0)
    expected = next(prepare(source).read("train", 9))
    folder = Path(prepare(source).copy_to("cache").path)

    def read():
        prepared = tpugan.prepare_data(tpugan.Data(str(folder)))
        assert len(list(prepared.names("train"))) == 6 and prepared.fingerprint
        for name, values in next(prepared.read("train", 9)).items():
            assert values.tobytes() in [column.tobytes() for column in expected.values()], name

    return [(path, read) for path in sorted(folder.iterdir())]


def source_files():
    def encoded(picture, kind="png"):
        Image.fromarray(picture).save(content := io.BytesIO(), kind)
        return content.getvalue()

    os.mkdir("digits")
    np.save("a.npy", PICTURES)
    np.savez("b.npz", images=PICTURES, labels=np.arange(6))
    np.savez_compressed("c.npz", PICTURES)
    with (
        zipfile.ZipFile("d.zip", "w", zipfile.ZIP_DEFLATED) as archive,
        tf.io.TFRecordWriter("e.tfrecord") as records,
    ):
        for index, picture in enumerate(PICTURES):
            Path(f"{index}.png").write_bytes(encoded(picture))
            archive.write(f"{index}.png")
            feature = {"image": tf.train.Feature(bytes_list={"value": [encoded(picture)]})}
            records.write(tf.train.Example(features={"feature": feature}).SerializeToString())
    for name, mode in (("f.tar", "w"), ("g.tar.gz", "w:gz"), ("h.tar.xz", "w:xz")):
        with tarfile.open(name, mode) as tar:
            for index in range(6):
                tar.add(f"{index}.png", filter=lambda member: setattr(member, "mtime", 0) or member)
    Path("i.csv").write_text("file,label\n" + "".join(f"{index}.png,{index % 2}\n" for index in range(6)))
    Path("j.txt").write_text("".join(f"{index}.png\n" for index in range(6)))
    Path("l.csv").write_text(",a,b,label\n" + "".join(f"{n},{n / 7:.3f},-{n}e2,x{n % 2}\n" for n in range(6)))
    first, *pages = (Image.fromarray(picture[..., 0].astype(np.uint16) * 16) for picture in PICTURES)
    first.save("m.tif", save_all=True, append_images=pages)
    rows = [{"file_name": f"{index}.png", "label": index % 2} for index in range(4)]
    side_files = {
        "side0/metadata.csv": "file_name,label\n"
        + "".join("{file_name},{label}\n".format(**x) for x in rows),
        "side1/metadata.jsonl": "\n".join(map(json.dumps, rows)),
        "side2/dataset.json": json.dumps({"labels": [list(row.values()) for row in rows]}),
    }
    for path in map(Path, side_files):
        path.parent.mkdir()
        path.write_text(side_files[path.as_posix()])
        for row in rows:
            shutil.copy(row["file_name"], path.parent)
    kinds = ("png", "jpeg", "gif", "tiff", "webp", "bmp")
    for kind in kinds:
        Path(f"k.{kind}").write_bytes(encoded(PICTURES[0], kind))
    Path("digits/train-images-idx3-ubyte").write_bytes(
        struct.pack(">4I", 2051, 18, 8, 8) + PICTURES.tobytes()
    )
    Path("digits/train-labels-idx1-ubyte.gz").write_bytes(
        gzip.compress(struct.pack(">2I", 2049, 18) + bytes(18))
    )

    def read(path):
        shutil.rmtree("home", ignore_errors=True)
        source = (path.parent if path.parent.name else path).absolute()  # Never a name that would download.
        prepared = prepare(tpugan.Data(str(source), validation=0))
        found = next(prepared.read("train", 99))["image"]
        if path.suffix in (".npz", ".zip", ".tfrecord"):  # These formats have checksums.
            assert {x.tobytes() for x in found} <= {x.tobytes() for x in PICTURES}

    paths = (*Path().glob("[a-m].*"), *Path().glob("digits/*"), *map(Path, side_files))
    return [(path, functools.partial(read, path)) for path in paths]


def run(group, count):
    """Prints how many mutations were read, and how many refused."""
    os.environ["TPUGAN_HOME"] = os.path.abspath("home")
    cases, outcomes, failures = sorted(globals()[group](), key=lambda case: case[0]), [0, 0], {}
    held = int(Path("/proc/self/statm").read_text().split()[5]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_DATA, (held + MORE_MEMORY,) * 2)
    for index, (path, read) in enumerate(cases):
        original = path.read_bytes()
        read()
        for seed in range(count):
            path.write_bytes(mutated(path, random.Random(f"{index} {seed}")))
            signal.alarm(SECONDS)
            try:
                read()
                outcomes[0] += 1
            except tpugan.UserError:
                outcomes[1] += 1
            except Exception as error:
                place = traceback.extract_tb(error.__traceback__)[-1]
                failures[path.name, type(error).__name__, place.filename, place.lineno] = (
                    seed,
                    str(error)[:200],
                )
            signal.alarm(0)
            path.write_bytes(original)
    assert not failures, "\n".join(map(str, failures.items()))
    print(*outcomes)
