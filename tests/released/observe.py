"""What a user sees of a run or a cache. `make.py` stores these from the release, and the tests take them again."""

import contextlib
import dataclasses
import hashlib
import importlib
import json
import shutil
from pathlib import Path

import numpy as np
import tensorflow as tf
from PIL import Image

import tpugan
from tpugan.data import eval_stream, train_stream
from tpugan.models import noise

STORED = Path(__file__).parent / "format1"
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


def checkpoint(model_dir, step):
    reader = tf.train.load_checkpoint(f"{model_dir}/model.ckpt-{step}")
    return {name: np.array(reader.get_tensor(name)) for name in reader.get_variable_to_shape_map()}


def copy_home(home):
    """Fills a TPUGAN_HOME with the stored caches, and with the notes of the code that was trained with."""
    shutil.copytree(STORED / "home", home, dirs_exist_ok=True)


class Run:
    """A copy of a stored run. It needs `copy_home` first."""

    def __init__(self, name, folder, home):
        self.folder = folder
        self.model_dir = shutil.copytree(STORED / "runs" / name, folder / name)
        record = read_json(self.model_dir / "experiment.json")
        self.cache = str(home / "prepared" / Path(record["prepared_path"]).name)
        # A built-in source is found again by its name. Any other is gone, so its cache stands in.
        self.data = self.cache if record["experiment"]["data"]["source"].startswith("/") else None

    def load(self):
        """The result of each call that the model does not refuse."""
        model = tpugan.load(self.model_dir)
        batch = next(tpugan.data.prepare(tpugan.Data(self.cache)).read("train", 2))
        fields = {name: batch[name] for name in model.model.predict_fields}
        found = {}
        calls = {
            "generate": lambda: model.generate(2, seed=5, start=1),
            "latents": lambda: model.latents(2, seed=5),
            "from_latents": lambda: model.generate(latent=found["latents"], truncation=0.5),
            "encode": lambda: model.encode(batch["image"]),
            "decode": lambda: model.decode(found["encode"]),
            "reconstruct": lambda: model.reconstruct(batch["image"]),
            "translate": lambda: model.translate(batch["image"]),
        }
        needs = {"from_latents": "latents", "decode": "encode"}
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
        result = tpugan.sample(self.model_dir, out, count=2, frames=2, data=self.data, **options)
        return {str(Path(path).relative_to(out)): _content(path) for path in result.files}

    def evaluate(self, **options):
        return tpugan.evaluate(self.model_dir, data=self.data, engine="distribute", **options)

    def export(self):
        return tpugan.export(self.model_dir, self.folder / "exported").signatures

    def resume(self, engine="distribute"):
        """The variables two steps on, and the lines of `metrics.jsonl` by split and step."""
        tpugan.train(model_dir=self.model_dir, data=self.data, steps=RESUMED_STEP, engine=engine)
        logs = {}
        for line in map(json.loads, (self.model_dir / "metrics.jsonl").read_text().splitlines()):
            timeless = {name: value for name, value in line.items() if "second" not in name}
            logs[f"{timeless.pop('split')} {timeless.pop('step')}"] = timeless
        return checkpoint(self.model_dir, RESUMED_STEP), logs


def _content(path):
    if path.endswith(".npy"):
        return np.load(path)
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


def recipe(name):
    module = importlib.import_module(f"tpugan.experiments.{name}")
    return {"revision": getattr(module, "revision", 0), "settings": plain(module.experiment)}


def _rebuilt(settings):
    """The public object that `plain` described."""
    if isinstance(settings, list):
        return tuple(map(_rebuilt, settings))
    if not isinstance(settings, dict):
        return settings
    modules = (
        tpugan,
        tpugan.data,
        tpugan.networks,
        tpugan.optimizers,
        tpugan.losses,
        tpugan.penalties,
        tpugan.augment,
        noise,
    )
    kind = next(
        getattr(module, settings["@type"]) for module in modules if settings["@type"] in module.__all__
    )
    return kind(**{name: _rebuilt(value) for name, value in settings.items() if name != "@type"})


def variables(settings, data):
    """The shape of each network variable of an experiment. No public call gives these without training."""
    from tpugan.state import State

    spec = tpugan.DataSpec(
        _rebuilt(data["fields"]), tuple(map(str, range(data["classes"]))), data["mean"], data["deviation"]
    )
    # In a graph nothing is computed, so the largest networks cost little more than the smallest.
    # A graph's root scope refuses the names that Keras 3 gives to private layer classes.
    with tf.Graph().as_default(), tf.name_scope("networks"):
        state = State(_rebuilt(settings).setup(spec), training=False)
        return {path: "x".join(map(str, variable.shape)) for path, variable in state.variables.items()}
