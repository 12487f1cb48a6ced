"""TensorFlow checkpoints that appear whole or not at all."""

import contextlib
import os
import re
import tempfile
from collections.abc import Collection, Iterator

import numpy as np
import tensorflow as tf

from tpugan import console, files
from tpugan.errors import UserError
from tpugan.run.lock import require_held
from tpugan.state import STEP, Weights

# In the order they are published: a checkpoint exists once its index does.
_SUFFIXES = (".data-00000-of-00001", ".index")
_INDEX = re.compile(r"model\.ckpt-(\d+)\.index")


class UnreadableCheckpointError(UserError):
    """A checkpoint is damaged, or was deleted while it was being read."""


class Checkpoints:
    def __init__(self, folder: str) -> None:
        self.folder = folder

    def prefix(self, step: int) -> str:
        return os.path.join(self.folder, f"model.ckpt-{step}")

    def paths(self, step: int) -> list[str]:
        """A checkpoint's files in the order to remove them: the index first."""
        return [self.prefix(step) + suffix for suffix in reversed(_SUFFIXES)]

    def steps(self) -> list[int]:
        """The steps that have a checkpoint, oldest first."""
        return sorted(int(match[1]) for x in files.names_in(self.folder) if (match := _INDEX.fullmatch(x)))

    def read(self, step: int) -> Weights:
        """Every variable. TensorFlow checks each one's checksum."""
        try:
            with _readable_prefix(self.prefix(step)) as prefix:
                reader = tf.compat.v1.train.NewCheckpointReader(prefix)
                weights = {
                    name: np.array(reader.get_tensor(name)) for name in reader.get_variable_to_shape_map()
                }
            if weights.get(STEP) != step:
                raise ValueError("it holds another step")
        except (tf.errors.OpError, ValueError, RuntimeError, IndexError) as error:
            cause = getattr(error, "message", str(error)).splitlines()[0][:200]
            raise UnreadableCheckpointError(
                f"The checkpoint {self.prefix(step)} is damaged ({cause})."
            ) from error
        return weights

    def read_latest(self) -> Weights | None:
        """The newest checkpoint that can be read, with a warning for each newer one. None if there are none."""
        steps = self.steps()
        for step in reversed(steps):
            try:
                return self.read(step)
            except UnreadableCheckpointError as error:
                if step == steps[0]:
                    raise UserError(
                        f"{error} There is none before it. Restore a copy, or train in another --model_dir."
                    ) from error
                console.warn(f"{error} Using the one before it.")
        return None

    def write(self, weights: Weights) -> None:
        prefix = self.prefix(int(weights[STEP]))
        partial, names = files.partial_path(prefix), sorted(weights)
        with files.reporting_write_failure(prefix):
            try:
                with files.on_this_host():
                    # Copy each into TensorFlow's allocator, which has free memory between steps.
                    tensors = [tf.raw_ops.DeepCopy(x=weights[name]) for name in names]
                    tf.raw_ops.SaveV2(
                        prefix=partial,
                        tensor_names=names,
                        shape_and_slices=[""] * len(names),
                        tensors=tensors,
                    )
                require_held(self.folder)
                for suffix in _SUFFIXES:
                    files.publish(partial + suffix, prefix + suffix)
            except BaseException:
                self._remove_files(os.path.basename(partial))
                if not tf.io.gfile.exists(prefix + _SUFFIXES[-1]):
                    files.remove(prefix + _SUFFIXES[0])
                raise
        self._write_state(self.steps())

    def prune(self, keep: int, protected: Collection[int] = ()) -> None:
        """Removes all but the newest `keep` checkpoints and the protected ones."""
        steps = self.steps()
        surplus = [step for step in steps[:-keep] if step not in protected]
        if surplus:
            self._write_state([step for step in steps if step not in surplus])
        for step in surplus:
            for path in self.paths(step):
                files.remove(path)

    def clean_up(self, step: int) -> None:
        """Before training on from `step`: drops half-written files, and sets damaged checkpoints aside."""
        self._remove_files(files.PARTIAL_PREFIX)
        for damaged in (newer for newer in self.steps() if newer > step):
            for path in filter(tf.io.gfile.exists, self.paths(damaged)):
                tf.io.gfile.rename(path, f"{path}.damaged", overwrite=True)
        if self.steps():
            self._write_state(self.steps())

    def _remove_files(self, start: str) -> None:
        for name in tf.io.gfile.listdir(self.folder):
            if name.startswith(start):
                files.remove(os.path.join(self.folder, name))

    def _write_state(self, steps: list[int]) -> None:
        """The file that `tf.train.latest_checkpoint` reads. Its paths are relative, so the folder can move."""
        names = [os.path.basename(self.prefix(step)) for step in steps]
        state = f'model_checkpoint_path: "{names[-1]}"\n'
        state += "".join(f'all_model_checkpoint_paths: "{name}"\n' for name in names)
        files.write_bytes(os.path.join(self.folder, "checkpoint"), state.encode())


@contextlib.contextmanager
def _readable_prefix(prefix: str) -> Iterator[str]:
    """TensorFlow's reader treats a path as a glob pattern, so it cannot open one with brackets in it."""
    if not set(prefix) & set("[]*?\\"):
        yield prefix
        return
    with tempfile.TemporaryDirectory() as folder:
        for suffix in _SUFFIXES:
            tf.io.gfile.copy(prefix + suffix, os.path.join(folder, f"copy{suffix}"))
        yield os.path.join(folder, "copy")
