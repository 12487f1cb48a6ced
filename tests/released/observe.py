"""What a user sees of a run or a cache. `make.py` stores these from the release, and the tests take them again."""

import contextlib
import csv
import dataclasses
import hashlib
import json
import shutil
from pathlib import Path

import numpy as np
import tensorflow as tf
from PIL import Image

import tpugan
from tpugan.data import eval_stream, train_stream

FOLDER = Path(__file__).parent
# The folder of each release, oldest first.
RELEASES = ("format1", "fd6281c")
STORED_STEP, RESUMED_STEP = 2, 4


def read_json(path):
    return json.loads(Path(path).read_text())


def plain(value):
    """A value as JSON holds it. Settings keep their class's name."""
    if dataclasses.is_dataclass(value):
        fields = {field.name: plain(getattr(value, field.name)) for field in dataclasses.fields(value)}
        return {"@type": type(value).__name__, **fields}
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return value if isinstance(value, bool | int | float | str | None) else f"<{type(value).__name__}>"


def without_additions(found, released):
    """JSON with only the keys that a release's has, since an added key breaks no caller."""
    if isinstance(found, dict) and isinstance(released, dict):
        return {key: without_additions(found[key], released[key]) for key in released if key in found}
    if isinstance(found, list) and isinstance(released, list) and len(found) == len(released):
        return list(map(without_additions, found, released))
    return found


def checkpoint(model_dir, step):
    reader = tf.train.load_checkpoint(f"{model_dir}/model.ckpt-{step}")
    return {name: np.array(reader.get_tensor(name)) for name in reader.get_variable_to_shape_map()}


def copy_home(release, home):
    """Fills a TPUGAN_HOME with the stored caches, and with the notes of the code that was trained with."""
    shutil.copytree(FOLDER / release / "home", home, dirs_exist_ok=True)


class Run:
    """A copy in `folder` of a stored run, whose name is such as `format1/gan`. It needs `copy_home` first."""

    def __init__(self, name, folder, home):
        release, run = name.split("/")
        self.folder = folder
        self.model_dir = shutil.copytree(FOLDER / release / "runs" / run, folder / run)
        record = read_json(self.model_dir / "experiment.json")
        self.cache = str(home / "prepared" / Path(record["prepared_path"]).name)
        # A built-in source is found again by its name. Any other is gone, so its cache can stand in.
        self.stand_in = self.cache if record["experiment"]["data"]["source"].startswith("/") else None
        self.inputs = None if "generate" in record.get("calls", ()) else self.stand_in

    def load(self, checkpoint="latest"):
        """The result of each call that the model does not refuse."""
        model = tpugan.load(self.model_dir, checkpoint)
        batch = next(tpugan.data.prepare(tpugan.Data(self.cache)).read("train", 2))
        # The first release has no capabilities, and fewer calls.
        inputs = model.capabilities.inputs if hasattr(model, "capabilities") else model.model.predict_fields
        fields = {name: batch[name] for name in inputs}
        found = {}
        label = np.arange(2) % model.data.class_count if "label" in fields else None
        calls = {
            "generate": lambda: model.generate(2, seed=5, start=1),
            "latents": lambda: model.latents(2, seed=5),
            "from_latents": lambda: model.generate(latent=found["latents"], label=label, truncation=0.5),
            "encode": lambda: model.encode(batch["image"]),
            "decode": lambda: model.decode(found["encode"]),
            "reconstruct": lambda: model.reconstruct(batch["image"]),
            "translate": lambda: model.translate(batch["image"]),
        }
        if hasattr(model, "capabilities"):
            calls |= {
                "styles": lambda: model.styles(2, seed=5),
                "synthesize": lambda: model.synthesize(found["styles"], seed=5),
                "tokenize": lambda: model.tokenize(batch["image"]),
                "detokenize": lambda: model.detokenize(found["tokenize"]),
                "detect": lambda: model.detect(batch["image"])["map"],
            }
        needs = {
            "from_latents": "latents",
            "decode": "encode",
            "synthesize": "styles",
            "detokenize": "tokenize",
        }
        for name, call in calls.items():
            if name not in needs or needs[name] in found:
                with contextlib.suppress(tpugan.UserError):
                    found[name] = call()
        if "latents" in found and "image" not in fields:
            fields["latent"] = found["latents"]
        if fields:
            found.update({f"predict/{name}": values for name, values in model.predict(**fields).items()})
        return {**found, "step": np.array(model.step), "image_shape": np.array(model.data.image_shape)}

    def sample(self, **options):
        """The content of each file, by its name."""
        out = self.folder / "-".join(["out", *options])
        result = tpugan.sample(self.model_dir, out, count=2, frames=2, data=self.inputs, **options)
        return {str(Path(path).relative_to(out)): _content(path) for path in result.files}

    def evaluate(self, **options):
        return tpugan.evaluate(self.model_dir, engine="distribute", **options)

    def export(self):
        return tpugan.export(self.model_dir, self.folder / "exported").signatures

    def resume(self, engine="distribute", **call):
        """The variables two steps on, and the lines of `metrics.jsonl` by split and step."""
        tpugan.train(model_dir=self.model_dir, steps=RESUMED_STEP, engine=engine, **call)
        logs = {}
        for line in map(json.loads, (self.model_dir / "metrics.jsonl").read_text().splitlines()):
            timeless = {name: value for name, value in line.items() if "second" not in name}
            logs[f"{timeless.pop('split')} {timeless.pop('step')}"] = timeless
        return checkpoint(self.model_dir, RESUMED_STEP), logs


def _content(path):
    if path.endswith(".npy"):
        return np.load(path)
    if path.endswith(".csv"):
        header, *rows = csv.reader(Path(path).read_text().splitlines())
        return np.array([tuple(row) for row in rows], [(name, float) for name in header])
    with Image.open(path) as image:
        # A GIF's palette may be chosen otherwise by another Pillow.
        return np.array([image.n_frames, *image.size] if path.endswith(".gif") else image)


def _digest(batches):
    digest = hashlib.sha256()
    for batch in batches:
        for name in sorted(batch):
            digest.update(f"{name} {batch[name].dtype} {batch[name].shape}".encode() + batch[name].tobytes())
    return digest.hexdigest()[:16]


def cache(prepared):
    mean = prepared.mean_picture
    return {
        "fingerprint": prepared.fingerprint,
        "counts": prepared.counts,
        "labels": prepared.labels,
        "spec": plain(prepared.spec),
        "mean_picture": None if mean is None else _digest([{"mean": mean}]),
        "examples": {split: _digest(prepared.read(split, 500)) for split in prepared.counts},
    }


def streams(prepared):
    """The order of training over the end of the first epoch, and of an evaluation with its padding."""
    batch_size = prepared.counts["train"] // 3 + 1
    training = train_stream(prepared, seed=7, batch_size=batch_size, first_step=1).take(3)
    evaluation = eval_stream(prepared, "validation", batch_size=batch_size)
    return {"train": _digest(training.as_numpy_iterator()), "eval": _digest(evaluation.as_numpy_iterator())}
