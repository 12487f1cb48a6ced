"""Where the examples come from, and how they are prepared."""

from typing import ClassVar, Literal

from tpugan.config import Config
from tpugan.data.tables.columns import Column

Resize = Literal["crop", "fit", "stretch"]
Range = tuple[float, float]  # The values of black and white.
MAX_SIDE = 4096
MAX_CLASSES = 100_000
# How sources are read. Raise this when the same files and settings would give other records.
READING = 5
_TYPES = ("number", "integer", "date", "day_first", "month_first", "time", "category", "name")


class DataSettings(Config):
    """The settings of `Data`, which documents them. `Data` adds the methods that need the sources."""

    source: str
    size: tuple[int, int] | None = None
    channels: int | None = None
    resize: Resize = "crop"
    label: str | None = None
    image: str | None = None
    validation: float | Literal["test"] = 0.05
    strict: bool = False
    classes: int | None = None
    next_frame: str | None = None
    dtype: Literal["uint8", "float32"] = "uint8"
    range: Range | None = None
    mirror: bool = False
    kind: Literal["pictures", "numbers"] | None = None
    keep_classes: tuple[str | int, ...] = ()
    splits: bool | None = None
    masks: bool | None = None
    ignore: tuple[str, ...] = ()
    types: tuple[str, ...] = ()
    learn_label: bool = False
    crop: int | None = None
    group_duplicates: bool = False

    # No settings, but what a run knows of its data. See `preparation.like_run`.
    ranges: ClassVar[dict[str, Range]] = {}
    columns: ClassVar[tuple[Column, ...]] = ()
    offset: ClassVar[tuple[float, ...] | None] = None
    uses_labels: ClassVar[bool] = True
    is_for_run: ClassVar[bool] = False  # Then the settings are fixed, and no advice may name one.

    @property
    def held_out_share(self) -> float:
        """Of the training examples, if the source has nothing else to validate on."""
        return 0.05 if isinstance(self.validation, str) else self.validation

    def validate(self) -> None:
        self.require("source", bool(self.source.strip()), "a name or a path")
        sides_fit = self.size is None or all(1 <= side <= MAX_SIDE for side in self.size)
        self.require("size", sides_fit, f"a height and a width from 1 to {MAX_SIDE}")
        self.require("crop", self.crop is None or 1 <= self.crop <= MAX_SIDE, f"from 1 to {MAX_SIDE}")
        self.require("channels", self.channels in (None, 1, 3, 4), "1, 3 or 4")
        self.require("validation", 0 <= self.held_out_share < 1, "at least 0 and below 1")
        are_types = all("=" in x and x.rpartition("=")[2] in _TYPES for x in self.types)
        self.require("types", are_types, f"COLUMN=TYPE for each, with the types {', '.join(_TYPES)}")
        is_range = self.range is None or -1e30 < self.range[0] < self.range[1] < 1e30
        self.require("range", is_range, "the value of black, then the higher one of white")
        self.require(
            "classes", self.classes is None or 0 <= self.classes <= MAX_CLASSES, f"from 0 to {MAX_CLASSES:,}"
        )
