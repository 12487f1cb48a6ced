"""A model directory opened for reading."""

import os

from tpugan import console
from tpugan.data import Data, Prepared, cropping, prepare
from tpugan.data.preparation import find_cache, like_run
from tpugan.errors import UserError
from tpugan.experiment import Experiment
from tpugan.run.bundles import read_bundle, run_folder
from tpugan.run.checkpoints import Checkpoints
from tpugan.run.record import Record
from tpugan.run.scores import ScoreBook
from tpugan.state import Weights


class TrainedRun:
    """experiment: the run's own, if the caller has it, so that its code does not run again."""

    def __init__(
        self,
        model_dir: str | os.PathLike[str],
        trust_code: bool = False,
        experiment: Experiment | None = None,
    ) -> None:
        self.folder = run_folder(model_dir)
        self.record = Record.read(self.folder)
        self.bundle = read_bundle(self.folder)
        self.left_out = self.bundle["left_out"] if self.bundle else []
        self.checkpoints = Checkpoints(self.folder)
        self.experiment = experiment or self.record.recipe(self.folder, trust_code).experiment
        self.setup = self.experiment.setup(self.record.spec)
        self.resize = self.record.resize or self.experiment.data.resize

    def weights(self, checkpoint: str | int = "latest") -> Weights:
        """The variables of the `latest` or `best` checkpoint, or of the one at a step."""
        steps = self.checkpoints.steps()
        if checkpoint == "latest" or not steps or (self.bundle and checkpoint == "best"):
            weights = self.checkpoints.read_latest()
            if weights is None:
                raise UserError(f"{self.folder} has no checkpoint yet. Train it first, with tpugan-train.")
            return weights
        if checkpoint == "best":
            best = ScoreBook(self.folder).best()
            if best is None:
                raise UserError(
                    f"No checkpoint in {self.folder} is marked as the best. Rank them with tpugan-eval "
                    "--checkpoint=all. Add --features=dinov2 for samples in grey, or --best_by=METRIC if the "
                    "model has no score of its own."
                )
            console.say(f"The best checkpoint is {best}.")
            return self.checkpoints.read(best.step)
        if str(checkpoint) not in map(str, steps):
            raise UserError(
                f"There is no checkpoint {checkpoint!r}. Choose latest, best, or a step among {steps}."
            )
        return self.checkpoints.read(int(checkpoint))

    def take_size_of(self, source: str) -> None:
        """A model that trains on crops of any size is scored at the size that training on `source` would choose."""
        data = self.experiment.data
        if self.setup.capabilities.stride and data.crop and not data.size:
            size = prepare(data.replace(source=source, label=None, keep_classes=())).spec.image_shape[:2]
            self.setup = self.experiment.setup(cropping.with_size(self.setup.data, size))

    def own_data(self) -> Prepared:
        """The very examples that the run was trained and validated on."""
        prepared = self.data()
        if prepared.fingerprint != self.record.data_fingerprint:
            raise UserError(
                f"The run's cache is gone, and {self.experiment.data.source} now gives other examples. "
                "To use it as it is now, pass it as --data."
            )
        return prepared

    def data(self, source: str | None = None, labelled: bool = False) -> Prepared:
        """`source`, prepared as the run's data was. By default the run's cache, or else its source as that is now.

        labelled: whether the labels of `source` are wanted, although the model takes none.
        """
        if source is not None:
            return self._prepare_like_training(source, labelled)
        if self.record.lacks_data:
            raise UserError(f"{self.folder} holds a model without its data. Give it some with --data.")
        cached = find_cache(self.record.data_fingerprint, self.record.prepared_path)
        prepared, trained = cached or prepare(self.experiment.data), self.setup.data.field("image")
        # A table's types may now come out otherwise.
        if trained.columns and not trained.fits(prepared.spec.field("image")):
            return cached or self._prepare_like_training(self.experiment.data.source, labelled=True)
        return prepared

    def settings_for(self, source: str, labelled: bool = False) -> Data:
        """Those that bring other data to the size, range and columns of the run's."""
        settings, trained = self.experiment.data, self.setup.data.field("image")
        labelled = labelled or self.setup.capabilities.takes_labels
        settings = settings.replace(source=source, label=settings.label if labelled else None, mirror=False)
        if not self.setup.capabilities.takes_labels:  # Any class can be given to it.
            settings = settings.replace(keep_classes=())
        if trained.is_picture:
            settings = settings.replace(size=trained.shape[:2], channels=trained.shape[2], resize=self.resize)
        if trained.standardized:
            settings = settings.replace(kind="numbers")
        ranges = {name: (black, white) for name, (black, white) in self.record.ranges.items()}
        return like_run(
            settings.located(),
            ranges=ranges,
            columns=trained.table or trained.typed_columns,
            offset=trained.offset,
            uses_labels=labelled,
        )

    def _prepare_like_training(self, source: str, labelled: bool) -> Prepared:
        prepared = prepare(self.settings_for(source, labelled))
        given, trained = prepared.spec.field("image"), self.setup.data.field("image")
        if not trained.fits(given):
            raise UserError(
                f"The model takes {trained.description}, and those of {source} are {given.description}."
            )
        for note in prepared.notes:
            console.say(note)
        return prepared
