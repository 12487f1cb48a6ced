"""TensorFlow checkpoints that appear whole or not at all."""

import contextlib
import os
import re
import tempfile
from collections.abc import Collection, Iterator

import numpy as np
import tensorflow as tf
from more_itertools import ilen

from tpugan import console, files
from tpugan.data.trees import signature
from tpugan.errors import UserError
from tpugan.run import loop_state
from tpugan.run.lock import require_held
from tpugan.run.loop_state import LoopState
from tpugan.state import STEP, Weights

# In the order they are published: a checkpoint exists once its index does.
_SUFFIXES = (".data-00000-of-00001", ".index")
_INDEX = re.compile(r"model\.ckpt-(\d+)\.index")
_COMPANION = re.compile(rf"model\.ckpt-(\d+)({re.escape(_SUFFIXES[0])}|{re.escape(loop_state.SUFFIX)})")


class UnreadableCheckpointError(UserError):
    """A checkpoint is damaged, or was deleted while it was being read."""


class Checkpoints:
    def __init__(self, folder: str) -> None:
        self.folder = folder
        self._readable: dict[str, bool] = {}

    def prefix(self, step: int) -> str:
        return os.path.join(self.folder, f"model.ckpt-{step}")

    def paths(self, step: int) -> list[str]:
        """A checkpoint's files in the order to remove them: the index first."""
        return [self.prefix(step) + suffix for suffix in reversed(_SUFFIXES)]

    def steps(self) -> list[int]:
        """The steps that have a checkpoint, oldest first."""
        return sorted(int(match[1]) for x in files.names_in(self.folder) if (match := _INDEX.fullmatch(x)))

    def scheduled_steps(self) -> list[int]:
        """Those that a run that was never stopped would have saved too."""
        return [step for step in self.steps() if LoopState.read(self.prefix(step)).is_scheduled]

    def read(self, step: int) -> Weights:
        """Every variable. TensorFlow checks each one's checksum."""
        return dict(self._variables(step))

    def _variables(self, step: int) -> Iterator[tuple[str, np.ndarray]]:
        try:
            with _readable_prefix(self.prefix(step)) as prefix:
                reader = tf.compat.v1.train.NewCheckpointReader(prefix)
                if not reader.has_tensor(STEP) or reader.get_tensor(STEP) != step:
                    raise ValueError("it holds another step")
                for name in reader.get_variable_to_shape_map():
                    yield name, np.array(reader.get_tensor(name))
        except (tf.errors.OpError, ValueError, RuntimeError, IndexError) as error:
            cause = getattr(error, "message", str(error)).splitlines()[0][:200]
            raise UnreadableCheckpointError(
                f"The checkpoint {self.prefix(step)} is damaged ({cause})."
            ) from error

    def is_readable(self, step: int) -> bool:
        """It reads a checkpoint again only if its files have changed."""
        key = signature(self.paths(step))
        if key not in self._readable:
            try:
                self._readable[key] = ilen(self._variables(step)) > 0
            except UnreadableCheckpointError:
                self._readable[key] = False
        return self._readable[key]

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

    def write(self, weights: Weights, loop: LoopState | None = None) -> None:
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
                (loop or LoopState()).write(prefix)
                for suffix in _SUFFIXES:
                    files.publish(partial + suffix, prefix + suffix)
            except BaseException:
                files.remove_partials(self.folder, os.path.basename(partial))
                self._remove_orphans()
                raise
        self._write_state(self.steps())

    def spread_steps(self, every: int, count: int) -> set[int]:
        """From `count` to twice as many scheduled checkpoints, evenly over the run, which saves `every` so many steps.

        The gap only ever doubles, so a checkpoint that is left out now is never wanted later.
        """
        steps, gap = self.scheduled_steps(), every
        while steps and steps[-1] // gap > 2 * count:
            gap *= 2
        first_in_gap = {step // gap: step for step in reversed(steps) if step >= gap}
        return set(first_in_gap.values())

    def prune(self, keep: int, protected: Collection[int] = ()) -> None:
        """Keeps the protected checkpoints, the newest `keep` scheduled ones, and as many of those after them.

        So what is left at the end does not depend on when the run was stopped, or on the clock.
        """
        steps, scheduled = self.steps(), self.scheduled_steps()
        later = [step for step in steps if step > max(scheduled, default=-1)]
        kept = [step for step in steps if step in (*protected, *scheduled[-keep:], *later[-keep:])]
        if kept != steps:
            self._write_state(kept)
            for step in set(steps) - set(kept):
                files.remove(self.paths(step)[0])
            self._remove_orphans()

    def clean_up(self, step: int) -> None:
        """Before training on from `step`: drops half-written files, and sets damaged checkpoints aside."""
        files.remove_partials(self.folder)
        for damaged in (newer for newer in self.steps() if newer > step):
            for path in filter(tf.io.gfile.exists, self.paths(damaged)):
                tf.io.gfile.rename(path, f"{path}.damaged", overwrite=True)
        self._remove_orphans()
        if self.steps():
            self._write_state(self.steps())

    def _remove_orphans(self) -> None:
        steps = self.steps()
        for name in files.names_in(self.folder):
            if (match := _COMPANION.fullmatch(name)) and int(match[1]) not in steps:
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
